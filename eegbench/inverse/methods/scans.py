"""A scan of candidate sources for the one that best explains some maps, given other sources."""

from dataclasses import dataclass

import numpy as np

from eegbench.core.records import Array, Problem
from eegbench.inverse.methods.blocks import first_best, gram_roots, grams, transformed
from eegbench.inverse.methods.gains import with_hidden


@dataclass(frozen=True, eq=False)
class Candidate:
    """A candidate with its current along one `direction`, the `field` of that, and the power of
    the maps that is `left` once it is fitted too.
    """

    index: int
    direction: Array
    field: Array
    left: float


@dataclass(frozen=True, eq=False)
class Remainder:
    """The candidates and the maps, with the fields of the other sources projected out.

    others: (n_sensors, k), an orthonormal basis of those fields. maps: what they leave.
    roots: (n, n_orient, n_orient), which make each candidate's remaining fields orthonormal.
    overlaps: (n, n_orient, n_maps), of those orthonormal fields with the maps.
    """

    blocks: Array
    others: Array
    maps: Array
    roots: Array
    overlaps: Array

    def best(self) -> Candidate:
        """The candidate and direction that explain most."""
        squares = grams(self.overlaps)
        # The trace bounds the largest eigenvalue, so few candidates need theirs computed.
        traces = np.einsum("poo->p", squares)
        near = np.flatnonzero(traces >= 0.999 * np.linalg.eigvalsh(squares[traces.argmax()])[-1])
        powers, axes = np.linalg.eigh(squares[near])
        first = first_best(powers[:, -1])
        direction = self.roots[near[first]] @ axes[first, :, -1]
        direction /= np.linalg.norm(direction) or 1.0
        left = max(float(np.sum(self.maps**2) - powers[first, -1]), 0.0)
        return Candidate(int(near[first]), direction, direction @ self.blocks[near[first]], left)

    def atoms(self, candidates: Array) -> Array:
        """Their orthonormal remaining fields, (len(candidates), n_orient, n_sensors)."""
        blocks = self.blocks[candidates]
        return self.roots[candidates] @ (blocks - blocks @ self.others @ self.others.T)


class Scan:
    """blocks: the candidates' fields, (n, n_orient, n_sensors). maps: (n_sensors, n_maps).

    The candidates are the problem's points, or patches about them, an order at a time.
    """

    def __init__(self, blocks: Array, maps: Array, problem: Problem) -> None:
        self._blocks, self._maps = blocks, maps
        self._grams, self._overlaps = with_hidden(grams(blocks), problem), transformed(blocks, maps)
        self._strongest = float(np.einsum("poo->p", self._grams).max())

    def beside(self, fields: list[Array] | Array) -> Remainder:
        """`fields` are those of the other sources, each (n_sensors,)."""
        others, lengths, _ = np.linalg.svd(np.reshape(fields, (-1, len(self._maps))).T, False)
        others = others[:, lengths > 1e-6 * lengths.max(initial=0)]
        taken, explained = transformed(self._blocks, others), others.T @ self._maps
        roots = gram_roots(self._grams - grams(taken), self._strongest)
        overlaps = roots @ (self._overlaps - transformed(taken, explained))
        return Remainder(self._blocks, others, self._maps - others @ explained, roots, overlaps)
