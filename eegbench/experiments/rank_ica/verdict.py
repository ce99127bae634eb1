"""A ranking in words: a sentence of answer, one of reason, and the caveats that apply."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from eegbench.comparison.standings import UNRANKED
from eegbench.comparison.statistics import errors_apart, fewest_units
from eegbench.core.tables import read_csv
from eegbench.experiments.rank_ica.config import SPHERING, Pipeline
from eegbench.experiments.rank_ica.ranking import CONTROL, INCOMPLETE, PAPERS_MEASURE, TIED
from eegbench.experiments.rank_ica.stored import (
    PLANTED,
    POOLED,
    RECOVERY,
    SHORTFALL,
    IcaVerdict,
    Ranking,
    read_ranking,
)
from eegbench.report.words import count, in_prose
from eegbench.simulation.planting import MARGIN

# An unmixing matrix has rank² weights. EEGLAB's tutorial has 30 samples for each.
ENOUGH_SAMPLES_PER_WEIGHT = 20

_MOST_NAMED = 4
_IN_WORDS = {
    "highpass": "after a {:g} Hz high-pass",
    "lowpass": "with a {:g} Hz low-pass",
    "notch": "with a {:g} Hz notch",
    "rank": "at rank {:g}",
    "minutes": "on the first {:g} min",
}
_PLANTED_RULE = (
    "The method with the best planted score is recommended; in a group, the one with the least RMS "
    "shortfall from each person's best score. A method is behind if its mean trails by more than "
    f"{MARGIN} and by more than chance allows among all pairs of methods."
)
_PAPERS_RULE = (
    "Methods are in order of the 2007 paper's measure, the count of near-dipolar components. One "
    "is behind if a paired t test across people says so, after Holm's correction over all pairs, "
    "and untested if the people are too few for that."
)


def write_verdict(folder: Path) -> None:
    """Put a run's tables into words, and store those beside them."""
    ranking = read_ranking(folder)
    board = ranking.board
    rivals = board[~board["standing"].isin([CONTROL, INCOMPLETE, UNRANKED])]
    advised = board["recommended"].any()
    answer = _advice(ranking, rivals) if advised else _no_advice(ranking, rivals)
    caveats = list(_caveats(ranking, rivals)) if advised else []
    alone = rivals.index[0] if len(rivals) == 1 else "*"
    if cleaned := len(list(folder.glob(f"export/*_{alone}_clean.set"))):
        where = "for MNE and EEGLAB: see export/."
        if len(rivals) == 1:  # The choice was made before this run.
            answer = f"{alone} gave {count(cleaned, 'cleaned recording')}, {where}"
        else:
            caveats.insert(0, f"Each method has cleaned the recordings, {where}")
    elif advised and len(rivals) == 1:
        caveats.append("It was the only method that could be ranked: add others to compare.")
    rule = _PLANTED_RULE if board[PLANTED].notna().any() else _PAPERS_RULE
    IcaVerdict(answer, [*caveats, *_limits(ranking)], rule).write(folder)


def _advice(ranking: Ranking, rivals: pd.DataFrame) -> str:
    """The recommended row is the first."""
    label, scores = rivals.index[0], rivals[PLANTED]
    floor = ranking.board.loc[SPHERING, PLANTED]
    opening = f"On {ranking.subjects}, use" if ranking.origin == "simulated" else "Use"
    answer = f"{opening} {_pipeline(rivals.iloc[0])}."
    leader, shortfall = scores.idxmax(), rivals[SHORTFALL]
    if shortfall[label] < shortfall[leader]:
        return (
            f"{answer} It stays closer to each person's best method than {leader}, which "
            f"recovers the most planted sources on average (an RMS shortfall of "
            f"{shortfall[label]:.2f}, against {shortfall[leader]:.2f})."
        )
    others = scores.drop(label)
    if close := list(others.index[others >= scores[label] - MARGIN]):
        return (
            f"{answer} It recovers the most of the planted sources ({scores[label]:.2f}, against "
            f"{floor:.2f} for sphering), with {in_prose(close, _MOST_NAMED)} close behind."
        )
    against = [f"{score:.2f} for {it}" for it, score in others.nlargest(1).items()]
    return (
        f"{answer} It recovers {scores[label]:.2f} of the planted sources, against "
        f"{in_prose([*against, f'{floor:.2f} for sphering'])}."
    )


