"""The rule by which each of the paper's eight claims is judged; also in docs/reference/papers.md.

Each function returns nothing if the run lacks a method that its claim is about.
"""

from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np
import pandas as pd

from eegbench.core.records import Array
from eegbench.heads.atlas import distance_to_region_mm, region_names
from eegbench.papers.claims import ClaimVerdict, Finding, by_parts
from eegbench.papers.vega2008.published import EIGHT, NAMES, by_width, places, steadiness, summarise

_SAME_PLACE_MM = 20.0  # Twice the width of the simulated sources.
_SAME_MAP = 0.9
_NEAR_GYRUS_MM = 7.0  # One step of the grid.

# The wording, the count that the paper gives, and what is counted.
_ENET_CLAIMS = {
    4: ("ENET L has the best BN in every region.", 4, "Best in {} of 4 regions"),
    5: ("ENET L is best or second in 10 of the 12 columns.", 10, "True in {} of 12 columns"),
    6: (
        "ENET L has the lowest mean coefficient of variation in three regions of four.",
        3,
        "Lowest in {} of 4 regions",
    ),
}
# FreeSurfer's division into lobes. It counts the fusiform gyrus as temporal, though the paper's
# claim takes that gyrus for occipital; so its part behind the preoccipital notch counts here.
_OCCIPITAL = ("lateraloccipital", "lingual", "cuneus", "pericalcarine")
_NOTCH_Y_MM = -55.0


def ridge_methods_blur(scores: pd.DataFrame) -> Iterator[ClaimVerdict]:
    methods = ["mn", "loreta", "rfused"]
    if not set(methods) <= set(scores["method"]):
        return
    rows = scores[scores["method"].isin(methods)]
    count = int(((rows["blur"] > 1) & (rows["visibility"] < 1)).sum())
    yield ClaimVerdict(
        1,
        "MN, LORETA and RFused are always more blurred and less visible than the truth.",
        _by_count(count, len(rows)),
        f"True in {count} of {len(rows)} solutions; median blur {rows['blur'].median():.1f}, "
        f"median visibility {rows['visibility'].median():.2f}.",
    )


def sparse_methods_overshoot(scores: pd.DataFrame) -> Iterator[ClaimVerdict]:
    methods = ["lasso", "lfusion", "lfused"]
    if not set(methods) <= set(scores["method"]):
        return
    parts, evidence = [], []
    for method in [*methods, "lfusion-l"]:
        rows = scores[scores["method"] == method]
        # An estimate that is zero everywhere is not a concentrated one.
        tighter = rows["blur"].between(0, 1, inclusive="neither").sum()
        higher = (rows["visibility"] > 1).sum()
        if method in methods:
            parts += [2 * tighter > len(rows), 2 * higher > len(rows)]
        if len(rows):
            evidence.append(f"{_named(method, methods)} {tighter} and {higher} of {len(rows)}")
    yield ClaimVerdict(
        2,
        "LASSO, LFusion and LFused are more concentrated, and usually overshoot the peak.",
        by_parts(parts),
        f"Cases that are more concentrated, and that overshoot: {'; '.join(evidence)}.",
    )


def sparse_methods_follow_ridge(peaks_mm: Mapping[str, Array]) -> Iterator[ClaimVerdict]:
    """`peaks_mm`: each method's maxima, (n_cases, 3); NaN where its estimate is zero."""
    judged = {"lasso": "mn", "lfusion": "loreta"}
    if not {*judged, *judged.values()} <= set(peaks_mm):
        return
    pairs = {**judged, **({"lfusion-l": "loreta"} if "lfusion-l" in peaks_mm else {})}
    apart = {}
    for sparse, ridge in pairs.items():
        distances = np.linalg.norm(peaks_mm[sparse] - peaks_mm[ridge], axis=1)
        apart[sparse] = np.median(np.where(np.isnan(distances), np.inf, distances))
    evidence = [f"{_named(m, list(judged))} to {NAMES[pairs[m]]} {apart[m]:.0f} mm" for m in pairs]
    yield ClaimVerdict(
        3,
        "LASSO localises like MN, and LFusion like LORETA.",
        by_parts(apart[method] <= _SAME_PLACE_MM for method in judged),
        f"Median distance between the maxima: {'; '.join(evidence)}.",
    )


def enet_counts(scores: pd.DataFrame, label: str = "enet") -> dict[int, int]:
    """What claims 4 to 6 count, by claim, with the rows of `label` in ENET L's place."""
    others = scores[scores["method"].isin(set(EIGHT) - {"enet"})]
    contender = scores[scores["method"] == label].assign(method="enet")
    return counts_in(summarise(pd.concat([others, contender])))


def counts_in(summary: pd.DataFrame) -> dict[int, int]:
    """The same from means and deviations, which is all that the paper gives."""
    place = places(summary).xs("enet", level="method")
    return {
        4: int((place.xs("bn", level="measure") == 1).sum()),
        5: int((place <= 2).sum()),
        6: int((steadiness(summary).xs("enet", level="method") == 1).sum()),
    }


