"""Known sources in a recording's own noise, picked to look like its response."""

from dataclasses import replace
from typing import Any

import numpy as np

from eegbench.core.records import Array, Problem
from eegbench.electrodes.caps import Cap
from eegbench.heads.head import Head
from eegbench.inverse.methods.blocks import inverse_roots, point_blocks
from eegbench.simulation.wrong_heads import wrong_lead_field

MOST_SOURCES = 3
DRAWN_PER_KEPT = 20

_N_HEADS, _POINTS_PER_HEAD = 24, 64
_ODDS_OF_COUNTS = (0.5, 0.3, 0.2)
_WEAKEST = 0.5
# How wrong a head may be: our own choice. Each of the last three is scaled by 0.5 to 1.5.
_SKULL_FACTORS = (0.5, 4.0)
_ERRORS = {"electrode_shift_mm": 5.0, "gain_error": 0.05, "cap_turn_deg": 2.0}
_SCANNED_AT_ONCE = 200
# Errors of the head are smooth, so sensors beyond these few add no independent evidence.
_MOST_DOF = 12


def plant(
    head: Head, to_sensors: Array, problem: Problem, noise: Array, seed: int
) -> dict[str, Any]:
    """Draw cases of one to three dipoles at the response's strength, and keep the most similar.

    Likeness is judged on what a one-dipole fit shows: the power that it leaves, which tells one
    source from several, and the breadth of its optimum, which grows with depth and noise. So the
    errors on these cases are those to expect of this response (approximate Bayesian computation).

    to_sensors: (sensor, channel). noise: (drawn case, channel); one in `DRAWN_PER_KEPT` is kept.
    Returns `fields` (case, source, channel), zero for an absent source, `noise` (case, channel) and
    `positions_mm` (case, source, 3), NaN for an absent one. A case's data are their sum.
    """
    rng, n_drawn = np.random.default_rng(seed), len(noise)
    # By name, so that the file's order of channels changes no draw.
    order = np.argsort(head.cap.names)
    cap = Cap(
        tuple(sorted(head.cap.names)), head.cap.positions_mm[order], head.cap.directions[order]
    )
    positions, fields = _dipoles(
        replace(head, cap=cap, lead_field=head.lead_field[order]), n_drawn, rng
    )
    fields, seen_noise = fields[..., np.argsort(order)], noise @ to_sensors.T
    absent = np.arange(MOST_SOURCES) > rng.choice(MOST_SOURCES, (n_drawn, 1), p=_ODDS_OF_COUNTS)
    strengths = rng.uniform(_WEAKEST, 1, absent.shape) * ~absent
    fields *= (strengths / np.linalg.norm(fields @ to_sensors.T, axis=2))[..., None]
    positions[absent] = np.nan

    response = problem.data[:, 0]
    signal = max(response @ response - np.sum(seen_noise**2) / n_drawn, 0.1 * response @ response)
    fields *= (
        np.sqrt(signal) / np.linalg.norm(fields.sum(axis=1) @ to_sensors.T, axis=1)[:, None, None]
    )

    looks = _looks(problem, np.vstack([response, fields.sum(axis=1) @ to_sensors.T + seen_noise]))
    unlike = np.sum(((looks[1:] - looks[0]) / (looks.std(axis=0) + 1e-9)) ** 2, axis=1)
    kept = np.argsort(unlike, kind="stable")[: n_drawn // DRAWN_PER_KEPT]
    return {"fields": fields[kept], "noise": noise[kept], "positions_mm": positions[kept]}


def _dipoles(head: Head, n_cases: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Positions (case, source, 3) and voltages (case, source, channel); a case has one head."""
    n_points, positions, fields = len(head.grid.points_mm), [], []
    for skull in np.geomspace(*_SKULL_FACTORS, _N_HEADS):
        points = rng.integers(n_points, size=_POINTS_PER_HEAD)
        errors = {name: size * rng.uniform(0.5, 1.5) for name, size in _ERRORS.items()}
        moved, lead_field = wrong_lead_field(head, points, rng, skull_factor=skull, **errors)
        picked = rng.integers(len(points), size=(-(-n_cases // _N_HEADS), MOST_SOURCES))
        moments = rng.standard_normal((*picked.shape, 3))
        if head.normals is not None:
            moments = np.sign(moments[..., :1]) * head.normals[points][picked]
        positions.append(moved[picked])
        fields.append(np.einsum("cnsk,nsk->nsc", lead_field[:, picked], moments))
    order = rng.permutation(_N_HEADS * len(positions[0]))[:n_cases]
    return np.concatenate(positions)[order], np.concatenate(fields)[order]


def _looks(problem: Problem, maps: Array) -> Array:
    """For each of `maps` (n, sensor), the logs of one dipole's misfit and of its fit's breadth."""
    points = problem.positions_mm
    blocks = point_blocks(problem.gain, problem.n_orient)
    atoms = (inverse_roots(blocks) @ blocks).transpose(1, 0, 2).astype(np.float32)
    moments = np.column_stack([np.ones(len(points)), points, np.sum(points**2, axis=1)])
    looks = []
    for some in np.array_split(maps, -(-len(maps) // _SCANNED_AT_ONCE)):
        totals = np.sum(some**2, axis=1)
        unit = (some / np.sqrt(totals)[:, None]).astype(np.float32)
        explained = np.sum((unit @ atoms.mT) ** 2, axis=0)
        best = explained.max(axis=1, keepdims=True)
        misfit = np.maximum(1 - best, 1e-4)
        # The likelihood of each point, under noise as large as what the best fit leaves.
        odds = np.exp(
            np.maximum((explained - best) / misfit * min(len(problem.gain), _MOST_DOF) / 2, -30)
        )
        sums = odds @ moments
        spread = sums[:, 4] / sums[:, 0] - np.sum((sums[:, 1:4] / sums[:, :1]) ** 2, axis=1)
        looks.append(np.log(np.column_stack([misfit, np.sqrt(np.maximum(spread, 0)) + 3.0])))
    return np.concatenate(looks)
