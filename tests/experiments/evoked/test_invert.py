"""A known source goes into a file, and must come out of the files that a run writes."""

import json
from pathlib import Path

import h5py
import mne
import nibabel
import numpy as np
import pytest
import yaml

import eegbench
from eegbench.core.errors import InputError
from eegbench.core.registry import inverse_methods
from eegbench.core.schema import validate
from eegbench.core.tables import read_csv
from eegbench.experiments.evoked.config import EvokedConfig
from tests.experiments.evoked.scenes import (
    HEAD,
    N_TRIALS,
    NAMES,
    SFREQ,
    T2_XYZ,
    XYZ,
    as_epochs,
    as_raw,
)


@pytest.fixture(scope="module")
def clean(invert, raw):
    return invert(raw)


def distance(run, method, scene, columns=XYZ):
    return np.linalg.norm(run.peaks.loc[method, columns].to_numpy(float) - scene.at)


def test_the_source_is_found_and_significant(clean, scene):
    assert distance(clean, "sloreta", scene) == 0
    assert distance(clean, "sloreta", scene, T2_XYZ) <= 20
    assert distance(clean, "enet", scene) <= 20
    assert clean.maps["sloreta"].significant[(clean.points_mm == scene.at).all(axis=1)].all()


def test_the_rule_leaves_the_noise_in_the_residual(invert, raw):
    clean = invert(raw, model_error=0, t2=False)
    unexplained = 1 - clean.peaks.at["enet", "explained_percent"] / 100
    assert 0.6 < unexplained * clean.facts.power_ratio <= 1


def test_currents_are_in_the_unit_of_the_lead_field(clean, scene):
    predicted = np.einsum("cpk,pk->c", scene.head.lead_field, clean.maps["enet"].sources)
    true = scene.signal[:, 20]
    assert np.linalg.norm(predicted - true) < 0.3 * np.linalg.norm(true)


@pytest.mark.parametrize("change", ["order", "average reference", "offset", "scale", "unit"])
def test_the_way_a_file_was_saved_changes_nothing(invert, clean, scene, change):
    data, names, settings, factor = scene.signal + scene.noise, NAMES, {}, 1
    if change == "order":
        data, names = data[::-1], NAMES[::-1]
    elif change == "average reference":
        data = data - data.mean(axis=0)
    elif change == "offset":
        data = data - (data[6] + data[23]) / 2
    elif change == "scale":
        data, factor = 3 * data, 3
    else:
        data, settings = 1e6 * data, {"unit": "uV"}
    changed = invert(as_raw(data, names), **settings)
    assert changed.facts.n_sensors == 31
    for method, maps in clean.maps.items():
        expected = maps.sources * (1 if maps.standardised else factor)
        assert changed.maps[method].sources == pytest.approx(expected, abs=1e-3 * expected.max())
        assert changed.maps[method].t2.max() == pytest.approx(maps.t2.max(), rel=1e-3)


def test_epochs_give_the_result_of_the_continuous_file(invert, raw):
    continuous, epoched = invert(raw, highpass=0), invert(as_epochs(raw))
    assert epoched.maps["enet"].sources == pytest.approx(continuous.maps["enet"].sources, abs=1e-4)
    assert "high-pass filtered" not in str(epoched.page.sections[-1])


def test_an_average_is_inverted_without_t2(invert, raw, scene):
    averaged = invert(as_epochs(raw).average(), event=None)
    assert distance(averaged, "sloreta", scene) <= 14
    assert (averaged.facts.n_trials, averaged.facts.n_averaged) == (1, N_TRIALS)
    assert "t2" not in averaged.peaks
    assert "baseline alone" in averaged.notes


def test_a_window_and_an_interpolated_channel(invert, scene):
    data = scene.signal + scene.noise
    data[NAMES.index("FC1")] = data[[NAMES.index(n) for n in ("F3", "Fz", "C3", "Cz")]].mean(axis=0)
    found = invert(as_raw(data), latency=None, window=["170 ms", 0.23])
    assert (found.facts.n_sensors, found.facts.span_s) == (30, pytest.approx([0.17, 0.23]))
    assert distance(found, "sloreta", scene) <= 14


