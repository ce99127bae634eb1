import pytest

from eegbench.core.records import MethodFacts, Note
from eegbench.report.methods import grouped, method_line, methods_section, short_citation


@pytest.mark.parametrize(
    ("citation", "short"),
    [
        ("Bell AJ, Sejnowski TJ (1995). An approach.", "Bell and Sejnowski, 1995"),
        ("Lin, F.-H., Witzel, T. and Ahlfors, S. P. (2006). Depth.", "Lin et al., 2006"),
        ("Van Veen BD (1997). Beamformers (1).", "Van Veen, 1997"),
        ("Ours, after Zou, H. and Hastie, T. (2005).", "ours, after Zou and Hastie, 2005"),
        ("doi:10.1000/1", ""),
    ],
)
def test_short_citations(citation, short):
    assert short_citation(citation) == short


def test_a_method_shows_what_was_changed_and_its_marks():
    method = MethodFacts(
        "mine",
        "enet",
        "The `enet` penalty.",
        parameters={"share": 0.25, "rule": "gcv"},
        changed={"share": 0.25},
        oracle={"lam": [0.1, 1.0]},
        citation="Zou H (2005). Nets.",
        inferred="The grid.",
    )
    assert method_line(method) == (
        "mine (enet, share 0.25). The enet penalty (Zou, 2005). An oracle: the truth chose lam "
        "among [0.1, 1]. Our own definition: The grid."
    )
    paragraph, *_, cited = methods_section(["Done.", ""], [method] * 2, "1.2", ["A (1)."]).blocks
    assert paragraph.text.startswith("Done. The analysis was run with eegbench 1.2,")
    assert cited.items == ["A (1).", "Zou H (2005). Nets."]


def test_repeated_notes_are_said_once_and_warnings_first():
    notes = [*(Note(name, "Filtered.") for name in "abca"), Note("b", "Short.", "warning")]
    assert grouped(notes) == [notes[-1], Note("a, b, c", "Filtered.")]
    assert grouped(notes, most=2)[1].subject == "a and 2 others"


def test_a_file_among_the_parameters_shows_only_its_name():
    changed = {"a": "/home/me/w.npy", "b": [{"file": "C:\\Users\\me\\v.txt"}], "c": "1/f"}
    line = method_line(MethodFacts("m", "m", changed=changed))
    assert line == "m (a w.npy, b [{file v.txt}], c 1/f)."
