"""The 23 decompositions of the 2007 study at its size, 71 x 250,000."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from benchmarks.harness import Row, cpu_seconds
from eegbench import Recording, decompositions
from eegbench.ica import PAPER_METHODS
from eegbench.simulation.subjects import simulate_subject
from eegbench.testing import small_recording


def measure(names: Iterable[str] = PAPER_METHODS) -> Iterator[Row]:
    recording = Recording(simulate_subject(np.random.default_rng(0), 71, 250_000).data, 250.0)
    for name in names:
        method = decompositions[name]
        method(small_recording(), np.random.default_rng(0))  # It compiles the kernels.
        seconds, fit = cpu_seconds(partial(method, recording, np.random.default_rng(0)))
        ending = f"{'' if fit.converged else 'not '}converged after {fit.iterations} iterations"
        yield Row(name, seconds, note=ending if fit.iterations else "closed form")
