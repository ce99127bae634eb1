from .api.commands import invert, rank_ica, simulate
from .api.reporting import Results, redraw
from .core.errors import InputError, Skipped
from .core.records import Estimate, Place, Problem, Recording, Unmixing
from .core.registry import (
    decomposition,
    decomposition_measure,
    decompositions,
    inverse_method,
    inverse_methods,
    localisation_measure,
    source_simulator,
)
from .experiments.localise.fits import Examples
from .ica.numerics.whitening import sphering
from .inverse.source_maps import SourceMap
from .simulation.patches import Site

__all__ = [
    "Estimate",
    "Examples",
    "InputError",
    "Place",
    "Problem",
    "Recording",
    "Results",
    "Site",
    "Skipped",
    "SourceMap",
    "Unmixing",
    "decomposition",
    "decomposition_measure",
    "decompositions",
    "inverse_method",
    "inverse_methods",
    "invert",
    "localisation_measure",
    "rank_ica",
    "redraw",
    "simulate",
    "source_simulator",
    "sphering",
]
