"""Each method separates the sources that its theory covers, and no others."""

import numpy as np
import pytest

from eegbench.core.records import Recording
from tests.ica.mixtures import METHODS, distance, fit, mixture

V, L, C, B = "varied", "laplace", "coloured", "bursty"

# What a method separates, and what it cannot.
THEORY = {
    "infomax": ([L, B], [V, C]),
    "extended-infomax": ([V, L], [C]),
    "pearson": ([V, L], [C]),
    "icaml": ([L], [V, C]),
    "picard": ([L], [V, C]),
    "picard-o": ([V, L], [C]),
    "amica": ([V, L], [C]),
    "ica-auto": ([L, C, B], [V]),
    "fastica": ([V, L], [C]),
    "jade": ([V, L, B], [C]),
    "jade-opt": ([V, L, B], [C]),
    "shibbs": ([V, L, B], [C]),
    "erica": ([V, L], [C]),
    "tica": ([V, L, C, B], []),
    "eea": ([V, L, B], [C]),
    "fobi": ([V], [L, C]),
    "evd24": ([V, C], [L]),
    "jade-td": ([V], [L, C]),
    "sobi": ([C], [V, L, B]),
    "sobiro": ([C], [V, L, B]),
    "amuse": ([C], [V, L, B]),
    "icams": ([C], [V, L, B]),
    "evd": ([C], [V, L, B]),
    "sons": ([C, B], [V, L]),
    "pca": ([], [V, L, C, B]),
    "sphering": ([], [V, L, C, B]),
    "promax": ([], [V, C]),
}
# These pay for fourth-order or windowed statistics that Gaussian, stationary sources lack.
# From draw to draw, evd24 errs by 0.04 to 0.10.
NOISY = {("evd24", C), ("sons", C)}
CASES = [
    (name, kind, kind in can) for name, (can, cannot) in THEORY.items() for kind in can + cannot
]


def error(name, kind, seed, **parameters):
    recording, truth = mixture(kind, seed)
    return distance(fit(name, recording, **parameters).matrix, truth, recording)


def test_the_table_covers_every_method():
    assert sorted(THEORY) == METHODS


@pytest.mark.parametrize(("name", "kind", "separable"), CASES)
def test_separation(name, kind, separable):
    """The middle of three draws, since eeA ends in a local minimum about one time in five."""
    middle = np.median([error(name, kind, seed) for seed in range(3)])
    if separable:
        assert middle < (0.08 if (name, kind) in NOISY else 0.03)
    else:
        assert middle > 0.08


@pytest.mark.parametrize("approach", ["deflation", "symmetric"])
@pytest.mark.parametrize("contrast", ["cube", "tanh", "gauss"])
def test_every_form_of_fastica_separates(approach, contrast):
    assert error("fastica", V, 0, approach=approach, contrast=contrast) < 0.03


@pytest.mark.parametrize("name", ["pca", "sphering"])
def test_a_control_recovers_the_mixing_that_it_assumes(name):
    recording, truth = mixture(L)
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(5, 5)))[0]
    mixing = axes * [1, 2, 4, 8, 16] @ (axes.T if name == "sphering" else np.eye(5))
    mixed = Recording(mixing @ truth @ recording.data)
    assert distance(fit(name, mixed).matrix, np.linalg.inv(mixing), mixed) < 0.01
