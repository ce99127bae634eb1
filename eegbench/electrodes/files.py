"""Electrode files. Those that people edit are read here, and digitisers' own go through MNE."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mne
import numpy as np

from eegbench.core.errors import InputError, refusing
from eegbench.core.records import Array
from eegbench.core.text_tables import Row, count_numbers, number, read_rows, read_text
from eegbench.electrodes.caps import Layout
from eegbench.electrodes.names import channel_role, landmark

Entries = Iterator[tuple[str, Array]]

_POLAR = (".locs", ".loc", ".eloc")
_LARGEST_BYTES = 5_000_000
_NAME_HEADINGS = ("label", "name", "chname", "channelname", "electrodename", "electrode", "site")
_MISSING = ("", "n/a", "na", "nan", "#n/a", "null", "none", "-", "[]")
_NO_ELECTRODES = ("headshape", "total", "sum", "mean")
_CED_HEADER = "number label theta radius x y z sphtheta sphphi sphradius type"
_BESA_TYPES = ("eeg", "eog", "fid", "ref", "pol", "scp", "icr", "ecg", "emg", "com")
_NOSE_ALONG_X = ("ctf", "4dbti", "kityokogawa", "eeglab", "eeglab-hj")
_NOWHERE = np.full(3, np.nan)


def read_layout(path: Path) -> Layout:
    """Read an electrode file into the axes x right, y front, z up, as far as its format says."""
    if path.suffix.lower() not in _READERS:
        raise InputError(f"{path} is not an electrode file. Give one of: {', '.join(_READERS)}.")
    if path.is_file() and path.suffix.lower() != ".fif" and path.stat().st_size > _LARGEST_BYTES:
        raise InputError(f"{path} is too large to be an electrode file. Check the path.")
    found: dict[str, tuple[str, Array]] = {}
    for name, position in _READERS[path.suffix.lower()](path):
        if name.casefold() in _NO_ELECTRODES or np.isnan(position).any():
            continue
        if number(name) is not None and not name.isdecimal():
            raise InputError(f"{path} has {name} in place of a name. Check for a missing column.")
        if not np.array_equal(found.setdefault(name.casefold(), (name, position))[1], position):
            raise InputError(f"{path} gives two positions for {name}. Keep one.")
    marks = {key: xyz for name, xyz in found.values() if (key := landmark(name))}
    electrodes = {name: xyz for name, xyz in found.values() if not landmark(name)}
    if not electrodes:
        raise InputError(f"{path} holds no electrodes. Give rows of name, x, y, z.")
    return Layout(tuple(electrodes), np.array(list(electrodes.values())), marks)


def read_frame(path: Path) -> dict[str, Any]:
    """The content of a BIDS `coordsystem.json`."""
    try:
        return dict(json.loads(read_text(path)))
    except (ValueError, TypeError):
        raise InputError(f"{path.name} is not a JSON object. Correct it.") from None


def stated_axes(frame: Mapping[str, Any]) -> Array:
    """The matrix that turns positions into right, front, up, by a BIDS `coordsystem.json`."""
    system = str(frame.get("EEGCoordinateSystem", "")).strip().casefold()
    words = f"{system.upper()} {frame.get('EEGCoordinateSystemDescription', '')}"
    codes = re.findall(r"\b[RLAPSI]{3}\b", words) if system not in _NOSE_ALONG_X else ["ALS"]
    towards = dict(zip("RASLPI", np.vstack([np.eye(3), -np.eye(3)]), strict=True))
    axes = [np.column_stack([towards[letter] for letter in code]) for code in dict.fromkeys(codes)]
    axes = [matrix for matrix in axes if np.linalg.det(matrix)]
    return axes[0] if len(axes) == 1 else np.eye(3)


def from_eeglab_axes(front: float, left: float, up: float) -> Array:
    return np.array([-left, front, up])


def from_eeglab_polar(theta: float, radius: float) -> Array:
    """Degrees clockwise from the nose, and the arc from the vertex in units of 180°."""
    return from_angles(180 * radius, 90 - theta)


def _from_eeglab_spherical(theta: float, phi: float) -> Array:
    """Degrees anticlockwise from the nose, and up from the ears' plane."""
    return from_angles(90 - phi, 90 + theta)


def from_angles(theta: float | Array, phi: float | Array) -> Array:
    """BESA's and BrainVision's degrees: down from the vertex, and round from the right ear."""
    down, around = np.radians(theta), np.radians(phi)
    return np.array([np.sin(down) * np.cos(around), np.sin(down) * np.sin(around), np.cos(down)])


def _cartesian(x: float, y: float, z: float) -> Array:
    return np.array([x, y, z])


def _coordinates(cells: list[str], row: Row, path: Path) -> list[float]:
    values = [np.nan if cell.casefold() in _MISSING else number(cell) for cell in cells]
    if None in values:
        cell = cells[values.index(None)]
        raise InputError(f"{path}, line {row.line}: {cell!r} is not a number. Correct it.")
    numbers = [value for value in values if value is not None]
    if np.isnan(numbers).any() != np.isnan(numbers).all():
        raise _malformed(row, f"all {len(cells)} coordinates or none", path)
    return numbers


