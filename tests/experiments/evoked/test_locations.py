"""The answer, and what must not change it."""

import mne
import numpy as np
import pytest

import eegbench
from eegbench.core.records import Place
from eegbench.experiments.evoked.config import DEFAULT_METHODS
from eegbench.experiments.evoked.locations import calibrated, mean_error_mm
from tests.experiments.evoked.scenes import NAMES, ONSETS, SFREQ, XYZ, as_epochs, as_raw

ANSWER = {"methods": ["random", "sloreta", "dipole-auto"], "rehearsal": 20, "t2": False}
QUICK = {"methods": ["sloreta"], "t2": False}
NONE = [np.nan] * 3


def first(run):
    return run.table("locations").loc[0, XYZ].to_numpy(float)


@pytest.fixture(scope="module")
def clean(invert, raw):
    return invert(raw, **ANSWER)


def test_the_posterior_answers_with_a_region_and_a_radius_that_holds_the_source(clean, scene):
    (location,), rehearsal = clean.table("locations").itertuples(), clean.table("rehearsal")
    assert np.linalg.norm(first(clean) - scene.at) < 7 < location.radius_mm < 30
    assert (location.region, location.method) == ("inferiorparietal-rh", "dipole-auto")
    assert location.stability > 0.9
    assert rehearsal["method"].iloc[-1] == "random"
    assert rehearsal["error_mm"].iloc[-1] > 3 * rehearsal["error_mm"][0]
    assert "(right inferior parietal)" in clean.page.headline


def test_the_methods_paragraph_names_the_rule_that_ran(raw, saved, tmp_path):
    settings = {"event": "go", "latency": 0.2, "rehearsal": 0, "jobs": 1, **QUICK}
    eegbench.invert(saved(raw), out=tmp_path, **settings)
    report = (tmp_path / "report.html").read_text("utf-8")
    assert "For sloreta, lambda was chosen by the discrepancy" in report


@pytest.mark.parametrize(
    ("place", "moment", "words"),
    [
        ([-42, 28, 28], [-0.7, 0.3, 0.6], "; and a source"),
        ([-42, -56, 42], [-0.6, -0.3, 0.7], "each side"),
    ],
)
def test_two_sources_are_both_listed(invert, scene, place, moment, words):
    other = np.linalg.norm(scene.head.grid.points_mm - place, axis=1).argmin()
    pattern = scene.head.lead_field[:, other] @ moment
    second = np.outer(pattern / pattern.std(), scene.signal.std(axis=0))
    run = invert(as_raw(scene.signal + second + scene.noise), **ANSWER)
    found = run.table("locations")
    assert found["pair"].notna().tolist() == [words == "each side"] * 2
    assert words in run.page.headline
    for source in (scene.at, scene.head.grid.points_mm[other]):
        assert np.linalg.norm(found[XYZ] - source, axis=1).min() <= 10


def test_without_the_posterior_the_rows_are_the_first_methods_peaks(invert, raw, scene):
    run = invert(raw, **ANSWER | {"methods": ["random", "eloreta", "sloreta"]})
    row = run.table("locations").iloc[0]
    assert row[XYZ].tolist() == run.peaks.loc["eloreta", XYZ].tolist()
    assert row["method"] == "eloreta"
    assert np.linalg.norm(first(run) - scene.at) < row["radius_mm"] < 40


def test_activity_everywhere_is_an_effect_that_cannot_be_located(invert, scene):
    pattern = scene.head.gain @ np.random.default_rng(0).normal(size=scene.head.gain.shape[1])
    effect = np.outer(pattern / pattern.std(), scene.signal.std(axis=0) / 2)
    run = invert(as_raw(effect + scene.noise), **ANSWER)
    assert "an effect that cannot be located" in run.page.headline


def test_order_reference_and_scale_change_neither_answer_nor_rehearsal(invert, clean, scene):
    data = scene.signal + scene.noise
    changed = invert(as_raw(3 * (data - data[4] / 2)[::-1], NAMES[::-1]), **ANSWER)
    for stem, columns in (("locations", [*XYZ, "radius_mm"]), ("rehearsal", ["error_mm"])):
        np.testing.assert_allclose(
            changed.table(stem)[columns], clean.table(stem)[columns], atol=0.5
        )


