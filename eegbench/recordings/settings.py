"""The config keys that say how a recording is read and prepared."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)

from eegbench.core.schema import Settings, Several, UserPath
from eegbench.electrodes.montages import frame_file, is_montage_name
from eegbench.recordings.repairs.units import unit_symbol

BANDS = {
    "delta": (1, 4),
    "theta": (4, 8),
    "alpha": (8, 13),
    "mu": (8, 13),
    "beta": (13, 30),
    "gamma": (30, 45),
}

_LOWEST_HIGHPASS_HZ = 0.01


def _name_or_path(montage: Any, info: ValidationInfo) -> str:
    if isinstance(montage, str | int) and is_montage_name(str(montage)):
        return str(montage)
    return str(TypeAdapter(UserPath).validate_python(montage, context=info.context))


def _without_hertz(value: Any) -> Any:
    return value.lower().strip().removesuffix("hz").strip() if isinstance(value, str) else value


def _hertz_or_off(value: Any) -> Any:
    value = _without_hertz(value)
    return None if value in (0, "0", "none") else value


def _band_edges(given: Any) -> Any:
    """From a name, two numbers, or a text such as `8-13 Hz`."""
    text = " ".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
    if (text := text.lower().strip()) in BANDS:
        return BANDS[text]
    edge = r"(\d*\.?\d+)\s*(?:hz)?"
    found = re.fullmatch(rf"[\[(]?\s*{edge}(?:\s*(?:to|[-–−,:])\s*|\s+){edge}\s*[\])]?", text)
    if not found or not 0 < float(found[1]) < float(found[2]):
        raise ValueError(
            "Give a lower and a higher frequency above 0 Hz, as in `8 13`, or one of "
            f"{', '.join(BANDS)}; got {given!r:.80}."
        )
    return found.groups()


def _any_base(value: Any) -> Any:
    return int(value, 0) if re.fullmatch(r"0x[\da-f]+|0b[01]+", str(value).lower()) else value


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(
            f"Give `folder` or a regular expression; {text!r} is none: {error}."
        ) from None
    return text


def _usable_highpass(hertz: float) -> float:
    if hertz != 0 and hertz < _LOWEST_HIGHPASS_HZ:
        raise ValueError(f"Give {_LOWEST_HIGHPASS_HZ} Hz or more, or 0 for none; got {hertz:g}.")
    return hertz


def _as_list(names: Any) -> Any:
    if isinstance(names, str | int):
        return [name for name in str(names).split(",") if name.strip()]
    return () if names is None else names


Montage = Annotated[str, BeforeValidator(_name_or_path), Field(min_length=1)]
"""The name of a built-in montage, or the absolute path of an electrode file."""

Highpass = Annotated[float, BeforeValidator(_without_hertz), AfterValidator(_usable_highpass)]
Hertz = Annotated[Annotated[float, Field(ge=1)] | None, BeforeValidator(_hertz_or_off)]
Band = Annotated[tuple[float, float], BeforeValidator(_band_edges)]
Unit = Annotated[
    Literal["V", "mV", "uV", "nV"], BeforeValidator(lambda text: unit_symbol(str(text)) or text)
]
FileRule = Annotated[str, Field(min_length=1), AfterValidator(_pattern)]
ChannelNames = Annotated[tuple[str, ...], BeforeValidator(_as_list)]


class Loading(Settings):
    """How a file is read. A channel is given by name, or by its number from 1."""

    montage: Montage | None = None
    """A montage's name or an electrode file, used in place of the recording's own positions."""
    unit: Unit | None = None
    """The unit of the numbers stored in the file, where its header is wrong or silent."""
    eye_channels: ChannelNames = ()
    """Eye channels, beyond those that their name or type gives away."""
    bad_channels: ChannelNames = ()
    """Channels to leave out, beyond those marked in the file."""
    bad_spans: Several[str] | None = None
    """The annotations that mark unusable spans, by name or tag.
    By default, `BAD_blink` and the like."""
    trigger_mask: Annotated[
        Annotated[int, Field(gt=0, lt=1 << 32)] | None, BeforeValidator(_any_base)
    ] = None
    """The bits of a trigger channel that make its codes, such as 255.
    By default, held bits are told from codes where that is unambiguous."""
    data_format: Literal["int16", "int32"] | None = None
    """The samples of a Neuroscan `.cnt` file whose header does not show their size."""
    person: FileRule | None = None
    """Which recordings are one person's: `folder`, or a regular expression that finds the person
    in a file's name, as `S\\d+` does in `S01R03.edf`. By default, BIDS's `sub-`."""

    @property
    def electrode_files(self) -> list[Path]:
        """The montage, if it is a file, and any file that states its axes."""
        if not self.montage or is_montage_name(self.montage):
            return []
        return [path for path in (Path(self.montage), frame_file(Path(self.montage))) if path]


class Filtering(Settings):
    """What is done to a loaded recording, whether it is decomposed or cut into trials."""

    highpass: Highpass = 1.0
    """The high-pass in Hz; 0 is off."""
    lowpass: Hertz = None
    """The low-pass in Hz. By default there is none."""
    notch: Hertz = None
    """The mains frequency in Hz, to be filtered out with its harmonics. By default it stays."""
    rank: Annotated[int, Field(ge=2)] | None = None
    """The number of dimensions to keep. By default it is measured."""

    @model_validator(mode="after")
    def _leaves_a_band(self) -> Self:
        if self.lowpass and self.lowpass <= self.highpass:
            raise ValueError(
                f"A low-pass at {self.lowpass:g} Hz after a high-pass at {self.highpass:g} Hz "
                "leaves nothing. `lowpass` is the band's upper edge: raise it, or swap the two."
            )
        return self

    @property
    def steps(self) -> "Steps":
        """These keys alone, so that the rest of a config stays out of a cache key."""
        return Steps.model_construct(**{key: it for key, it in self if key in Steps.model_fields})


class Steps(Filtering):
    """What is done to a loaded recording before it is decomposed."""

    remove_epoch_means: bool = False
    """Subtract each channel's mean from each epoch or continuous piece before a decomposition."""
    reference: ChannelNames = ()
    """`average`, or the channels whose mean becomes the EEG's reference. By default, the file's."""
    resample: Hertz = None
    """A lower sampling rate in Hz. A recording that is no faster stays as it is."""
    minutes: Annotated[float, Field(gt=0)] | None = None
    """Use only this many minutes, from the first usable sample on."""


class Epoching(Filtering, Loading):
    """How recordings are read and filtered before trials are cut."""


class Preparation(Steps, Loading):
    """How recordings are read and prepared for a decomposition."""
