import re

import numpy as np
import pandas as pd
import pytest

from eegbench.engine.run import Run
from eegbench.report import render
from eegbench.report.markup import latex_table, markdown
from eegbench.report.page import Bullets, Page, Picture, Section, Table, Text
from eegbench.report.style import new_figure
from tests.report.browser import ask

SCRIPT = "<script>document.title = 'ran'</script>"
TABLE = Table(
    "board",
    pd.DataFrame({"method": [SCRIPT, "=1+1", "a_b|c", "$x^$"], "score": [9.0, np.nan, 10.0, -2.0]}),
    "50% & more",
    marked={(2, "score")},
)


def write_report(page, folder):
    with Run(jobs=1) as run:
        render.write_report(page, folder, run)


def draw():
    figure = new_figure(2, 1)
    figure.subplots().set_title("$x^$")
    return figure


def test_the_report_stands_alone_sorts_and_keeps_text_as_text(tmp_path):
    blocks = [Text(SCRIPT), Bullets([SCRIPT]), TABLE, Picture("plot", draw, f'"{SCRIPT}')]
    write_report(Page("Title", SCRIPT, TABLE, [Section(SCRIPT, blocks)]), tmp_path)
    script = """
        const column = (n) => [...document.querySelectorAll("tbody tr")]
            .map((row) => row.cells[n].textContent);
        const names = column(0), sort = document.querySelectorAll("th")[1];
        sort.click(); const down = column(1);
        sort.click(); const up = column(1);
        return {names, down, up, title: document.title, drawn: document.images[0].naturalWidth > 0,
                fetched: performance.getEntriesByType("resource").length};
    """
    assert ask(tmp_path / "report.html", script, tmp_path) == {
        "names": TABLE.frame.method.tolist(),
        "down": ["10.0", "9.00", "-2.00", ""],
        "up": ["-2.00", "9.00", "10.0", ""],
        "title": "Title",
        "drawn": True,
        "fetched": 0,
    }
    assert "'=1+1," in (tmp_path / "tables/board.csv").read_text()
    assert (tmp_path / "figures/plot.pdf").read_bytes().startswith(b"%PDF")


def test_latex_and_markdown_escape_their_own_signs():
    latex = latex_table(TABLE)
    assert r"a\_b\textbar{}c & \textbf{10.0} \\" in latex
    assert r"\caption{50\% \& more}" in latex
    assert r"| a_b\|c | **10.0** |" in markdown(TABLE, "figures")
    assert r"| \<script>" in markdown(TABLE, "figures")


def test_two_figures_cannot_share_a_file(tmp_path):
    section = Section("Twice", [Picture("plot", draw), Picture("plot", draw)])
    with pytest.raises(ValueError, match="named 'plot'"):
        write_report(Page("Title", "", TABLE, [section]), tmp_path)


def test_pictures_past_the_limit_are_linked(tmp_path, monkeypatch):
    page = Page("Title", "", TABLE, [Section("Many", [Picture(name, draw) for name in "abc"])])
    write_report(page, tmp_path)
    monkeypatch.setattr(render, "_MOST_EMBEDDED", (tmp_path / "figures/a.png").stat().st_size)
    write_report(page, tmp_path)
    sources = re.findall(r'srcset="(data|\S+)', (tmp_path / "report.html").read_text("utf-8"))
    assert sources == ["data", "figures/b.png", "figures/c.png"]
