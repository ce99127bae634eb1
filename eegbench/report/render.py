"""A page as one offline HTML file, with its figures and tables beside it."""

import base64
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import jinja2

from eegbench.core.tables import write_csv
from eegbench.engine.run import Run
from eegbench.report.markup import latex_table
from eegbench.report.page import Block, Page, Picture, Table
from eegbench.report.style import figure_files

# Bytes. Later pictures, such as a large study's sheets, are linked, or no browser could open it.
_MOST_EMBEDDED = 30_000_000


def write_report(page: Page, folder: Path, run: Run) -> None:
    """Write `report.html`, `figures/` and `tables/` into `folder`. The `run` draws."""
    for subfolder in ("figures", "tables"):
        (folder / subfolder).mkdir(exist_ok=True)
    blocks = _distinct_files(page)
    pictures = [block for block in blocks if isinstance(block, Picture)]
    save_pictures(pictures, folder / "figures", run)
    sizes = accumulate((folder / "figures" / f"{it.name}.png").stat().st_size for it in pictures)
    linked = {it.name for it, size in zip(pictures, sizes, strict=True) if size > _MOST_EMBEDDED}
    for block in blocks:
        if isinstance(block, Table):
            write_csv(block.frame, folder / "tables" / f"{block.name}.csv")
            (folder / "tables" / f"{block.name}.tex").write_text(latex_table(block), "utf-8")

    def embedded(relative: str) -> str:
        return base64.b64encode((folder / relative).read_bytes()).decode()

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("eegbench.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    stream = environment.get_template("report.html").stream(
        page=page, embedded=embedded, linked=linked, kind=lambda block: type(block).__name__
    )
    stream.dump(str(folder / "report.html"), encoding="utf-8")


def _distinct_files(page: Page) -> list[Block]:
    """The blocks that become files. Two of one name would show each other's content."""
    blocks: dict[tuple[type, str], Block] = {}
    for section in page.sections:
        for block in section.blocks:
            if isinstance(block, Picture | Table):
                first = blocks.setdefault((type(block), block.name.casefold()), block)
                if first is not block:
                    raise ValueError(f"Two blocks of the report are named {block.name!r}.")
    return list(blocks.values())


def save_pictures(pictures: Sequence[Picture], folder: Path, run: Run) -> None:
    """Write `<name>.png` and `<name>.pdf` for each, from the last: a page's slow maps end it."""

    def save(it: Picture) -> None:
        outcome = run(f"the figure {it.name}", figure_files, draw=it.draw, dpi=it.dpi)
        if outcome.status != "ok":
            raise RuntimeError(f"Cannot draw {outcome.label}: {outcome.message}\n{outcome.log}")
        for suffix, content in outcome.values.items():
            (folder / f"{it.name}.{suffix}").write_bytes(content.data)

    list(run.each(save, pictures[::-1], "Drawing" * (len(pictures) > 8)))