def _heading(cell: str) -> str:
    """`x` for `X (mm)` and `x_mm`; `label` for `Labels`."""
    bare = re.sub(r"\s*[(\[].*|[ _](mm|cm|m|deg)$", "", cell.casefold())
    return re.sub(r"[ _-]|(?<!radiu)s$", "", bare)


def _read_table(path: Path) -> Entries:
    rows = read_rows(path)
    for index, row in enumerate(rows):
        headings = [_heading(cell) for cell in row.cells]
        if {"x", "y"} <= set(headings) or "theta" in headings:
            return _by_headings(headings, row, rows[index + 1 :], path)
    if path.suffix.lower() in _POLAR:
        return _by_order(rows, from_eeglab_polar, ("theta", "radius"), path)
    if path.suffix.lower() == ".sph":
        return _by_order(rows, _from_eeglab_spherical, ("theta", "phi"), path)
    if path.suffix.lower() == ".ced" and any(len(row.cells) > 6 for row in rows):
        # EEGLAB adds columns at the end from one version to the next.
        header = Row(0, _CED_HEADER.split())
        headings = [*header.cells, *["more"] * max(len(row.cells) for row in rows)]
        return _by_headings(headings, header, rows, path)
    return _by_order(rows, _cartesian, ("x", "y", "z"), path)


def _by_headings(headings: list[str], header: Row, rows: list[Row], path: Path) -> Entries:
    eeglab = path.suffix.lower() == ".ced" or "sphtheta" in headings
    systems: list[tuple[tuple[str, ...], Callable[..., Array]]] = [
        (("x", "y", "z"), from_eeglab_axes if eeglab else _cartesian),
        (("theta", "phi"), from_angles),
        (("theta", "radius"), from_eeglab_polar),
    ]
    systems = [system for system in systems if set(system[0]) <= set(headings)]
    named = [key for key in (*_NAME_HEADINGS, "channel", "chan", "") if key in headings]
    if not systems or not named or any(headings.count(key) > 1 for key in systems[0][0]):
        raise InputError(
            f"{path}, line {header.line}: the header needs one column each for name, x, y and z "
            "(or name, theta and phi)."
        )
    # Angles stand in only if no row has coordinates: the two differ in unit.
    for keys, convert in systems:
        entries = []
        for row in rows:
            if row.cells == header.cells or count_numbers(row.cells) == 0:
                continue
            cells = row.cells + [""] * (len(headings) - len(row.cells))
            values = _coordinates([cells[headings.index(key)] for key in keys], row, path)
            name = cells[headings.index(named[0])]
            if any(cells[len(headings) :]):
                raise _malformed(row, f"a cell under each of {', '.join(header.filled)}", path)
            if not np.isnan(values).any():
                if not name:
                    raise _malformed(row, "a name", path)
                entries.append((name, convert(*values)))
        if entries:
            yield from entries
            return


def _by_order(
    rows: list[Row], convert: Callable[..., Array], columns: tuple[str, ...], path: Path
) -> Entries:
    """Rows without a header: a name at either end, and perhaps a running number first."""
    table = [(row, " ".join(row.cells).split()) for row in rows]
    table = [(row, cells) for row, cells in table if count_numbers(cells) >= 2]
    name_last = path.suffix.lower() in (*_POLAR, ".xyz", ".sph") or (
        2 * sum(number(cells[-1]) is None for _, cells in table) > len(table)
    )
    n = len(columns)
    width = int(np.median([len(cells) for _, cells in table])) if table else 0
    for row, cells in table:
        if row is table[0][0] and len(cells) - count_numbers(cells) > 2:
            continue  # A title with numbers in it.
        numbered = width > n + 1 and number(cells[0]) is not None
        cells = cells[numbered:]
        words, values = (cells[n:], cells[:n]) if name_last else (cells[:-n], cells[-n:])
        # A stray cell would shift the columns, so only `EEG 1` and the like may be two words.
        name = " ".join(words).rstrip(".")  # EEGLAB pads names with dots.
        spaced = name.casefold().startswith(("eeg ", "ch ")) or channel_role(name) != "eeg"
        if not words or (len(words) > 1 and not spaced):
            raise _malformed(row, f"a name and {', '.join(columns)}", path)
        yield name, convert(*_coordinates(values, row, path))


def _malformed(row: Row, expected: str, path: Path) -> InputError:
    return InputError(
        f"{path}, line {row.line}: expected {expected}; got {' '.join(row.filled)!r:.80}. "
        "Correct the line."
    )


