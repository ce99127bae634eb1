"""BIDS sidecars, which overrule a recording's own channel types, events and positions."""

import csv
import os
import re
from collections import Counter
from pathlib import Path

import numpy as np

from eegbench.core.errors import InputError
from eegbench.core.records import Array
from eegbench.core.schema import canonical_key
from eegbench.core.text_tables import count_numbers, number, read_rows, read_text
from eegbench.electrodes.caps import Layout
from eegbench.electrodes.files import read_frame, read_layout, stated_axes
from eegbench.electrodes.names import landmark, listed
from eegbench.recordings.formats.files import beside, listing, places
from eegbench.recordings.records import Contents, Marker, NoteLog
from eegbench.recordings.repairs.spans import bad_tag, folded, is_boundary

_RECORDING = re.compile(r"sub-[^_]+(_[^_]+-[^_]+)*_eeg\..+", re.IGNORECASE)
_KINDS = ("channels.tsv", "events.tsv", "electrodes.tsv", "coordsystem.json")
_USED_TYPES = ("ecg", "emg", "resp", "eeg", "eog", "heog", "veog", "trig")
_NOT_AVAILABLE = ("", "n/a", "nan")
_CODE = re.compile(r"(.*/)?[a-z]?\s*\d+", re.IGNORECASE)  # `12`, `Stimulus/S 12`
_MILLIMETRES = {"m": 1000.0, "cm": 10.0, "mm": 1.0}


def sidecars(path: Path) -> list[Path]:
    """Every sidecar that `apply_sidecars` may read."""
    return [file for kind in _KINDS for file in _inherited(path, kind)]


def apply_sidecars(contents: Contents, path: Path, log: NoteLog) -> None:
    """Update `contents` from the sidecars of a file that is named as BIDS names them."""
    channels, events, electrodes, systems = (_inherited(path, kind) for kind in _KINDS)
    used = []
    if channels:
        _apply_channels(contents, channels[0], log)
        used.append(channels[0])
    if events and contents.form == "continuous":
        _apply_events(contents, events[0], log)
        used.append(events[0])
    if electrodes:
        systems = [it for it in systems if _space(it) in ("", _space(electrodes[0]))]
        try:
            _apply_electrodes(contents, electrodes[0], systems)
            used += [electrodes[0], *systems]
        except InputError as error:
            log.warning(f"The BIDS positions were not used. {error}")
    if used:
        contents.files += used
        log.info(f"BIDS sidecars were read: {listed([file.name for file in used])}.")


def participants_file(recording: Path) -> Path | None:
    """The nearest participants.tsv, as far up as that of a derivative's source lies."""
    found = (beside(below, "participants.tsv") for below in (recording, *recording.parents[:5]))
    return next(filter(None, found), None)


def participant_groups(path: Path, column: str) -> dict[str, str]:
    """A column of participants.tsv, by each label in lower case and without `sub-`."""
    rows, keys = read_rows(path, header="participant_id"), ("participant_id", canonical_key(column))
    headings = [[canonical_key(cell) for cell in row.cells] for row in rows]
    top = next((at for at, it in enumerate(headings) if keys[0] in it), None)
    if top is None or headings[top].count(keys[1]) != 1:
        held = "" if top is None else f" It has {listed(rows[top].filled)}."
        raise InputError(
            f"{path.name} needs the columns `participant_id` and `{column}`, once each.{held} "
            "Name the groups' column under `group_column`."
        )
    groups: dict[str, str] = {}
    for row in rows[top + 1 :]:
        cells = dict(zip(headings[top], row.cells, strict=False))
        label, group = (folded(cells.get(key, "")) for key in keys)
        if label and group not in _NOT_AVAILABLE:
            earlier = groups.setdefault(label.removeprefix("sub-"), group)
            if earlier != group:
                raise InputError(
                    f"{path.name}, line {row.line}: {label} is in two groups. Keep one."
                )
    return groups


def _entities(name: str) -> set[str]:
    parts = name.casefold().split("_")[:-1]
    return {part for part in parts if not part.startswith(("space-", "split-"))}


def _space(path: Path) -> str:
    return "".join(re.findall(r"space-([^_]+)", path.name.casefold()))


def _inherited(path: Path, kind: str) -> list[Path]:
    """The sidecars whose entities are all the recording's, the nearest and most specific first.

    A link may lead into a data set, or out of one to a larger disk, so every place is searched.
    """
    found = []
    for place in (it for it in places(path) if _RECORDING.fullmatch(it.name)):
        for level, folder in enumerate(_levels(place)):
            found += [
                (level, -len(_entities(name)), folder / name)
                for name in listing(folder)
                if name.casefold().rpartition("_")[2] == kind
                and not name.startswith(".")
                and _entities(name) <= _entities(place.name)
            ]
    found.sort(key=lambda entry: entry[:2])
    return list({os.path.realpath(file): file for *_, file in found}.values())


def _levels(recording: Path) -> list[Path]:
    """Its folder and those above it, up to the data set's root."""
    above = list(recording.parents[:4])  # eeg/, ses-*/, sub-*/ and the root.
    subject = recording.name.partition("_")[0]
    for level, folder in enumerate(above):
        if os.path.lexists(folder / "dataset_description.json"):
            return above[: level + 1]
        if folder.name == subject:
            return above[: level + 2]
    return above[:1]


