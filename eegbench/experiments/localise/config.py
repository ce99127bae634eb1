"""The configs of `simulate`, and of `invert` on simulated sources."""

import re
from contextlib import suppress
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    NonNegativeInt,
    PositiveInt,
    Tag,
    model_validator,
)

from eegbench.core.errors import InputError, unknown
from eegbench.core.hdf5 import open_result
from eegbench.core.schema import Settings, Several, UserPath, canonical_key, spelled
from eegbench.experiments.config import SWITCHES, FilesByLabel, Methods, RunConfig, named
from eegbench.experiments.heads import HeadSettings
from eegbench.experiments.localise.simulation import Simulation
from eegbench.inverse import PAPER_METHODS
from eegbench.inverse.selection import Rule
from eegbench.inverse.sensors import ModelError
from eegbench.recordings.settings import Band, ChannelNames, Montage
from eegbench.simulation.courses import Waveform
from eegbench.simulation.noise import NoiseColour

Number = TypeVar("Number", int, float)

MOST_CASES = 50_000
MOST_SOURCES = 20
DEFAULT_MODEL_ERROR = 0.03
TIME_METHODS = ("eloreta", "sloreta", "mxne", "enet-auto", "lcmv", "rap-music", "champagne")
RHYTHM_METHODS = ("dipole-auto", "dics", "eloreta", "sloreta", "champagne")

_PAPER_EXTENT_MM = 10.0
_NO_CHANGE = {"off_grid": False, "skull_factor": 1, "scalp_factor": 1, "electrode_shift_mm": 0}
_ONE_PLAIN_HEAD: dict[str, Any] = {"gain_error": 0, "heads": 1}


def span(given: Number | tuple[Number, ...]) -> tuple[Number, Number]:
    """The ends of a range, or one value twice."""
    return (given[0], given[-1]) if isinstance(given, tuple) else (given, given)


def level_name(level: float | str | Path) -> str:
    """A sweep's level as the tables show it."""
    if isinstance(level, Path):
        return level.name
    return level if isinstance(level, str) else f"{level:.5g}"


def _from_decibels(given: Any) -> Any:
    decibels = isinstance(given, str) and re.fullmatch(r"(.*)db\s*", given, re.IGNORECASE)
    if not decibels:
        return given
    try:
        return 10 ** (float(decibels[1].replace("−", "-")) / 20)
    except (ValueError, OverflowError):
        raise ValueError(f"Give a ratio such as 30, or `30 dB`; got {given!r}.") from None


def _usable_snr(ratio: float) -> float:
    if not 1e-3 <= ratio <= 1e6:
        raise ValueError(f"Give a ratio from 0.001 to 1e6, or -60 dB to 120 dB; got {ratio:g}.")
    return ratio


def _without_mm(given: Any) -> Any:
    return given.lower().strip().removesuffix("mm").strip() if isinstance(given, str) else given


def _ordered(ends: tuple[float, ...]) -> tuple[float, ...]:
    if len(ends) not in (1, 2) or ends[0] > ends[-1]:
        raise ValueError("Give one value, or a range as [lowest, highest]. Lists go in `sweep`.")
    return ends


def _colour_or_file(given: Any) -> Any:
    if isinstance(given, str) and given not in get_args(NoiseColour) and not Path(given).suffix:
        raise ValueError(f"{unknown('noise', given, get_args(NoiseColour))} Or give a recording.")
    return given


def _form(given: Any) -> str:
    return "range" if isinstance(given, list | tuple) else "one"


OneOrRange = Annotated[
    Annotated[Number, Tag("one")]
    | Annotated[tuple[Number, ...], AfterValidator(_ordered), Tag("range")],
    Discriminator(_form),
]
Snr = Annotated[float, BeforeValidator(_from_decibels), AfterValidator(_usable_snr)]
Millimetres = Annotated[float, Field(ge=0, le=200), BeforeValidator(_without_mm)]
RangeMm = Annotated[Several[Millimetres], AfterValidator(_ordered)]
SourceCount = Annotated[int, Field(ge=1, le=MOST_SOURCES)]
Factor = Annotated[float, Field(ge=0.01, le=100)]
Correlation = Annotated[float, Field(ge=0, le=1)]
Noise = Annotated[NoiseColour | UserPath, BeforeValidator(_colour_or_file)]


