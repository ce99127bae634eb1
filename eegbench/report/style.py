"""One look for every figure: sized for a journal's page, and legible to the colour-blind."""

from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

# The widths of two columns of a journal, and of one.
PAGE_INCHES = 7.2
COLUMN_INCHES = 3.5

# Okabe and Ito's palette.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, BLACK = "#CC79A7", "#56B4E9", "#000000"
GREY = "#808080"
COLOURS = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, BLACK, GREY)
MARKERS = ("o", "s", "^", "D", "v", "P", "X")

_SETTINGS: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    # A dollar sign in a user's name is text. Pass `parse_math=True` to a label that is a formula.
    "text.parse_math": False,
}


def house_style() -> AbstractContextManager[None]:
    """Draw and save within this, and a user's own matplotlib settings stay as they were."""
    defaults = {key: value for key, value in mpl.rcParamsDefault.items() if key != "backend"}
    return mpl.rc_context(defaults | _SETTINGS)


def new_figure(width: float = PAGE_INCHES, height: float = 3.0, *, layout: bool = True) -> Figure:
    """A figure in inches, apart from pyplot. Without `layout`, many axes draw much faster."""
    return Figure(figsize=(width, height), layout="constrained" if layout else None)
