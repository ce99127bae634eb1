"""What every registered decomposition owes the harness, and that the check finds each breach."""

import tracemalloc
from functools import cache
from itertools import combinations

import numpy as np
import pytest

from eegbench.core.checks import BrokenContract
from eegbench.core.errors import InputError, Skipped
from eegbench.core.parameters import parameter_model
from eegbench.core.records import Recording, Unmixing
from eegbench.core.registry import decompositions
from eegbench.ica import DEFAULT_METHODS, PAPER_METHODS
from eegbench.ica.numerics.whitening import sphering
from eegbench.simulation.subjects import simulate_subject
from eegbench.testing.contracts import check_decomposition
from eegbench.testing.examples import small_recording
from tests.ica.mixtures import METHODS, distance, fit

STOCHASTIC = {"infomax", "extended-infomax", "fastica", "pearson", "picard", "picard-o", "amica"}
ITERATIVE = [
    name
    for name in METHODS
    if "max_iterations" in parameter_model(decompositions[name].function).model_fields
]


@cache
def subject():
    """EEG never fits the model exactly, so different methods give different answers on it."""
    return Recording(simulate_subject(np.random.default_rng(0), 12, 4000).data, 250.0)


def test_the_built_in_methods():
    assert len(set(PAPER_METHODS)) == 23
    newer = {"picard", "picard-o", "amica", "ica-auto"}
    assert set(METHODS) == {*DEFAULT_METHODS, "ica-auto"} == {*PAPER_METHODS, *newer}
    assert "ica-auto" not in DEFAULT_METHODS
    assert {name for name in METHODS if decompositions[name].control} == {
        "pca",
        "promax",
        "sphering",
    }


@pytest.mark.parametrize("name", METHODS)
def test_contract(name):
    check_decomposition(name)


def test_no_two_names_run_the_same_computation():
    found = {name: fit(name, subject()).matrix for name in METHODS}
    # Both maximise the 1 / cosh likelihood, by different routes, so compare them on the way.
    for name in ("icaml", "picard"):
        found[name] = fit(name, subject(), max_iterations=30).matrix

    twins = [
        pair
        for pair in combinations(METHODS, 2)
        if distance(*map(found.get, pair), subject()) < 1e-3
    ]
    assert twins == []


@pytest.mark.parametrize("name", METHODS)
def test_only_stochastic_methods_draw_numbers(name):
    rng = np.random.default_rng(0)
    before = rng.bit_generator.state
    decompositions[name](small_recording(), rng)
    assert (rng.bit_generator.state != before) == (name in STOCHASTIC)


@pytest.mark.parametrize("name", ITERATIVE)
def test_stopping_at_the_cap_is_not_convergence(name):
    assert not fit(name, subject(), max_iterations=1).converged


@pytest.mark.parametrize("name", ITERATIVE)
def test_a_converged_result_does_not_depend_on_the_cap(name):
    result = fit(name, small_recording())
    unhurried = fit(name, small_recording(), max_iterations=5000)
    assert result.converged
    assert result.iterations == unhurried.iterations
    np.testing.assert_array_equal(result.matrix, unhurried.matrix)


@pytest.mark.parametrize("name", METHODS)
def test_two_channels_and_few_samples(name):
    recording = small_recording(n_channels=2, n_times=20)
    matrix = fit(name, recording).matrix
    assert np.linalg.matrix_rank(matrix) == 2


@pytest.mark.parametrize("name", ["jade", "jade-opt", "shibbs"])
def test_tensor_methods_refuse_256_channels_before_any_work(name):
    untouchable = Recording(np.broadcast_to(np.nan, (256, 10**7)))
    with pytest.raises(Skipped, match=r"256 channels take 4\.3 GB.*rank of 160"):
        fit(name, untouchable)


@pytest.mark.parametrize("name", METHODS)
def test_single_precision_data_are_never_converted_whole(name):
    data = np.tile(subject().data.astype(np.float32), 100)
    brief = {"max_iterations": 2} if name in ITERATIVE else {}
    single, double = (Recording(subject().data.astype(np.float32).astype(kind)) for kind in "fd")
    found = [fit(name, recording, **brief).matrix for recording in (single, double)]
    tracemalloc.start()
    fit(
        name,
        Recording(data, 250.0, np.arange(0, data.shape[1], 4000)[:, None] + [0, 4000]),
        **brief,
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 1.9 * data.nbytes
    assert distance(*found, double) < 1e-4


def test_dependent_channels_cannot_be_whitened():
    data = small_recording().data
    with pytest.raises(InputError, match="linearly dependent"):
        sphering(data - data.mean(axis=0))


def _amuse(recording, regulariser=0.0):
    covariance = np.cov(recording.data) + regulariser * np.eye(len(recording.data))
    sphere = np.linalg.inv(np.linalg.cholesky(covariance))
    white = sphere @ recording.data
    lagged = white[:, 1:] @ white[:, :-1].T
    return Unmixing(np.linalg.eigh(lagged + lagged.T)[1].T @ sphere)


def crosses_epochs(recording, rng):
    return _amuse(recording)


def absolute_constant(recording, rng):
    return _amuse(recording, regulariser=1e-6)


def follows_channel_order(recording, rng):
    return Unmixing(np.linalg.inv(np.linalg.cholesky(np.cov(recording.data))))


def own_generator(recording, rng):
    return Unmixing(np.random.default_rng().normal(size=(len(recording.data),) * 2))


def takes_a_determinant(recording, rng):
    covariance = np.cov(recording.data)
    return Unmixing(sphering(recording.data) * np.linalg.det(covariance) ** (0.5 / len(covariance)))


def centres_in_place(recording, rng):
    recording.data.base[0] += 1
    return Unmixing(sphering(recording.data))


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        (crosses_epochs, "order of the epochs"),
        (absolute_constant, "unit of the data"),
        (follows_channel_order, "channel order"),
        (own_generator, "one seed"),
        (takes_a_determinant, "180 channels"),
        (centres_in_place, "changed"),
    ],
)
def test_the_check_names_each_breach(method, cause):
    with pytest.raises(BrokenContract, match=cause):
        check_decomposition(method)
