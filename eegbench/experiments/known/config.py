"""The settings of `eegbench invert` on real sources of known place."""

from typing import Annotated, Literal

from pydantic import Field

from eegbench.core.schema import UserPath
from eegbench.experiments.config import Methods, RunConfig, named
from eegbench.experiments.evoked.config import DEFAULT_METHODS, TimeSpan
from eegbench.experiments.heads import HeadSettings
from eegbench.inverse.selection import Rule
from eegbench.inverse.sensors import ModelError
from eegbench.recordings.settings import Epoching, Highpass


class KnownConfig(RunConfig, Epoching):
    """Each recording is read as `eegbench invert` would read it alone."""

    known_sources: Literal["seizures"] | UserPath
    """A table of recordings and their true sources, or the six `seizures` that `fetch` brings."""
    head: HeadSettings = HeadSettings.model_construct()
    """The head of each row that names none."""
    baseline: TimeSpan | None = (-0.2, 0.0)
    """Its mean is subtracted from each trial; `null` subtracts nothing."""
    highpass: Highpass = 0.1
    """In Hz; 0 is off."""
    model_error: ModelError | None = None
    """The share of the signal's power that the head is not trusted with; as for a recording."""
    rule: Rule = "discrepancy"
    """The rule for lambda, for each method that has a `rule` and does not set it."""
    methods: Annotated[Methods, Field(min_length=1)] = named(DEFAULT_METHODS)
    """Names, or mappings of `name`, `label` and the method's parameters."""
