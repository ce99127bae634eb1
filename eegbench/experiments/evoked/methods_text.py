"""The methods paragraph for an inverted recording: what was done, in words fit for a paper."""

from pathlib import Path

import pandas as pd

from eegbench.core.records import MethodFacts
from eegbench.experiments.evoked.config import EvokedConfig
from eegbench.experiments.evoked.facts import Facts
from eegbench.experiments.evoked.results import GROUP, EvokedResults
from eegbench.experiments.heads import HeadSettings
from eegbench.experiments.provenance import read_methods, read_version
from eegbench.heads import atlas
from eegbench.inverse.clusters import FORMING_P
from eegbench.inverse.posterior.places import SAME_PLACE_MM, WIDEST_USEFUL_MM
from eegbench.report.methods import methods_section
from eegbench.report.page import Section
from eegbench.report.words import count, in_prose

_RULES = {
    "discrepancy": "the discrepancy principle, at the noise level of the average",
    "gcv": "generalised cross-validation",
    "l-curve": "the corner of the L-curve",
}
_TEMPLATE = (
    "Fonov, V., Evans, A. C., Botteron, K., Almli, C. R., McKinstry, R. C. and Collins, D. L. "
    "(2011). Unbiased average age-appropriate atlases for pediatric studies. NeuroImage, 54, "
    "313-327."
)
_T2 = (
    "Carbonell, F., Galán, L., Valdés-Sosa, P., Worsley, K., Biscay, R. L., Díaz-Comas, L., Bobes, "
    "M. A. and Parra, M. (2004). Random field-union intersection tests for EEG/MEG imaging. "
    "NeuroImage, 22, 268-276."
)
_CLUSTERS = (
    "Maris, E. and Oostenveld, R. (2007). Nonparametric statistical testing of EEG- and MEG-data. "
    "Journal of Neuroscience Methods, 164, 177-190."
)


def moment_text(facts: Facts) -> str:
    start, stop = (_milliseconds(time) for time in facts.span_s)
    return f"at {start} ms" if start == stop else f"from {start} to {stop} ms"


def size_text(results: EvokedResults) -> str:
    facts, trials = results.facts, count(results.facts.n_averaged, "trial")
    if facts.groups:
        return "{} less {}, {} and {} people, {}".format(
            *facts.groups, *facts.groups.values(), trials
        )
    return f"{facts.n_trials} people, {trials}" if facts.recording == GROUP else trials


def power_text(config: EvokedConfig, facts: Facts) -> str:
    """What was located with a band, without its article."""
    text = "power at {:g} to {:g} Hz".format(*config.band or ())
    text += f" {moment_text(facts)}" * bool(config.window)
    if config.contrast:
        return "{} in {!r} against {!r}".format(text, *config.contrast)
    against = " against the baseline" * bool(facts.baseline_s)
    return text + f" after {facts.event!r}" * bool(config.window) + against


def section(
    config: EvokedConfig, results: EvokedResults, answer: pd.DataFrame | None, folder: Path
) -> Section:
    """answer: the lead's rows of locations.csv. A run of version 0.1 has none, nor their steps."""
    ran = [method for method in read_methods(folder) if method.label in results.maps]
    done = [
        _data(config, results),
        "" if answer is None else _cleaning(config, results),
        _band(config, results) if config.band else _noise(config, results),
        "" if answer is None else _model_error(config.model_error_for(len(results.facts.channels))),
        _head(config.head, len(results.points_mm)),
        _solvers(ran),
        _temporal(results),
        "" if answer is None else _rehearsal(config, results, answer),
        _t2(config, results),
        _clusters(config) if results.clusters else "",
    ]
    cited = {
        _TEMPLATE: config.head.model in ("sphere", "bem"),
        _T2: results.facts.t2_threshold,
        _CLUSTERS: results.clusters,
        atlas.CITATION: answer is not None and results.facts.on_template,
    }
    references = [citation for citation, used in cited.items() if used]
    return methods_section(done, ran, read_version(folder), references)


def _milliseconds(time_s: float) -> str:
    return f"{round(1e3 * time_s, 1) + 0.0:g}".replace("-", "−")


def _data(config: EvokedConfig, results: EvokedResults) -> str:
    facts, steps = results.facts, []
    if facts.highpass:
        steps.append(f"high-pass filtered at {facts.highpass:g} Hz")
    if config.lowpass:
        steps.append(f"low-pass filtered at {config.lowpass:g} Hz")
    if config.notch:
        steps.append(f"notch filtered at {config.notch:g} Hz")
    if facts.baseline_s and not config.band:
        start, stop = map(_milliseconds, facts.baseline_s)
        steps.append(f"corrected by the mean from {start} to {stop} ms")
    prepared = f"{', '.join(steps)} and " if steps else ""
    kind = "map" if facts.span_s[0] == facts.span_s[1] else "mean map"
    of = f"after the event {facts.event!r}"
    if config.contrast:
        of = "of {!r} less {!r}".format(*config.contrast)
    what = power_text(config, facts) if config.band else f"{kind} {moment_text(facts)} {of}"
    return (
        f"The EEG ({len(facts.channels)} scalp electrodes, {facts.sfreq:g} Hz) was {prepared}"
        f"average-referenced, which left {facts.n_sensors} independent signals. The {what} "
        f"({size_text(results)}) was inverted."
    )


