"""Quadratic penalties: one eigendecomposition in sensor space gives every lambda."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from eegbench.core.records import Array
from eegbench.inverse.penalised.formulations import Formulation
from eegbench.inverse.penalised.operators import by_point, factorise
from eegbench.inverse.penalised.penalties import Penalty
from eegbench.inverse.solvers.solution import Solution, lower_bound


class Ridge:
    """Minimise |v - K j|² + t j'Q j, with Q = sum of proportion H'H, for any t.

    Solutions are Q⁻¹K'U x, with U the eigenvectors of K Q⁻¹K'; x holds the coefficients.
    Nothing is kept between solves, so one instance serves every case.
    """

    def __init__(self, form: Formulation, proportions: Sequence[float]) -> None:
        self._proportions = proportions
        terms = zip(proportions, form.operators, strict=True)
        Q = sparse.csr_array(sum(f * (H.T @ H) for f, H in terms))
        atoms, diagonal = by_point(form.atoms, form.n_orient), Q.nnz == Q.shape[0]
        images = atoms / Q.diagonal()[:, None] if diagonal else factorise(Q).solve(atoms)
        images = images.reshape(form.atoms.shape)
        eigenvalues, self._U = linalg.eigh(form.gain @ images)
        self.eigenvalues = np.maximum(eigenvalues, 0)
        images = images @ self._U
        # The gap takes the fit and the penalty from the images, not from the eigenvalues.
        self._penalty = images.T @ (Q @ by_point(images, form.n_orient)).reshape(images.shape)
        n_sensors = form.basis.shape[1]
        self.modes = form.sources(images, np.zeros((n_sensors, len(eigenvalues))))
        unpenalised = form.sources(np.zeros((len(images), n_sensors)), np.eye(n_sensors))
        without_constants = len(eigenvalues) < n_sensors
        self.form = replace(
            form,
            gain=form.gain @ images,
            operators=(),
            sources=lambda x, data: (
                self.modes @ x + (unpenalised @ data if without_constants else 0)
            ),
        )

    def summaries(self, data: Array, weights: Array) -> tuple[Array, Array, Array]:
        """RSS, df and the penalty at each of these weights of the first term."""
        t = weights / self._proportions[0]
        x = data @ self._U / (self.eigenvalues + t[:, None])
        rss = ((data - x @ self.form.gain.T) ** 2).sum(axis=1)
        df = (self.eigenvalues / (self.eigenvalues + t[:, None])).sum(axis=1)
        return rss, df, t * (x @ self._penalty * x).sum(axis=1)

    def solve(self, data: Array, penalties: Sequence[Penalty]) -> Solution:
        t = penalties[0].weight / self._proportions[0]
        x = data @ self._U / (self.eigenvalues + t)
        (rss,), (df,), (penalty,) = self.summaries(data, np.array([penalties[0].weight]))
        bound = lower_bound(data, self._U @ (t * x), conjugate=t * (self.eigenvalues @ x**2))
        return Solution.certified(x, rss, penalty, df, bound)
