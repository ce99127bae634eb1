import shutil
import sys

import numpy as np
import pytest

from eegbench import InputError, Recording, decompositions
from eegbench.api.plugins import load_plugins
from eegbench.engine.run import Run
from tests.engine import work
from tests.engine.helpers import Cell, key, notebook, outcomes_of, run, write

pytestmark = pytest.mark.usefixtures("own_registries")

FILES = {
    "mine.py": """
        from __future__ import annotations
        import ctypes
        from pathlib import Path
        import numpy as np
        from pydantic import PositiveInt
        from eegbench import Unmixing, decomposition
        import near

        LIBC = ctypes.CDLL(None)
        SCALE = 2

        @decomposition("first")
        def first(recording, rng, *, power: PositiveInt = 1):
            from parts import late
            return Unmixing(np.eye(2) * LIBC.abs(-SCALE) ** power * near.three() * late.FIVE)

        @decomposition("second")
        def second(recording, rng):
            return Unmixing(np.eye(2) * 7)
    """,
    "near.py": "def three():\n    return 3",
    "parts/late.py": "from .deep import FIVE",
    "parts/deep.py": "import last\nFIVE = last.FIVE",
    "last.py": "FIVE = 5",
}
SIMPLE = """
    import numpy as np
    from eegbench import Unmixing, decomposition
    {header}

    @decomposition("{name}")
    def method(recording, rng):
        return Unmixing(np.eye(2) * {value})
"""


@pytest.fixture
def plugin(tmp_path):
    for name, text in FILES.items():
        write(tmp_path / "plug" / name, text)
    return tmp_path / "plug" / "mine.py"


def simple(path, name, value="1", header=""):
    return write(path, SIMPLE.format(name=name, value=value, header=header))


def cell(name):
    return Cell(name, work.apply, {"method": decompositions[name], "given": Recording(np.eye(2))})


def scale_of(outcome):
    assert outcome.status == "ok", outcome.log
    return outcome.values["matrix"][0, 0]


def test_a_worker_runs_the_code_in_the_key_and_needs_no_file(plugin):
    load_plugins([plugin])

    def cells():
        yield cell("first")
        shutil.rmtree(plugin.parent)
        yield Cell("crash", work.misbehave, {"how": "vanish"})
        yield cell("first")

    with Run(jobs=1) as runner:
        before, _, after = outcomes_of(runner, cells())

    assert scale_of(before) == scale_of(after) == 2 * 3 * 5


def test_a_notebook_method_runs_with_its_helpers_and_globals():
    text = """
        from __future__ import annotations
        import functools, threading
        import numpy as np
        from pydantic import PositiveInt
        from eegbench import Recording, Unmixing, decomposition

        BUFFER, LOCK = np.zeros(2), threading.Lock()

        @functools.cache
        def helper():
            return 11

        @decomposition("noted")
        def noted(recording: Recording, rng, *, lag: PositiveInt = 2) -> Unmixing:
            BUFFER[:] = helper() * lag
            return Unmixing(np.diag(BUFFER))

        @decomposition("locked")
        def locked(recording, rng):
            return LOCK
    """
    notebook(text)

    outcomes = run([cell("noted"), cell("locked")])

    assert scale_of(outcomes["noted"]) == 22
    assert outcomes["locked"].status == "error"
    assert "cannot be sent to a worker" in outcomes["locked"].message


def test_an_entry_point_is_loaded_and_an_edit_to_it_misses(tmp_path, monkeypatch):
    site = tmp_path / "site-packages"
    module = simple(site / "labtools" / "__init__.py", "installed", "13")
    write(site / "labtools" / "factor.txt", "17")
    write(site / "labtools-1.0.dist-info/METADATA", "Name: labtools\nVersion: 1.0\n")
    write(site / "labtools-1.0.dist-info/entry_points.txt", "[eegbench.plugins]\nlab = labtools\n")
    monkeypatch.syspath_prepend(site)
    load_plugins([])
    before = key(work.echo, method=decompositions["installed"])

    factor = "int((files('labtools') / 'factor.txt').read_text())"
    simple(module, "installed", factor, "from importlib.resources import files")

    assert key(work.echo, method=decompositions["installed"]) != before
    assert scale_of(run([cell("installed")])["installed"]) == 17


def test_file_names_do_not_matter(tmp_path):
    names = ["json.py", "my method-2.v1.PY", "a/same.py", "b/same.py"]
    paths = [simple(tmp_path / name, f"named-{k}", k + 1) for k, name in enumerate(names)]
    json = sys.modules["json"]

    load_plugins([*paths, paths[0]])
    outcomes = run(cell(f"named-{k}") for k in range(4))

    assert [scale_of(outcome) for outcome in outcomes.values()] == [1, 2, 3, 4]
    assert sys.modules["json"] is json


def test_two_plugins_cannot_confuse_their_helpers(tmp_path):
    paths = []
    for folder in "ab":
        write(tmp_path / folder / "shared_name.py", f"VALUE = {ord(folder)}")
        paths.append(
            simple(tmp_path / folder / f"{folder}.py", folder, header="import shared_name")
        )

    with pytest.raises(InputError, match=r"not .*b/shared_name\.py\. Rename"):
        load_plugins(paths)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "does not exist"),
        ("x = 1\ndef (", r"SyntaxError: .*bad\.py, line 2"),
        ("\nimport no_such_module", r"No module named 'no_such_module' \(bad\.py, line 2\)"),
        ("raise SystemExit(0)", "SystemExit"),
        (SIMPLE.format(name="pca", value=1, header=""), r"bad\.py: .*'pca' is taken"),
    ],
)
def test_a_broken_plugin_is_bad_input(tmp_path, text, message):
    if text:
        write(tmp_path / "bad.py", text)

    with pytest.raises(InputError, match=message):
        load_plugins([tmp_path / "bad.py"])


def test_numbas_own_cache_does_not_hide_an_edit(tmp_path):
    header = "import factor, numba\n    kernel = numba.njit(cache=True)(lambda: factor.VALUE)"
    path = simple(tmp_path / "compiled.py", "compiled", "kernel()", header)
    for value in (2, 3):
        write(tmp_path / "factor.py", f"VALUE = {value}")
        load_plugins([path])

        assert scale_of(run([cell("compiled")])["compiled"]) == value


def test_a_module_runs_with_the_values_that_a_notebook_gave_it(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    simple(tmp_path / "adjusted.py", "adjusted", "SCALE", "SCALE = 2")
    simple(tmp_path / "with_c.py", "with-c", "C.abs(-3)", "import ctypes; C = ctypes.CDLL(None)")
    notebook("import adjusted, with_c\nadjusted.SCALE = 4")

    outcomes = run([cell("adjusted"), cell("with-c")])

    assert [scale_of(outcome) for outcome in outcomes.values()] == [4, 3]
