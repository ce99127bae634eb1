"""The settings of `eegbench invert` on real sources of known place."""

from typing import Literal

from eegbench.core.schema import UserPath
from eegbench.experiments.evoked.config import Locating


class KnownConfig(Locating):
    """Each recording is read as `eegbench invert` would read it alone. A row may name its head."""

    known_sources: Literal["seizures"] | UserPath
    """A table of recordings and their true sources, or the six `seizures` that `fetch` brings."""
