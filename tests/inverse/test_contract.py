"""Every registered inverse method keeps the contract, and the check catches those that do not."""

import numpy as np
import pytest

from eegbench.core.checks import BrokenContract
from eegbench.core.errors import InputError, Skipped
from eegbench.core.records import Estimate
from eegbench.core.registry import inverse_methods
from eegbench.testing.contracts import check_inverse_method


@pytest.mark.parametrize("name", sorted(inverse_methods))
def test_registered_method_keeps_the_contract(name):
    check_inverse_method(name)


def exact_fit(problem):
    return np.linalg.pinv(problem.gain) @ problem.data


def flattened(problem, rng):
    return Estimate(exact_fit(problem).ravel())


def not_a_number(problem, rng):
    return Estimate(exact_fit(problem) * np.nan)


def silent(problem, rng):
    return Estimate(exact_fit(problem) * 0)


def unseeded(problem, rng):
    return Estimate(exact_fit(problem) * np.random.default_rng().uniform(size=(243, 1)))


def absolute_threshold(problem, rng):
    return Estimate(exact_fit(problem).round(6))


def ridge(problem, rng, *, lam: float = 1e-3, relative: bool = False):
    gram = problem.gain @ problem.gain.T
    gram += lam * (np.trace(gram) if relative else 1) * np.eye(len(gram))
    return Estimate(problem.gain.T @ np.linalg.solve(gram, problem.data))


def drops_a_sensor(problem, rng):
    return Estimate(np.linalg.pinv(problem.gain[1:]) @ problem.data[1:])


def tunes_on_the_first_column(problem, rng):
    norms = np.linalg.norm(problem.data, axis=0)
    return Estimate(exact_fit(problem) * norms[0] / norms.mean())


def overwrites(problem, rng):
    problem.data.base[:] *= 2
    return Estimate(exact_fit(problem))


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        (flattened, "shape"),
        (not_a_number, "NaN"),
        (silent, "all zero"),
        (unseeded, "one seed"),
        (absolute_threshold, "unit of the data"),
        (ridge, "unit of the gain"),
        (drops_a_sensor, "order of the sensors"),
        (tunes_on_the_first_column, "order of the columns"),
        (overwrites, "changed `problem.data`"),
    ],
)
def test_check_names_the_fault(method, cause):
    with pytest.raises(BrokenContract, match=cause):
        check_inverse_method(method)


def test_check_hands_on_parameters_and_validates_them():
    check_inverse_method(ridge, relative=True)
    with pytest.raises(InputError, match="Did you mean 'relative'"):
        check_inverse_method(ridge, relativ=True)


def test_a_method_may_refuse_fixed_orientations_but_not_get_them_wrong():
    def refuses(problem, rng):
        if problem.n_orient == 1:
            raise Skipped("It needs free orientations.")
        return Estimate(exact_fit(problem))

    def assumes(problem, rng):
        return Estimate(np.resize(exact_fit(problem), (243, problem.data.shape[1])))

    check_inverse_method(refuses)
    with pytest.raises(BrokenContract, match="shape"):
        check_inverse_method(assumes)


def test_a_registered_function_is_checked_as_it_was_registered():
    """As a current, a standardised map would not follow the unit of the gain."""
    function = inverse_methods["sloreta"].function
    check_inverse_method(function)
    with pytest.raises(BrokenContract, match="unit"):
        check_inverse_method(lambda problem, rng: function(problem, rng))
