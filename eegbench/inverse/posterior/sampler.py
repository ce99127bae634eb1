"""Draws of a few dipoles, by reversible jumps (Green, 1995) with parallel tempering."""

import numpy as np
from numpy.random import Generator

from eegbench.core.records import Array
from eegbench.engine.kernels import inlined, kernel
from eegbench.inverse.posterior.density import (
    AXIS,
    BALANCE,
    COUNT,
    DIFFUSION,
    DIPOLE_SIZE,
    EXTENT,
    PAIRED,
    POINT,
    SKULL,
    STATE_SIZE,
    STRENGTH,
    TILT,
    TURNING,
    WIDTH,
    Target,
    fill_field,
    log_likelihood,
    log_prior,
    shared_values,
)

_TEMPERINGS = (1.0, 0.55, 0.25)
_STEPS_PER_SWAP, _SWAPS_PER_DRAW, _LEAST_BURN_IN = 6, 4, 500


@kernel(error_model="numpy")
def draw_dipoles(
    target: Target, fields: Array, voxels_mm: Array, most: int, n_draws: int, rng: Generator
) -> tuple[Array, Array]:
    """Returns `dipoles` (draw, most, 7), with a point of -1 for absent ones, and `shared_values`.

    fields: room like `target.patches`. A short run visits a third of them, and fills only those.
    voxels_mm: (n, 3), the corner of each voxel that has a point.
    """
    n_chains, size = len(_TEMPERINGS), most * fields.shape[2] + 2
    scratch = np.empty((size, target.data.shape[1])), np.empty((size, size))
    states, state = np.zeros((n_chains, most + 2, STATE_SIZE)), np.zeros((most + 2, STATE_SIZE))
    drawn, shared = np.empty((n_draws, most, DIPOLE_SIZE)), np.empty((n_draws, 3))
    dipoles, unfilled = np.ones((most, DIPOLE_SIZE)), np.ones(fields.shape[:2])
    fits, priors, order = np.full(n_chains, -np.inf), np.zeros(n_chains), list(range(n_chains))
    has_axes = target.turning_limit < np.inf
    n_turns = n_draws * _SWAPS_PER_DRAW
    for turn in range(min(-n_turns // 3, -_LEAST_BURN_IN), n_turns):
        for rank, chain in enumerate(order):
            for _ in range(_STEPS_PER_SWAP):
                _copy(states[chain], state)
                _propose(state, voxels_mm, target.voxel_mm, has_axes, rng)
                prior, n_dipoles = log_prior(target, state, dipoles)
                if prior == -np.inf:
                    continue
                for dipole in range(n_dipoles):
                    width, point = int(dipoles[dipole, WIDTH]), int(dipoles[dipole, POINT])
                    if unfilled[width, point]:
                        fill_field(target, width, point, fields)
                        unfilled[width, point] = 0
                fit = log_likelihood(target, fields, state, dipoles, n_dipoles, scratch)
                gain = _TEMPERINGS[rank] * (fit - fits[chain]) + prior - priors[chain]
                if gain > -rng.standard_exponential():
                    _copy(state, states[chain])
                    fits[chain], priors[chain] = fit, prior
        for rank in range(turn % 2, n_chains - 1, 2):
            cold, hot = order[rank], order[rank + 1]
            gain = (_TEMPERINGS[rank] - _TEMPERINGS[rank + 1]) * (fits[hot] - fits[cold])
            if gain > -rng.standard_exponential():
                order[rank], order[rank + 1] = hot, cold
        if turn >= 0 and turn % _SWAPS_PER_DRAW == 0:
            draw, coldest = turn // _SWAPS_PER_DRAW, states[order[0]]
            for absent in range(log_prior(target, coldest, dipoles)[1], most):
                dipoles[absent, POINT] = -1
            _copy(dipoles, drawn[draw])
            shared[draw, 0], shared[draw, 1], shared[draw, 2] = shared_values(target, coldest)
    return drawn, shared


@inlined()
def _propose(
    state: Array, voxels_mm: Array, voxel_mm: float, has_axes: bool, rng: Generator
) -> None:
    """Change the state at random, so that a step and its reverse are as likely under the prior."""
    count = int(state[-1, COUNT])
    source, move = int(count * rng.random()), rng.random() * (1.25 if has_axes else 1)
    step_mm = 0.8 * voxel_mm + 40 * rng.random() ** 3
    if move < 0.16 or not count:
        if move < 0.11 or not count:
            source, state[-1, COUNT] = count, count + 1
            state[source, PAIRED] = rng.random() < 0.5
        voxel = int(len(voxels_mm) * rng.random())
        for axis in range(3):
            state[source, axis] = voxels_mm[voxel, axis] + voxel_mm * rng.random()
        _nudge(state, source, EXTENT, STATE_SIZE, 1.0, rng)
    elif move < 0.27:
        for entry in range(STATE_SIZE):
            state[source, entry] = state[count - 1, entry]
        state[-1, COUNT] -= 1
    elif move < 0.62:
        _shift(state, source, step_mm, rng)
        if move < 0.37:
            _nudge(state, source, EXTENT, STRENGTH, 0.7, rng)
        elif move < 0.5 and has_axes:
            _nudge(state, source, AXIS, TILT, 0.1, rng)
    elif move < 0.7:
        for other in range(count):
            _shift(state, other, step_mm, rng)
    elif move < 0.8:
        # One step parts a source near the midline into two sides, or joins them.
        state[source, PAIRED] = 1 - state[source, PAIRED]
        _shift(state, source, step_mm, rng)
        _nudge(state, source, TILT, STATE_SIZE, 1.0, rng)
        if move < 0.77:
            left, right = voxels_mm[0, 0], voxels_mm[-1, 0] + voxel_mm
            state[source, 0] = left + (right - left) * rng.random()
    elif move < 0.87:
        _nudge(state, source, EXTENT, TURNING, 0.7, rng)
    elif move < 1:
        entry = DIFFUSION + int((SKULL + 1 - DIFFUSION) * rng.random())
        _nudge(state, len(state) - 1, entry, entry + 1, 0.6, rng)
    elif move < 1.08:
        _nudge(state, source, TURNING, AXIS if move < 1.03 else BALANCE, 1.0, rng)
    else:
        first = TILT if move < 1.12 and state[source, PAIRED] else AXIS
        _nudge(state, source, first, first + 3, 0.03 + 0.6 * rng.random() ** 3, rng)


@inlined()
def _shift(state: Array, source: int, step_mm: float, rng: Generator) -> None:
    for axis in range(3):
        state[source, axis] += step_mm * (2 * rng.random() - 1)
    if state[source, PAIRED]:
        _nudge(state, source, BALANCE, STATE_SIZE, 0.6, rng)


@inlined()
def _nudge(state: Array, row: int, start: int, stop: int, step: float, rng: Generator) -> None:
    """Standard normal numbers stay so. A step of 1 draws them afresh."""
    for entry in range(start, stop):
        state[row, entry] = np.sqrt(1 - step**2) * state[row, entry] + step * rng.standard_normal()


@inlined()
def _copy(values: Array, into: Array) -> None:
    """Numba's assignment to a slice takes seconds to compile."""
    for i in range(values.size):
        into.flat[i] = values.flat[i]