class RandomSources(Settings):
    """Sources at random places. Each case draws its values from the ranges.

    Any other key is a parameter of the simulator that `kind` names.
    """

    model_config = ConfigDict(extra="allow")

    kind: str = "gaussian"
    """`gaussian`, `flat`, `strip`, or a source simulator that is plugged in."""
    cases: PositiveInt = 100
    """The number of cases; in a sweep, at each level."""
    n_sources: OneOrRange[SourceCount] = 1
    """Sources in a case: a number, or a range that the cases go through in turn."""
    extent_mm: RangeMm = (2.0, 15.0)
    """A Gaussian's sigma or a flat patch's radius: one value, or a range to draw from uniformly.
    0 is a single point. With `time` each source draws its own; otherwise a case's share one."""
    strength: Annotated[Several[Factor], AfterValidator(_ordered)] | None = None
    """A range for a factor on each source's density. One under half the strongest is no peak."""
    depth_mm: RangeMm | None = None
    """A range of depths, or one depth to within half a grid step. By default, anywhere."""
    separation_mm: Millimetres = 40.0
    """The least distance between the sources of a case."""
    orientation: Literal["random", "radial"] = "random"
    """One random direction for each source, or radial. A fixed head uses its normals."""
    mirrored: bool = False
    """With two sources: the second lies within 10 mm of the first one's mirror image."""


class Mismatch(Settings):
    """How the head that makes the data differs from the one that the methods get."""

    head: HeadSettings | None = None
    """Another head for the data, such as `bem` against spheres. By default, the same model."""
    off_grid: bool = True
    """Move each source point to a random place in its own cell."""
    skull_factor: OneOrRange[Factor] = 2.0
    """Multiplies the skull's conductivity: one value, or a range that the heads spread over."""
    scalp_factor: Factor = 1.25
    """Multiplies the scalp's conductivity."""
    electrode_shift_mm: Annotated[Millimetres, Field(le=50)] = 5.0
    """The RMS of each electrode's random step along the scalp."""
    gain_error: Annotated[float, Field(ge=0, le=1)] = 0.05
    """The standard deviation of each channel's gain about 1."""
    heads: Annotated[int, Field(ge=1, le=100)] = 5
    """True heads, each with its own electrodes, gains and skull. The cases take them in turn."""
    crime_pairs: NonNegativeInt = 50
    """Cases that also run with the inverse crime, to show its worth to each method."""

    @model_validator(mode="after")
    def _no_idle_setting(self) -> Self:
        for key, same in (_NO_CHANGE | _ONE_PLAIN_HEAD).items() if self.is_file else ():
            if getattr(self, key) not in (same, type(self).model_fields[key].default):
                raise ValueError(f"A second forward file is used as it is. Leave out `{key}`.")
        return self

    @property
    def is_file(self) -> bool:
        return bool(self.head and self.head.file)

    @property
    def is_default(self) -> bool:
        return self in (Mismatch(), Mismatch(**_ONE_PLAIN_HEAD))

    def changes(self, head: HeadSettings) -> bool:
        """Whether the true head differs at all from this one."""
        changed = any(getattr(self, key) != same for key, same in _NO_CHANGE.items())
        adjusted = not self.is_file and (changed or self.gain_error > 0)
        return adjusted or self.head not in (None, head)


class Time(Settings):
    """Time courses for the sources, and a baseline of noise alone before them."""

    samples: Annotated[int, Field(ge=3, le=100_000)] = 100
    """The length of a case."""
    sfreq: Annotated[float, Field(ge=1, le=100_000)] = 250.0
    """Samples per second."""
    correlation: Correlation = 0.5
    """Between the courses of any two sources of a case, exactly."""
    waveform: Waveform = "mixed"
    """`evoked`, `oscillation`, `pink`, or `mixed` for a draw among them."""
    baseline: Annotated[int, Field(ge=2, le=100_000)] | None = None
    """The baseline's samples. By default, as many as a case has, and at least 100."""
    noise_slope: Annotated[float, Field(ge=0, le=4)] | None = None
    """Drawn noise falls as 1/f to this power. By default 0 for `white`, and otherwise 1."""

    @property
    def n_baseline(self) -> int:
        return self.baseline or max(self.samples, 100)


