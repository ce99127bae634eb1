"""A rough estimate of a ranking's duration. docs/reference/ranking.md says what it rests on."""

import logging
from collections.abc import Sequence

from eegbench.experiments.config import Chosen
from eegbench.experiments.rank_ica.judging import IcaContext, fit_seconds, planted_samples


def warn_if_long(context: IcaContext, methods: Sequence[Chosen], recordings: float) -> None:
    """recordings: the size of the whole run, as a multiple of this recording's."""
    config, (rank, n_times) = context.config, context.recording.data.shape
    # About half of the rounds are spared by dropping, and half of the repeats by having no seed.
    fits = 1 + config.rounds / 2 * planted_samples(context.recording, methods) / n_times
    fits += 0 if context.screened else (config.repeats - 1 + config.held_out) / 2
    one_fit = sum(map(fit_seconds, methods)) * rank**2 * n_times / 1e9
    scoring = len(methods) * rank * (0.005 + 8e-8 * n_times)
    workers = min(context.at_once or context.run.size, len(methods) * max(recordings, 1))
    if (minutes := recordings * (fits * one_fit + scoring) / workers / 60) > 10:
        logging.getLogger(__name__).warning(
            "Unless it is cached, this run will take about %s, give or take a factor of three. To "
            "shorten it, name a few methods with --method, or use less data, as with "
            "--set minutes=10 or --set resample=250.",
            f"{minutes:.0f} minutes" if minutes < 120 else f"{minutes / 60:.0f} hours",
        )
