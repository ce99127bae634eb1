"""The level of each test, and the coverage of each interval, that is printed for scores.

`levels_scores.csv` holds scores that eegbench gave four methods on simulated data: `error_mm` of
dipole-scan, mxne, sloreta and wmne, and `planted` and `recovered` of infomax, jade, sobi and sons.
Units are drawn from its rows, and from textbook distributions. For the tests, each method's scores
are shifted to one mean and keep their own shape, which is harder than a shuffle of the methods.
With under six people `behind` speaks of those people alone, so its null there is the shuffle.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Row
from eegbench.comparison.criteria import Criterion
from eegbench.comparison.standings import BEHIND, standings
from eegbench.comparison.statistics import LEVEL, errors_apart, fewest_units, intervals, mean_p
from eegbench.core.records import Array
from eegbench.simulation.planting import MARGIN, paired_error

SIZES = (2, 3, 6, 10, 14, 20, 30, 120)
_SCORE = Criterion("score", "Score", "high")
# Intervals and single tests are cheap, so they get this many times the cases.
_MORE = 4


def score_levels(cases: int = 400, sizes: Sequence[int] = SIZES) -> Iterator[Row]:
    """For each test or interval and number of units, the worst rate over the kinds of scores."""
    rng = np.random.default_rng(2)
    kinds = populations(rng)
    for n in sizes:
        rates = pd.DataFrame({name: _rates(rng, it, n, cases) for name, it in kinds.items()})
        for what, rate in (100 * rates.dropna(how="all")).iterrows():
            if "interval" in str(what):
                yield Row(
                    f"{what}, {n} units", rate.min(), unit="%", at_least=92, note=rate.idxmin()
                )
            else:
                yield Row(
                    f"{what}, {n} units", rate.max(), unit="%", at_most=7.5, note=rate.idxmax()
                )
    wrong = np.mean([_behind_on_plants(rng) for _ in range(_MORE * cases)])
    yield Row("Any of 8 equal methods `behind`, one person", 100 * wrong, unit="%", at_most=7.5)


def populations(rng: np.random.Generator) -> dict[str, Array]:
    """By name, the scores (n_units, 4 methods) from which units are drawn."""
    stored = pd.read_csv(Path(__file__).with_suffix(".csv"), index_col="scores")
    size = (20_000, 4)
    return {str(name): rows.to_numpy() for name, rows in stored.groupby("scores")} | {
        "normal": rng.normal(size=size) * [1, 1, 2, 4],
        "exponential": rng.exponential([1, 1, 2, 4], size),
        "lognormal": rng.lognormal(0, [1, 1, 0.5, 0.25], size),
        "bounded": rng.beta([5, 5, 1, 0.5], [1, 1, 5, 0.5], size),
        "counts": rng.poisson([0.5, 1, 1, 3], size).astype(float),
    }


def _rates(rng: np.random.Generator, scores: Array, n: int, cases: int) -> dict[str, float]:
    centred = scores - scores.mean(axis=0)
    drawn = centred[rng.integers(len(scores), size=(_MORE * cases, n))]
    case = np.arange(len(drawn))
    own = drawn[case, :, case % 4]
    gaps = own - drawn[case, :, (case + 1 + case // 4 % 3) % 4]
    tables = drawn[:cases] if n >= fewest_units(1) else rng.permuted(drawn[:cases], axis=2)
    # With a margin of 0, too few units are tested too, so this bounds both kinds of standing.
    stands = (standings(pd.DataFrame(it), _SCORE, margin=0)["standing"] for it in tables)
    return {
        "The 95% interval of a mean": _coverage(own),
        "The 95% interval of a difference": _coverage(gaps),
        "The paired 5% test": np.mean([mean_p(it) < LEVEL for it in gaps]),
        "Any of 4 equal methods `behind`": np.mean([BEHIND in set(it) for it in stands]),
    }


def _coverage(samples: Array) -> float:
    """Of the intervals that are given for (n_cases, n_units), the share that hold zero."""
    ends = intervals(pd.DataFrame(samples.T)).dropna()
    return float(((ends["low"] <= 0) & (ends["high"] >= 0)).mean())


def _behind_on_plants(rng: np.random.Generator) -> bool:
    """One person's standings rest on the plants: here 4 rounds of 6."""
    shares = rng.beta(2, 1, (8, 4, 6))
    leader = max(shares, key=np.mean)
    reach = errors_apart(len(shares), leader.size - 1)
    return any(
        (leader - own).mean() > max(MARGIN, reach * paired_error(leader, own)) for own in shares
    )
