"""Which channels are EEG, which are eyes, and what to call them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eegbench.core.errors import InputError
from eegbench.core.records import Array
from eegbench.electrodes.names import (
    Label,
    Role,
    channel_role,
    listed,
    parse_labels,
    rows_of,
    without_shared_ends,
)
from eegbench.recordings.records import Contents, NoteLog
from eegbench.recordings.settings import Loading

# Types of MNE, EEGLAB and BIDS that `channel_role` would not know as names.
_OTHER_TYPES = re.compile(
    r"mag|grad|.*meg.*|seeg|ecog|dbs|csd|bio|chpi|exci|ias|syst|dipole|gof|fid|other|adc|dac"
    r"|hb[or]|f?nirs.*|headloc.*|ref(mag|grad)|clock|temperature|sysclock|eyetrack"
)
_HEART = re.compile("e[ck]g", re.IGNORECASE)
_SHARING_A_REFERENCE = 0.8


@dataclass(frozen=True, eq=False)
class Channels:
    """An entry for each channel of a file.

    names: standard names, all different.
    is_scalp: EEG, not eye, whether good or bad.
    referential: scalp channels that are measured against the one reference.
    wanted: EEG and eye channels that are not marked as bad.
    """

    names: tuple[str, ...]
    is_scalp: Array
    is_eye: Array
    is_heart: Array
    referential: Array
    wanted: Array

    def named(self, selection: Array) -> list[str]:
        """The names under a mask, or at some indices."""
        return [self.names[row] for row in np.arange(len(self.names))[selection]]


def sort_channels(contents: Contents, settings: Loading, log: NoteLog) -> Channels:
    given = contents.layout.names
    labels = parse_labels(given)
    kinds = list(zip(without_shared_ends(given), contents.types, strict=True))
    roles = np.array([_role(*pair) for pair in kinds], object)
    # Sleep laboratories call the eye channels E1 and E2. In EGI's nets E3 follows.
    keys = [label.key for label in labels]
    if "e3" not in keys and sum(label.standard for label in labels) >= 2:
        roles[np.isin(keys, ["e1", "e2"]) & (roles == "eeg")] = "eye"
    roles[_rows_typed(settings.eye_channels, given, "eye channel")] = "eye"
    is_scalp, is_eye = roles == "eeg", roles == "eye"
    bad = np.isin(given, list(contents.marked_bad))
    bad[_rows_typed(settings.bad_channels, given, "bad channel")] = True

    referential = is_scalp & _share_reference(labels, is_scalp)
    names = _standard_names(given, labels, referential, log)
    is_heart = ~bad & [bool(_HEART.search(" ".join(pair))) for pair in kinds]
    channels = Channels(names, is_scalp, is_eye, is_heart, referential, (is_scalp | is_eye) & ~bad)
    if others := channels.named(roles == "other"):
        log.info(f"Left out, as neither EEG nor eye channels: {listed(others)}.")
    if marked := channels.named(bad & (roles != "other")):
        log.changed(f"Left out, as marked bad: {listed(marked)}.")
    if eyes := channels.named(is_eye & ~bad):
        log.info(
            f"Eye channels: {listed(eyes)}. They enter decompositions, and stay out of dipole "
            "fits and inverse solutions."
        )
    if (is_scalp & ~bad).sum() < 2:
        raise InputError(_too_few(contents.types))
    return channels


def _too_few(types: list[str]) -> str:
    if "csd" in types:
        return (
            "Its channels are current source density (CSD), the surface Laplacian. Give the "
            "voltages from before that transform."
        )
    held = listed([f"{count} {kind}" for kind, count in Counter(types).most_common()], 6)
    return f"It has fewer than two good EEG channels; by type it has {held}. Check types and names."


def _rows_typed(typed: Sequence[str], names: Sequence[str], kind: str) -> list[int]:
    """The index of each channel that a user gives: by its label, its number or its electrode."""
    known = {str(number): name for number, name in enumerate(names, start=1)}
    known |= {name.strip().casefold(): name for name in names}
    wanted = [it if it in names else known.get(it.casefold(), it) for it in map(str.strip, typed)]
    return rows_of(wanted, names, kind)


def _role(name: str, kind: str) -> Role:
    by_name = channel_role(name) if name.strip() else "other"
    by_type = "other" if _OTHER_TYPES.fullmatch(kind) else channel_role(kind)
    if by_type == "eeg" or (kind == "misc" and by_name == "eye"):
        return by_name
    return by_type


def _share_reference(labels: list[Label], is_scalp: Array) -> Array:
    """`F3-Cz` among `C3-Cz` and `P3-Cz` is F3. Among `C3-P3` and `P3-O1` it is a bipolar pair."""
    references = np.array([label.reference for label in labels])
    counts = Counter(references[is_scalp])
    if not counts:
        return is_scalp
    commonest, count = counts.most_common(1)[0]
    if count >= _SHARING_A_REFERENCE * is_scalp.sum():
        return references == commonest
    # A few plain names beside many pairs are odd labels, not a referential cap.
    return (references == "") & (2 * counts[""] > is_scalp.sum())


def _standard_names(
    given: Sequence[str], labels: list[Label], referential: Array, log: NoteLog
) -> tuple[str, ...]:
    proposed = [
        label.electrode if plain and label.electrode else old
        for old, label, plain in zip(given, labels, referential, strict=True)
    ]
    counts = Counter(name.casefold() for name in proposed)
    names = [
        old if counts[new.casefold()] > 1 else new for old, new in zip(given, proposed, strict=True)
    ]
    # Readers tell equal labels apart as `Cz-0`, `Cz-1`.
    repeated = [
        old
        for old, new in zip(given, proposed, strict=True)
        if counts[new.casefold()] > 1
        or (re.fullmatch(r".*-\d+", old) and f"{old.rpartition('-')[0]}-0" in given)
    ]
    if repeated:
        log.warning(f"These channels share a name: {listed(repeated)}. Rename them.")
    renamed = [(old, new) for old, new in zip(given, names, strict=True) if old != new]
    if renamed:
        # A new name matters more than one that only lost its padding, so list those first.
        renamed.sort(key=lambda pair: pair[1].casefold() in pair[0].casefold())
        log.info(
            f"Channels were renamed: {listed([f'{old} to {new}' for old, new in renamed], 8)}."
        )
    return tuple(names)