def _pipeline(row: pd.Series) -> str:
    """As in "infomax after a 2 Hz high-pass, at rank 20 (infomax_hp2_rank20)"."""
    settings = row.filter(list(Pipeline.model_fields)).dropna()
    steps = [
        _IN_WORDS[key].format(value) if value else "without a high-pass"
        for key, value in settings.items()
    ]
    if "rank" in row and "rank" not in settings:
        steps.append("at full rank")
    if not steps:
        return str(row.name)
    named = f" ({row.name})" * (row.name != row["algorithm"])
    return f"{row['algorithm']} {', '.join(steps)}{named}"


def _no_advice(ranking: Ranking, rivals: pd.DataFrame) -> str:
    board, opening = ranking.board, f"On {ranking.subjects},"
    fitted = board[~board["control"] & board["algorithm"].notna()]
    if len(rivals) and board[PLANTED].isna().all():
        return (
            f"{opening} {rivals.index[0]} gives the most near-dipolar components "
            f"({rivals[PAPERS_MEASURE].iloc[0]:.1f}). There is no recommendation, since no sources "
            "were planted, and dipolarity alone would favour sphering."
        )
    if len(rivals):
        why = "no method recovers planted sources better than sphering"
    elif board["control"].all():
        why = "only controls were run"
    elif fitted.empty:
        why = "an imported matrix cannot be fitted again on planted sources"
    elif (fitted["standing"] == INCOMPLETE).all():
        why = "no method was scored on every recording"
    else:
        why = "no sources were planted"
    return f"{opening} there is no recommendation: {why}."


def _caveats(ranking: Ranking, rivals: pd.DataFrame) -> Iterator[str]:
    """Yield the caveats about the recommended method."""
    best, board = rivals.iloc[0], ranking.board
    sphering = board.loc[SPHERING]
    chance = errors_apart(len(rivals) + 1) * sphering["planted_error"]
    if rivals[PLANTED].max() - sphering[PLANTED] <= max(MARGIN, chance):
        yield f"The lead of {best.name} over sphering, which separates nothing, may be chance."
    beyond = rivals[PLANTED] < rivals[PLANTED].max() - MARGIN
    if lower := list(rivals.index[beyond & (rivals["standing"] == TIED)]):
        yield f"{in_prose(lower, _MOST_NAMED)} scored lower, but the difference is not significant."
    if ranking.people > 1 and best[SHORTFALL] > 2 * MARGIN:
        yield (
            f"No method suits everyone: {best.name} falls {best[SHORTFALL]:.2f} short of each "
            "person's best planted score (RMS). scores.csv has each person's."
        )
    if len(rivals) > 1 and ranking.people < fewest_units(1):
        these = "this person" if ranking.people == 1 else f"these {ranking.people} people"
        yield f"This holds for {these}. A test across people needs {fewest_units(1)} of them."
    if (found := rivals[RECOVERY]).max() > best[RECOVERY]:
        yield (
            f"Against the truth, it finds {best[RECOVERY]:.1f} maps, and {found.idxmax()} finds "
            f"{found.max():.1f}."
        )
    if ranking.origin == "simulated" and ranking.recordings["kind"].nunique() > 1:
        picks = in_prose(
            f"{it.recommended} on {it.kind} ({it.regret:.2f} maps)"
            for it in read_csv(ranking.folder / f"{POOLED}.csv").itertuples()
        )
        yield f"Pooled by kind of subject, the pick and what it lacks of the best: {picks}."
    if best["status"] == "not-converged":
        yield f"{best.name} stopped at its iteration cap at least once."
    if best["inferred"]:
        yield f"{best.name} is wholly or partly our own definition."


def _limits(ranking: Ranking) -> Iterator[str]:
    """Yield the caveats about the data, and about methods that could not be ranked."""
    board, recordings = ranking.board, ranking.recordings
    ranks = recordings["rank"].clip(upper=board["rank"].iloc[0] if "rank" in board else None)
    per_weight, total = recordings["samples"] / ranks**2, len(recordings)
    if short := int((per_weight < ENOUGH_SAMPLES_PER_WEIGHT).sum()):
        which = (
            f"{short} of the recordings" if short < total else "The recording" + "s" * (total > 1)
        )
        verb, its = ("is", "its") if short == 1 else ("are", "their")
        yield (
            f"{which} {verb} too short for {its} channels ({per_weight.min():.1f} samples per "
            f"weight, where {ENOUGH_SAMPLES_PER_WEIGHT} are needed): try a lower rank."
        )
    if failed := list(board.index[board["standing"] == INCOMPLETE]):
        yield f"Failed or skipped fits leave {in_prose(failed, _MOST_NAMED)} unranked."
    outside = list(board.index[(board["standing"] == UNRANKED) & board["algorithm"].isna()])
    if outside and board["recommended"].any():
        names = in_prose(outside, _MOST_NAMED)
        yield f"An imported matrix cannot be fitted again, which leaves {names} unranked."
