"""Small inputs and the contract checks, for the authors of methods."""

from eegbench.core.checks import BrokenContract
from eegbench.testing.contracts import check_decomposition, check_inverse_method
from eegbench.testing.examples import small_mixture, small_problem, small_recording

__all__ = [
    "BrokenContract",
    "check_decomposition",
    "check_inverse_method",
    "small_mixture",
    "small_problem",
    "small_recording",
]
