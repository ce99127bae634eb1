"""What a channel's label says: which electrode it is, and what it was measured against."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Literal

from eegbench.core.errors import InputError, unknown
from eegbench.electrodes.caps import template_positions

Role = Literal["eeg", "eye", "other"]

_OLD_NAMES = {"t3": "T7", "t4": "T8", "t5": "P7", "t6": "P8"}
_SHARED_REFERENCE = re.compile(r"ref\d?|avg?|ave|average|ar|car|le|cms|gnd|org|[am]1[+/]?[am]2")
_NUMBERED = re.compile(r"([a-z])0*(\d+)")
_EYE = re.compile(
    r".*eog.*|.*\beyes?\b.*|[lrvh]eye.*|eye[lrvh\d].*|([lr]oc|(lo|io|so|[hv]eo)[\dlru]?)\b.*"
)
_NOT_EEG = re.compile(
    r".*(ecg|ekg|emg|resp|trig|status|marker|event|annot|photic|spo2|sao2|pleth|pulse|snor|flow"
    r"|gyro|gaze|pupil|accel|battery|counter|timestamp|impedance).*"
    r"|(exg|gsr|eda|erg|plet|ppg|temp|aux|misc|bip|dc|ana|di[ng]?|sti|stim|sync|ttl|mk|acc|chin|leg"
    r"|thor|thorax|chest|abd|abdo|abdomen|hr|ibi|bursts|suppr|audio|mic|photo|diode|light|time|pol"
    r"|sample|packet|cq|etco2|co2|[xyz] dir)(\b|\d|[xyz]$).*"
    # MEG and its helper channels by maker, optodes, and electrodes within the skull.
    r"|(meg|mag|grad|m[lrz][cfopt]|[ar]g|c?hpi|hlc|uppt|u[ad][ad]c|sclk|ias|sys|bio|f?nirs|hb[ort]"
    r"|[si]eeg|ecog|lfp|dbs)(\b|\d).*|.* hb[ort]"
)
_LANDMARKS = {
    "nasion": re.compile(r"(spm|fid)?(nasion|nas|nz)|na"),
    "lpa": re.compile(r"(spm|fid)?(lpa|left(ear|p(re|eri)auricular(point)?)?|lhj)|fidt9"),
    "rpa": re.compile(r"(spm|fid)?(rpa|right(ear|p(re|eri)auricular(point)?)?|rhj)|fidt10"),
}
# A site beside the number of its wire: `12 Cz`, `Ch12_Cz`, `E12 (Cz)`, `Cz [12]`.
_WITH_WIRE = re.compile(
    r"(?i)(?:ch(?:an)?\s*)?\d+[\s_:.-]+(\w+)|[a-z]?\d+\s*[(\[](\w+)[)\]]|(\w+)\s*[(\[][a-z]?\d+[)\]]"
)
# These suffixes say that the channel is no potential.
_DERIVED = re.compile(r"(?i).*(csd|lap|scd).*")
_OPTODES = re.compile(r"(?i)s\d+[ _-]d\d+")  # A source and a detector of light.
_EAR = re.compile(r"[am][12]")
_LONGEST_SITE = 7


@dataclass(frozen=True)
class Label:
    """A label taken apart: `EEG T3-A1` is the electrode `T7` against the reference `a1`.

    electrode: in its standard spelling, if it has one.
    reference: in lower case; empty if none is named, or one that all channels share.
    standard: the electrode is one of the 10-05 system.
    """

    electrode: str
    reference: str
    standard: bool

    @property
    def key(self) -> str:
        """Equal for two labels of one electrode, such as `E007` and `e7`, or `Ch 1` and `1`."""
        squeezed = re.sub(r"[\s_]", "", self.electrode.casefold())
        return re.sub(r"(?<!\d)0+(?=\d)|^(eeg|chan|ch)(?=\d+$)", "", squeezed).lstrip("0")


def parse_labels(labels: Sequence[str]) -> list[Label]:
    """Parse the labels of one cap together: `C3` beside `C17` is a number, not a 10-20 site."""
    return list(_parsed(tuple(labels)))


@lru_cache(16)
def _parsed(labels: tuple[str, ...]) -> list[Label]:
    pairs = [_split(label) for label in without_shared_ends(labels)]
    odd = Counter(
        match[1]
        for name in {electrode.casefold() for electrode, _ in pairs}
        if (match := _NUMBERED.fullmatch(name)) and _standard_name(name) is None
    )
    parsed = []
    for electrode, reference in pairs:
        match = _NUMBERED.fullmatch(electrode.casefold())
        standard = None if match and odd[match[1]] >= 3 else _standard_name(electrode)
        parsed.append(Label(standard or electrode, reference, standard is not None))
    return parsed


def candidates(wanted: Sequence[str], names: Sequence[str]) -> list[list[int]]:
    """For each wanted channel, its rows among `names`: by its very name, or else by its electrode.

    One that names a reference fits no channel that has another.
    """
    by_key = defaultdict(list)
    for row, label in enumerate(parse_labels(names)):
        by_key[label.key].append((row, label.reference))
    return [
        [row for row, it in enumerate(names) if it == name]
        or [row for row, reference in by_key[label.key] if label.reference in ("", reference)]
        for name, label in zip(wanted, parse_labels(wanted), strict=True)
    ]


def rows_of(wanted: Sequence[str], names: Sequence[str], kind: str) -> list[int]:
    """The one row of each wanted channel among `names`."""
    found = candidates(wanted, names)
    for name, rows in zip(wanted, found, strict=True):
        if not rows:
            raise unknown(kind, name, names)
        if len(rows) > 1:
            options = listed([names[row] for row in rows])
            raise InputError(f"The {kind} {name!r} could be any of {options}. Give the full label.")
    return [rows[0] for rows in found]


def without_shared_ends(labels: Sequence[str]) -> list[str]:
    """Drop the prefix and suffix that a recorder put around most of a cap's electrode names."""
    bare = [_unpadded(label) for label in labels]
    strangers = [label for label in bare if not _is_electrode(_split(label)[0])]
    if 2 * len(strangers) <= len(bare):
        return list(labels)
    frames = Counter(frame for label in strangers for frame in _frames(label))
    # Of `EEGFp1`, `EEGFp2` both `EEG` and `EEGF` leave electrodes; the shortest frame is meant.
    best = max(frames, key=lambda frame: (frames[frame], -len("".join(frame))), default=("", ""))
    prefix, suffix = best
    stripped = [label.removeprefix(prefix).removesuffix(suffix) or label for label in bare]
    shared = frames[best] >= 3 and 2 * frames[best] > len(bare) and not _DERIVED.fullmatch(suffix)
    return stripped if shared and len(set(stripped)) == len(set(bare)) else list(labels)


