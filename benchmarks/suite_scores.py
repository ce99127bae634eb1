"""Store the built-in methods' scores in the suite: `python -m benchmarks.suite_scores [METHOD...]`.

With names, only those are run again. `--cases` alone forgets all scores, and takes the cases that
this installation makes as the suite's.
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.special import softmax

import eegbench
from eegbench import Estimate, Problem, Skipped, inverse_method
from eegbench.core.registry import inverse_methods, localisation_measures
from eegbench.core.tables import write_csv
from eegbench.experiments.localise.conclusions import read_table, score_columns
from eegbench.experiments.provenance import read_methods
from eegbench.experiments.suite.config import read_suite
from eegbench.inverse.methods.signals import signal_of
from eegbench.inverse.posterior.errors import columns_and_errors

SUITE = read_suite("standard")
# At their defaults these took over 0.5 s a case, on cases of another seed, so they are not tuned.
SLOW = ("lfusion", "lfused")
# It has no defaults, since it stands for any sum of penalties.
LEFT_OUT = ("penalised",)
FLOOR_SCENARIO = "noisy"
# The middles of four equal parts of that scenario's extents.
_SIGMAS_MM = np.array([1.0, 3.0, 5.0, 7.0])


@inverse_method("floor", control=True, temporal=True)
def floor(problem: Problem, rng: np.random.Generator) -> Estimate:
    """The posterior under the simulator's own prior, for the one scenario with a single source.

    Every centre and extent is enumerated. The head's error is taken as Gaussian, as in
    `dipole-auto`, so this is near the least error that any method can have, and no proof of it.
    """
    if problem.n_orient == 1 or (signal := signal_of(problem)) is None:
        raise Skipped("It is for one source in a volume.")
    brain = problem.gain @ problem.gain.T
    columns, errors = columns_and_errors(signal, brain, np.eye(len(brain)))
    whitener = np.linalg.inv(np.linalg.cholesky(errors[0]))
    pattern, squares = whitener @ columns[:, 0], cdist(*[problem.positions_mm] * 2, "sqeuclidean")
    shapes = np.exp(-squares / (2 * _SIGMAS_MM[:, None, None] ** 2))
    gain = (whitener @ problem.gain).reshape(len(pattern), -1, 3)
    fields = np.tensordot(shapes, gain, (2, 1)).reshape(-1, len(pattern), 3)
    # The simulator draws the SNR apart from the place, so any source is as likely to be this loud.
    fields *= np.linalg.norm(pattern) / np.linalg.norm(fields, axis=(1, 2), keepdims=True)
    grams, overlaps = np.eye(3) + fields.mT @ fields, pattern @ fields
    moments = np.linalg.solve(grams, overlaps[..., None])[..., 0]
    chances = softmax((np.sum(overlaps * moments, axis=1) - np.linalg.slogdet(grams)[1]) / 2)

    # The answer is the source that is nearest to the others on average, as Gaussians are moved.
    likely = np.argsort(-chances)[:300]
    sigma, centre = np.divmod(likely, len(squares))
    gaps = squares[np.ix_(centre, centre)] + 3 * np.subtract.outer(*[_SIGMAS_MM[sigma]] * 2) ** 2
    best = np.argmin(np.sqrt(gaps) @ chances[likely])
    currents = np.kron(shapes[sigma[best], centre[best]], moments[likely[best]])[:, None]
    return Estimate(currents @ np.linalg.lstsq(problem.gain @ currents, problem.data)[0])


def forget(out: Path) -> None:
    cases = eegbench.simulate(suite="standard", out=out).tables["cases"]
    write_csv(cases[["case", "scenario", "checksum"]].round(8), SUITE.folder / "cases.csv")
    for name in ("scores", "tuning"):
        write_csv(
            pd.DataFrame(columns=["method", "setting", "chosen"]), SUITE.folder / f"{name}.csv"
        )
    (SUITE.folder / "methods.json").write_text("[]\n", "utf-8")


def scored(names: list[str], out: Path, *, tune: bool) -> Path:
    for failure in eegbench.invert(suite="standard", methods=names, tune=tune, out=out).failures:
        print(f"{failure.subject}: {failure.message}")
    return out


def store(names: list[str], out: Path) -> None:
    """Put these methods' rows of a finished run in the place of their stored ones."""
    scores = read_table(out, "scores")
    elsewhere = (scores["method"] == "floor") & (scores["scenario"] != FLOOR_SCENARIO)
    scores.loc[elsewhere, score_columns(localisation_measures)] = np.nan
    scores.loc[elsewhere, "status"] = "skipped"
    for name in ("lambda", "gcv", "gap", "df", "seconds"):
        scores[name] = scores[name].map(lambda value: float(f"{value:.3g}"))
    for name, new in (("scores", scores), ("tuning", read_table(out, "tuning"))):
        old = read_table(SUITE.folder, name)
        rows = [new[new["method"].isin(names)], old[~old["method"].isin(names)]]
        table = pd.concat(it.astype(object) for it in rows).sort_values("method", kind="stable")
        write_csv(table, SUITE.folder / f"{name}.csv")
    path = SUITE.folder / "methods.json"
    facts = {it["label"]: it for it in json.loads(path.read_bytes())}
    facts |= {it.label: asdict(it) for it in read_methods(out) if it.label in names}
    text = json.dumps([facts[label] for label in sorted(facts)], indent=1, ensure_ascii=False)
    path.write_text(text + "\n", "utf-8")


def main(arguments: list[str]) -> None:
    names = arguments or [name for name in inverse_methods if name not in LEFT_OUT]
    with TemporaryDirectory() as scratch:
        if arguments == ["--cases"]:
            forget(Path(scratch, "cases"))
            return
        groups = {slow: [it for it in names if (it in SLOW) == slow] for slow in (False, True)}
        # All run before any is stored, since a change to the package's files voids the cache.
        finished = [
            (some, scored(some, Path(scratch, f"slow-{slow}"), tune=not slow))
            for slow, some in groups.items()
            if some
        ]
        for some, out in finished:
            store(some, out)


if __name__ == "__main__":
    main(sys.argv[1:])
