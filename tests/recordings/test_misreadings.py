"""Ordinary files that are easily misread: bridged electrodes, foreign sensors, repeated events."""

import struct
from collections import Counter

import mne
import numpy as np
import pytest
from scipy.io import savemat

import eegbench
from eegbench.core.errors import InputError
from eegbench.electrodes.caps import template_cap
from tests.recordings.lab import NAMES, as_raw, eeg, loaded, prepared, save, told, trials

DATA = eeg()
ONSETS = np.arange(100, 2900, 200)


def bridged(sets, noise, data=DATA, names=NAMES):
    data, rng = data.copy(), np.random.default_rng(0)
    for members in sets:
        rows = [names.index(name) for name in members]
        data[rows] = data[rows].mean(axis=0) + rng.normal(0, noise, data[rows].shape)
    return data


@pytest.mark.parametrize("noise", [0, 0.3, 1.2])
@pytest.mark.parametrize("sets", [[["C3", "Cz"]], [["Fp1", "F7", "F3"], ["O1", "O2"]]])
def test_bridged_electrodes_are_named_and_lose_their_positions(tmp_path, sets, noise):
    found = prepared(save(tmp_path / "a.edf", bridged(sets, noise)))
    assert "; ".join(map(", ".join, sets)) + "." in told(found)
    assert found.channels == tuple(NAMES)
    assert set(NAMES) - set(found.cap.names) == {name for it in sets for name in it}


@pytest.mark.parametrize("scale", [0.1, 1, 10])
def test_a_quiet_recording_is_not_bridged(tmp_path, scale):
    assert not told(loaded(save(tmp_path / "a.edf", scale * DATA)))


def test_a_bridge_shows_in_an_average(tmp_path):
    raw = as_raw(bridged([["P3", "Pz"]], 0.3))
    mne.Epochs(raw, [[it, 0, 1] for it in ONSETS]).average().save(tmp_path / "a-ave.fif")
    assert set(NAMES) - set(loaded(tmp_path / "a-ave.fif").cap.names) == {"P3", "Pz"}


def test_a_source_beneath_a_bridge_is_found(tmp_path, tutorial):
    rest = loaded(tutorial, eyes=False)
    info = mne.create_info(list(rest.channels), 128, "eeg").set_montage("colin27_1005")
    sphere = mne.make_sphere_model("auto", "auto", info)
    space = mne.setup_volume_source_space(pos=12.0, sphere=sphere, mindist=5, exclude=15)
    forward = mne.make_forward_solution(info, None, space, sphere, meg=False)
    forward.save(tmp_path / "a-fwd.fif")
    at = np.linalg.norm(forward["source_rr"] - [-0.036, 0, 0.096], axis=1).argmin()
    pattern = forward["sol"]["data"][:, 3 * at : 3 * at + 3] @ [0.3, 0.5, 0.8]
    course = np.tile(np.exp(-(((np.arange(300) - 64) / 5) ** 2)), 100)
    data = rest.data[:, :30_000] + np.outer(6 * pattern / pattern.std(), course)
    data = bridged([["C3", "CP1", "CP5"]], 0.8, data, rest.channels)
    epochs = data.reshape(30, 100, 300).swapaxes(0, 1)[..., :97]
    mne.EpochsArray(1e-6 * epochs, info, tmin=-0.25).save(tmp_path / "a-epo.fif")
    settings = {"latency": 0.25, "methods": ["sloreta"], "head": tmp_path / "a-fwd.fif", "jobs": 1}
    results = eegbench.invert(tmp_path / "a-epo.fif", out=tmp_path / "out", **settings)
    peak = results.tables["peaks"][["x_mm", "y_mm", "z_mm"]].to_numpy()[0]
    assert np.linalg.norm(peak - [-36, 0, 96]) < 20


def cells(items):
    array = np.empty((1, len(items)), object)
    for index, item in enumerate(items):
        array[0, index] = item
    return array


def fieldtrip(path, variable="data", names=NAMES, **fields):
    savemat(path / "a.mat", {variable: {"label": cells(names).T} | fields})
    return path / "a.mat"


@pytest.mark.parametrize(
    ("label", "size", "stated"),
    [
        *((it, 1e-11, "") for it in ("MEG {:03d}1", "MEG{:04d}", "MLC{}-2805", "Sensor {}")),
        *((it, 1e-5, "") for it in ("S{}_D1 hbo", "S1-D{} 760", "ECoG{}", "HLC00{}")),
        *(("A{}", 1e-5, it) for it in ("grad", "hdr")),
    ],
)
def test_other_sensors_are_not_taken_for_eeg(tmp_path, label, size, stated):
    others = [label.format(number) for number in range(11, 51)]
    data = np.vstack([size * np.random.default_rng(0).normal(size=(40, 3000)), 1e-6 * DATA])
    fields = {"trial": cells([data]), "time": cells([np.arange(3000) / 100])}
    if stated:
        fields[stated] = {"label": cells(others), "chantype": cells(["megmag"] * 40)}
    found = loaded(fieldtrip(tmp_path, names=others + NAMES, **fields))
    assert found.channels == tuple(NAMES)
    np.testing.assert_allclose(found.data, DATA)


TIME = np.arange(-20, 80) / 100
EPOCHS = DATA.reshape(19, 30, 100).swapaxes(0, 1)
CODES = np.column_stack([1 + np.arange(30) % 2, np.arange(30)])


