"""Events from trigger channels."""

import re
from collections import Counter
from itertools import pairwise

import numpy as np

from eegbench.core.records import Array
from eegbench.recordings.records import Contents, Marker
from eegbench.recordings.repairs.spans import runs

TRIGGER = re.compile(r"stim?(\b|\d).*|status|trig.*|markers?|events?|ttl.*", re.IGNORECASE)
_SUMMED_TRIGGERS = ("STI101", "STI 014")
_LAST_NUMBER = re.compile(r"0*(\d+)(?:\.0+)?\s*$")
_BIOSEMI_RESUMED = 1 << 16
_LOW_BYTE = 0xFF


def is_trigger(contents: Contents) -> Array:
    pairs = zip(contents.layout.names, contents.types, strict=True)
    return np.array([any(map(TRIGGER.fullmatch, pair)) for pair in pairs])


def trigger_markers(contents: Contents, mask: int | None) -> list[Marker]:
    """The pauses and events in the trigger channels of continuous data.

    mask: the bits that make a code. With one, every change of them to a code is an event.
    """
    names, rows = contents.layout.names, np.flatnonzero(is_trigger(contents)).tolist()
    rows = [row for row in rows if names[row] in _SUMMED_TRIGGERS][:1] or rows
    annotated = Counter(marker.name for marker in contents.markers)
    # An annotation may be named after a pulse's channel, `DIN1`, or end in its code, `S  1`.
    twins = {
        (key, round(it.start) + lag)
        for it in contents.markers
        for key in (it.name, *_LAST_NUMBER.findall(it.name))
        for lag in (-1, 0, 1)
    }
    markers, seen = [], list[Array]()
    for row in rows:
        if (codes := codes_of(contents, row)) is None:
            continue
        if names[row].casefold() == "status":
            resumed = np.flatnonzero(np.diff(codes & _BIOSEMI_RESUMED) > 0) + 1
            markers += [Marker("boundary", sample) for sample in resumed.tolist()]
            # Bits from 16 up are the amplifier's flags, and unconnected inputs idle high.
            codes &= 0xFFFF & ~(np.bitwise_and.reduce(codes) & 0xFF00)
        if contents.events_are_complete or any(np.array_equal(codes, it) for it in seen):
            continue
        seen.append(codes)
        prefix = f"{names[row]}/" if len(rows) > 1 else ""
        pulses = [
            Marker(f"{prefix}{code}", sample, other_reading=f"{prefix}{other}" if other else "")
            for sample, code, other in (_events(codes) if mask is None else _changes(codes & mask))
        ]
        # Annotations that were made from the pulses stand for them. A stray one does not.
        counts = Counter(pulse.name for pulse in pulses)
        new = {
            it.name
            for it in pulses
            if not twins & {(names[row], it.start), (it.name.removeprefix(prefix), it.start)}
            and 2 * annotated[it.name] < counts[it.name]
        }
        markers += [it for it in pulses if it.name in new]
    return markers


def codes_of(contents: Contents, row: int) -> Array | None:
    """A channel as whole numbers; None if it is an analogue signal."""
    stored = np.nan_to_num(contents.data[row] / contents.stored_unit[row], posinf=0, neginf=0)
    # A converter that took the channel for EEG changed the numbers from µV or to µV.
    if np.abs(stored).max() < 0.1:
        stored = stored * 1e6
    elif not (np.rint(stored) % 1e6).any():
        stored = stored / 1e6
    codes = np.rint(stored).astype(np.int64)
    return None if np.mean(np.diff(codes) != 0) > 0.25 else codes


def _states(codes: Array) -> tuple[list[int], list[int]]:
    """The first sample and the code of each stretch in which the code stays."""
    starts = np.flatnonzero(np.diff(codes, prepend=codes[0] - 1))
    values, lengths = codes[starts], np.diff(starts, append=len(codes))
    # A port's lines do not switch at once, so one sample between two codes may mix their bits.
    before, after = np.roll(values, 1), np.roll(values, -1)
    mixed = (lengths == 1) & (values & ~(before | after) == 0) & (before & after & ~values == 0)
    mixed &= (values != 0) & ((values & ~after == 0) | (np.roll(lengths, 1) > 1))
    mixed[[0, -1]] = False
    return starts[~mixed].tolist(), values[~mixed].tolist()


def _changes(codes: Array) -> list[tuple[int, int, int]]:
    starts, values = _states(codes)
    return [(start, code, 0) for start, code in zip(starts[1:], values[1:], strict=True) if code]


def _events(codes: Array) -> list[tuple[int, int, int]]:
    """Each event's sample, its code, and the code that it could be instead (or 0).

    Buttons and a stimulus computer often share the port, on its upper and lower eight lines. An
    upper byte that lasts beyond a code on the lower lines is such a signal of its own.
    """
    upper, lower = codes & ~_LOW_BYTE, codes & _LOW_BYTE
    apart = np.zeros(len(codes), dtype=bool)
    for start, stop in runs(upper != 0):
        alone = (lower[start:stop] == 0).sum()
        apart[start:stop] = alone > 1 and alone < stop - start
    events = _on_one_port(np.where(apart, lower, codes)) + _on_one_port(upper * apart)
    return sorted(
        (sample, code, other or int(codes[sample]) * (code != codes[sample]))
        for sample, code, other in events
    )


def _on_one_port(codes: Array) -> list[tuple[int, int, int]]:
    """Every change to a code is an event, but not the end of a pulse that rode on held bits."""
    starts, values = _states(codes)
    # Where each code stays until the next, only the code at rest can be held bits.
    commonest, stays = int(np.median(codes)), np.mean(codes != 0) > 0.9
    rest = commonest if np.mean(codes == commonest) > 0.75 else None
    beneath: dict[int, int] = {}  # For each state that rides on held bits, those bits.
    ends = set()
    for i, held in enumerate(values):
        if not held or (stays and held != rest):
            continue
        end = i + 1
        while end < len(values) and values[end] != held and values[end] & held == held:
            end += 1
        if i + 1 < end < len(values) and values[end] in (held, values[end - 1] & ~held):
            beneath |= dict.fromkeys(range(i + 1, end), held)
            ends.add(end)
    # Such bits may also rise or fall in the very sample in which a pulse does.
    ever_held = set(beneath.values())
    for i, (first, second) in enumerate(pairwise(values)):
        if first != second and (shared := first & second) in ever_held & {first, second}:
            beneath.setdefault(i + (first == shared), shared)
    return [
        (starts[i], code, code & ~beneath.get(i, code))
        for i, code in enumerate(values)
        if i and code and i not in ends
    ]
