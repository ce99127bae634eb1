"""Conditions, contrasts and groups."""

import mne
import numpy as np
import pytest

from eegbench.core.errors import InputError
from tests.experiments.evoked.scenes import NAMES, ONSETS, SFREQ, XYZ, as_epochs, as_raw

QUICK = {"methods": ["sloreta"], "event": None, "t2": False}


def two_conditions(scene, noise):
    """Every third trial is a `target` and has the source. All have a response elsewhere."""
    is_target = np.arange(len(ONSETS) + 1) % 3 == 1
    shared = np.roll(scene.signal, 9, axis=0)
    raw = as_raw(scene.signal * np.repeat(is_target, SFREQ) + shared + noise)
    names = np.where(is_target[1:], "target", ["left", "right"] * (len(ONSETS) // 2))
    return raw.set_annotations(mne.Annotations(ONSETS / SFREQ, 0, names))


def test_a_contrast_of_pooled_conditions_leaves_what_differs(invert, scene):
    raw = two_conditions(scene, scene.noise)
    conditions = {"rare": "target", "a/b": ["left", "right"]}
    found = invert(raw, conditions=conditions, contrast=["rare", "a/b"], **QUICK)
    responses = found.table("responses").set_index("condition")
    assert responses["n_averaged"].to_dict() == {"rare-a/b": 40, "rare": 14, "a/b": 26}
    assert np.linalg.norm(found.table("locations").loc[0, XYZ].to_numpy(float) - scene.at) <= 14
    assert (found.folder / responses.at["a/b", "folder"] / "peaks.csv").is_file()

    pooled = invert(raw, **QUICK | {"event": ["left", "right"]})
    rare = invert(raw, **QUICK | {"event": "target"})
    assert found.facts.map_uv == pytest.approx(np.subtract(rare.facts.map_uv, pooled.facts.map_uv))
    assert invert(raw, contrast=["left", "right"], **QUICK).table("locations").empty


@pytest.fixture(scope="module")
def plan(scene, tmp_path_factory):
    """Eight people's averages. One lacks electrodes, one has another rate, and a ninth is junk."""
    folder = tmp_path_factory.mktemp("study")
    for person in range(8):
        epochs = as_epochs(two_conditions(scene, np.roll(scene.noise, 437 * person, axis=1)))
        if person == 2:
            epochs.drop_channels(NAMES[:4])
        if person == 3:
            epochs.resample(128, verbose="error")
        averages = [epochs[name].average() for name in ("target", "left")]
        mne.write_evokeds(folder / f"p{person}-ave.fif", averages, verbose="error")
    (folder / "p8-ave.fif").write_bytes(b"not a recording")
    return folder


def test_a_group_finds_its_source_and_survives_a_bad_file(invert, plan, scene):
    found = invert(plan, contrast=["target", "left"], rehearsal=10, **QUICK)
    assert [failure.subject for failure in found.failures] == ["p8-ave"]
    assert "filled in, through minimum-norm sources: p2-ave." in found.notes
    best = found.table("clusters").iloc[0]
    assert best["p"] < 0.02
    assert found.clusters.number[(found.points_mm == scene.at).all(axis=1)] == 1
    assert np.linalg.norm(best[XYZ].to_numpy(float) - scene.at) <= 20
    places = found.table("locations").groupby("recording", sort=False)[XYZ].first()
    assert (places.index[0], len(found.table("responses"))) == ("group", 9)
    assert len(places) > 5
    assert np.linalg.norm(places.loc["group"] - scene.at) <= 10
    assert np.linalg.norm(places - scene.at, axis=1).max() <= 35
    assert found.table("regions")["recording"].nunique() == 9
    assert "The test over people finds 1 cluster" in found.page.headline


def test_a_group_of_nothing_but_refusals_is_refused(invert, plan):
    with pytest.raises(InputError, match=r"None of the 9 recordings .* 'stop'"):
        invert(plan, contrast=["target", "stop"], **QUICK)
