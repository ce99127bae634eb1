"""A cluster permutation test of a group's currents against zero (Maris & Oostenveld, 2007)."""

from typing import Any

import numpy as np
from scipy.sparse import coo_matrix
from scipy.special import fdtri

from eegbench.core.records import Array

FORMING_P = 0.01


def cluster_test(
    currents: Array, neighbours: Array, permutations: int, seed: int
) -> dict[str, Any]:
    """MNE's test, by flipping the sign of each person's `currents` (person, point, orientation).

    The statistic is F = n |mean|² / (the summed variances of the orientations), which is t² for
    one. A length is never negative, so to test the currents' lengths would find them everywhere.
    The test is exact if what made the currents did not depend on their signs.

    Returns `f` (point,); `cluster` (point,), numbered from 1 by rising p and 0 outside; and `p`.
    """
    from mne.stats import permutation_cluster_1samp_test

    n_people, n_points, n_orient = currents.shape
    # MNE wants a statistic for each column, so all orientations but the first get a zero.
    columns = currents.transpose(0, 2, 1).reshape(n_people, -1)
    totals = np.sum(currents**2, axis=(0, 2))

    def statistic(flipped: Array) -> Array:
        explained = np.sum(flipped.sum(axis=0).reshape(n_orient, -1) ** 2, axis=0) / n_people
        rest = np.maximum(totals - explained, 1e-12 * totals.max())
        return np.pad((n_people - 1) * explained / rest, (0, columns.shape[1] - n_points))

    f, members, p_values, _ = permutation_cluster_1samp_test(
        columns,
        threshold=float(fdtri(n_orient, n_orient * (n_people - 1), 1 - FORMING_P)),
        n_permutations=permutations,
        tail=1,
        stat_fun=statistic,
        adjacency=coo_matrix((np.ones(len(neighbours)), neighbours.T), (columns.shape[1],) * 2),
        seed=seed % 2**32,
        out_type="indices",
        buffer_size=None,
        verbose="error",
    )
    order = sorted(range(len(members)), key=lambda at: (p_values[at], -f[members[at]].sum()))
    cluster = np.zeros(n_points, int)
    for number, at in enumerate(order, 1):
        cluster[members[at]] = number
    return {"f": f[:n_points], "cluster": cluster, "p": np.array(p_values, float)[order]}
