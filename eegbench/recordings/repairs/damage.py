"""Faults in the samples themselves: gaps, and channels that are flat, bridged or out of scale."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist, squareform

from eegbench.core.records import Array
from eegbench.electrodes.names import listed
from eegbench.recordings.filtering import windows
from eegbench.recordings.records import Contents, NoteLog
from eegbench.recordings.repairs.spans import describe_spans, runs, whole_epochs

_STUCK_S = 0.5
_STEPWISE = 0.9  # The share of samples that repeat the last in a trigger or a dead channel.
# Past either of these, leaving out the channel costs less than leaving out its gaps.
_MOST_LOST, _MOST_GAPS = 0.05, 10
_MAINS_HZ = (45, 65)
_MOST_WINDOWS = 50
_STEP_SAMPLES = 4000
# Multiples of the typical amplitude: of a foreign signal, a broken electrode, a doubtful one.
_FOREIGN_SCALE, _BROKEN_SCALE, _NOISY_SCALE = 100.0, 20.0, 5.0
# A bridged pair's electrical distance is below this many µV², and below this share of a typical
# channel's distance from its nearest. An average is short, so its distances scatter more.
_BRIDGED_MICROVOLTS2, _BRIDGED_SHARE, _BRIDGED_SHARE_OF_AVERAGES = 5.0, 0.1, 0.03
_BRIDGE_FREQUENCIES = 30  # Up to 30 Hz in a second. Above it, amplifier noise rivals the EEG.


def find_gaps(
    contents: Contents, rows: Array, names: list[str], marked: Array, log: NoteLog
) -> tuple[Array, Array]:
    """Which of the channels `rows` to keep, and which samples to leave out besides `marked`."""
    n_unmarked, lost_in = (~marked).sum(), np.zeros(len(marked), np.int16)
    gaps, repeating, n_live = [], [], 0
    for row in rows:
        repeats = contents.data[row, 1:] == contents.data[row, :-1]
        mask = _gaps(contents.data[row], repeats, contents) & ~marked
        n_lost = np.count_nonzero(mask)
        n_live += n_lost < n_unmarked
        if 0 < n_lost < n_unmarked:
            lost_in += mask
        gaps.append(np.packbits(mask) if n_lost else None)
        repeating.append(np.count_nonzero(repeats))
    # A stretch that is lost in nearly every channel is the fault of none.
    lost = lost_in > 0.9 * n_live
    if lost.any():
        log.changed(
            f"Left out, as flat or not a number in all channels: {describe_spans(lost, contents)}."
        )
    usable = ~marked & ~lost
    keep, n_usable = np.ones(len(rows), dtype=bool), usable.sum()
    # A simulated average may be exactly zero for most of its length.
    stepwise = 1 - 1e-12 if contents.form == "averaged" else _STEPWISE
    flat = []
    for i, (row, name) in enumerate(zip(rows, names, strict=True)):
        packed = gaps[i]
        if packed is None and repeating[i] < n_usable / 2:
            continue
        gap = usable & (False if packed is None else np.unpackbits(packed, count=len(usable)) > 0)
        samples = contents.data[row][usable]
        fault = "flat" if np.isfinite(samples).all() else "not a number (NaN or infinite)"
        if len(samples) > 1 and np.mean(samples[1:] == samples[:-1]) > stepwise:
            keep[i] = False
            flat.append(name)
        elif gap.sum() > _MOST_LOST * n_usable or len(runs(gap)) > _MOST_GAPS:
            keep[i] = False
            log.changed(f"{name} was left out: it is {fault} at {describe_spans(gap, contents)}.")
        elif gap.any():
            lost |= gap
            log.changed(f"Left out, as {name} is {fault} there: {describe_spans(gap, contents)}.")
    if flat:
        log.changed(f"Left out, as flat or stepwise like a trigger: {listed(flat)}.")
    return keep, lost


def _gaps(samples: Array, repeats: Array, contents: Contents) -> Array:
    """True where a channel is not finite, or holds one value for long: unplugged or clipped."""
    mask = ~np.isfinite(samples)
    if contents.form != "averaged":
        held = runs(repeats)
        for start, stop in held[np.diff(held).ravel() >= _STUCK_S * contents.sfreq]:
            mask[start : stop + 1] = True
    return whole_epochs(mask, contents)


def window_spectra(data: Array, segments: Array, sfreq: float) -> Array:
    """(n_windows, n_channels, 2 * n_frequencies): seconds from all over, without drift and hum.

    Real and imaginary parts alternate, and their squares add up to the window's mean square.
    """
    samples = windows(segments, max(round(sfreq), 8), _MOST_WINDOWS, overlap=False)
    n_windows, length = samples.shape
    taper = np.hanning(length + 2)[1:-1]
    lines = np.linalg.qr(taper[:, None] * np.vander(np.arange(length, dtype=float), 2))[0]
    hertz = np.fft.rfftfreq(length, 1 / sfreq)
    counted = (hertz < _MAINS_HZ[0]) | (hertz > _MAINS_HZ[1])
    spectra = np.empty((n_windows, len(data), counted.sum()), complex)
    for spectrum, start in zip(spectra, samples[:, 0], strict=True):
        tapered = taper * data[:, start : start + length]
        spectrum[:] = np.fft.rfft(tapered - tapered @ lines @ lines.T)[:, counted]
    spectra *= np.sqrt(2 / (length * (taper**2).sum()))
    return spectra.view(float)


def amplitudes(spectra: Array) -> Array:
    """Each channel's root mean square in a typical window of `window_spectra`."""
    return np.sqrt(np.median(np.vecdot(spectra, spectra), axis=0))


