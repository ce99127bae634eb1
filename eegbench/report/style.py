"""One look for every figure: sized for a journal's page, and legible to the colour-blind."""

import io
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import numpy as np

from eegbench.core.records import Array

# Only workers draw, so Matplotlib is imported by the functions that need it.
if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
else:
    Axes = Figure = Any

# The widths of two columns of a journal, and of one.
PAGE_INCHES = 7.2
COLUMN_INCHES = 3.5
ROW_INCHES = 0.19
# For the images within a PDF; lines and text are vectors.
_PRINT_DPI = 300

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
    "pdf.compression": 4,
    # A dollar sign in a user's name is text. Pass `parse_math=True` to a label that is a formula.
    "text.parse_math": False,
}


def house_style() -> AbstractContextManager[None]:
    """Draw and save within this, and a user's own matplotlib settings stay as they were."""
    import matplotlib as mpl

    defaults = {key: value for key, value in mpl.rcParamsDefault.items() if key != "backend"}
    return mpl.rc_context(defaults | _SETTINGS)


def figure_files(draw: Callable[[], Figure], dpi: int) -> dict[str, Array]:
    files = {"png": (png := io.BytesIO()), "pdf": (pdf := io.BytesIO())}
    with house_style():
        figure = draw()
        figure.set_dpi(dpi)
        # Lay it out once. Each saving would otherwise draw the whole figure twice.
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(png, format="png", dpi=dpi, pil_kwargs={"compress_level": 4})
        # Without a date, the same results give the same file.
        figure.savefig(pdf, format="pdf", dpi=_PRINT_DPI, metadata={"CreationDate": None})
    return {suffix: np.frombuffer(file.getvalue(), np.uint8) for suffix, file in files.items()}


def new_figure(width: float = PAGE_INCHES, height: float = 3.0, *, layout: bool = True) -> Figure:
    """A figure in inches, apart from pyplot. Without `layout`, many axes draw much faster."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained" if layout else None)


def draw_lines(axes: Axes, curves: Iterable[Array], colours: str | list[str], width: float) -> None:
    """Draw many (n, 2) curves as one artist, and leave the limits as they are."""
    from matplotlib.collections import LineCollection

    lines = LineCollection(list(curves), colors=colours, linewidths=width)
    axes.add_collection(lines, autolim=False)


def series_look(index: int) -> dict[str, Any]:
    """The colour and marker of the n-th line, whose pair repeats only after 56."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def rows_figure(
    labels: Sequence[str], n_panels: int = 1, width: float = PAGE_INCHES
) -> tuple[Figure, Sequence[Axes]]:
    """Panels side by side, with a faint line at y = 0, 1, ... for each label from the top."""
    figure = new_figure(width, 0.85 + ROW_INCHES * len(labels))
    panels = figure.subplots(1, n_panels, sharey=True, squeeze=False)[0]
    panels[0].set_yticks(range(len(labels)), labels)
    panels[0].set_ylim(len(labels) - 0.5, -0.5)
    for axes in panels:
        axes.grid(axis="y", color="0.92", linewidth=0.6)
        axes.set_axisbelow(True)
    return figure, panels