class Rhythm(Settings):
    """Sources of a rhythm whose power changes between two conditions, beside steady ones."""

    band: Band = (8.0, 13.0)
    """In Hz, or a name such as `alpha`."""
    change: Factor = 0.4
    """The sources' power in the condition, over that in the control."""
    steady: Annotated[int, Field(ge=0, le=MOST_SOURCES)] = 1
    """Further sources in the band, which do not change and are no part of the truth."""
    steady_strength: Factor = 2.0
    """The RMS of each at the scalp, over that of the changing sources in the control."""
    trials: Annotated[int, Field(ge=5, le=200)] = 30
    """Trials of 2 s in each condition."""

    @model_validator(mode="after")
    def _changes(self) -> Self:
        if self.change == 1:
            raise ValueError("A `change` of 1 leaves nothing to locate. Give a ratio such as 0.4.")
        return self


class Sweep(Settings):
    """Factors to vary, while the others keep their values."""

    snr: Several[Snr] = ()
    """Signal-to-noise ratios."""
    channels: Several[Annotated[int, Field(ge=3)]] = ()
    """Numbers of channels. A smaller cap is an evenly spread part of every larger one."""
    depth_mm: Several[Millimetres] = ()
    """Depths of the sources."""
    extent_mm: Several[Millimetres] = ()
    """Extents of the sources."""
    n_sources: Several[SourceCount] = ()
    """Numbers of sources in a case."""
    noise: Several[Noise] = ()
    """Kinds of noise."""
    correlation: Several[Correlation] = ()
    """Correlations between the sources' time courses."""
    cross: bool = False
    """Run every combination of the levels. Otherwise one factor varies at a time."""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        for factor, levels in self.factors.items():
            if len(set(map(level_name, levels))) < len(levels):
                raise ValueError(f"A value of `{factor}` is listed twice. Keep one.")
        return self

    @property
    def factors(self) -> dict[str, tuple[Any, ...]]:
        return {factor: levels for factor, levels in self if factor != "cross" and levels}

    @property
    def conditions(self) -> list[dict[str, Any]]:
        """The levels of each condition by factor; without a sweep, one with none."""
        factors = self.factors
        if self.cross or not factors:
            return [dict(zip(factors, each, strict=True)) for each in product(*factors.values())]
        return [{factor: level} for factor, levels in factors.items() for level in levels]