def find_bridges(spectra: Array, names: list[str], averaged: bool, log: NoteLog) -> Array:
    """Which electrodes carry the same signal as another, from their `window_spectra` in µV.

    The electrical distance of two is the mean square of their difference (Tenke and Kayser 2001).
    Whitening would magnify that difference, which the lead field takes for a true gradient.
    """
    by_window = [pdist(it[:, : 2 * _BRIDGE_FREQUENCIES], "sqeuclidean") for it in spectra]
    distances = squareform(np.median(by_window, axis=0)) + np.diag([np.inf] * len(names))
    share = _BRIDGED_SHARE_OF_AVERAGES if averaged else _BRIDGED_SHARE
    limit = min(_BRIDGED_MICROVOLTS2, share * np.median(distances.min(axis=1)))
    groups = connected_components(distances <= limit)[1]
    sets = [
        np.array(names)[groups == it].tolist() for it in np.flatnonzero(np.bincount(groups) > 1)
    ]
    if sets:
        log.warning(
            "These electrodes carry the same signal, as when gel or sweat has bridged them: "
            f"{'; '.join(map(listed, sets))}. They stay in decompositions, and are kept out of "
            "dipole fits and inverse solutions."
        )
    return np.bincount(groups)[groups] > 1


def on_one_scale(
    microvolts: Array, names: list[str], is_eye: Array, surely_eeg: Array, log: NoteLog
) -> Array:
    """Which channels to keep, given their amplitudes: not those far from the EEG's."""
    ratios = microvolts / np.quantile(microvolts[surely_eeg], 0.5, method="higher")
    keep = (ratios > 1 / _FOREIGN_SCALE) & (
        ratios < np.where(is_eye, _FOREIGN_SCALE, _BROKEN_SCALE)
    )

    def described(selection: Array) -> str:
        return listed([f"{names[i]} ({ratios[i]:.2g} times)" for i in np.flatnonzero(selection)])

    if not keep.all():
        log.changed(
            "Left out, as their amplitude is far from the other channels' (dead, broken or in "
            f"another unit): {described(~keep)}."
        )
    if (noisy := keep & ~is_eye & (ratios > _NOISY_SCALE)).any():
        log.warning(
            f"Much larger than the other channels: {described(noisy)}. If they are broken, list "
            "them under bad_channels."
        )
    return keep


def storage_steps(data: Array, segments: Array) -> Array:
    """The least difference between each channel's values: the step in which they were stored.

    Unlike a header's step, this survives a conversion to another format.
    """
    start, stop = segments[np.diff(segments).argmax()]
    gaps = np.diff(np.sort(data[:, start : min(stop, start + _STEP_SAMPLES)]), prepend=-np.inf)
    return np.nan_to_num(np.where(gaps > 0, gaps, np.inf).min(axis=1), posinf=0).astype(float)
