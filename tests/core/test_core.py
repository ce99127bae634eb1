import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest

from eegbench import Estimate, InputError, Unmixing
from eegbench.core.checks import BrokenContract, checked_estimate, checked_unmixing
from eegbench.core.hdf5 import create_result, open_result
from eegbench.core.memo import memoised
from eegbench.core.registry import REGISTRIES, Method, Registry
from eegbench.core.seeds import derive_seed
from eegbench.core.tables import read_csv, write_csv, write_samples
from eegbench.testing import small_problem, small_recording


def test_names_in_a_csv_are_not_formulas_and_read_back_unchanged(tmp_path):
    names = ["=1+1", "+a", "-1", "@x", " =1", "'quoted", "001", "NA", "a,b\nc"]
    frame = pd.DataFrame({"recording": names, "=SUM(A1)": -0.1})
    write_csv(frame, tmp_path / "a.csv")
    as_saved = pd.read_csv(tmp_path / "a.csv", header=None, dtype=str, keep_default_na=False)
    assert not as_saved[0].str.strip().str.match("[=+@-]").any()
    assert as_saved[1].tolist() == ["'=SUM(A1)"] + ["-0.1"] * len(names)
    assert read_csv(tmp_path / "a.csv").to_dict() == frame.to_dict()


def test_a_long_table_is_written_as_pandas_writes_it(tmp_path):
    numbers = [-0.1, 1e-7, 1 / 3, 2.0, np.nan, np.inf]
    values = np.random.default_rng(0).choice(numbers, 20_000)
    frame = pd.DataFrame({"double": values, "single": values.astype(np.float32), "none": np.nan})
    frame = frame.assign(nullable=frame["double"].astype("Float64"), whole=1, name="a,b")
    before = frame.copy()
    write_csv(frame, tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == frame.to_csv(index=False, lineterminator="\n")
    pd.testing.assert_frame_equal(frame, before)


def test_samples_keep_their_exact_times_and_their_channels_names(tmp_path):
    values = np.random.default_rng(0).normal(size=(50, 3))
    frame = pd.DataFrame(values, columns=["time_s", "=Cz", "é,1"])
    write_samples(frame, tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text("utf-8").startswith("time_s,'=Cz,")
    expected = frame.round(dict.fromkeys(frame.columns[1:], 6))
    pd.testing.assert_frame_equal(read_csv(tmp_path / "a.csv"), expected, rtol=1e-15, atol=0)


def test_a_result_file_of_another_kind_or_version_is_refused(tmp_path):
    path = tmp_path / "a.h5"
    create_result(path, "estimates", "nA·m").close()
    with pytest.raises(InputError, match="not an eegbench simulation"):
        open_result(path, "simulation").__enter__()
    with h5py.File(path, "a") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(InputError, match="format version 99"):
        open_result(path, "estimates").__enter__()


def test_seeds_differ_by_name_and_not_by_how_names_join():
    assert len({derive_seed(0, "a", "b"), derive_seed(0, "ab"), derive_seed(1, "a", "b")}) == 3


def test_memoised_work_is_reused_for_equal_content_only():
    calls = []
    total = memoised(lambda array: calls.append(1) or array.sum())
    array = np.arange(6.0).reshape(2, 3)
    assert (total(array), total(np.asfortranarray(array)), len(calls)) == (15, 15, 1)
    array[0, 0] = 1
    assert total(array) == 16


def test_a_method_cannot_change_its_input():
    with pytest.raises(ValueError, match="read-only"):
        small_problem().gain[0, 0] = 0


def test_a_name_is_registered_once_and_a_signature_is_checked():
    registry = Registry("decomposition", Method, "eegbench.core")

    @registry.register("Mine")
    def first(recording, rng):
        """Mine."""

    def second(recording, rng):
        """Another."""

    assert registry.find(" MINE ").function is first
    with pytest.raises(InputError, match="'mine' is taken"):
        registry.register("mine")(second)
    with pytest.raises(InputError, match="keyword-only"):
        registry.register("loose")(lambda recording, rng, **settings: None)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (np.zeros((243, 1)), "Return Estimate"),
        (Estimate(np.zeros(243)), r"shape \(243, 1\)"),
        (Estimate(np.full((243, 1), np.nan)), "NaN"),
        (Estimate(np.zeros((243, 1), complex)), "real numbers"),
        (Estimate(np.zeros((243, 1)), lam=np.ones(2)), "`lam` must be one real number"),
        (Estimate(np.zeros((243, 1)), weights=("a",)), "`weights` must be one real number"),
    ],
)
def test_an_estimate_that_cannot_be_scored_is_refused(result, message):
    with pytest.raises(BrokenContract, match=message):
        checked_estimate(result, small_problem())


def test_an_unmixing_needs_independent_rows_of_any_scale():
    recording = small_recording()
    uneven = np.diag([1e-20, 1, 1, 1e20])
    assert (checked_unmixing(Unmixing(uneven), recording).matrix == uneven).all()
    with pytest.raises(BrokenContract, match="singular"):
        checked_unmixing(Unmixing(np.ones((4, 4))), recording)


@pytest.mark.parametrize("registry", REGISTRIES, ids=lambda registry: registry.kind)
def test_the_names_found_by_text_are_those_that_the_modules_register(registry):
    script = f"""
import importlib, pkgutil
from eegbench.core.registry import REGISTRIES
registry = next(it for it in REGISTRIES if it.kind == {registry.kind!r})
found, home = set(registry), importlib.import_module(registry._home)
for module in pkgutil.walk_packages(getattr(home, "__path__", []), home.__name__ + "."):
    importlib.import_module(module.name)
assert found and found == set(registry._entries), found ^ set(registry._entries)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
