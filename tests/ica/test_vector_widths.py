"""The products at both vector widths. LLVM splits vectors that are too wide for the processor."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import sys
from unittest.mock import patch

import numba
import numpy as np

numba.njit(lambda: 0)()  # Numba settles on the real processor before the tiles are told of another.
with patch.object(numba.config, "CPU_FEATURES", sys.argv[1]):
    from eegbench.ica.numerics.intrinsics import LANES
from eegbench.ica.numerics.products import add_products, multiply

rng = np.random.default_rng(0)
for n_rows, n_inner, n_columns in [(71, 71, 1030), (12, 5, 80), *rng.integers(1, 100, (200, 3))]:
    a = rng.standard_normal((n_rows, n_inner), dtype=np.float32)
    b = rng.standard_normal((n_inner, n_columns), dtype=np.float32)
    framed = np.zeros((n_rows + 2, n_columns), dtype=np.float32)
    multiply(a, b, out := framed[1:-1])
    np.testing.assert_allclose(out, a @ b, atol=1e-4)
    assert not framed[[0, -1]].any()
    for kind, tolerance in [(np.float32, 1e-2), (np.float64, 1e-9)]:
        add_products(out.astype(kind), b.astype(kind), total := np.ones((n_rows, n_inner)))
        np.testing.assert_allclose(total, 1 + out.astype(float) @ b.T, atol=tolerance)
print(LANES)
"""


@pytest.mark.parametrize(("features", "lanes"), [("-avx512f", 8), ("+avx512f", 16)])
def test_the_products_are_those_of_numpy(tmp_path, features, lanes):
    # The compiled code is stored under the real processor's name, so it needs a cache of its own.
    own_cache = dict.fromkeys(["EEGBENCH_CACHE", "NUMBA_CACHE_DIR"], str(tmp_path))
    command = [sys.executable, "-c", SCRIPT, features]
    done = subprocess.run(command, env=os.environ | own_cache, capture_output=True, text=True)
    assert done.stdout.strip() == str(lanes), done.stderr