def test_without_a_baseline_trials_still_give_the_noise(invert, raw, scene):
    found = invert(as_epochs(raw, tmin=0.05))
    assert distance(found, "sloreta", scene) <= 20
    assert "not whitened" in found.notes


def test_an_average_without_a_baseline_rests_on_the_model_error(invert, raw, scene):
    average = as_epochs(raw, tmin=0.05).average()
    with pytest.raises(InputError, match="needs the noise variance"):
        invert(average, model_error=0)
    found = invert(average, rehearsal=10)
    assert "cannot be measured" in found.notes
    assert found.table("locations")["radius_mm"].notna().all()
    assert distance(found, "sloreta", scene) <= 30


def test_a_subjects_own_forward_model_is_used_in_its_own_frame(invert, scene, tmp_path):
    """MNE makes the lead field and the data, on a grid that is not along the axes."""
    with mne.use_log_level("error"):
        info = mne.create_info(NAMES, SFREQ, "eeg").set_montage("biosemi32")
        sphere = mne.make_sphere_model("auto", "auto", info)
        points = sphere["r0"] + np.random.default_rng(0).uniform(-0.04, 0.04, (60, 3))
        space = mne.setup_volume_source_space(pos={"rr": points, "nn": np.ones((60, 3))})
        forward = mne.make_forward_solution(info, None, space, sphere)
        forward.save(tmp_path / "own-fwd.fif")
    pattern = forward["sol"]["data"][:, 3 * 7]
    signal = np.outer(pattern / pattern.std(), 3 * scene.signal.std(axis=0))
    found = invert(as_raw(signal + scene.noise), head=tmp_path / "own-fwd.fif", methods=["sloreta"])
    assert found.peaks.loc["sloreta", XYZ].tolist() == pytest.approx(1e3 * points[7], abs=0.01)
    assert "subject's MRI" in found.page.table.caption
    assert nibabel.load(found.folder / "sloreta.nii.gz").header["sform_code"] != 4  # MNI152


def test_three_trials_are_too_few_for_t2(invert, raw):
    assert "3 trials are too few" in invert(as_epochs(raw)[:3]).notes


def test_noise_alone_is_called_noise(invert, scene):
    found = invert(as_raw(scene.noise))
    assert "cannot be told from its noise" in found.notes
    assert "cannot be told from noise" in found.page.headline
    assert found.table("locations").empty
    assert not found.peaks["significant_points"].any()


def test_nifti_volumes_put_each_value_at_its_mni_position(clean):
    maps = clean.maps["enet"]
    for name, values in (("enet", maps.strength), ("enet_t2", maps.t2)):
        image = nibabel.load(clean.folder / f"{name}.nii.gz")
        voxels = nibabel.affines.apply_affine(np.linalg.inv(image.affine), clean.points_mm)
        assert voxels == pytest.approx(voxels.round())
        assert image.get_fdata()[tuple(voxels.round().astype(int).T)] == pytest.approx(
            values, rel=1e-6
        )
        assert image.get_fdata().sum() == pytest.approx(values.sum(), rel=1e-6)
        assert image.header.get_value_label("sform_code") == "mni"


def test_mne_reads_the_source_estimate_back(clean):
    space = mne.read_source_spaces(clean.folder / "grid-src.fif", verbose="error")
    estimate = mne.read_source_estimate(clean.folder / "enet-vl.stc")
    vertex, time = estimate.get_peak()
    assert 1e3 * space[0]["rr"][vertex] == pytest.approx(
        clean.peaks.loc["enet", XYZ].tolist(), abs=1e-3
    )
    assert time == pytest.approx(0.2)
    nifti = nibabel.load(clean.folder / "enet.nii.gz")
    for fine in (False, True):
        volume = estimate.as_volume(space, mri_resolution=fine)
        assert volume.affine == pytest.approx(nifti.affine, abs=1e-3)
        # From A·m in a cell of 14³ mm³ to nA/mm².
        assert volume.get_fdata()[..., 0] * 1e12 / 14**3 == pytest.approx(
            nifti.get_fdata(), rel=1e-5
        )