class Design(Settings):
    """What is simulated. The defaults are the design of Vega-Hernández et al. (2008)."""

    head: HeadSettings = HeadSettings.model_construct()
    """The forward model that the methods get."""
    montage: Montage | None = None
    """A montage's name or an electrode file. By default, the 10-05 template."""
    channels: ChannelNames = ()
    """The electrodes to use: by default those of 10-20, or all of a montage or forward file."""
    sources: Literal["paper"] | RandomSources = "paper"
    """`paper`, `random`, or the settings of random sources. A sweep implies `random`."""
    paper_extent_mm: Millimetres = _PAPER_EXTENT_MM
    """The sigma of the paper's sources. Its 10 mm, read as a full width, is 4.247."""
    snr: OneOrRange[Snr] = 30.0
    """Signal RMS over noise RMS, exact in each case, or a range. `30 dB` is a ratio of 31.6."""
    noise: Noise = "white"
    """`white`, `correlated` between near electrodes, the `brain`'s background, or a recording."""
    time: Time | None = None
    """Time courses for the cases: `true`, or its settings. Without it, a case is one instant."""
    rhythm: Rhythm | None = None
    """Cases of band power in two conditions: `true`, or its settings. `snr` is then the band's."""
    inverse_crime: bool | None = None
    """Whether the methods' own head makes the data. By default, only for `paper`."""
    mismatch: Mismatch = Mismatch.model_construct()
    """How the true head differs from the methods'."""
    sweep: Sweep = Sweep.model_construct()
    """Factors to vary."""

    @classmethod
    def _expanded(cls, given: dict[str, Any]) -> dict[str, Any]:
        """`true` and `random` stand for a group of settings at their defaults."""
        for key in SWITCHES:
            if isinstance(given.get(key), bool):
                given[key] = {} if given[key] else None
        sources = given.get("sources", "random" if given.get("sweep") else "paper")
        if canonical_key(sources) == "random":
            given["sources"] = {}
        elif canonical_key(sources) != "paper" and not isinstance(sources, dict | RandomSources):
            raise ValueError(
                f"sources: Give `paper`, `random` or {{cases: 100, ...}}; got {sources!r}."
            )
        return as_in_the_paper(given)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        swept = bool(self.sweep.factors)
        if self.sources == "paper" and swept:
            raise ValueError("sweep: A sweep needs random sources. Write `sources: random`.")
        if self.sources != "paper" and self.paper_extent_mm != _PAPER_EXTENT_MM:
            raise ValueError("paper_extent_mm: For random sources, set `sources.extent_mm`.")
        if self.commits_crime and not self.mismatch.is_default:
            raise ValueError("mismatch: This applies only with `inverse_crime: false`. Add that.")
        if not self.mismatch.changes(self.head):
            raise ValueError(
                "mismatch: This leaves the true head the same as the methods', which is the "
                "inverse crime. Change something, or replace it with `inverse_crime: true`."
            )
        if self.drawn.mirrored and set(self.sweep.n_sources or span(self.drawn.n_sources)) != {2}:
            raise ValueError("sources.mirrored: This makes a pair. Set `n_sources: 2`.")
        if len(self.channels) in (1, 2):
            raise ValueError(
                "channels: List at least 3 electrodes by name. For a number of channels, set "
                "`montage` or `sweep.channels`."
            )
        if self.head.file and self.montage:
            raise ValueError("montage: A forward file has its own electrodes. Leave this out.")
        if self.mismatch.head and bool(self.mismatch.head.file) != bool(self.head.file):
            raise ValueError(
                "mismatch.head: The two heads must share a frame. Give two forward files of one "
                "subject, or two template heads."
            )
        if self.n_cases > MOST_CASES:
            raise ValueError(
                f"This makes {self.n_cases:,} cases, and a run stores every method's map of each, "
                f"so it takes at most {MOST_CASES:,}. Lower `sources.cases` or split the sweep."
            )
        return self

    @model_validator(mode="after")
    def _room_in_time(self) -> Self:
        if self.time and self.rhythm:
            raise ValueError("rhythm: A rhythm's cases have no time courses. Leave out `time`.")
        if self.sweep.correlation and not self.time:
            raise ValueError("sweep.correlation: Only time courses correlate. Add `time: true`.")
        if self.time and self.time.samples < (needed := self.most_sources + 2):
            raise ValueError(f"time.samples: This many sources need {needed} samples or more.")
        return self

    @property
    def drawn(self) -> RandomSources:
        """Its random sources, or else as many and of the same kind as the paper's."""
        if isinstance(self.sources, RandomSources):
            return self.sources
        return RandomSources(cases=20, extent_mm=(self.paper_extent_mm,), orientation="radial")

    @property
    def n_cases(self) -> int:
        sizes = [len(levels) for levels in self.sweep.factors.values()]
        return self.drawn.cases * (prod(sizes) if self.sweep.cross else sum(sizes) or 1)

    @property
    def n_heads(self) -> int:
        return 1 if self.commits_crime or self.mismatch.is_file else self.mismatch.heads

    @property
    def noises(self) -> list[NoiseColour | Path]:
        return list(dict.fromkeys(it.get("noise", self.noise) for it in self.sweep.conditions))

    @property
    def most_sources(self) -> int:
        """The most that a case has."""
        return int(max(self.sweep.n_sources or span(self.drawn.n_sources)))

    @property
    def commits_crime(self) -> bool:
        """Whether one head makes the data and inverts them: by default, for the paper alone."""
        return self.sources == "paper" if self.inverse_crime is None else self.inverse_crime


