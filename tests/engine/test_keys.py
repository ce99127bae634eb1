from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse

from eegbench.core.records import Recording
from eegbench.core.registry import decompositions, inverse_methods
from eegbench.core.schema import Settings
from eegbench.engine import digests, installation
from eegbench.engine.keys import Keys
from eegbench.experiments.fit import fit
from tests.engine import work
from tests.engine.helpers import key, notebook, script


class Settings(Settings):
    lag: int = 1


@dataclass(frozen=True)
class Pair:
    first: object
    second: object


def test_different_arguments_have_different_keys():
    values = [
        *(None, False, True, 0, 1, 0.0, -0.0, 1.0, 1 + 2e-16, np.float32(1), 1j, "", "1", b"1"),
        *((), [], {}, set(), (1,), ((1,),), ("a", "b"), ("ab",), ("ab", ""), {"a": "b"}),
        *(np.zeros(4), np.zeros((2, 2)), np.zeros(4, int), np.zeros(8, np.float32), np.zeros(())),
        *(np.array(["a"]), np.array(["a"], object), np.array(["b"], object)),
        *(np.ma.array([1], mask=[True]), np.ma.array([1], mask=[False])),
        *(sparse.eye_array(2).tocsr(), 2 * sparse.eye_array(2).tocsr()),
        *(Recording(np.eye(2)), Recording(np.eye(2), 2.0), Pair(1, 2), Pair(2, 1)),
        *(Settings(), Settings(lag=2), np.sin, np.cos, np.mean, np.median, work.square, work.nap),
    ]
    run = Keys()

    assert len({run.fingerprint(work.echo, {"x": value}).key for value in values}) == len(values)


def test_equal_content_has_one_key():
    data = np.random.default_rng(0).normal(size=(100, 200))
    spaced = np.repeat(data, 2, axis=1)[:, ::2]

    assert len({key(work.echo, x=x) for x in (data, np.asfortranarray(data), spaced)}) == 1
    assert key(work.echo, a=1, b=2.0) == key(work.echo, b=np.float64(2), a=np.int64(1))
    assert key(work.echo, x=Settings()) == key(work.echo, x=Settings(lag=1))


def test_a_file_counts_by_its_content(tmp_path):
    for name, text in {"a": "same", "b": "same", "c": "other"}.items():
        (tmp_path / name).write_text(text)

    a, b, c = (key(work.echo, x=tmp_path / name) for name in "abc")

    assert a == b != c


def test_a_large_array_is_hashed_once_and_a_refilled_one_again(monkeypatch):
    hashed = []
    digest = digests.array_digest
    monkeypatch.setattr(digests, "array_digest", lambda a: hashed.append(a.size) or digest(a))
    data, run = np.zeros((10, 10_000)), Keys()

    same = {run.fingerprint(work.echo, {"x": Recording(data)}).key for _ in range(3)}
    assert (len(same), hashed.count(data.size)) == (1, 1)
    data += 1
    assert run.fingerprint(work.echo, {"x": Recording(data)}).key not in same


def test_threads_agree_on_keys():
    run, data = Keys(), np.zeros(100_000)
    calls = [{"method": method, "given": data} for method in decompositions.values()] * 3
    with ThreadPoolExecutor(8) as threads:
        together = list(threads.map(lambda call: run.fingerprint(fit, call).key, calls))
    run = Keys()

    assert together == [run.fingerprint(fit, call).key for call in calls]


NOTEBOOK = """
    import functools
    import numpy as np
    from dataclasses import dataclass

    WEIGHTS = np.array([1.0, 2.0])
    UNUSED = 1

    @dataclass
    class Model:
        gain: float = 3.0
        def apply(self, x):
            return self.gain * x + 4

    @functools.cache
    def helper(n):
        return 5 if n == 0 else helper(n - 1)

    def make(scale):
        def function(shift=6):
            return MODEL.apply(WEIGHTS) * scale + helper(2) + shift + np.sin(1)
        return function

    MODEL = Model(gain=7.0)
    function = make(8)
"""


def notebook_key(text):
    return key(notebook(text)["function"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2.0]", "2.5]"),
        ("x + 4", "x - 4"),
        ("5 if", "5.5 if"),
        ("shift=6", "shift=0"),
        ("gain=7.0", "gain=7.5"),
        ("make(8)", "make(9)"),
        ("np.sin", "np.cos"),
    ],
)
def test_whatever_a_notebook_function_reaches_is_in_its_key(old, new):
    assert notebook_key(NOTEBOOK.replace(old, new)) != notebook_key(NOTEBOOK)


def test_a_compiled_function_among_the_arguments_has_a_key():
    """As Cython 3.0 makes them, and so pandas 2 pickles its frames."""

    def key_of(name):
        body = {"__module__": property(), "__reduce_ex__": lambda self, protocol: name}
        return Keys().fingerprint(np.zeros, {"function": type("compiled", (), body)()}).key

    assert key_of("first") != key_of("second")


def test_a_librarys_class_counts_by_its_name_and_is_never_pickled(monkeypatch):
    monkeypatch.delattr("eegbench.engine.keys.pickled")

    assert key(fit, x=sparse.csr_array) != key(fit, x=sparse.csc_array)


@pytest.mark.parametrize("library", ["abagen", "nilearn", "mne-icalabel", "numpy", "eegbench"])
def test_every_dependency_is_in_every_key(monkeypatch, library):
    before = key(fit)
    assert installation.installation()[library][0].isdigit()
    monkeypatch.setitem(installation.installation(), library, "99")

    assert key(fit) != before


def test_any_file_of_the_package_is_in_the_key(tmp_path, monkeypatch):
    monkeypatch.setattr(installation, "PACKAGE", tmp_path)
    seen = []
    for name in ("method.py", "table.csv", "method.pyc"):
        (tmp_path / name).write_text("1")
        seen.append(installation.installation.__wrapped__()["eegbench"])

    assert seen[0] != seen[1] == seen[2]


def test_each_built_in_method_has_its_own_key_and_the_same_in_another_process():
    text = """
        from eegbench import decompositions, inverse_methods
        from tests.engine.helpers import key

        for method in [*decompositions.values(), *inverse_methods.values()]:
            print(method.name, key(print, method=method))
    """
    with script(text) as process:
        theirs = dict(line.split() for line in process.communicate()[0].splitlines())
    methods = {**decompositions, **inverse_methods}

    assert {name: key(print, method=methods[name]) for name in theirs} == theirs
    assert len(set(theirs.values())) == len(theirs) > 30


def test_bytecode_that_is_being_written_is_in_no_key(tmp_path, monkeypatch):
    monkeypatch.setattr(installation, "PACKAGE", tmp_path)
    (tmp_path / "module.py").write_text("x = 1")
    before = installation.installation.__wrapped__()
    (tmp_path / "__pycache__").mkdir()
    (tmp_path / "__pycache__" / "module.cpython-311.pyc.1402").write_bytes(b"half")
    assert installation.installation.__wrapped__() == before