@pytest.mark.parametrize(
    "fields",
    [
        {"trial": cells(EPOCHS), "time": cells([TIME] * 30), "fsample": 100},
        {"trial": EPOCHS, "time": TIME, "dimord": "rpt_chan_time"},
        {
            "trial": cells([it[:, : 80 + i % 7] for i, it in enumerate(EPOCHS)]),
            "time": cells([TIME[: 80 + i % 7] for i in range(30)]),
        },
    ],
    ids=["raw", "timelock", "unequal"],
)
def test_fieldtrip_trials(tmp_path, fields):
    found = trials(fieldtrip(tmp_path, "clean", trialinfo=CODES, **fields), "2")
    expected = EPOCHS[1::2, :, :71] - EPOCHS[1::2, :, :21].mean(axis=2, keepdims=True)
    np.testing.assert_allclose(found.data, expected, atol=1e-9)


def test_a_fieldtrip_average_on_its_stated_axes(tmp_path):
    names, directions = [f"K{it}" for it in range(19)], template_cap(NAMES).directions
    elec = {"label": cells(names), "elecpos": directions[:, [1, 0, 2]] * [9, -9, 9]}
    fields = {"avg": EPOCHS[0], "time": TIME, "dof": np.full((19, 100), 40)}
    found = loaded(fieldtrip(tmp_path, "erp", names, elec=elec | {"coordsys": "ctf"}, **fields))
    assert (found.form, found.n_averaged, found.first_time_s) == ("averaged", (40,), -0.2)
    np.testing.assert_allclose(found.data, EPOCHS[0])
    np.testing.assert_allclose(found.cap.directions, directions, atol=1e-6)


def test_an_average_that_fieldtrip_wrote(samples):
    path = samples / "formats" / "mne-testing-data" / "averaged_v7.mat"
    found, theirs = loaded(path), mne.read_evoked_fieldtrip(path, None)
    rows = [theirs.ch_names.index(name) for name in found.channels]
    np.testing.assert_allclose(found.data, theirs.data[rows])
    assert len(found.cap.names) == 125


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"freq": TIME, "powspctrm": EPOCHS[0]}, "spectra"),
        ({"topo": np.eye(19), "trial": EPOCHS, "time": TIME}, "components"),
        ({"individual": EPOCHS, "time": TIME}, "several people"),
        ({"avg": EPOCHS[0].T, "time": TIME}, "channels by times"),
        ({"samples": DATA}, "holds none"),
    ],
)
def test_other_structures_are_refused_by_name(tmp_path, fields, cause):
    with pytest.raises(InputError, match=cause):
        loaded(fieldtrip(tmp_path, **fields))


def pulses(width=1):
    channel = np.zeros(3000)
    channel[ONSETS[:, None] + np.arange(width)] = 1
    return channel


@pytest.mark.parametrize("width", [1, 4])
def test_egi_events_come_once(tmp_path, width):
    header = struct.pack(">i6hi5hih", 4, 2001, 1, 1, 0, 0, 0, 0, 100, 19, 1, 0, 0, 3000, 1)
    samples = np.vstack([DATA, pulses(width)]).T.astype(">f4")
    (tmp_path / "a.raw").write_bytes(header + b"DIN1" + samples.tobytes())
    found = loaded(tmp_path / "a.raw").markers
    assert [(it.name, it.start) for it in found] == [("DIN1", it) for it in ONSETS]


@pytest.mark.parametrize(
    ("channels", "annotation", "expected"),
    [
        (["DIN2"], "DIN2", ["DIN2"]),
        (["STI 014"], "Stimulus/S  1", ["Stimulus/S  1"]),
        (["TRIG", "Marker"], "", ["TRIG/1"]),
        (["STI 014"], "left", ["left", "1"]),
    ],
)
def test_events_in_two_places_come_once(tmp_path, channels, annotation, expected):
    data = np.vstack([DATA, *[1e6 * pulses(3)] * len(channels)])
    notes = [(it / 100, 0, annotation) for it in ONSETS if annotation]
    types = ["eeg"] * 19 + ["stim"] * len(channels)
    as_raw(data, NAMES + channels, notes, types=types).save(tmp_path / "a_raw.fif")
    found = Counter(it.name for it in loaded(tmp_path / "a_raw.fif").markers)
    assert found == dict.fromkeys(expected, len(ONSETS))


@pytest.mark.parametrize("gain", ["0.1", "0.1muV", "1e-4mV"])
def test_bci2000(tmp_path, gain):
    lines = [
        "HeaderLen= 1000 SourceCh= 19 StatevectorLen= 1",
        *("[ State Vector Definition ]", "StimulusCode 8 0 0 0", "[ Parameter Definition ]"),
        "Source int SamplingRate= 100Hz 256 1 %",
        f"Source floatlist SourceChGain= 19 {f'{gain} ' * 19}0.003 % % // gains",
        f"Source floatlist SourceChOffset= 19 {'7 ' * 19}0 % %",
        f"Source:Signal%20Properties list ChannelNames= 19 EEG%20{' '.join(NAMES)} % % %",
    ]
    frames = np.zeros(3000, [("signal", "<i2", 19), ("state", "u1")])
    frames["signal"], frames["state"] = np.rint(10 * DATA.T) + 7, pulses(8)
    header = "\r\n".join(lines).ljust(996) + "\r\n\r\n"
    (tmp_path / "a.dat").write_bytes(header.encode() + frames.tobytes())
    found = loaded(tmp_path)
    assert found.cap.names == tuple(NAMES)
    assert not told(found)
    np.testing.assert_allclose(found.data, DATA, atol=0.051)
    assert [it.start for it in found.markers] == ONSETS.tolist()
