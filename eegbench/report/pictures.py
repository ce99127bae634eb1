"""Pictures as PNG and PDF files, drawn in a run's workers or taken from the cache."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from eegbench.core.records import Array
from eegbench.engine.run import Run
from eegbench.report.page import Picture
from eegbench.report.style import house_style

# For the images within a PDF; lines and text are vectors.
_PRINT_DPI = 300


def save_pictures(pictures: Sequence[Picture], folder: Path, run: Run) -> None:
    """Write `<name>.png` and `<name>.pdf` for each."""

    def save(picture: Picture) -> None:
        outcome = run(f"the figure {picture.name}", _files, draw=picture.draw, dpi=picture.dpi)
        if outcome.status != "ok":
            raise RuntimeError(f"Cannot draw {outcome.label}: {outcome.message}\n{outcome.log}")
        for suffix, content in outcome.values.items():
            (folder / f"{picture.name}.{suffix}").write_bytes(content.data)

    list(run.each(save, pictures, "Drawing" * (len(pictures) > 8)))


def _files(draw: Callable[[], Figure], dpi: int) -> dict[str, Array]:
    png, pdf = io.BytesIO(), io.BytesIO()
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
    return {
        "png": np.frombuffer(png.getvalue(), np.uint8),
        "pdf": np.frombuffer(pdf.getvalue(), np.uint8),
    }