def _rows(path: Path, required: str) -> list[dict[str, str]]:
    """The rows of a TSV file, without the cells that BIDS marks as not available."""
    lines = [line for line in read_text(path).replace("\0", "").split("\n") if line.strip()]
    # Line by line, or one stray quotation mark would swallow all the rows after it.
    table = [[cell.strip() for cell in next(csv.reader([line], "excel-tab"))] for line in lines]
    headings = [canonical_key(folded(cell)) for cell in table[0]] if table else []
    if required not in headings:
        raise InputError(f"{path.name} needs a tab-separated column {required!r}. Correct it.")
    return [
        {
            key: cell
            for key, cell in zip(headings, row, strict=False)
            if cell.casefold() not in _NOT_AVAILABLE
        }
        for row in table[1:]
    ]


def _apply_channels(contents: Contents, path: Path, log: NoteLog) -> None:
    index = {folded(name): i for i, name in enumerate(contents.layout.names)}
    strangers = []
    for row in _rows(path, "name"):
        name, kind = row.get("name", ""), folded(row.get("type", ""))
        if (i := index.get(folded(name))) is None:
            strangers.append(name)
            continue
        if kind:
            contents.types[i] = kind if kind in _USED_TYPES else "misc"
        if (status := folded(row.get("status", ""))) == "bad":
            contents.marked_bad.add(contents.layout.names[i])
        elif status == "good":
            contents.marked_bad.discard(contents.layout.names[i])
        elif status:
            raise InputError(f"{path.name}: the status of {name} is {status!r}. Give good or bad.")
    if strangers:
        log.warning(f"{path.name} lists channels that were not read: {listed(strangers)}.")


def _apply_events(contents: Contents, path: Path, log: NoteLog) -> None:
    table = [row for row in _rows(path, "onset") if row]
    rows = [row for row in table if "onset" in row]
    if len(rows) < len(table):
        log.changed(
            f"Events without an onset in {path.name} were left out: {len(table) - len(rows)}."
        )
    spellings: dict[tuple[str, str], str] = {}
    for row in (row for row in rows if "value" in row):
        row["value"] = re.sub(r"(?<=\d)\.0+$", "", row["value"])  # As a column with gaps is saved.
        if kind := row.get("trial_type"):
            row["trial_type"] = spellings.setdefault((folded(kind), row["value"]), kind)
    kinds = Counter(kind for kind, _ in {(row.get("trial_type"), row.get("value")) for row in rows})
    # mne-bids numbers the types afresh. Beside types that are codes, its values would mislead.
    coded = any(_CODE.fullmatch(kind) for kind in kinds if kind)
    markers = []
    for row in rows:
        onset, duration = number(row["onset"]), number(row.get("duration", "0"))
        if onset is None or duration is None:
            raise InputError(f"{path.name}: the event at {row['onset']!r} has no time in seconds.")
        # As tags, so that either column selects the event.
        tags = dict.fromkeys(row[key] for key in ("trial_type", "value") if key in row)
        name = "/".join(tags) or "event"
        if coded and "trial_type" in row and kinds[row["trial_type"]] == 1:
            name = row["trial_type"]
        on = tuple(
            it
            for it in re.split(r"\s*[,;]\s*", row.get("channel", ""))
            if it in contents.layout.names
        )
        fields = tuple(it for it in row.items() if it[0] not in ("onset", "duration"))
        start, length = onset * contents.sfreq, duration * contents.sfreq
        markers.append(Marker(name, start, length, on, fields=fields))
    if markers:
        # The table stands for the file's events. Bad spans that only the file has still hold.
        in_table = {(bad_tag(it.name), round(it.start)) for it in markers}
        contents.markers = markers + [
            it
            for it in contents.markers
            if is_boundary(it)
            or (bad_tag(it.name) and (bad_tag(it.name), round(it.start)) not in in_table)
        ]
        contents.events_are_complete = True


def _apply_electrodes(contents: Contents, path: Path, systems: list[Path]) -> None:
    given = read_layout(path)
    frame: dict[str, object] = {}
    for system in reversed(systems):  # A nearer file overrules, key by key.
        frame |= read_frame(system)

    def stated(prefix: str, key: str) -> str:
        """What is not said of the landmarks is as for the electrodes."""
        value = frame.get(f"{prefix}Coordinate{key}") or frame.get(f"EEGCoordinate{key}", "")
        return folded(str(value))

    marks = dict(given.landmarks)
    for prefix in ("Fiducials", "AnatomicalLandmark"):
        if stated(prefix, "System") == stated("EEG", "System"):
            own, wanted = (_MILLIMETRES.get(stated(it, "Units")) for it in (prefix, "EEG"))
            scale = own / wanted if own and wanted else 1.0
            marks |= {
                key: scale * xyz
                for key, xyz in _landmarks(frame.get(f"{prefix}Coordinates")).items()
            }
    axes = stated_axes(frame | {"EEGCoordinateSystem": stated("EEG", "System")}).T
    points = dict(zip(map(str.casefold, given.names), given.positions @ axes, strict=True))
    names = contents.layout.names
    if not any(name.casefold() in points for name in names):
        raise InputError(f"{path.name} names none of the recording's channels.")
    positions = np.array([points.get(name.casefold(), np.full(3, np.nan)) for name in names])
    contents.layout = Layout(names, positions, {key: xyz @ axes for key, xyz in marks.items()})


def _landmarks(entry: object) -> dict[str, Array]:
    """Writers that have no landmarks put `n/a`, empty lists or NaN in their place."""
    return {
        key: np.array(xyz, float)
        for name, xyz in (entry.items() if isinstance(entry, dict) else ())
        if (key := landmark(name))
        and np.shape(xyz) == (3,)
        and count_numbers([str(value) for value in xyz]) == 3
    }
