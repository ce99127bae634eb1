import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from eegbench.experiments.estimates import create_estimates, open_estimates


def test_cases_come_back_whatever_their_order_and_failures_are_none(tmp_path):
    sources = np.random.default_rng(0).standard_normal((3, 7, 3))
    with create_estimates(tmp_path, 3, "nA/mm²") as file:
        file.add_array("grid_mm", sources[0])
        file.add_method("sloreta", standardised=True)
        file.add_method("failed", standardised=False)
        file.write("sloreta", 0, sources[0], np.array([4.0]))
        file.write("sloreta", 2, sources[2], np.array([5.0, 6.0]))

    with open_estimates(tmp_path) as file:
        assert file.labels == ["sloreta", "failed"]
        assert file.standardised("sloreta")
        assert not file.standardised("failed")
        np.testing.assert_array_equal(file.sources("sloreta", 2), sources[2])
        np.testing.assert_array_equal(file.array("grid_mm"), sources[0])
        assert [file.weights("sloreta", case).tolist() for case in range(3)] == [[4], [], [5, 6]]
        assert file.sources("sloreta", 1) is file.sources("failed") is file.array("t2") is None


@pytest.mark.parametrize("kind", ["simulated", "evoked"])
def test_both_released_layouts_open_whole(kind, tmp_path):
    released = Path(__file__).parents[1] / "released" / "format-1" / f"estimates-{kind}.h5"
    shutil.copy(released, tmp_path / "estimates.h5")
    with open_estimates(tmp_path) as file, h5py.File(released) as raw:
        assert file.labels == [name for name in raw if isinstance(raw[name], h5py.Group)] != []
        for label in file.labels:
            np.testing.assert_array_equal(file.sources(label), raw[label]["sources"][0])
            assert file.weights(label).size == raw[label].get("weights", np.empty((1, 0))).shape[1]
