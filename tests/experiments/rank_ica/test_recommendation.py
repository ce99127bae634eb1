"""The rule on made-up boards, and on data whose best method is known."""

from collections import Counter

import mne
import pandas as pd
import pytest

from eegbench.experiments.rank_ica import judging
from eegbench.experiments.rank_ica.judging import FIT_SECONDS
from eegbench.experiments.rank_ica.ranking import shortfalls
from eegbench.experiments.rank_ica.stored import PLANTED
from tests.experiments.rank_ica.files import saved, subject_raw

QUICK = {"repeats": 1, "methods": ["jade", "sobi"]}


def recommended(results):
    table = results.tables["leaderboard"]
    assert not table["recommended"][1:].any()
    return table["method"][0] if table["recommended"][0] else None


def test_a_group_gets_no_method_that_fails_on_some_of_its_people():
    planted = {"moments": [0.82, 0.3] * 4, "spectra": [0.35, 0.72] * 4, "both": [0.58, 0.52] * 4}
    assert pd.DataFrame(planted).mean().idxmax() == "moments"
    assert shortfalls(pd.DataFrame(planted)).idxmin() == "both"


def test_the_most_independent_components_are_not_preferred_to_the_truest(rank):
    simulated = {"kind": "spikes", "subjects": 1, "channels": 24, "samples": 12_000}
    results = rank(simulated=simulated, methods=["amica", "ica-auto"], repeats=1, rounds=2)
    table = results.tables["leaderboard"].set_index("method")
    assert table["held_out_mir_bits_per_second"].idxmax() == "amica"
    assert recommended(results) == table["recovered"].idxmax() == "ica-auto"


def test_the_record_holds_the_pooled_recommendation_of_each_kind(rank):
    size = {"subjects": 1, "channels": 16, "samples": 8000}
    simulated = {"kind": "rhythms", **size, "also": [{"kind": "spikes", **size}]}
    results = rank(simulated=simulated, rounds=1, held_out=False, **QUICK)
    pooled = pd.read_csv(results.folder / "judges_pooled.csv")
    assert pooled[["recommended", "regret"]].to_numpy().tolist() == [["sobi", 0], ["jade", 0]]
    caveats = " ".join(results.page.caveats)
    assert "No method suits everyone" in caveats
    assert "sobi on rhythms (0.00 maps) and jade on spikes (0.00 maps)" in caveats


@pytest.mark.parametrize(("kind", "best"), [("rhythms", "sobi"), ("spikes", "jade")])
def test_the_verdict_changes_with_the_truth(rank, kind, best):
    results = rank(
        simulated={"kind": kind, "subjects": 1, "channels": 24, "samples": 8000}, **QUICK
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
    assert (scores.drop(["pca", "sphering"], level="method")["rounds"] > 1).sum() <= 3
    spared = scores["message"].str.startswith("Screened", na=False)
    assert scores.loc[spared, "held_out_mir_bits_per_second"].isna().all()
    assert spared[scores["rounds"] < 4].all()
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


def test_of_a_long_recording_a_method_that_trails_sees_only_the_excerpt(
    rank, tmp_path, monkeypatch
):
    monkeypatch.setattr("eegbench.experiments.rank_ica.config.DEFAULT_METHODS", ("sobi", "amuse"))
    monkeypatch.setattr("eegbench.experiments.rank_ica.judging._PLANTED_SAMPLES", 1)
    raw = subject_raw(n_channels=16, n_times=14_000, kind="rhythms")
    results = rank(saved(raw, tmp_path / "data" / "a_raw.fif"), methods=["sobi", "amuse"])
    scores = results.tables["scores"].set_index("method")
    assert (
        scores.loc["sobi", PLANTED] > scores.loc["amuse", PLANTED] > scores.loc["sphering", PLANTED]
    )
    assert scores["components"].isna().to_dict() == {
        "sobi": False,
        "amuse": True,
        "sphering": False,
    }


def test_the_rounds_of_a_long_recording_grow_as_its_field_is_halved(rank, tmp_path, monkeypatch):
    few = ("sobi", "sobiro", "amuse", "icams", "evd", "evd24", "sons", "fobi")
    monkeypatch.setattr("eegbench.experiments.rank_ica.config.DEFAULT_METHODS", few)
    monkeypatch.setattr(judging, "_PLANTED_SAMPLES", 8000)
    monkeypatch.setattr(judging.planting, "contenders", lambda shares, _: set(shares))
    fit, fitted = judging._fit, Counter()

    def counted(context, chosen, which, *arguments, **keywords):
        fitted[which, context.recording.data.shape[1]] += chosen.label in few
        return fit(context, chosen, which, *arguments, **keywords)

    monkeypatch.setattr(judging, "_fit", counted)
    raw = subject_raw(n_channels=10, n_times=9000, kind="rhythms")
    results = rank(saved(raw, tmp_path / "data" / "a_raw.fif"), methods=few)
    rounds = [("round 1", 2000), ("round 2", 2000), ("round 3", 4000), ("round 4", 8000)]
    assert [fitted[it] for it in rounds] == [8, 4, 3, 3]
    assert fitted[0, 9000] <= 3
    assert fitted["held out", 9000] == 1
    best = results.tables["leaderboard"].iloc[0]
    assert best["recommended"]
    assert best[["held_out_mir_bits_per_second", "mir_bits_per_second"]].notna().all()


def test_a_long_wait_is_announced_once(rank, tmp_path, monkeypatch, caplog):
    for seed in (0, 1):
        saved(subject_raw(seed), tmp_path / "data" / f"{seed}_raw.fif")
    settings = {"methods": ["fobi"], "rounds": 0, "repeats": 1, "held_out": False}
    rank(tmp_path / "data", **settings)
    assert "will take" not in caplog.text
    six_minutes = 360e9 / (18**2 * 7000)
    monkeypatch.setitem(FIT_SECONDS, "fobi", six_minutes)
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
        shown = results.page.table.frame.set_index("method").loc["jade"]
        assert shown.drop("standing").isna().all() == (status == "skipped")


@pytest.mark.parametrize("methods", ["default, fobi", ["fobi", "Default"]])
def test_a_method_joins_the_default_ones_which_stay_screened(rank, monkeypatch, methods):
    monkeypatch.setattr("eegbench.experiments.rank_ica.config.DEFAULT_METHODS", ("jade", "sobi"))
    monkeypatch.setattr("eegbench.experiments.rank_ica.judging._MOST_JADE_DIMENSIONS", 7)
    tiny = {"subjects": 1, "channels": 8, "samples": 1000}
    board = rank(methods=methods, simulated=tiny, rounds=1).tables["leaderboard"]
    statuses = board.set_index("method")["status"].to_dict()
    assert statuses == {"jade": "skipped", "sobi": "ok", "fobi": "ok", "sphering": "ok"}
