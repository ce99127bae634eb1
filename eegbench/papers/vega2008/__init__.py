"""Vega-Hernández et al. (2008): its tables, figures and claims, from a run's stored results."""

from pathlib import Path

from eegbench.experiments.evoked.config import EvokedConfig
from eegbench.experiments.localise.config import InvertConfig
from eegbench.papers.vega2008 import n1, simulated
from eegbench.report.page import Section


def sections(config: InvertConfig | EvokedConfig, folder: Path) -> list[Section]:
    """The simulation study, or for a recording the study of the N1."""
    if isinstance(config, EvokedConfig):
        return n1.sections(config, folder)
    return simulated.sections(config, folder)
