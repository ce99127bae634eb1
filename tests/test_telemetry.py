"""No dependency reports home."""

import os
import subprocess
import sys

SPY = """
import os, sys

class Spy:
    def find_spec(self, name, path=None, target=None):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
            os._exit(0)

sys.meta_path.insert(0, Spy())
from eegbench.ica.iclabel import _network
_network()
"""


def test_onnxruntime_is_imported_with_its_telemetry_off():
    others = {name: value for name, value in os.environ.items() if not name.startswith("ORT_")}
    done = subprocess.run([sys.executable, "-c", SPY], env=others, capture_output=True, text=True)
    assert done.stdout.strip() == "1", done.stderr
