"""What rests on one fixed linear filter: the regions' time courses, and the group's clusters.

The filter is eLORETA's, at the customary lambda and without whitening. It owes nothing to the data,
so conditions can be compared through it, and flipping a person's sign is a valid test.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from eegbench.core.records import Array
from eegbench.core.registry import inverse_methods
from eegbench.core.seeds import derive_seed
from eegbench.engine.run import Run
from eegbench.experiments.calls import require
from eegbench.experiments.config import MethodChoice, choose_methods
from eegbench.experiments.evoked.conditions import EvokedData, parts_of
from eegbench.experiments.evoked.fits import linear_filter
from eegbench.experiments.evoked.inversion import ResponseFitter
from eegbench.experiments.evoked.response import Moment, Response, first_searched
from eegbench.experiments.evoked.results import POSITION, Clusters
from eegbench.experiments.evoked.rhythm import BandResponse
from eegbench.heads.atlas import region_names
from eegbench.heads.head import Head
from eegbench.inverse.bands import contrast_of
from eegbench.inverse.clusters import cluster_test
from eegbench.inverse.methods.blocks import flat, transformed
from eegbench.inverse.noise import welch_dof
from eegbench.inverse.sensors import sensors_of
from eegbench.recordings.records import Trials

_FILTER = {"name": "eloreta", "lam": 1 / 9}
_MOST_SAMPLES = 160


@dataclass(frozen=True, eq=False)
class Filter:
    """matrix: (point, 3, channel), from µV to nA/mm². regions: (point,), empty off the template."""

    matrix: Array
    regions: Array

    @cached_property
    def masks(self) -> dict[str, Array]:
        """The points of each region."""
        return {str(name): self.regions == name for name in np.unique(self.regions) if name}


def filter_of(run: Run, subject: EvokedData) -> Filter:
    (entry,) = choose_methods([MethodChoice.model_validate(_FILTER)], inverse_methods)
    head, sensors = subject.head, subject.sensors
    if sensors.hidden is not None:  # Without the data's own span, all on one cap share a filter.
        sensors = sensors_of(head.gain, head.grid, removed=subject.lead.projections, cap=head.cap)
    problem = sensors.problem(np.eye(len(head.cap.names)), None)
    given: dict[str, Any] = {"method": entry.method, "parameters": entry.parameters}
    values = require(run, "eLORETA's filter", linear_filter, problem=problem, **given)
    vectors = head.vectors(values["filter"].T)
    regions = np.full(len(head.grid.points_mm), "")
    if head.on_template:
        regions = region_names(head.grid.points_mm, cortex=head.grid.surface)
    return Filter(np.ascontiguousarray(np.moveaxis(vectors, 0, -1)), regions)


def region_courses(trials: Trials, currents: Filter, time_s: float) -> pd.DataFrame:
    """`region time_s value`: the RMS current density of the average, in nA/mm².

    The samples are thinned out, and include the one nearest `time_s`. With trials there is also
    error: the value's standard error, to first order.
    low, high: a 95% interval. Noise in any direction raises an RMS, so the interval reaches down
        by the error of the whole current.
    """
    step = -(-len(trials.times_s) // _MOST_SAMPLES)
    kept = slice(np.abs(trials.times_s - time_s).argmin() % step, None, step)
    data, times_s = trials.data[..., kept], trials.times_s[kept].round(6)
    average, masks = data.mean(axis=0), currents.masks
    powers = np.einsum("pot,pot->pt", *[transformed(currents.matrix, average)] * 2)
    values = np.sqrt([powers[mask].mean(axis=0) for mask in masks.values()])
    columns = {"value": values}
    if (n_trials := len(data)) > 1 and masks:
        scatter = (data - average).transpose(2, 1, 0) / np.sqrt(n_trials * (n_trials - 1))
        regions = (flat(currents.matrix[mask]) for mask in masks.values())
        grams = np.array([3 * rows.T @ rows / len(rows) for rows in regions])
        shares = (grams @ average).transpose(2, 0, 1) @ scatter
        errors = np.linalg.norm(shares, axis=2).T / np.maximum(values, 1e-300)
        whole = np.sqrt(np.maximum(np.tensordot(grams, (scatter @ scatter.mT).T), 0))
        sets = [part[..., kept].reshape(len(part), -1) for part in parts_of(trials)]
        reach = stdtrit(welch_dof(sets), 0.975)
        low, high = np.maximum(values - reach * whole, 0), values + reach * errors
        columns |= {"error": errors, "low": low, "high": high}
    # Five digits are more than an inverse solution has, and halve the largest table.
    digits = 4 - int(np.floor(np.log10(values.max(initial=0) or 1)))
    rows = pd.MultiIndex.from_product([masks, times_s], names=["region", "time_s"])
    table = pd.DataFrame({name: it.ravel().round(digits) for name, it in columns.items()}, rows)
    return table.reset_index()


def cluster_inputs(
    response: Response, currents: Filter, head: Head, moment: Moment
) -> dict[str, Any]:
    """The data for `cluster_test`: people's maps, or all that were searched for a peak."""
    if isinstance(response, BandResponse):
        # The people's maps of power serve as the operator, and each person picks their own.
        maps = response.decibels(currents.matrix)
        groups = np.split(np.eye(response.n_trials)[..., None], [len(maps[0])])[: len(maps)]
        operator = np.concatenate(maps).T[:, None]
        return {"groups": groups, "at": 0, "operator": operator, "neighbours": head.grid.neighbours}
    groups, at = [(it @ response.weights)[..., None] for it in parts_of(response.trials)], 0
    if moment.n_tests > 1:
        first = first_searched(response.trials)
        groups = [it[..., first:] for it in parts_of(response.trials)]
        at = int(response.weights[first:].argmax())
    operator = currents.matrix
    if head.n_orient == 1:
        assert head.normals is not None
        operator = np.sum(operator * head.normals[..., None], axis=1, keepdims=True)
    return {"groups": groups, "at": at, "operator": operator, "neighbours": head.grid.neighbours}


def clusters_of(
    fitter: ResponseFitter, currents: Filter, moment: Moment, permutations: int
) -> Clusters:
    """The test over a group's people. A cluster lies at its strongest mean current."""
    inputs = cluster_inputs(fitter.response, currents, fitter.head, moment)
    mean = contrast_of(np.array([it[..., inputs["at"]].mean(axis=0) for it in inputs["groups"]]))
    strength = np.linalg.norm(inputs["operator"] @ mean, axis=1)
    draws = {"permutations": permutations, "seed": derive_seed(fitter.seed, "clusters")}
    values = require(fitter.run, "The cluster test", cluster_test, **inputs, **draws)
    cluster, p_values = values["cluster"], values["p"]
    numbers = np.arange(1, len(p_values) + 1)
    tops = np.array([np.argmax(strength * (cluster == number)) for number in numbers], int)
    table = pd.DataFrame(
        {
            "cluster": numbers,
            "p": p_values,
            "points": np.bincount(cluster, minlength=len(numbers) + 1)[1:],
            **dict(zip(POSITION, fitter.head.grid.points_mm[tops].T, strict=True)),
            "region": currents.regions[tops],
        }
    )
    return Clusters(table, cluster, values["f"], strength)
