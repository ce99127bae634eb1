"""`enet-auto` over time: the samples tell the sources apart, and each gets an elastic net.

docs/reference/methods.md gives the reasons for each step, and how the constants were set.
"""

import numpy as np

from eegbench.core.records import Array, Estimate
from eegbench.inverse.methods.blocks import squared_norms, transformed, with_courses
from eegbench.inverse.methods.patches import patch_dictionary
from eegbench.inverse.methods.scans import Candidate, Scan
from eegbench.inverse.methods.signals import Signal
from eegbench.inverse.methods.weighted_net import WeightedNet

THRESHOLD = 0.8

_ORDERS = (1, 2, 4, 8, 16)
_MOST_SWEEPS = 8
_SETTLED = 0.999
# Sources that share one course are one component. Another is admitted if it leaves this little.
_WORTH_A_SOURCE = 0.4
_MOST_EXTRA = 2
_CANDIDATES = 400
_RIDGE = 1.0
_LEAST_MISFIT = 1e-4


def separated_nets(signal: Signal, share: float | None, threshold: float) -> Estimate:
    """One elastic net over patches for each source's own map, with the other sources left free."""
    problem = signal.problem
    dictionary = patch_dictionary(problem, _ORDERS)
    maps = signal.maps[:, : signal.n_components()]
    scan = Scan(dictionary.fields, maps, problem)
    sources = _pilot(scan, maps)
    patterns, solutions, ridges = [], [], []
    for source in sources:
        rest = scan.beside([other.field for other in sources if other is not source])
        own = rest.maps @ (rest.maps.T @ source.field)
        if not own.any():
            continue
        own /= np.linalg.norm(own)
        powers = squared_norms(rest.roots @ transformed(dictionary.fields, own[:, None]))
        candidates = np.argsort(-powers, kind="stable")[:_CANDIDATES]
        if share is None:
            best = rest.best()
            misfit = best.left / (np.sum(rest.maps**2) - best.left)
            ridges.append(_RIDGE * np.sqrt(max(misfit, _LEAST_MISFIT)))
        else:
            ridges.append(threshold * (1 - share) / share)
        atoms = rest.atoms(candidates)
        net = WeightedNet(atoms, np.ones(atoms.shape[:2]), own, threshold * np.sqrt(powers.max()))
        solutions.append(net.solve(ridges[-1]))
        moments = rest.roots[candidates] @ solutions[-1].coefficients.reshape(*atoms.shape[:2], 1)
        patterns.append(dictionary.currents(candidates, moments[:, :, 0]).ravel())
    return Estimate(
        with_courses(np.transpose(patterns), problem),
        lam=threshold + float(np.mean(ridges)),
        gap=max(solution.gap or 0.0 for solution in solutions),
        converged=all(solution.converged for solution in solutions),
    )


def _pilot(scan: Scan, maps: Array) -> list[Candidate]:
    """A patch for each component, and more while they pay: added one by one, then moved in turn."""
    n_sensors, n_components = maps.shape
    sources: list[Candidate] = []
    while len(sources) < min(n_components + _MOST_EXTRA, max(n_sensors // 3, 1)):
        more = [*sources, scan.beside([each.field for each in sources]).best()]
        for _ in range(_MOST_SWEEPS if sources else 0):
            before = more[-1].left
            for _ in range(len(more)):
                more = [*more[1:], scan.beside([each.field for each in more[1:]]).best()]
            if more[-1].left >= _SETTLED * before:
                break
        if len(more) > n_components and more[-1].left >= _WORTH_A_SOURCE * sources[-1].left:
            break
        sources = more
        if sources[-1].left <= _LEAST_MISFIT**2 * np.sum(maps**2):
            break
    return sources
