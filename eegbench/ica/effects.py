"""What a cleaning did, measured on the channels before and after it."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import fft
from scipy.signal.windows import hann
from scipy.stats import rankdata

from eegbench.core.records import Array
from eegbench.ica.artefacts import mean_beats
from eegbench.ica.mains import Line, line_power
from eegbench.recordings.filtering import windows

# Windows short enough to fit between two heartbeats.
_WINDOW_SECONDS, _MOST_WINDOWS = 0.5, 2400
_WORST_SHARE, _QUIET_SHARE = 0.02, 0.25
_EEG_HZ, _ALPHA_HZ, _MUSCLE_HZ = (2, 30), (8, 13), (20, 100)


def effects(
    both: tuple[Array, Array],
    segments: Array,
    sfreq: float,
    front: Array,
    lines: Sequence[Line],
    beats: Array,
) -> dict[str, float]:
    """The measured columns of `cleaning.csv`, as docs/reference/cleaning.md defines them.

    both: the scalp channels (n_channels, n_times) before and after, in µV, high-passed.
    front: which of them blinks peak at.
    beats: the samples of the heart's R waves, if known.
    """
    samples = windows(segments, round(_WINDOW_SECONDS * sfreq), _MOST_WINDOWS)
    hertz = fft.rfftfreq(samples.shape[1], 1 / sfreq)
    free = np.all([abs(hertz - it.hertz) > it.reach + 3 * hertz[1] for it in lines], axis=0)
    limits = np.array([_EEG_HZ, _ALPHA_HZ, _MUSCLE_HZ]) + np.array([-0.1, 0.1])
    bands = ((limits[:, :1] <= hertz) & (hertz <= limits[:, 1:]) & free).T
    taper = hann(samples.shape[1], sym=False)
    taper /= (len(taper) * taper @ taper / 2) ** 0.5

    def powers(data: Iterable[Array]) -> Array:
        """(band, channel, window), in µV²."""
        own = [np.abs(fft.rfft(row[samples] * taper)) ** 2 @ bands for row in data]
        return np.transpose(own, (2, 0, 1)) + 1e-30

    before, after, change = powers(both[0]), powers(both[1]), powers(both[0] - both[1])
    row, courses = {}, []
    kernel = hann(max(3, round(0.08 * sfreq)))
    around = beats[:, None] + np.arange(-round(0.1 * sfreq), round(0.1 * sfreq))
    for when, data, power in zip(("before", "after"), both, (before, after), strict=True):
        slow = np.abs([np.convolve(it, kernel / kernel.sum(), "same") for it in data[front]])
        sizes = {"eye": slow.max(axis=0)[samples].max(axis=1), "muscle": power[2].max(0) ** 0.5}
        courses.append([*sizes.values()])
        for kind, size in sizes.items():
            row[f"{kind}_{when}_uv"] = size[size >= np.quantile(size, 1 - _WORST_SHARE)].mean()
        beat = [np.ptp(it.take(around, mode="clip").mean(axis=0)) for it in data if len(beats)]
        row[f"heart_{when}_uv"] = max(beat, default=np.nan)
        row[f"line_{when}_uv"] = line_power(data, segments, sfreq, lines) ** 0.5

    # The taper hides a beat near a window's edge.
    edge = samples.shape[1] // 4
    between = ~np.isin(samples[:, edge : -edge or None], around).any(axis=1)
    between |= between.mean() < 0.1
    troubled = rankdata(courses[0], axis=1).max(axis=0)
    quiet = between & (troubled <= np.quantile(troubled[between], _QUIET_SHARE))
    was, now, lost = (it[..., quiet].mean(axis=2) for it in (before, after, change))
    cardiac = np.nan * before
    if len(beats):
        cardiac = powers(mean_beats(it, beats, sfreq) for it in both[0])
    return row | {
        "line_left_percent": 100 * (row["line_after_uv"] / (row["line_before_uv"] or np.nan)) ** 2,
        "eeg_lost_percent": 100 * np.median(lost[0] / was[0]),
        "alpha_kept_percent": 100 * np.median(now[1] / was[1]),
        "alpha_left_percent": 100 * np.median(after[1].sum(axis=1) / before[1].sum(axis=1)),
        "alpha_heart_percent": 100 * np.median(cardiac[1].sum(axis=1) / before[1].sum(axis=1)),
        "artefact_percent": 100 * max(0, 1 - lost[0].sum() / change[0].mean(axis=1).sum()),
    }
