"""The reports on a suite, from the stored files alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from eegbench.comparison.leaderboard import against
from eegbench.comparison.standings import BEST, TIE, UNRANKED
from eegbench.experiments.config import shown_label
from eegbench.experiments.localise import figures
from eegbench.experiments.localise import page as inversion
from eegbench.experiments.localise.conclusions import InverseResults, read_results, read_table
from eegbench.experiments.localise.files import open_simulation
from eegbench.experiments.provenance import read_version
from eegbench.experiments.suite.config import MEASURE, SuiteCasesConfig, SuiteConfig, read_suite
from eegbench.report.methods import methods_section
from eegbench.report.page import Page, Picture, Section, Table
from eegbench.report.words import in_prose

_OURS = "dipole-auto"
_EXAMPLE = "patches"


def cases_page(config: SuiteCasesConfig, folder: Path) -> Page:
    title, table = read_suite(config.suite).title, _scenarios(config, folder)
    which = "Cases to develop on, like those" if config.seed else "The cases"
    headline = f"{which} of the {title}. Each scenario's folder has its simulation.h5."
    return Page("Simulated sources", headline, table, [Section("Cases", [table])])


def page(config: SuiteConfig, folder: Path) -> Page:
    suite, stored = read_suite(config.suite), read_results(folder)
    entrants = [shown_label(it.label or it.name, oracle=bool(it.oracle)) for it in config.methods]
    entrants += config.estimates
    table = inversion.leaderboard_table(stored)
    marked = [(stored.ranking.index(it), column) for it in entrants for column in table.columns]
    caption = f"{table.caption} A method that skipped cases comes last: its means are of the rest."
    table = replace(table, marked=marked, caption=caption)
    sections = [
        Section("Leaderboard", [table, *_pictures(stored, entrants)]),
        Section("Scenarios", [_scenarios(config, folder)]),
        Section("Paired comparisons", [*inversion.comparison_blocks(stored, entrants)]),
        Section("An example", [*_example(stored)] if entrants else []),
        Section("Tuning", [*inversion.tuning_blocks(stored)]),
        Section("Further measures", [*inversion.further_measures(stored)]),
        _methods(stored, config),
    ]
    places = [_place(stored, label) for label in entrants]
    leader = inversion.headline(stored, stored.shown[:1])
    headline = " ".join([f"{len(stored.cases)} simulated cases.", *places, leader])
    caveats = [*_losses(stored), *_caveats(stored, entrants)]
    return Page(f"Inverse methods on the {suite.title}", headline, table, sections, caveats)


def _place(stored: InverseResults, label: str) -> str:
    """Its place among the methods that compete, and the outcome of its tests against them."""
    unranked, row = stored.standing(MEASURE, UNRANKED), stored.board.set_index("method").loc[label]
    if label in unranked or label not in stored.verdict.standings[MEASURE]:
        return f"{label} has no place: controls, oracles and incomplete methods do not compete."
    means = stored.board.loc[~stored.board["method"].isin(unranked), MEASURE]
    tests = against(stored.tests[stored.tests["measure"] == MEASURE], label)
    verdicts = tests.loc[~tests["second"].isin(unranked), "verdict"].tolist()
    return (
        f"{label} takes place {1 + sum(means < row[MEASURE])} of {len(means)} with "
        f"{row[MEASURE]:.1f} mm: it is significantly better than {verdicts.count('better')}, and "
        f"worse than {verdicts.count('worse')}."
    )


def _losses(stored: InverseResults) -> Iterator[str]:
    """Name each scenario in which another method has a better mean than our own."""
    strata = read_table(stored.folder, "strata").query("measure == @MEASURE")
    ours = strata[strata["method"] == _OURS].set_index("level")
    best = strata[strata["standing"] == BEST].drop_duplicates("level").set_index("level")
    lost = [
        f"{name} to {best.at[name, 'method']} ({own['mean']:.1f} against "
        f"{best.at[name, 'mean']:.1f} mm{', not significantly' * (own['standing'] == TIE)})"
        for name, own in ours[ours["standing"] != BEST].iterrows()
    ]
    if len(ours):
        yield f"{_OURS} and enet-auto are our own. {_OURS} loses {in_prose(lost) or 'no scenario'}."


def _caveats(stored: InverseResults, entrants: Sequence[str]) -> Iterator[str]:
    tuned = set(read_table(stored.folder, "tuning")["method"])
    if untuned := [it.label for it in stored.methods if not (it.label in tuned or it.control)]:
        yield f"Not tuned: {in_prose(untuned)}. No stored method is, if it takes over 0.5 s a case."
    if entrants:
        yield "The stored methods' seconds are from another machine."


def _pictures(stored: InverseResults, entrants: Sequence[str]) -> Iterator[Picture]:
    measure, strata = stored.criteria[MEASURE], read_table(stored.folder, "strata")
    draw = partial(figures.strata_figure, strata, stored.ranking, measure)
    yield Picture("scenarios", draw, inversion.STRATA_CAPTION)
    whole = stored.board[stored.board["skipped"] == 0]
    caption = "The methods that take every case; red ones ran here. None lies below the line."
    yield Picture("speed", partial(figures.speed_figure, whole, measure, entrants), caption)


def _scenarios(config: SuiteCasesConfig, folder: Path) -> Table:
    groups = read_table(folder, "cases").groupby("scenario", sort=False)
    frame = groups[["channels", "n_sources", "snr", "depth_mm"]].mean()
    frame.insert(0, "cases", groups.size())
    frame.insert(0, "about", {it.name: it.about for it in read_suite(config.suite).scenarios})
    headers = {"about": "What it has"} | figures.FACTORS
    caption = "The scenarios, with the means of their cases."
    return Table("cases", frame.reset_index(), caption, headers, {"channels": ".0f"})


def _example(stored: InverseResults) -> Iterator[Picture]:
    cases = stored.cases[stored.cases["scenario"] == _EXAMPLE].reset_index()
    with open_simulation(stored.folder / _EXAMPLE / "simulation.h5") as simulation:
        yield from inversion.example(stored.folder / _EXAMPLE, cases, stored.ranking, simulation)


def _methods(stored: InverseResults, config: SuiteConfig) -> Section:
    suite = read_suite(config.suite)
    n_tuning = suite.tuning.cases * len(suite.scenarios)
    trained = [it.label for it in stored.methods if "learned" in it.parameters]
    done = [
        f"The cases are those of eegbench's {suite.title}. The methods get a three-layer BEM of "
        "fsaverage, with fixed sources on the cortex or free ones on a 10 mm grid. The data come "
        "from five other heads, whose skull, scalp, electrodes, gains and source points differ.",
        "Every method gets the same data, whitened by their baseline if they have one, and is not "
        f"told the scenario. A tuned method tried {suite.tuning.settings} settings, of the model "
        f"error and its own parameters, on {n_tuning} cases from other sources, heads and noise, "
        "and kept one for all scenarios. Methods that were not named have their stored scores.",
        f"{in_prose(trained)} learned from {config.training_cases:,} held-out cases of each "
        "scenario, and so did know the scenario." * bool(trained),
    ]
    return methods_section(done, stored.methods, read_version(stored.folder))
