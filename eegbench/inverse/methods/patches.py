"""Patches of current at every point, in several extents, and their fields."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy import sparse
from scipy.spatial.distance import cdist

from eegbench.core.errors import InputError
from eegbench.core.memo import memoised
from eegbench.core.records import Array, Problem
from eegbench.inverse.methods.blocks import flat
from eegbench.inverse.methods.gains import MOST_DIRECTIONS, gain_blocks, gain_modes
from eegbench.inverse.penalised.operators import local_means

Order = Annotated[int, Field(ge=0, le=256)]


@dataclass(frozen=True, eq=False)
class Dictionary:
    """Patch k * n_points + i is a unit current at point i after `orders[k]` steps of diffusion.

    step: (n_points, n_points); row i is where the current of point i goes.
    fields: (n_orders * n_points, n_orient, n_sensors).
    """

    step: sparse.csr_array
    orders: Sequence[int]
    fields: Array

    def currents(self, patches: Array, amplitudes: Array) -> Array:
        """(n_points, k), for the `amplitudes` (len(patches), k) of these patches."""
        level, points = np.divmod(patches, self.step.shape[0])
        steps = np.asarray(self.orders)[level]
        currents = np.zeros((self.step.shape[0], amplitudes.shape[1]))
        for order in range(steps.max(initial=0), -1, -1):
            np.add.at(currents, points[steps == order], amplitudes[steps == order])
            if order:
                currents = self.step.T @ currents
        return currents

    def sources(self, patches: Array, moments: Array) -> Array:
        """(n_points * n_orient, k), for the `moments` (len(patches), n_orient, k) of patches."""
        return flat(np.tensordot(self.currents(patches, np.eye(len(patches))), moments, 1))


@memoised
def spread_order(points_mm: Array, count: int) -> Array:
    """`count` of the points from the top one on, each as far as possible from those before it.

    So the first k cover the head evenly, and a smaller set is part of every larger one.
    """
    order, gaps = [int(np.argmax(points_mm[:, 2]))], np.full(len(points_mm), np.inf)
    while len(order) < min(count, len(points_mm)):
        gaps = np.minimum(gaps, cdist(points_mm[order[-1:]], points_mm)[0].round(6))
        gaps[order[-1]] = -1.0
        order.append(int(np.argmax(gaps)))
    return np.array(order)


def doubling_orders(lowest: int, highest: int) -> list[int]:
    """`lowest`, and the powers of two above it up to `highest`."""
    if lowest > highest:
        raise InputError(f"min_order ({lowest}) must not exceed max_order ({highest}).")
    return [lowest, *(2**power for power in range(lowest.bit_length(), highest.bit_length()))]


def diffusion_step(problem: Problem) -> sparse.csr_array:
    """In a step, a point shares its current equally among itself and its neighbours."""
    return local_means(problem.neighbours, len(problem.positions_mm), own=1.0)


def patch_dictionary(problem: Problem, orders: Sequence[int]) -> Dictionary:
    """The patches after each of `orders` steps of diffusion, which must rise."""
    blocks, step = gain_blocks(problem), diffusion_step(problem)
    fields, spread = np.empty((len(orders), *blocks.shape)), blocks.reshape(len(blocks), -1)
    for level, count in enumerate(np.diff(orders, prepend=0)):
        for _ in range(count):
            spread = step @ spread
        fields[level] = spread.reshape(blocks.shape)
    return Dictionary(step, orders, fields.reshape(-1, *blocks.shape[1:]))


def reduced_patches(problem: Problem, orders: Sequence[int]) -> tuple[Array, Dictionary]:
    """The gain's strongest directions as orthonormal rows, and the patches in them."""
    modes = gain_modes(problem.gain)[1].T[-MOST_DIRECTIONS:]
    return modes, patch_dictionary(replace(problem, gain=modes @ problem.gain), orders)
