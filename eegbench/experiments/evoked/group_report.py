"""What the report and the methods paragraph say of a group and its cluster test."""

from eegbench.experiments.evoked.config import EvokedConfig
from eegbench.experiments.evoked.results import GROUP, POSITION, EvokedResults, position_text
from eegbench.heads.atlas import in_words
from eegbench.inverse.clusters import FORMING_P
from eegbench.report.words import count

# A cluster that covers more of the source points than this says little of a place.
_WIDE = 0.25


def size_text(results: EvokedResults) -> str:
    facts, trials = results.facts, count(results.facts.n_averaged, "trial")
    if facts.groups:
        return "{} less {}, {} and {} people, {}".format(
            *facts.groups, *facts.groups.values(), trials
        )
    return f"{facts.n_trials} people, {trials}" if facts.recording == GROUP else trials


def cluster_sentence(results: EvokedResults, alpha: float) -> str:
    if not results.clusters:
        return ""
    table, whom = (
        results.clusters.table,
        "between the groups" if results.facts.groups else "over people",
    )
    if (significant := table[table["p"] < alpha]).empty:
        return f"The test {whom} finds no significant cluster."
    best, share = significant.iloc[0], significant["points"].sum() / len(results.points_mm)
    region = f" ({in_words(best['region'])})" if isinstance(best["region"], str) else ""
    extent = (
        f"{'It covers' if len(significant) == 1 else 'They cover'} {share:.{int(share < 0.1)}%}"
    )
    return (
        f"The test {whom} finds {count(len(significant), 'cluster')} (p = {best['p']:.2g}), "
        f"strongest at {position_text(best[POSITION].to_numpy(float))} mm{region}. {extent} of the "
        f"brain{', so the test shows an effect but not its place' * bool(share > _WIDE)}."
    )


def cluster_methods(config: EvokedConfig) -> str:
    tested, draws = "tested against zero", "sign flips"
    if config.between:
        tested = "compared between the groups"
        draws = (
            "permutations of the labels and, as the groups may vary differently, as many sign "
            "flips about their common mean; the larger p-value was kept"
        )
    values = "powers in decibels" if config.band else "signed currents"
    return (
        f"A person's trials were pooled over runs. Each person's {values}, by eLORETA at a "
        f"lambda of 1/9, were {tested} by a cluster permutation test (Maris and Oostenveld, 2007), "
        f"with up to {config.permutations:,} {draws}. Clusters were neighbouring points whose F "
        f"statistic, pooled over the orientations, had p < {FORMING_P:g}; they were ranked by its "
        "sum."
        + " Each permutation was tested at its own largest peak."
        * (not (config.span_s or config.band))
    )
