"""Benchmarks for EEG source analysis."""

import os

import lazy_loader

# onnxruntime starts its telemetry as it is imported, which a plug-in may do before we do.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# The names in __init__.pyi resolve on first use, so that `--help` loads no numerical library.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