def enet_is_best(scores: pd.DataFrame, sweep: Mapping[float, str]) -> Iterator[ClaimVerdict]:
    """Claims 4 to 6. `sweep`: the label of ENET L at each share, in rising order."""
    if not set(EIGHT) <= set(scores["method"]):
        return
    readings = (scores, by_width(scores))
    counts = [enet_counts(it) for it in readings]
    swept = [[enet_counts(it, label) for label in sweep.values()] for it in readings]
    for number, (claim, claimed, counted) in _ENET_CLAIMS.items():
        volume, width = (count[number] for count in counts)
        evidence = (
            f"{counted.format(volume)} at the paper's share, 0.5. With BN of width, which was "
            f"tried after seeing the table: {width} ({_by_count(width, claimed)})."
        )
        if len(sweep) > 1:
            each = [", ".join(str(count[number]) for count in reading) for reading in swept]
            shares = ", ".join(f"{share:g}" for share in sweep)
            evidence += f" At shares {shares}: {each[0]}; with BN of width: {each[1]}."
        else:
            evidence += " This depends on the share, and no other was run."
        yield ClaimVerdict(number, claim, _by_count(volume, claimed), evidence)


def share_spans_the_extremes(
    maps: Mapping[str, Array], sweep: Mapping[float, str]
) -> Iterator[ClaimVerdict]:
    """`maps`: each method's strength at each point. `sweep` as for `enet_is_best`."""
    if len(sweep) < 3 or not {"loreta", "lfusion-l"} <= set(maps):
        return
    swept = [maps[label] for label in sweep.values()]
    widths = [int(np.sum(strength > strength.max() / 2)) for strength in swept]
    smooth = _correlation(swept[0], maps["loreta"])
    sparse = _correlation(swept[-1], maps["lfusion-l"])
    narrows = widths[0] > widths[-1] and all(a >= b for a, b in pairwise(widths))
    aside = ""
    if "lfusion" in maps:
        aside = f" ({_correlation(swept[-1], maps['lfusion']):.2f} with LFusion on the gradient)"
    yield ClaimVerdict(
        7,
        "On the N1, the share moves ENET L from LFusion to LORETA.",
        by_parts([smooth >= _SAME_MAP, sparse >= _SAME_MAP, narrows]),
        f"At share {min(sweep):g} the map correlates {smooth:.2f} with LORETA's, and at "
        f"{max(sweep):g} {sparse:.2f} with LFusion L's{aside}. Points above half maximum, as the "
        f"share rises: {', '.join(map(str, widths))}.",
    )


def sources_are_occipital(points_mm: Array, t2: Mapping[str, Array]) -> Iterator[ClaimVerdict]:
    """`t2`: each method's T² at each point, and zero where it is not significant."""
    if not t2:
        return
    occipital = is_occipital(points_mm)
    found = [values for values in t2.values() if values.any()]
    shares = [occipital[values > 0].mean() for values in found]
    distances = [distance_to_gyrus_mm(points_mm[values.argmax()]) for values in found]
    mainly = sum(share > 0.5 for share in shares)
    near = sum(distance <= _NEAR_GYRUS_MM for distance in distances)
    evidence = f"None of the {len(t2)} maps has a significant point."
    if found:
        evidence = (
            f"Most significant points are occipital in {mainly} of {len(t2)} maps "
            f"({min(shares):.0%} to {max(shares):.0%} of them; {occipital.mean():.0%} of the grid "
            f"is). The maximum is within {_NEAR_GYRUS_MM:g} mm of the gyrus in {near} "
            f"maps (over all, {min(distances):.0f} to {max(distances):.0f} mm away). The regions "
            "are those of the Desikan-Killiany atlas."
        )
    yield ClaimVerdict(
        8,
        "The N1's significant sources are mainly occipital, with the maximum in the lateral "
        "occipitotemporal gyrus.",
        by_parts([2 * mainly > len(t2), 2 * near > len(t2)]),
        evidence,
    )


def _by_count(count: int, claimed: int) -> Finding:
    return "holds" if count >= claimed else "partly" if 2 * count >= claimed else "does not hold"


def _named(method: str, judged: list[str]) -> str:
    return NAMES[method] if method in judged else f"{NAMES[method]} (not judged)"


def _correlation(first: Array, second: Array) -> float:
    """Pearson's; a flat map resembles nothing."""
    return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else 0.0


def is_occipital(points_mm: Array) -> Array:
    """For each of (n_points, 3)."""
    regions = np.char.partition(region_names(points_mm), "-")[:, 0]
    behind = points_mm[:, 1] <= _NOTCH_Y_MM
    return np.isin(regions, _OCCIPITAL) | ((regions == "fusiform") & behind)


def distance_to_gyrus_mm(point_mm: Array) -> float:
    """From a point to the nearer lateral occipitotemporal (fusiform) gyrus; 0 within it."""
    # The atlas is a thin ribbon, so a point just beneath the gyrus's cortex is within it too.
    if region_names(point_mm[None])[0].startswith("fusiform"):
        return 0.0
    return float(distance_to_region_mm(point_mm[None], "fusiform")[0])
