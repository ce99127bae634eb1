"""A study is made of people: runs, tasks, copies, conditions by files, and two groups."""

import mne
import numpy as np
import pytest

from eegbench.api.planning import plan
from eegbench.core.errors import InputError
from tests.experiments.evoked.scenes import NAMES, ONSETS, SFREQ, XYZ, as_epochs, as_raw

QUICK = {"methods": ["sloreta"], "t2": False, "all_maps": False}


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    data.save(path, verbose="error")


def noise_of(scene, person):
    return np.roll(scene.noise, 237 * person, axis=1)


def average_of(microvolts):
    return as_epochs(as_raw(microvolts)).average()


def marked(microvolts, event):
    return as_raw(microvolts).set_annotations(mne.Annotations(ONSETS / SFREQ, 0, event))


def test_the_tutorial_in_two_runs_gives_the_single_files_answer(invert, tutorial, tmp_path):
    raw = mne.io.read_raw_eeglab(tutorial, preload=True, verbose="error")
    write(tmp_path / "whole_raw.fif", raw)
    cut = raw.annotations.onset[raw.annotations.description == "square"][40] - 1
    for run, span in enumerate([(0, cut), (cut, None)], 1):
        write(tmp_path / "bids" / f"sub-01_task-a_run-{run}_eeg.fif", raw.copy().crop(*span))
    settings = QUICK | {"event": "square", "latency": 0.281}
    whole, split = (invert(tmp_path / it, **settings) for it in ("whole_raw.fif", "bids"))
    assert (split.facts.recording, split.facts.n_trials, split.clusters) == ("sub-01", 80, None)
    assert split.facts.map_uv == pytest.approx(whole.facts.map_uv, abs=0.05)
    assert np.log(split.facts.p_value) == pytest.approx(np.log(whole.facts.p_value), rel=0.03)
    assert split.peaks[XYZ].equals(whole.peaks[XYZ])


def test_runs_are_pooled_before_a_contrast_and_a_bad_run_costs_only_itself(invert, scene, tmp_path):
    for person in (1, 2):
        attended = marked(scene.signal + noise_of(scene, person), "attend")
        write(tmp_path / f"sub-{person}_run-1_eeg.fif", attended)
        ignored = marked(noise_of(scene, 5 + person), "ignore").reorder_channels(NAMES[::-1])
        write(tmp_path / f"sub-{person}_run-2_eeg.fif", ignored)
    write(tmp_path / "sub-2_run-3_eeg.fif", ignored)
    (tmp_path / "sub-1_run-3_eeg.fif").write_bytes(b"junk")
    found = invert(tmp_path, contrast=["attend", "ignore"], event=None, **QUICK)
    assert (found.facts.n_trials, found.facts.n_averaged) == (2, 160)
    assert [it.subject for it in found.failures] == ["sub-1_run-3_eeg"]
    assert "a copy or the mean of sub-2_run-2_eeg" in found.notes
    assert "filled in" not in found.notes
    assert np.linalg.norm(found.peaks.loc["sloreta", XYZ] - scene.at) <= 14
    with pytest.raises(InputError, match="Choose among attend"):
        invert([*tmp_path.glob("sub-2*")], event=None, **QUICK)


def test_tasks_are_not_mixed_unasked_and_conditions_may_be_files(invert, scene, tmp_path):
    for task, sign in (("faces", 1), ("tones", -1)):
        raw = as_raw(sign * scene.signal + noise_of(scene, sign))
        write(tmp_path / f"sub-1_task-{task}_eeg.fif", raw)
    with pytest.raises(InputError, match=r"faces and tones.* `task`"):
        invert(tmp_path, **QUICK)
    faces, tones = (invert(tmp_path, task=it, **QUICK).facts for it in ("Faces", "tones"))
    assert faces.n_trials == 40
    by_files = {"a": {"files": "*FACES*"}, "b": {"files": "*tones*"}}
    found = invert(tmp_path, conditions=by_files, contrast=["a", "b"], **QUICK)
    assert found.facts.map_uv == pytest.approx(np.subtract(faces.map_uv, tones.map_uv))
    with pytest.raises(InputError, match=r"conditions\.a\.files: No recording matches"):
        invert(tmp_path, conditions={"a": {"files": "*cars*"}}, **QUICK)


def test_copies_and_grand_averages_are_no_people(invert, scene, tmp_path):
    averages = [average_of(scene.signal + noise_of(scene, person)) for person in range(5)]
    averages[1].reorder_channels(NAMES[::-1])
    for person, average in enumerate(averages):
        write(tmp_path / "five" / f"p{person}-ave.fif", average)
    for name in ("all-ave.fif", "sub-average_ave.fif"):
        write(tmp_path / "five" / name, mne.grand_average(averages))
    found = invert(tmp_path / "five", event=None, **QUICK)
    assert found.table("responses")["recording"].tolist()[1:] == [f"p{n}-ave" for n in range(5)]
    assert found.table("clusters")["p"][0] == 0.0625
    assert "no cluster can be significant" in found.notes
    assert "filled in" not in found.notes

    for copy in range(7):
        write(tmp_path / "copies" / f"c{copy}_raw.fif", as_raw(scene.noise))
    found = invert(tmp_path / "copies", **QUICK)
    assert (found.facts.recording, found.facts.n_trials, found.clusters) == ("c0_raw", 40, None)


@pytest.fixture(scope="module")
def two_groups(scene, tmp_path_factory):
    """Everyone has a response elsewhere. The patients also have the scene's source."""
    folder, shared = tmp_path_factory.mktemp("groups"), np.roll(scene.signal, 9, axis=0)
    for person, size in enumerate(np.random.default_rng(0).uniform(0.7, 1.3, 14)):
        own = size * shared + noise_of(scene, person) + scene.signal * (person < 7) / size
        group = "patients" if person < 7 else "controls"
        write(folder / group / f"s{person % 7}-ave.fif", average_of(own))
    return folder


def test_two_groups_of_seven_differ_by_their_source(invert, two_groups, scene):
    found = invert(two_groups, between=["patients", "controls"], **QUICK | {"t2": True})
    best, place = found.table("clusters").iloc[0], found.table("locations").iloc[0]
    assert best["p"] < 0.01
    assert (place["recording"], place["condition"]) == ("group", "patients-controls")
    assert np.linalg.norm(place[XYZ].to_numpy(float) - scene.at) <= 20
    assert np.linalg.norm(best[XYZ].to_numpy(float) - scene.at) <= 20
    assert found.table("responses")["folder"].nunique() == 15


def test_eight_people_without_a_time_are_significant(invert, two_groups):
    files = [*two_groups.glob("patients/*"), two_groups / "controls" / "s0-ave.fif"]
    found = invert(sorted(files), latency=None, **QUICK)
    assert found.facts.span_s[0] == pytest.approx(0.2, abs=0.011)
    assert found.table("clusters")["p"][0] == 1 / 128
    assert found.facts.p_value < 0.001
    assert "--between controls patients" in found.notes


def test_people_get_all_maps_only_if_methods_are_chosen(invert, two_groups):
    assert not plan("invert", [two_groups], {}).config.wants_all_maps
    files = sorted(two_groups.glob("patients/*"))[:2]
    few, many = (
        invert(files, all_maps=it).folder / "each" / "s0-ave" / "go" for it in (False, None)
    )
    tables = {"average.csv", "estimates.h5", "peaks.csv", "response.json"}
    assert {it.name for it in few.iterdir()} == tables
    assert {it.name for it in many.iterdir()} > tables | {"enet.nii.gz", "sloreta-vl.stc"}
