import mne
import numpy as np
import pytest

from eegbench.electrodes.caps import template_cap
from eegbench.ica import iclabel, labels, spectra
from eegbench.ica.exchange.reading import read_unmixing
from eegbench.ica.labels import label_components, time_courses
from tests.ica.test_iclabel import mixture
from tests.recordings.lab import NAMES, SFREQ, as_raw, eeg, prepared, save

MAPS, SOURCES = mixture(SFREQ, 40)
TIMES = np.arange(SOURCES.shape[1]) / SFREQ
BEATS = np.exp(-(((TIMES % 0.83 - 0.4) / 0.015) ** 2))


def recorded(folder, extra, names=NAMES, **settings):
    """The mixture with a pulse for its mains, and a matrix that gives those five sources."""
    sources = SOURCES.copy()
    sources[3] = 20 * BEATS + 0.2 * SOURCES[0, ::-1]
    noise = np.random.default_rng(1).normal(0, 0.3, (len(NAMES) + len(extra), len(TIMES)))
    data = np.vstack([MAPS.T @ sources, *extra.values()]) + noise
    types = ["eeg"] * len(NAMES) + [name[-3:].lower() for name in extra]
    as_raw(data, [*names, *extra], types=types).save(folder / "a_raw.fif", overwrite=True)
    found = prepared(folder / "a_raw.fif", **settings)
    return found, np.pad(np.linalg.pinv(MAPS.T), ((0, 0), (0, found.is_eye.sum())))


def all_brain(maps, *_):
    return np.eye(7)[[0] * len(maps)]


def test_labels_do_not_depend_on_scale_sign_or_reference(tmp_path):
    found, unmixing = recorded(tmp_path, {})
    plain = label_components(found, unmixing)
    assert plain["label"][:3].tolist() == ["brain", "eye", "muscle"]
    scalp = found.data - found.data.mean(axis=0)
    share = 100 * (unmixing @ found.data).var(axis=1) / scalp.var(axis=1).mean()
    np.testing.assert_allclose(plain["variance_percent"], share, rtol=0.1)

    scaled = label_components(found, unmixing * np.array([[1e-6], [-1], [1e4], [-30], [2]]))
    referenced = label_components(recorded(tmp_path, {}, reference="average")[0], unmixing)
    for other in (scaled, referenced):
        assert other["label"].tolist() == plain["label"].tolist()
        for name in ("label_probability", "variance_percent"):
            np.testing.assert_allclose(other[name], plain[name], atol=2e-3)


def test_eye_and_heart_channels_overrule_the_network(tmp_path, monkeypatch):
    monkeypatch.setattr(iclabel, "class_probabilities", all_brain)
    told = label_components(*recorded(tmp_path, {"VEOG": 3 * SOURCES[1], "ECG": 900 * BEATS}))
    assert told["label"].tolist() == ["brain", "eye", "brain", "heart", "brain"]
    assert told["label_source"][[0, 1, 3]].tolist() == ["iclabel", "eye channel", "heart channel"]


def test_blinks_and_a_rising_spectrum_settle_the_networks_doubt(tmp_path, monkeypatch):
    doubt = [0.4, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1]
    monkeypatch.setattr(iclabel, "class_probabilities", lambda *_: np.tile(doubt, (5, 1)))
    told = label_components(*recorded(tmp_path, {}))
    assert told["label"].tolist() == ["brain", "eye", "muscle", "brain", "brain"]
    assert told["label_source"][:3].tolist() == ["iclabel", "blinks", "spectrum"]


@pytest.mark.parametrize("with_blinks", [False, True])
def test_a_frontal_slow_wave_is_no_blink(tmp_path, monkeypatch, with_blinks):
    doubt = [0.4, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1]
    monkeypatch.setattr(iclabel, "class_probabilities", lambda *_: np.tile(doubt, (2, 1)))
    front = template_cap(NAMES).directions[:, 1]
    maps = np.column_stack([np.exp(1.2 * (front - 1)), np.exp(5 * (front - 1))])
    waves = 200 * np.sin(4 * np.pi * TIMES) * np.sin(np.pi * np.clip(TIMES % 9 / 2, 0, 1)) ** 2
    blinks = 200 * with_blinks * np.exp(-(((TIMES % 2.3 - 1) / 0.1) ** 2))
    found = prepared(save(tmp_path / "a_raw.fif", eeg(seconds=40) + maps @ [waves, blinks]))
    told = label_components(found, np.linalg.pinv(maps))
    assert told["label"].tolist() == ["brain", "eye" if with_blinks else "brain"]


def test_a_rhythm_in_the_eye_channel_or_a_loose_heart_lead_overrules_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(iclabel, "class_probabilities", all_brain)
    told = label_components(*recorded(tmp_path, {"VEOG": SOURCES[0], "ECG": 50 * SOURCES[0]}))
    assert told["eye_correlation"][0] > 0.9
    assert set(told["label"]) == {"brain"}


def test_without_positions_only_a_channel_gives_a_label(tmp_path):
    names = [f"Lead{letter}" for letter in "ABCDEFGHIJKLMNOPQRS"]
    told = label_components(*recorded(tmp_path, {"VEOG": 9 * SOURCES[1]}, names))
    assert told["label"].tolist() == ["", "eye", "", "", ""]
    assert np.isnan(told["label_probability"]).all()


def test_an_excerpt_of_a_long_recording_gives_the_same_labels(tmp_path, monkeypatch):
    monkeypatch.setattr(spectra, "_MOST_SECONDS", 20)
    monkeypatch.setattr(spectra, "_PIECE_SECONDS", 7)
    told = label_components(*recorded(tmp_path, {"ECG": 900 * BEATS}))
    assert told["label"][:4].tolist() == ["brain", "eye", "muscle", "heart"]


def test_the_time_course_keeps_its_spikes_when_it_is_thinned(tmp_path, monkeypatch):
    found, unmixing = recorded(tmp_path, {})
    whole, seconds = time_courses(found, unmixing)
    monkeypatch.setattr(labels, "_COURSE_POINTS", 60)
    thinned, _ = time_courses(found, unmixing)
    assert (whole.shape, thinned.shape, seconds) == ((5, 400), (5, 60), 6)
    np.testing.assert_array_equal(np.ptp(thinned, axis=1), np.ptp(whole, axis=1))


@pytest.mark.filterwarnings("ignore:Not setting pos")
def test_the_blink_of_eeglabs_own_decomposition(tutorial):
    path = tutorial.with_name("eeglab_data_epochs_ica.set")
    found = prepared(tutorial)
    told = label_components(found, read_unmixing(path, found)[0])
    maps = mne.preprocessing.read_ica_eeglab(path).get_components()
    frontal = np.abs(maps[found.channels.index("Fpz")] - maps[found.channels.index("EOG1")])
    assert told["label"][frontal.argmax()] == "eye"
    assert (told["label"] == "brain").sum() >= 12
