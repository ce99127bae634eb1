"""What is taken out as artefact, against signals whose clean part is known."""

import numpy as np
import pytest
from scipy.signal import butter, filtfilt, lfilter

from eegbench.ica.artefacts import artefact_in, choose
from eegbench.ica.mains import find_lines, remove_mains


def background(sfreq, seconds=60, n_channels=8):
    noise = np.random.default_rng(0).normal(size=(n_channels, round(seconds * sfreq)))
    return 4 * lfilter([1], [1, -0.95], noise)


def share(part, whole):
    return np.sum(part**2) / np.sum(whole**2)


@pytest.mark.parametrize(
    ("sfreq", "hertz", "drift", "epoch_s"),
    [
        (250, 50, 0, 60),
        (500, 60, 0.1, 60),
        (160, 60.05, 0.05, 60),  # Its harmonics fold to 40 and 20 Hz.
        (100, 60, 0.02, 60),  # The mains themselves fold to 40 Hz.
        (100, 50, 0.02, 60),
        (256, 49.9, 0.05, 1),
        (128, 50, 0, 0.75),
    ],
)
def test_the_mains_go_and_the_rest_stays(sfreq, hertz, drift, epoch_s):
    eeg = background(sfreq)
    times = np.arange(eeg.shape[1]) / sfreq
    phase = 2 * np.pi * np.cumsum(hertz + drift * np.sin(times / 5)) / sfreq
    rng = np.random.default_rng(1)
    hum = sum(
        rng.normal(0, 30 / k, (8, 1)) * np.sin(k * phase + rng.uniform(0, 6, (8, 1)))
        for k in ((1, 2, 3) if sfreq > 128 else (1,))
    )
    length, offset = round(epoch_s * sfreq), 1e4 + 20 * times
    pieces = np.arange(0, len(times), length)[:, None] + [0, length]
    data = eeg + hum + offset
    remove_mains(data, pieces, sfreq)
    assert share(data - offset - eeg, hum) < 0.01
    assert share(data - offset - eeg, eeg) < 0.02


@pytest.mark.parametrize("epoch_s", [60, 1])
def test_a_sharp_rhythm_where_a_harmonic_would_fold_is_no_line(epoch_s):
    times = np.arange(15_000) / 250
    wander = np.cumsum(np.random.default_rng(2).normal(0, 0.05, len(times)))
    data = background(250) + 30 * np.sin(2 * np.pi * 10 * times + wander)
    pieces = np.arange(0, 15_000, 250 * epoch_s)[:, None] + [0, 250 * epoch_s]
    assert find_lines(data, pieces, 250) == []
    lines = find_lines(data + 20 * np.sin(2 * np.pi * 60 * times), pieces, 250)
    assert [round(it.hertz) for it in lines] == [60]


@pytest.mark.parametrize(("sfreq", "hertz", "width"), [(500, 50, 2), (250, 60, 3), (256, 50, 1)])
def test_what_is_left_at_the_bottom_of_a_notch_is_no_line(sfreq, hertz, width):
    hum, pieces = np.sin(2 * np.pi * hertz * np.arange(60 * sfreq) / sfreq), [[0, 60 * sfreq]]
    notch = butter(2, [hertz - width, hertz + width], "bandstop", fs=sfreq)
    data = filtfilt(*notch, background(sfreq))
    assert find_lines(data + 0.1 * hum, np.array(pieces), sfreq) == []
    (line,) = find_lines(data + 3 * hum, np.array(pieces), sfreq)
    assert line.hertz == pytest.approx(hertz, abs=0.1)


@pytest.mark.parametrize("kind", ["eye", "muscle", "heart"])
def test_the_rhythm_within_an_artefacts_component_stays(kind):
    times, rng = np.arange(12_000) / 200, np.random.default_rng(3)
    rhythm = 3 * np.sin(2 * np.pi * 9.3 * times) + 0.3 * rng.normal(size=len(times))
    artefact = {
        "eye": 100 * np.exp(-(((times % 5 - 2) / 0.1) ** 2)),
        "muscle": 10 * np.diff(rng.normal(size=len(times) + 2), 2) * (times % 6 < 2),
        "heart": 40 * np.exp(-(((times % 0.85 - 0.4) / 0.015) ** 2)),
    }[kind]
    pieces = np.array([[0, 5000], [5000, 12_000]])
    error = artefact_in(500 + rhythm + artefact, kind, pieces, 200) - artefact
    assert error.var() < 0.25 * rhythm.var()


def test_an_amplifiers_drift_does_not_change_what_else_goes():
    times = np.arange(12_000) / 200
    source = background(200)[0] + 300 * np.exp(-(((times % 5 - 2) / 0.1) ** 2))
    plain, drifting = (
        artefact_in(source + it * times, "eye", np.array([[0, 12_000]]), 200) for it in (0, 100)
    )
    assert (drifting - plain - 100 * times)[400:-400].std() < 0.5


def test_only_good_evidence_removes_a_component():
    labels = {
        "label": np.array(["eye", "eye", "eye", "line", "muscle", "brain"]),
        "label_probability": np.array([0.8, 0.79, 0.1, 1.0, 0.99, 0.3]),
        "label_source": np.array(["iclabel", "iclabel", "blinks", *["iclabel"] * 3]),
    }
    assert choose(labels, ["eye", "line"]) == ([0, 2], [1])
