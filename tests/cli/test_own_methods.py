"""A researcher's own file, from the flag to the tables."""

import enum
from pathlib import Path

import numpy as np
import pytest

import eegbench
from eegbench import InputError, inverse_methods
from eegbench.api.config_file import write_config
from eegbench.api.planning import plan
from eegbench.api.plugins import load_plugins
from eegbench.cli.methods import show_method
from eegbench.engine.keys import Keys
from eegbench.experiments.config import choose_methods
from eegbench.inverse import PAPER_METHODS

HEADER = """\
from __future__ import annotations
import enum
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING
import numpy as np
from eegbench import Estimate, inverse_method
if TYPE_CHECKING:
    from eegbench import Problem
class Mode(enum.Enum):
    FAST = "fast"
    SLOW = "slow"
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    load_plugins([write("", file="nothing.py")])


def write(text, file):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text(text)
    return Path(file).absolute()


def plugin(parameters="unused=0", body="pass", name="mine", file="mine.py", top=""):
    signature = f"def solve(problem: Problem, rng, *, {parameters}) -> Estimate:"
    return write(f'{HEADER}{top}\n@inverse_method("{name}")\n{signature}\n    {body}\n', file)


def chosen(*inputs, **settings):
    return choose_methods(plan("invert", inputs, settings).config.methods, inverse_methods)


def labels(*inputs, **settings):
    return [entry.label for entry in chosen(*inputs, **settings)]


def key(**settings):
    (entry,) = chosen(plugins="mine.py", **{"methods": "mine", **settings})
    return Keys().fingerprint(print, {"method": entry.method, "given": entry.parameters}).key


def test_a_plugin_joins_the_run_unless_the_methods_were_chosen_with_it_in_view():
    plugin()
    write("methods: [mn]", "without.yaml")
    write("methods: [mn]\nplugins: mine.py", "with.yaml")
    write("plugins: mine.py", "bare.yaml")
    assert labels(plugins="mine.py") == labels("bare.yaml") == [*PAPER_METHODS, "mine"]
    assert labels("without.yaml", plugins="mine.py") == ["mn", "mine"]
    assert labels("with.yaml") == labels(plugins="mine.py", methods="mn") == ["mn"]
    assert labels(plugins=write("import mine", "all_mine.py"))[-1] == "mine"
    with pytest.raises(InputError, match="adds no decomposition"):
        plan("rank-ica", [], {"plugins": "mine.py"})


def test_set_reaches_default_methods_and_newcomers():
    settings = {"plugins": plugin("alpha=1"), "methods.mine.alpha": 0.5, "methods.enet.share": 0.9}
    found = {entry.label: entry.parameters for entry in chosen(**settings)}
    assert (found["mine"]["alpha"], found["enet"]["share"]) == (0.5, 0.9)


def test_parameters_arrive_as_declared_and_again_from_the_written_config(tmp_path, capsys):
    defaults = (
        "pair=(1, 2), items=[1], mode=Mode.FAST, file=Path('w.txt'), none=None, lax: int = None, "
        "cap: float = np.inf, text=' a', shape: Callable = np.tanh, array=np.ones(2), "
        "files: list[Path] = (), k=1, K=2, copy=True"
    )
    plugin(defaults, file="study/mine.py")
    typed = "pair: [3, 4], mode: SLOW, file: w.txt, files: [a], array: [1.5], K: 5"
    write(
        f"plugins: mine.py\nmethods: [mine, {{name: mine, label: typed, {typed}}}]", "study/a.yaml"
    )
    write_config(plan("invert", ["study/a.yaml"], {}).resolved, "invert", Path("config.yaml"))

    for config in ("study/a.yaml", "config.yaml"):
        plain, changed = chosen(config)
        assert repr(plain.parameters) == repr(plain.method.function.__kwdefaults__)
        got = changed.parameters
        assert (got["pair"], got["k"], got["K"]) == ((3, 4), 1, 5)
        assert isinstance(got["mode"], enum.Enum)
        assert got["mode"].value == "slow"
        assert (got["file"], got["files"]) == (tmp_path / "study/w.txt", [tmp_path / "study/a"])
        assert got["array"].tolist() == [1.5]
    show_method("mine")
    assert "fast, slow" in capsys.readouterr().out
    by_flag = chosen("study/a.yaml", **{"methods.typed.file": "w.txt"})
    assert by_flag[1].parameters["file"] == tmp_path / "w.txt"
    with pytest.raises(InputError, match=r"methods\.mine\.shape: A config cannot hold"):
        chosen("study/a.yaml", methods=[{"name": "mine", "shape": np.exp}])


@pytest.mark.parametrize(
    ("parts", "settings"),
    [
        ({"parameters": "w=Path('data/w.txt')"}, {}),
        ({"parameters": "w: Path"}, {"methods.mine.w": "data"}),
    ],
)
def test_a_path_parameter_counts_by_its_content(parts, settings):
    plugin(**parts)
    write("1", "data/w.txt")
    first = key(**settings)
    write("2", "data/w.txt")
    assert key(**settings) != first
    write("1", "data/w.txt")
    assert key(**settings) == first


def test_one_process_may_load_another_version_of_a_plugin():
    assert labels(plugins=plugin(file="first.py"), methods="mine") == ["mine"]
    assert labels(plugins=plugin(file="second.py"), methods="mine") == ["mine"]
    with pytest.raises(InputError, match="Unknown inverse method 'mine'"):
        labels(plugins=plugin(file="second.py", name="renamed"), methods="mine")


def test_python_may_give_functions_and_lists_of_inputs():
    mn = inverse_methods["mn"]
    assert labels([], None, methods=[mn.function, {"name": mn, "label": "b"}]) == ["mn", "b"]
    with pytest.raises(InputError, match="not a registered inverse method"):
        labels(methods=[lambda problem, rng: None])
    with pytest.raises(InputError, match="not a ndarray"):
        eegbench.rank_ica(np.zeros((2, 9)))


def test_results_keep_their_tables_when_the_next_run_takes_the_folder():
    first, second = (eegbench.simulate(sources={"cases": n}, inverse_crime=True) for n in (1, 2))
    assert first.folder == second.folder
    assert [len(results.tables["cases"]) for results in (first, second)] == [1, 2]
