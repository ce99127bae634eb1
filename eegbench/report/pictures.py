"""Pictures as PNG and PDF files, drawn in a run's workers or taken from the cache.

A picture's key is that of any cell: its function, with all the code under it, and its arguments.
"""

import io
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from eegbench.core.records import Array
from eegbench.core.tables import write_files
from eegbench.engine.run import Run
from eegbench.engine.store import cached, computing_here
from eegbench.report.page import Picture
from eegbench.report.style import house_style, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# For the images within a PDF; lines and text are vectors.
_PRINT_DPI = 300
# A worker must first import matplotlib and pandas, which takes as long as drawing three.
_FEWEST_TO_SHARE = 4


def save_pictures(pictures: Sequence[Picture], folder: Path, run: Run | None = None) -> None:
    """Write `<name>.png` and `<name>.pdf` for each. This process draws, and a `run` helps."""
    if run is None or run.size == 1 or len(pictures) < _FEWEST_TO_SHARE:
        for picture in pictures:
            _write(picture, _here(picture, run), folder)
        return

    def drawn(picture: Picture) -> tuple[Picture, dict[str, Array]]:
        if not computing_here.acquire(blocking=False):
            outcome = run(f"the figure {picture.name}", _files, draw=picture.draw, dpi=picture.dpi)
            # What failed there fails here with its traceback, unless the worker was at fault.
            return picture, outcome.values or _here(picture, run)
        try:
            return picture, _here(picture, run)
        finally:
            computing_here.release()

    bar = "Drawing" * (len(pictures) > 8)
    for picture, files in run.each(drawn, pictures, bar, at_once=run.size):
        _write(picture, files, folder)


def get_ready() -> None:
    """Load all that the first picture would: matplotlib, its writers, its font, and SciPy."""
    with computing_here:
        import scipy.spatial  # noqa: F401

        _files(_a_word, 10)


def _a_word() -> "Figure":
    (figure := new_figure(1, 1, layout=False)).text(0, 0, "a")
    return figure


def _here(picture: Picture, run: Run | None) -> dict[str, Array]:
    return (run.here if run else cached)(_files, draw=picture.draw, dpi=picture.dpi)


def _write(picture: Picture, files: dict[str, Array], folder: Path) -> None:
    write_files({f"{picture.name}.{suffix}": content for suffix, content in files.items()}, folder)


def _files(draw: Callable[[], "Figure"], dpi: int) -> dict[str, Array]:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.image import imsave

    png, pdf = io.BytesIO(), io.BytesIO()
    with house_style(), ThreadPoolExecutor(1) as beside:
        figure = draw()
        figure.set_dpi(dpi)
        # Lay it out once. Each saving would otherwise begin with a rehearsal of the whole figure.
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            figure.set_layout_engine(None)
        (canvas := FigureCanvasAgg(figure)).draw()
        pixels, packing = np.array(canvas.buffer_rgba()), {"compress_level": 4}
        packed = beside.submit(imsave, png, pixels, format="png", dpi=dpi, pil_kwargs=packing)
        # Without a date, the same results give the same file.
        figure.savefig(pdf, format="pdf", dpi=_PRINT_DPI, metadata={"CreationDate": None})
        packed.result()
    return {
        "png": np.frombuffer(png.getvalue(), np.uint8),
        "pdf": np.frombuffer(pdf.getvalue(), np.uint8),
    }
