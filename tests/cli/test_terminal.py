from pathlib import Path
from types import SimpleNamespace

import pandas as pd

from eegbench.cli.terminal import show_results
from eegbench.core.records import Note
from eegbench.report.page import Page, Table


def test_routine_notes_stay_in_the_report_and_no_change_crowds_out_a_warning(capsys):
    notes = [Note("a", "Full rank."), Note("a", "Too short.", "warning")]
    notes += [Note("a", f"E{number} was left out.", "changed") for number in range(30)]
    page = Page("", "Use jade.", Table("summary", pd.DataFrame({"method": ["jade"]})), [])
    run = {"failures": [], "computed": 0, "reused": 0, "folder": Path("out")}
    show_results(SimpleNamespace(notes=notes, page=page, headline=page.headline, **run))
    lines = capsys.readouterr().err.splitlines()
    assert lines[0] == "Changed: a: E0 was left out."
    assert lines[5:8] == ["The report lists 25 more.", "Warning: a: Too short.", "Use jade."]
    assert not any("Full rank" in line for line in lines)