def _frames(label: str) -> set[tuple[str, str]]:
    """Each (prefix, suffix) between which the label holds an electrode."""
    if _OPTODES.match(label):
        return set()
    cuts = [
        (label[:start], label[start:stop], label[stop:])
        for start in range(len(label))
        for stop in range(start + 2, min(start + _LONGEST_SITE, len(label)) + 1)
    ]
    return {
        (before, after)
        for before, name, after in cuts
        if not after[:1].isdigit()
        and (
            _standard_name(name)
            or (_is_electrode(name) and not any(map(str.isalnum, before[-1:] + after[:1])))
        )
    }


def channel_role(label: str) -> Role:
    """What a label alone gives away. Anything that it does not is taken as EEG."""
    words = label.casefold().replace("_", " ").strip().removeprefix("eeg ")
    if _EYE.fullmatch(words):
        return "eye"
    return "other" if _NOT_EEG.fullmatch(words) or _OPTODES.match(words) else "eeg"


def landmark(label: str) -> str | None:
    """`nasion`, `lpa` or `rpa`, if the label is a usual name of one."""
    squeezed = re.sub(r"[\s_.-]", "", label.casefold())
    return next((key for key, names in _LANDMARKS.items() if names.fullmatch(squeezed)), None)


def listed(names: Sequence[str], most: int = 64) -> str:
    """Names for a message."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


@cache
def _spellings() -> dict[str, str]:
    return {name.casefold(): name for name in template_positions()} | _OLD_NAMES


def _standard_name(name: str) -> str | None:
    return _spellings().get(name.casefold())


def _unpadded(label: str) -> str:
    """Without padding or enclosing quotes. A prime stays: `F7'` lies in front of `F7`."""
    return re.sub(r"""^(['"]+)(.*?)(\1)?$""", r"\2", label.strip(" .")).strip(" .") or label


def _split(label: str) -> tuple[str, str]:
    """The electrode and its reference, without the type in front or the padding behind."""
    bare = re.sub(r"(?i)^eeg[\s_:.-]+(?=[a-z])|(?<=\w)[\s_-]+eeg$", "", _unpadded(label))
    match = re.fullmatch(r"([A-Za-z]+\d*h?)\.*\s*[-–:_/ =(]\s*\(?([A-Za-z][\w+/]*)\)?", bare)
    electrode, reference = (match[1], match[2].casefold()) if match else (bare, "")
    site = _standard_name(electrode)
    if site and site == _standard_name(reference) and electrode.casefold() != reference:
        return electrode, ""  # Its old name and its new: `T7/T3`.
    wired = _WITH_WIRE.fullmatch(bare)
    # `C3 (A2)` names a reference, though A2 could be a wire.
    if wired and not _EAR.fullmatch(reference):
        inner = "".join(filter(None, wired.groups()))
        if _standard_name(inner):
            return inner, ""
    if _is_electrode(electrode) and _SHARED_REFERENCE.fullmatch(reference):
        return electrode, ""
    if _is_electrode(electrode) and _is_electrode(reference := reference.removesuffix("ref")):
        return electrode, reference
    return bare, ""


def _is_electrode(name: str) -> bool:
    return bool(_standard_name(name) or _NUMBERED.fullmatch(name.casefold()))