def test_a_pop_in_one_trial_is_named_and_left_out(invert, scene):
    data = scene.signal + scene.noise
    data[NAMES.index("F3"), ONSETS[6] + 12 : ONSETS[6] + 27] += 2000
    found, kept = (invert(as_raw(data), outliers=it, **QUICK) for it in (5, None))
    assert (found.facts.n_trials, kept.facts.n_trials) == (39, 40)
    assert "trial 7 (" in found.notes
    assert "at F3)" in found.notes
    assert np.linalg.norm(first(found) - scene.at) == 0


@pytest.mark.parametrize("averaged", [False, True])
def test_a_projector_in_a_channels_reference_reaches_the_lead_field(invert, scene, averaged):
    epochs = as_epochs(as_raw(scene.signal + scene.noise / 10))
    epochs.set_eeg_reference(["Cz"], verbose="error").drop_channels(["Cz"])
    near = np.exp(-np.linalg.norm(scene.head.cap.positions_mm - [60, 20, 60], axis=1) / 60)
    vector = np.delete(near, NAMES.index("Cz"))[None]
    table = {"nrow": 1, "ncol": 31, "row_names": None, "col_names": epochs.ch_names}
    projector = mne.Projection(data=table | {"data": vector / np.linalg.norm(vector)}, desc="a")
    epochs.add_proj(projector, verbose="error").apply_proj(verbose="error")
    found = invert(epochs.average() if averaged else epochs, **QUICK)
    assert found.facts.n_sensors == 29
    assert np.linalg.norm(first(found) - scene.at) == 0


