"""The rule on made-up boards, and on data whose best method is known."""

import mne
import numpy as np
import pandas as pd
import pytest

from eegbench.experiments.rank_ica.ranking import pick as picked
from eegbench.experiments.rank_ica.ranking import shortfalls
from eegbench.experiments.rank_ica.stored import HELD_OUT, MIR, PLANTED, SHORTFALL
from tests.experiments.rank_ica.files import saved, subject_raw

QUICK = {"repeats": 1, "methods": ["jade", "sobi"]}


def board(**rows):
    """Each row is (planted, held-out MIR, seconds)."""
    frame = pd.DataFrame(rows, [PLANTED, HELD_OUT, "seconds"]).T
    return frame.assign(**{MIR: frame[HELD_OUT]}, algorithm=frame.index, status="ok", iterations=9)


def pick(rows, by_person=None):
    planted = rows[[PLANTED]].T if by_person is None else pd.DataFrame(by_person)
    rows = rows.assign(**{PLANTED: planted.mean(), SHORTFALL: shortfalls(planted)})
    return picked(rows, pd.DataFrame({"person": range(len(planted)), "rank": 32, "sfreq": 128.0}))


def recommended(results):
    table = results.tables["leaderboard"]
    assert not table["recommended"][1:].any()
    return table["method"][0] if table["recommended"][0] else None


def test_independence_decides_within_the_margin_only():
    assert pick(board(a=(0.8, 100, 1), b=(0.76, 120, 9), c=(0.74, 500, 0.1))) == "b"


def test_a_group_gets_no_method_that_fails_on_some_of_its_people():
    rows = board(moments=(0, 600, 1), spectra=(0, 200, 1), both=(0, 400, 1))
    planted = {"moments": [0.82, 0.3] * 4, "spectra": [0.35, 0.72] * 4, "both": [0.58, 0.52] * 4}
    assert pick(rows, planted) == "both"


def test_a_small_lead_decides_once_many_people_show_it():
    rows = board(a=(0, 100, 1), b=(0, 120, 1))
    assert [pick(rows, {"a": [0.8] * n, "b": [0.77] * n}) for n in (1, 16)] == ["b", "a"]


def test_the_record_holds_the_pooled_recommendation_of_each_kind(rank):
    size = {"subjects": 1, "channels": 16, "samples": 8000}
    simulated = {"kind": "rhythms", **size, "also": [{"kind": "spikes", **size}]}
    results = rank(simulated=simulated, rounds=1, held_out=False, **QUICK)
    pooled = pd.read_csv(results.folder / "judges_pooled.csv")
    assert pooled[["recommended", "regret"]].to_numpy().tolist() == [["sobi", 0], ["jade", 0]]
    caveats = " ".join(results.page.caveats)
    assert "No method suits everyone" in caveats
    assert "sobi on rhythms (0.00 maps) and jade on spikes (0.00 maps)" in caveats


def test_a_negligible_gain_yields_to_convergence_and_never_to_time():
    rows = board(slow=(0.8, 102, 9), quick=(0.78, 100, 1))
    assert pick(rows) == "slow"
    assert pick(rows.assign(status=["not-converged", "ok"])) == "quick"


def test_speed_decides_where_independence_does_not_compare():
    assert (
        pick(board(full=(0.8, 100, 3), reduced=(0.77, np.nan, 1), poor=(0.5, 90, 0.1))) == "reduced"
    )


def test_independence_still_decides_among_those_that_have_it():
    assert pick(board(a=(0.8, 100, 1), b=(0.79, 150, 1), reduced=(0.78, np.nan, 1))) == "b"


def test_a_capped_fit_yields_to_its_finished_self_and_to_no_other():
    rows = board(capped=(0.8, 120, 1), whole=(0.78, 100, 9)).assign(status=["not-converged", "ok"])
    assert pick(rows) == "capped"
    assert pick(rows.assign(algorithm="infomax")) == "whole"
    assert (
        pick(rows.assign(algorithm="infomax", status="not-converged", iterations=[2, 99]))
        == "whole"
    )
    assert pick(rows.assign(algorithm="infomax", planted=[0.8, 0.7])) == "capped"
    assert pick(rows.assign(algorithm="infomax", highpass=[1.0, 2.0])) == "capped"


@pytest.mark.parametrize(("kind", "best"), [("rhythms", "sobi"), ("spikes", "jade")])
def test_the_verdict_changes_with_the_truth(rank, kind, best):
    results = rank(
        simulated={"kind": kind, "subjects": 1, "channels": 16, "samples": 8000}, **QUICK
    )
    assert recommended(results) == best
    assert results.headline.startswith(f"On 1 simulated subject, use {best}. It recovers")
    assert list(results.tables["leaderboard"]["standing"]) == ["best", "behind", "control"]
    rounds = results.tables["scores"].set_index("method")["rounds"]
    assert rounds.min() < rounds[best] == rounds["sphering"] == 4