class Tuning(Settings):
    """Every method tries as many settings on held-out cases, and keeps its best by `measure`."""

    cases: Annotated[int, Field(ge=1, le=MOST_CASES)] = 30
    """The held-out cases, over all levels of a sweep."""
    settings: Annotated[int, Field(ge=2, le=1000)] = 8
    """Settings for each method, its own among them."""
    among: dict[str, dict[str, Annotated[Several[Any], Field(min_length=1)]]] = Field({})
    """Values to try, by method and parameter, beside or in place of those that a method names."""


def as_in_the_paper(given: dict[Any, Any]) -> dict[str, Any]:
    """Settings with a `paper` get one wrong head: the 2008 study knows of no errors in gains."""
    key = spelled("mismatch", given) or "mismatch"
    if not given.get(spelled("paper", given)) or not isinstance(own := given.get(key, {}), dict):
        return given
    return given | {key: own | {k: v for k, v in _ONE_PLAIN_HEAD.items() if not spelled(k, own)}}


class SimulateConfig(Design, RunConfig):
    """The settings of `eegbench simulate`."""


class InvertConfig(SimulateConfig):
    """The settings of `eegbench invert` on simulated sources."""

    simulation_file: UserPath | None = None
    """A `simulation.h5` to use in place of the keys that describe a simulation."""
    methods: Methods = named(PAPER_METHODS)
    """Names, or mappings of `name`, `label`, `oracle` and the method's parameters. By default the
    paper's eight, and with `time` or `rhythm` some of today's."""
    estimates: FilesByLabel = Field({})
    """Estimates computed elsewhere, as a file (.npy, .npz, .mat, .h5) for each label."""
    rule: Rule | None = None
    """The rule for lambda, for every method that has a `rule` and does not set it."""
    model_error: ModelError | None = None
    """The share of the signal's power that the head is not trusted to explain. By default 0.03,
    but 0 with the inverse crime or a `paper`."""
    whiten: bool | None = None
    """Whiten by the baseline or, without one, by the noise's true covariance. By default, only
    by a baseline."""
    measure: str = "error_mm"
    """The measure that ranks the methods, and guides tuning and oracles. Where a case has
    several sources the default is `emd_mm`, since `error_mm` then mostly counts missed peaks."""
    tune: Tuning | None = None
    """Choose every method's settings on other cases than those scored: `true`, or its settings."""
    training_cases: Annotated[int, Field(ge=1, le=MOST_CASES)] = 1000
    """Held-out cases for the methods that learn."""
    keep_courses: NonNegativeInt = 1
    """The first cases, whose estimates are kept whole over time and, on a cortex, as .stc files."""

    @classmethod
    def _expanded(cls, given: dict[str, Any]) -> dict[str, Any]:
        given = super()._expanded(given)
        for key, methods in (("time", TIME_METHODS), ("rhythm", RHYTHM_METHODS)):
            if given.get(key) is not None:
                given.setdefault("methods", methods)
        return given

    @model_validator(mode="after")
    def _one_simulation(self) -> Self:
        for key, field in Design.model_fields.items() if self.simulation_file else ():
            value = getattr(self, key)
            if not (value.is_default if isinstance(value, Mismatch) else value == field.default):
                raise ValueError(
                    f"{key}: {self.simulation_file and self.simulation_file.name} is already "
                    "simulated. Leave out this setting, or the file."
                )
        return self

    @model_validator(mode="after")
    def _default_measure(self) -> Self:
        if "measure" in self.model_fields_set:
            return self
        most = self.most_sources
        if self.simulation_file:
            # The run says what is wrong with a file, and one made by hand need not count sources.
            with (
                suppress(InputError, OSError, KeyError, TypeError, ValueError),
                open_result(self.simulation_file, "simulation") as file,
            ):
                most = int(max(file["cases/n_sources"][()]))
        return self.model_copy(update={"measure": "emd_mm"}) if most > 1 else self

    def whitens(self, simulation: Simulation) -> bool:
        return simulation.baseline is not None if self.whiten is None else self.whiten