def test_ica_takes_a_locked_blink_from_data_and_lead_field(invert, scene, tmp_path):
    near = np.exp(-np.linalg.norm(scene.head.cap.positions_mm - [0, 90, -20], axis=1) / 40)
    rng, course = np.random.default_rng(1), scene.signal.std(axis=0)
    course = course * np.repeat(rng.exponential(20, len(course) // SFREQ), SFREQ)
    raw = as_raw(scene.signal + scene.noise + np.outer(near, course))
    ica = mne.preprocessing.ICA(4, method="picard", random_state=0, verbose="error")
    ica.fit(raw, verbose="error")
    ica.exclude = [int(np.abs(np.corrcoef(near, ica.get_components().T)[0, 1:]).argmax())]
    ica.save(tmp_path / "subject-ica.fif", verbose="error")
    found = invert(raw, ica=tmp_path / "subject-ica.fif", **QUICK)
    assert (found.facts.n_sensors, found.facts.n_trials) == (30, 40)
    assert np.linalg.norm(first(found) - scene.at) <= 14


def test_a_noise_covariance_whitens_and_tests_an_average_without_a_baseline(
    invert, raw, scene, tmp_path
):
    covariance = mne.compute_raw_covariance(as_raw(scene.noise[::-1], NAMES[::-1]), verbose="error")
    covariance.save(tmp_path / "noise-cov.fif", verbose="error")
    average = as_epochs(raw, tmin=0.05).average()
    found = invert(average, noise_covariance=tmp_path / "noise-cov.fif", **QUICK)
    assert np.linalg.norm(first(found) - scene.at) == 0
    assert found.facts.p_value < 1e-6
    empty = invert(average, noise_covariance=tmp_path / "noise-cov.fif", latency=0.45, **QUICK)
    assert empty.facts.power_ratio == pytest.approx(1, abs=0.6)


def test_without_a_time_the_largest_peak_is_taken_and_noise_stays_noise(invert, raw, scene):
    found = invert(raw, latency=None, **QUICK)
    assert found.facts.span_s == pytest.approx([0.2, 0.2], abs=0.011)
    courses = found.table("regions")
    assert courses.loc[courses["value"].idxmax(), "time_s"] == pytest.approx(0.2, abs=0.011)
    assert courses.loc[courses["value"].idxmax(), "region"].endswith("parietal-rh")
    assert invert(as_raw(scene.noise), latency=None, **QUICK).table("locations").empty


def test_a_temporal_method_gets_the_windows_samples(invert, raw, scene):
    settings = {"methods": ["rap-music", "sloreta"], "t2": False, "rehearsal": 10}
    found = invert(raw, latency=None, window=[0.15, 0.25], **settings)
    maps = found.maps["rap-music"]
    assert maps.courses.shape == (len(found.points_mm), 11)
    assert maps.courses.max(axis=0).argmax() == 5
    assert maps.strength == pytest.approx(np.sqrt(np.mean(maps.courses**2, axis=1)), rel=1e-5)
    assert found.points_mm[maps.strength.argmax()].tolist() == scene.at.tolist()
    assert found.maps["sloreta"].courses is None
    assert found.table("rehearsal")["error_mm"].max() < 25
    assert mne.read_source_estimate(found.folder / "rap-music-vl.stc").times[0] == pytest.approx(
        0.15
    )


def test_the_default_methods_are_not_compared_and_an_own_head_gets_a_figure(
    invert, raw, scene, tmp_path
):
    grid, file = scene.head.grid, tmp_path / "head.npz"
    own = grid.points_mm + np.array([3, 30, 45])
    np.savez(file, gain=scene.head.gain, positions_mm=own, channels=NAMES)
    run = invert(raw, head=file, methods=list(DEFAULT_METHODS), rehearsal=10, t2=False)
    assert run.table("rehearsal")["method"].tolist() == ["dipole-auto"]
    assert np.linalg.norm(first(run) - scene.at - [3, 30, 45]) < 7
    assert run.table("locations")["region"].isna().all()
    picture = run.page.sections[0].blocks[1]
    assert len(picture.draw().axes[0].patches) == 1


def test_a_radius_grows_to_hold_a_source_that_is_often_merged():
    left, right, middle = [-40.0, 0, 0], [40.0, 0, 0], [0.0, 0, 0]
    truth, place = np.array([[left, right]] * 20), Place(np.array(left), 12.0, 0.99)
    assert calibrated(place, truth, truth)[1:3] == (12, 0.99)
    found = np.array([[left, right]] * 15 + [[middle, NONE]] * 5)
    assert calibrated(place, truth, found)[1:3] == (40, 0.75)


def test_a_pop_leaves_the_tutorials_answer_and_its_average_agrees(invert, tutorial):
    raw = mne.io.read_raw_eeglab(tutorial, eog=["EOG1", "EOG2"], preload=True, verbose="error")
    events, codes = mne.events_from_annotations(raw, {"square": 1}, verbose="error")
    settings = {"event": "square", "latency": 0.281, "head": "sphere", "rehearsal": 10, **QUICK}
    average = invert(mne.Epochs(raw, events, codes, verbose="error").average(), **settings)
    clean = invert(tutorial, **settings)
    raw[raw.ch_names.index("F3"), events[63, 0] + 26 : events[63, 0] + 45] = 600e-6
    popped = invert(raw, **settings)
    assert "trial 64 (" in popped.notes
    assert np.linalg.norm(first(popped) - first(clean)) <= 10
    assert np.linalg.norm(clean.table("locations")[XYZ] - first(average), axis=1).min() <= 20


def test_the_tutorials_broad_response_is_not_said_to_come_from_a_deep_source(invert, tutorial):
    settings = {"event": "square", "latency": 0.281, "head": "sphere", "rehearsal": 10, "t2": False}
    run = invert(tutorial, methods=["dipole-auto"], **settings)
    assert "an effect that cannot be located" in run.page.headline


def test_ghosts_and_omissions_cost_alike():
    one, two = np.array([[[0.0, 0, 0], NONE]]), np.array([[[0.0, 0, 0], [40, 0, 0]]])
    assert mean_error_mm(one, two) == mean_error_mm(two, one) == 10
    assert mean_error_mm(np.array([[NONE, NONE]]), one) == 100