def test_planting_holds_on_data_as_labs_have_them(rank, tmp_path):
    changes = {
        "epochs": lambda raw: mne.make_fixed_length_epochs(raw, 2.0, preload=True),
        "pieces": lambda raw: raw.set_annotations(mne.Annotations([7, 20, 41], 1.5, "BAD_move")),
        "unplaced": lambda raw: raw.set_montage(None).rename_channels(lambda name: f"X{name}"),
        "deficient": lambda raw: raw.set_eeg_reference(),
        "low-passed": lambda raw: raw.filter(None, 35),
    }
    with mne.use_log_level("error"):
        for name, change in changes.items():
            raw = subject_raw(n_channels=16, n_times=8000, kind="spikes")
            saved(change(raw), tmp_path / "data" / f"{name}.fif")
    scores = rank(tmp_path / "data", held_out=False, **QUICK).tables["scores"]
    planted = scores.pivot_table(PLANTED, "recording", "method").loc[list(changes)]
    assert (planted["jade"] > 0.15 + planted[["sobi", "sphering"]].max(axis=1)).all()


def test_infomax_stopped_after_two_passes_is_behind_its_finished_self(rank, tutorial):
    methods = [{"name": "infomax", "label": "capped", "max_iterations": 2}, "infomax"]
    table = rank(tutorial, methods=methods, repeats=1).tables["leaderboard"]
    assert list(table["method"]) == ["infomax", "capped", "sphering"]
    assert list(table["standing"]) == ["best", "behind", "control"]


def test_sphering_in_disguise_is_not_recommended(rank, plugin):
    results = rank(
        plugins=[plugin], methods=["disguised"], simulated={"channels": 8, "samples": 2000}
    )
    assert recommended(results) is None
    assert "better than sphering" in results.headline


def test_screening_keeps_the_verdict_and_says_what_it_left_out(rank, tmp_path, monkeypatch):
    few = ("fastica", "picard", "sobi", "sobiro", "fobi", "pca", "sphering")
    monkeypatch.setattr("eegbench.experiments.rank_ica.config.DEFAULT_METHODS", few)
    path = saved(subject_raw(kind="rhythms"), tmp_path / "data" / "a_raw.fif")

    def run(methods=few, **settings):
        results = rank(path, methods=methods, **settings)
        return results, results.tables["scores"].set_index(["method", "repeat"])

    (full, all_scores), (screened, scores) = run(screen=False), run()
    assert screened.headline == full.headline
    columns = ["method", "planted", "planted_error", "standing"]
    assert screened.tables["leaderboard"][columns].equals(full.tables["leaderboard"][columns])
    spared = scores["message"].str.startswith("Screened", na=False)
    assert scores.loc[spared, "held_out_mir_bits_per_second"].isna().all()
    kept = scores[~spared].drop(columns="message")
    pd.testing.assert_frame_equal(kept, all_scores.loc[kept.index, kept.columns], check_dtype=False)
    assert len(scores.loc["fastica"]) == 1 < len(all_scores.loc["fastica"])
    hopeless = scores.index[scores["components"].isna()].unique("method")
    assert len(hopeless) > 0
    assert screened.tables["dipolarity"].set_index("method").loc[hopeless].isna().all(axis=None)
    assert "screen=false" in screened.page.table.caption
    assert "screen=false" not in full.page.table.caption

    assert run(few[::-1])[1]["message"].isna().all()
    assert run(export=True)[1]["components"].notna().all()


def test_a_long_wait_is_announced_once(rank, tmp_path, monkeypatch, caplog):
    for seed in (0, 1):
        saved(subject_raw(seed), tmp_path / "data" / f"{seed}_raw.fif")
    settings = {"methods": ["fobi"], "rounds": 0, "repeats": 1, "held_out": False}
    rank(tmp_path / "data", **settings)
    assert "will take" not in caplog.text
    six_minutes = {"fobi": 360e9 / (18**2 * 7000)}
    monkeypatch.setattr("eegbench.experiments.rank_ica.waiting._FIT_SECONDS", six_minutes)
    rank(tmp_path / "data", **settings)
    assert caplog.text.count("will take about 12 minutes") == 1


def test_jade_is_skipped_on_a_dense_cap_unless_it_is_named(rank, monkeypatch):
    monkeypatch.setattr("eegbench.experiments.rank_ica.config.DEFAULT_METHODS", ("jade", "sobi"))
    monkeypatch.setattr("eegbench.experiments.rank_ica.judging._MOST_JADE_DIMENSIONS", 7)
    tiny = {"subjects": 1, "channels": 8, "samples": 1000}
    for methods, status in ((["jade", "sobi"], "skipped"), (["jade"], "ok")):
        results = rank(methods=methods, simulated=tiny, rounds=1)
        assert results.tables["leaderboard"].set_index("method").loc["jade", "status"] == status
        assert any("--method" in note.text for note in results.notes) == (status == "skipped")