def _read_elc(path: Path) -> Entries:
    """Sections `Positions` (rows of `x y z` or `name : x y z`) and `Labels`."""
    sections: dict[str, list[Row]] = {"positions": [], "labels": []}
    current: list[Row] = []
    for row in read_rows(path):
        cells = " ".join(row.cells).replace(":", " ").split() or [""]
        if re.match(r"(?i)positions|labels|number|headshape|unit|polygons|type", cells[0]):
            current = sections.get(cells[0].casefold(), [])
        else:
            current.append(Row(row.line, cells))
    rows = sections["positions"]
    labels = [cell for row in sections["labels"] for cell in row.cells]
    if len(labels) != len(rows):
        labels = [" ".join(row.cells) for row in sections["labels"]]
    if rows and all(len(row.cells) > 3 for row in rows):
        yield from _by_order(rows, _cartesian, ("x", "y", "z"), path)
        return
    if len(labels) != len(rows):
        raise InputError(
            f"{path} has {len(rows)} positions and {len(labels)} labels. Give one of each."
        )
    for label, row in zip(labels, rows, strict=True):
        if len(row.cells) != 3:
            raise _malformed(row, "x, y, z", path)
        yield label, np.array(_coordinates(row.cells, row, path))


def _read_elp(path: Path) -> Entries:
    """BESA's rows of `[type] name theta phi [radius]`, or else a Polhemus digitiser's file."""
    if re.search(r"(?m)^%F\s", read_text(path)):
        yield from _through_mne(path)
        return
    for row in read_rows(path):
        cells = " ".join(row.cells).split()
        if count_numbers(cells) < 2:
            continue  # The number of electrodes, or a title.
        if (
            cells[0].casefold() in _BESA_TYPES
            and len(cells) > 3
            and (number(cells[1]) is None or cells[1].isdecimal())
        ):
            cells = cells[1:]
        if len(cells) not in (3, 4):
            raise _malformed(row, "a name, theta, phi and perhaps a radius", path)
        # EEGLAB leaves out the radius too: writers put 1, 85 or nothing there, row by row.
        yield cells[0], from_angles(*_coordinates(cells[1:3], row, path))


def _through_mne(path: Path) -> Entries:
    reader = _MNE_READERS[path.suffix.lower()]
    problem = f"MNE cannot read electrodes from {path}"
    with refusing(problem, "Check the path and the format."), mne.use_log_level("error"):
        given = getattr(mne.channels, reader)(path).get_positions() if reader else _in_fif(path)
    yield from given["ch_pos"].items()
    yield from ((key, given[key]) for key in ("nasion", "lpa", "rpa") if given.get(key) is not None)


def _in_fif(path: Path) -> dict[str, Any]:
    """The electrodes of a forward solution, of a recording, or of a saved montage."""
    if "fwd" in path.stem.lower():
        info = mne.read_forward_solution(path)["info"]
        eeg = [info["chs"][row] for row in mne.pick_types(info, eeg=True, exclude=())]
        return {"ch_pos": {channel["ch_name"]: channel["loc"][:3] for channel in eeg}}
    try:
        montage = mne.io.read_info(path).get_montage()
    except ValueError:  # It has no measurement, only the points.
        montage = mne.channels.read_dig_fif(path)
    return dict(montage.get_positions()) if montage else {"ch_pos": {}}


def _xml_entries(path: Path, tag: str) -> Iterator[dict[str, str]]:
    """The fields of each element `tag`. Tags are in lower case, and without their namespace."""
    try:
        root = ElementTree.fromstring(read_text(path).strip())
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not valid XML ({error}). Export it again.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].casefold()
    for element in root.iter(tag):
        yield {child.tag: (child.text or "").strip() for child in element}


def _xml_numbers(fields: dict[str, str], keys: tuple[str, ...], path: Path) -> Array:
    name, values = fields.get("name", ""), [number(fields.get(key.lower(), "")) for key in keys]
    if not name or None in values:
        raise InputError(
            f"{path}: electrode {name!r} needs a Name, and numbers for {', '.join(keys)}."
        )
    return np.array(values)


def _read_captrak(path: Path) -> Entries:
    for fields in _xml_entries(path, "captrakelectrode"):
        yield fields.get("name", ""), _xml_numbers(fields, ("X", "Y", "Z"), path)


def _read_egi(path: Path) -> Entries:
    """EGI's `coordinates.xml`. Electrodes and the reference go by number, as in MNE."""
    for fields in _xml_entries(path, "sensor"):
        if fields.get("type") in ("0", "1"):
            fields["name"] = f"EEG {fields.get('number', ''):0>3}"
        elif not landmark(fields.get("name", "")):
            continue
        yield fields["name"], _xml_numbers(fields, ("x", "y", "z"), path)


def _read_bvef(path: Path) -> Entries:
    for fields in _xml_entries(path, "electrode"):
        theta, phi, radius = _xml_numbers(fields, ("Theta", "Phi", "Radius"), path)
        yield fields["name"], radius * from_angles(theta, phi) if radius else _NOWHERE


_MNE_READERS = {
    ".csd": "read_custom_montage",
    ".dat": "read_dig_dat",
    ".elp": "read_dig_polhemus_isotrak",
    ".fif": "",
    ".hpts": "read_dig_hpts",
}
_READERS: dict[str, Callable[[Path], Entries]] = {
    **dict.fromkeys(_MNE_READERS, _through_mne),
    **dict.fromkeys((*_POLAR, ".ced", ".xyz", ".sph", ".sfp", ".csv", ".tsv", ".txt"), _read_table),
    ".elc": _read_elc,
    ".elp": _read_elp,
    ".bvef": _read_bvef,
    ".bvct": _read_captrak,
    ".xml": _read_egi,
}