def test_a_failure_costs_only_its_own_numbers(raw, saved, tmp_path, monkeypatch):
    monkeypatch.setattr(inverse_methods, "_entries", dict(inverse_methods))
    results = eegbench.invert(
        recording=saved(raw), event="go", latency=0.2, head=HEAD, out=tmp_path / "out", jobs=1,
        plugins=[Path(__file__).with_name("faulty.py")],
        methods=["evoked-raises", "evoked-one-column", "mn"],
    )  # fmt: skip
    peaks = read_csv(results.folder / "peaks.csv")
    assert peaks["status"].tolist() == ["error", "ok", "ok"]
    assert peaks["x_mm"].notna().tolist() == [False, True, True]
    assert peaks["t2"].notna().tolist() == [False, False, True]
    assert "out of luck" in peaks["message"][0]
    assert "ok, T² error" in (results.folder / "report.html").read_text(encoding="utf-8")
    with h5py.File(results.folder / "estimates.h5") as file:
        assert file["mn/sources"].shape == (1, len(file["grid_mm"]), 3)
        assert file["mn/weights"].shape == (1, 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"contrast": ["a", "b"]}, "cannot go with `contrast`"),
        ({"event": None, "contrast": ["go", "go"]}, "two different conditions"),
        ({"event": None, "contrast": ["go", "stop"]}, "Unknown event 'stop'"),
        ({"rehearsal": 3}, "takes 10 cases"),
        ({"noise_covariance": "none-cov.fif"}, "none-cov.fif"),
        ({"latency": 20}, "looks like milliseconds. Give 0.02 or 20ms"),
        ({"latency": None, "window": [0, 300]}, "looks like milliseconds"),
        ({"baseline": [-200, 0]}, "looks like milliseconds"),
        ({"latency": 0.9}, r"covers -0.300 to 0.500 s"),
        ({"latency": "soon"}, "Give a time such as"),
        ({"latency": "nan"}, "latency"),
        ({"latency": -0.1}, "reaches into the baseline"),
        ({"window": [0.1, 0.2]}, "Both `latency` and `window`"),
        ({"latency": None, "window": [0.3, 0.2]}, "must come before"),
        ({"latency": None, "window": 0.3}, "a start and a stop"),
        ({"event": "goo"}, "Did you mean 'go'"),
        ({"rule": "fixed", "methods": ["mn"]}, "needs a value"),
        ({"methods": [{"name": "mn", "oracle": {"lam": [1, 2]}}]}, "needs the true sources"),
        ({"methods": ["mn", {"name": "mn", "label": "mn_t2"}]}, "names another result"),
    ],
)
def test_bad_settings_are_refused_with_the_cause(invert, raw, settings, message):
    with pytest.raises(InputError, match=message):
        invert(as_epochs(raw), **settings)


@pytest.mark.parametrize(
    ("typed", "seconds"), [("281 MS", 0.281), ("12s", 12), ("1e-1", 0.1), (0, 0)]
)
def test_times_take_a_unit_and_survive_the_stored_config(typed, seconds):
    config = validate(EvokedConfig, {"recording": "a.set", "latency": typed})
    assert config.latency == pytest.approx(seconds)
    stored = yaml.safe_load(yaml.safe_dump(config.model_dump(mode="json")))
    assert validate(EvokedConfig, stored) == config


def test_the_tutorials_n1_has_its_minimum_at_po8(tutorial, tmp_path):
    results = eegbench.invert(
        recording=tutorial, event="square", latency=0.281, highpass=0, head=HEAD,
        methods=["loreta"], out=tmp_path / "out", jobs=1,
    )  # fmt: skip
    facts = json.loads((results.folder / "response.json").read_bytes())
    assert (facts["n_trials"], facts["n_sensors"]) == (80, 29)
    assert facts["channels"][np.argmin(facts["map_uv"])] == "PO8"
    assert min(facts["map_uv"]) == pytest.approx(-14.9, abs=0.1)
    assert results.tables["peaks"]["t2_y_mm"][0] < -40
