"""Which measure ranks, and which stand in the lead table."""

import pytest

import eegbench
from eegbench.core.schema import validate
from eegbench.experiments.localise.config import InvertConfig

SEVERAL = {"sources": {"cases": 4, "n_sources": [1, 2]}}


@pytest.mark.parametrize(
    ("settings", "measure"),
    [
        ({}, "error_mm"),
        ({"sources": "random"}, "error_mm"),
        (SEVERAL, "emd_mm"),
        ({"sweep": {"n_sources": [1, 3]}}, "emd_mm"),
        (SEVERAL | {"Measure": "error_mm"}, "error_mm"),
    ],
)
def test_several_sources_are_ranked_by_the_earth_movers_distance(settings, measure):
    assert validate(InvertConfig, settings).measure == measure


@pytest.mark.usefixtures("without_pictures")
def test_a_file_of_several_sources_is_ranked_so_too_without_the_2008_measures(tmp_path):
    design = SEVERAL | {"head": {"spacing_mm": 14}, "mismatch": {"crime_pairs": 0}}
    made = eegbench.simulate(out=tmp_path / "made", **design).folder / "simulation.h5"
    results = eegbench.invert(made, methods=["mn", "sloreta"], out=tmp_path / "out", jobs=1)
    assert "measure: emd_mm" in (results.folder / "config.yaml").read_text("utf-8")
    columns = results.page.sections[0].blocks[0].columns
    assert columns == ["method", "emd_mm", "error_mm", "auc_close", "auc_far", "dice", "seconds"]