def _cleaning(config: EvokedConfig, results: EvokedResults) -> str:
    steps = {
        "That time was the largest peak of the average's power, and the p-values of the map "
        "and of T² were multiplied to allow for the search.": not (config.span_s or config.band),
        "The maps of the excluded independent components were projected out of data and lead "
        "field.": config.ica,
        f"Where there were single trials, any that strayed over {config.outliers or 0:g} times as "
        "far from the median trial as usual was left out.": config.outliers,
        "Each person's average had equal weight in the group's.": results.clusters,
    }
    return " ".join(sentence for sentence, done in steps.items() if done)


def _band(config: EvokedConfig, results: EvokedResults) -> str:
    facts, chosen = results.facts, "The strongest principal components of their mean were inverted."
    if facts.p_value is not None:
        chosen = (
            "The patterns whose power differed most (generalised eigenvectors) were inverted if "
            f"they exceeded the largest of {config.permutations:,} permutations at a level of "
            f"{config.alpha:g} (p = {facts.p_value:.2g}), with the unchanged power as the noise."
        )
    baseline = (
        " The baseline was {:g} to {:g} s.".format(*facts.baseline_s) if facts.baseline_s else ""
    )
    return (
        "Each trial's covariance in the band was estimated by Welch's method, without the mains' "
        f"frequencies, and unusually strong ones were scaled down.{baseline} {chosen} Patterns of "
        "the eyes, of muscles or of one electrode were left out."
    )


def _noise(config: EvokedConfig, results: EvokedResults) -> str:
    facts, whitening = results.facts, "The data were not whitened."
    if facts.shrinkage is not None:
        source = "a given noise covariance" if config.noise_covariance else "that of the baseline"
        whitening = (
            f"Data and lead field were whitened by a covariance: {source}, shrunk by "
            f"{facts.shrinkage:.0%}."
        )
    if facts.power_ratio is None:
        return whitening
    origin = f"the map's scatter over {'people' if results.clusters else 'trials'}"
    if facts.n_trials == 1:
        origin = "the baseline" if facts.baseline_s else "that covariance"
    return f"{whitening} The noise level was estimated from {origin}."


def _model_error(share: float) -> str:
    if not share:
        return ""
    return (
        f"To allow for errors of the head model, white noise of {100 * share:g}% of "
        "the signal's power was counted with the noise, as was any power that no source explains."
    )


def _head(head: HeadSettings, n_points: int) -> str:
    if head.file:
        return f"The lead field, for {n_points:,} source points, was read from {head.file.name}."
    if head.model == "cortex":
        return (
            f"Sources were placed at {n_points:,} vertices of the fsaverage cortex, in a "
            "boundary-element model of that head. No individual anatomy was used."
        )
    model = "a boundary-element model of the fsaverage head, with a synthetic outer skull,"
    if head.model == "sphere":
        model = f"concentric spheres with radii of {_numbers(head.radii_mm)} mm"
    return (
        f"Sources were placed at {n_points:,} points of a {head.spacing_mm:g} mm grid in the grey "
        f"matter of the ICBM152 template (Fonov et al., 2011), in {model} and conductivities of "
        f"{_numbers(head.conductivities)} S/m. No individual anatomy was used."
    )


def _numbers(values: tuple[float, ...]) -> str:
    return ", ".join(f"{value:g}" for value in values)


def _temporal(results: EvokedResults) -> str:
    labels = [label for label, maps in results.maps.items() if maps.courses is not None]
    if not labels:
        return ""
    return f"{in_prose(labels)} got the window's samples instead, and the map is their RMS."


def _solvers(ran: list[MethodFacts]) -> str:
    by_rule: dict[str, list[str]] = {}
    for entry in ran:
        rule = _RULES.get(str(entry.parameters.get("rule")))
        if rule and entry.parameters.get("lam") is None:
            by_rule.setdefault(rule, []).append(entry.label)
    return " ".join(
        f"For {', '.join(labels)}, lambda was chosen by {rule}." for rule, labels in by_rule.items()
    )


def _rehearsal(config: EvokedConfig, results: EvokedResults, answer: pd.DataFrame) -> str:
    if answer.empty:
        return ""
    steps = {
        f"{answer['method'].iloc[0]} gave the locations.": True,
        "Their 90% radii, and their stability (the probability of a source within "
        f"{SAME_PLACE_MM:g} mm), come from a posterior over the number, places and extent of "
        "sources, unless the method gave its own.": answer["radius_mm"].notna().any(),
        f"From that posterior {config.rehearsal} cases were drawn (a third, if no radius was under "
        f"{WIDEST_USEFUL_MM:g} mm), and added to the recording's own noise through heads with "
        "wrong skull conductivities, electrode positions and channel gains. A radius was widened "
        "if it held under 90% of the errors on them.": config.rehearsal,
        "Regions are those of the Desikan-Killiany atlas (Desikan et al., 2006).": (
            results.facts.on_template
        ),
    }
    return " ".join(sentence for sentence, done in steps.items() if done)


def _clusters(config: EvokedConfig) -> str:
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


def _t2(config: EvokedConfig, results: EvokedResults) -> str:
    if (threshold := results.facts.t2_threshold) is None:
        return ""
    unit = "person's average" if results.clusters else "trial"
    return (
        f"Each {unit} was also inverted at the weights chosen on the mean, and the current at "
        "each point was tested against zero with Hotelling's T² (Carbonell et al., 2004). The "
        f"threshold, {threshold:.1f}, is Bonferroni's at {config.alpha:g}; it was applied "
        "only if the map itself differed from noise at that level."
    )
