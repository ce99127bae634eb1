"""People, sessions and groups, from the files' names and participants.tsv."""

import numpy as np
import pytest

import eegbench
from eegbench.core.errors import InputError
from eegbench.core.tables import read_csv
from eegbench.recordings import study
from eegbench.recordings.finding import find_recordings
from eegbench.recordings.joining import join_runs, split_runs
from eegbench.recordings.preprocess import preprocess
from eegbench.recordings.settings import Steps
from tests.recordings.lab import eeg, loaded, save
from tests.recordings.test_finding import touch

TABLE = "participant_id\tage\tgroup\nsub-01\t30\tpatient\nsub-02\t41\tcontrol\nsub-03\t25\tn/a\n"


def found(folder, *names, person=None):
    return find_recordings([touch(folder, *names)], person, averages=True)


def test_a_label_may_hold_a_plus_or_a_numbered_group(tmp_path):
    labels = ["sub-ctl+01", "sub-ctl+02", "sub-pat-01", "sub-pat-02"]
    files = found(tmp_path, *(f"{it}_run-{run}_eeg.edf" for it in labels for run in (1, 2)))
    assert [(it.name, len(it.files)) for it in study.people_of(files)] == [(it, 2) for it in labels]


def test_exports_stages_and_grand_averages_are_no_further_recordings(tmp_path):
    endings = (".set", "-ica.fif", "_clean.set", "_clean_raw.fif")
    exports = [
        f"export/{name}_{label}{ending}"
        for name in ("s_1", "s_2")
        for label in ("infomax_hp2", "pca")
        for ending in endings
    ]
    files = found(tmp_path, *exports, "a_raw.fif", "a-epo.fif", "a.set", "Grand_Avg-ave.fif")
    kept, notes = study.without_repeats(files)
    wanted = ["a-epo", "s_1_infomax_hp2_clean_raw", "s_2_infomax_hp2_clean_raw"]
    assert [it.name for it in kept] == wanted
    assert [it.subject for it in notes] == ["Grand_Avg-ave", *wanted]


@pytest.mark.parametrize(
    ("names", "n_people"),
    [
        (["raw/a.edf", "raw/b.edf", "done/a_clean.set", "done/b-cleaned_raw.fif"], 2),
        (["a.vhdr", "out/export/a_pca_clean.set", "out/export/a_pca-ica.fif"], 1),
        (["p/r.edf", "q/r.edf", "o/export/p_r_pca_clean.set", "o/export/p_r_pca-ica.fif"], 2),
        (["x/sub-1/sub-1_eeg.edf", "y/sub-1_desc-clean_eeg.set"], 1),
        (["patients/s1_clean.set", "controls/s1_clean.set"], 2),
        (["patients/s1_clean.set", "patients/s1.set", "controls/s1.set"], 2),
    ],
)
def test_a_cleaned_copy_in_another_folder_is_the_same_recording(tmp_path, names, n_people):
    files = found(tmp_path, *names)
    kept, _ = study.without_repeats(files)
    assert len(kept) == len(study.people_of(files)) == n_people
    assert {it.path for it in kept} >= {it.path for it in files if "clean" in it.path.name}


@pytest.mark.parametrize(
    ("rule", "sizes"), [(None, [2, 1, 1, 1]), ("file", [1] * 5), (r"ses-\d", [3, 1, 1])]
)
def test_runs_are_joined_within_a_person_session_and_task(tmp_path, rule, sizes):
    names = ["1_ses-1_task-a_run-1", "1_ses-1_task-a_run-2", "1_ses-1_task-b_run-1"]
    names += ["1_ses-2_task-a_run-1", "2_ses-1_task-a_run-1"]
    files = found(tmp_path, *(f"sub-{name}_eeg.edf" for name in names))
    assert [len(it.files) for it in study.sessions_of(files, rule, None)] == sizes
    assert len(study.of_tasks(files, ["B"])) == 1
    with pytest.raises(InputError, match=r"task: .*'c'"):
        study.of_tasks(files, ["c"])


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        TABLE.replace("\t", ";").upper(),
        "Our people\n\n" + TABLE.replace("\t", ",").replace("\n", "\r\n,,\r\n"),
        TABLE.replace("sub-", "").replace("\t", "   "),
    ],
)
def test_groups_come_from_participants_tsv_however_it_was_saved(tmp_path, table):
    (tmp_path / "participants.tsv").write_text(table)
    files = found(tmp_path, *(f"sub-0{n}/eeg/sub-0{n}_eeg.edf" for n in (1, 2, 3)))
    assert study.groups_of(files, ["Patient", "control"], None) == ["Patient", "control", ""]
    assert study.groups_of(files, ["25", "30"], "age") == ["30", "", "25"]
    with pytest.raises(InputError, match=r"'patients'.* There are control"):
        study.groups_of(files, ["patients", "control"], None)
    with pytest.raises(InputError, match="`sex`"):
        study.groups_of(files, ["f", "m"], "sex")


def test_nobody_is_in_two_groups(tmp_path):
    (tmp_path / "participants.tsv").write_text(TABLE + "sub-01\t30\tcontrol\n")
    with pytest.raises(InputError, match="line 5: sub-01 is in two groups"):
        study.groups_of(found(tmp_path, "sub-01_eeg.edf"), ["patient", "control"], None)


def test_joined_runs_share_their_good_channels_and_are_filtered_apart(tmp_path):
    first = loaded(save(tmp_path / "a.edf", eeg()))
    second = loaded(tmp_path / "a.edf", bad_channels="Cz")
    second.data[:] += 500
    joined = preprocess(join_runs("both", [first, second]), Steps())
    assert joined.channels == second.channels
    assert joined.cap.names == second.cap.names
    assert "Cz had to be left out" in joined.notes[0].text
    for part in split_runs(joined, [first, second]):
        assert np.allclose(part.data, preprocess(second, Steps()).data, atol=0.1)


def test_a_session_gets_one_ica_each_run_its_files_and_a_copy_no_person(tmp_path):
    raw = eeg()
    for run, part in enumerate(np.hsplit(raw, 2), 1):
        save(tmp_path / "in" / f"sub-1_task-a_run-{run}_eeg.vhdr", part)
    (tmp_path / "in" / "z.edf").write_bytes(save(tmp_path / "in" / "y.edf", raw).read_bytes())
    settings = {"methods": ["pca"], "held_out": False, "rounds": 0, "jobs": 1, "export": True}
    eegbench.rank_ica(tmp_path / "in", out=tmp_path / "out", **settings)
    people = read_csv(tmp_path / "out" / "recordings.csv").set_index("recording")["person"]
    assert people.to_dict() == {"sub-1_task-a_eeg": "sub-1", "y": "y", "z": "y"}
    for run in (1, 2):
        assert (tmp_path / "out" / "export" / f"sub-1_task-a_run-{run}_eeg_pca-ica.fif").is_file()
