"""The settings of `eegbench rank-ica`, and the line-up that they describe."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from eegbench.core.errors import InputError
from eegbench.core.parameters import parameter_model
from eegbench.core.records import MethodFacts
from eegbench.core.registry import Method, decompositions
from eegbench.core.schema import Settings, Several, UserPath, spelled, validate
from eegbench.experiments.config import (
    MOST_METHODS,
    Chosen,
    FilesByLabel,
    MethodChoice,
    RunConfig,
    choose_methods,
    method_facts,
    split_names,
)
from eegbench.ica import DEFAULT_METHODS
from eegbench.recordings.settings import FileRule, Hertz, Highpass, Preparation, Steps

Origin = Literal["recorded", "simulated", "published"]
Kind = Literal["mixed", "rhythms", "spikes"]
Artefact = Literal["muscle", "eye", "heart", "line", "channel", "other"]
Rank = Annotated[int, Field(ge=2)]
Minutes = Annotated[float, Field(gt=0)]

# The control that is part of every line-up, since the others are read against it.
SPHERING = "sphering"
MOST_REPEATS = 100
MOST_ROUNDS = 100
MOST_SIMULATED_VALUES = 300_000_000
_FEWEST_SAMPLES_PER_CHANNEL = 20
_TAGS = {
    "highpass": "hp{:g}",
    "lowpass": "lp{:g}",
    "notch": "notch{:g}",
    "rank": "rank{}",
    "minutes": "{:g}min",
}
_WITHOUT_RANKING = {"rounds": 0, "repeats": 1, "held_out": False}
_FOR_RECORDINGS = ("task", "session", "unmixing", "export", "remove")
# These name other things in decompositions.h5 and amari.csv.
_RESERVED_LABELS = ("channels", "method")


def _label_list(given: Any) -> Any:
    """`Eye, muscle` as a list, also where a flag was repeated."""
    if isinstance(given, list | tuple) and all(isinstance(it, str) for it in given):
        given = " ".join(given)
    return split_names(given.lower()) if isinstance(given, str) else given


class Group(Settings):
    """Simulated subjects of one kind and size."""

    subjects: Annotated[int, Field(ge=1, le=10_000)] = 2
    """How many subjects."""
    kind: Kind = "mixed"
    """Their sources: `mixed` (brain, eyes, muscles, mains), steady `rhythms`, or `spikes`."""
    channels: Annotated[int, Field(ge=8, le=512)] = 24
    """The number of channels, two of them at the eyes."""
    samples: Annotated[int, Field(ge=500)] = 12_000
    """The length of each recording."""
    sfreq: Annotated[float, Field(ge=64, le=10_000)] = 125.0
    """The sampling rate in Hz."""

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        if self.samples < (needed := _FEWEST_SAMPLES_PER_CHANNEL * self.channels):
            raise ValueError(f"{self.channels} channels need at least {needed:,} samples.")
        if self.channels * self.samples > MOST_SIMULATED_VALUES:
            raise ValueError(
                f"A subject may have {MOST_SIMULATED_VALUES:,} values, and this one would have "
                f"{self.channels * self.samples:,}. Give fewer channels or samples."
            )
        return self


class Subjects(Group):
    """A simulated study."""

    also: Several[Group] = ()
    """Further groups of subjects, each with the keys above and their defaults."""


class Pipeline(Settings):
    """How the data are prepared for one entry's fit. What is left out is as in the whole run."""

    highpass: Highpass | None = None
    """The high-pass in Hz; 0 is off."""
    lowpass: Hertz = None
    """The low-pass in Hz."""
    notch: Hertz = None
    """The mains frequency in Hz, to be filtered out."""
    rank: Rank | None = None
    """The number of principal components to keep."""
    minutes: Minutes | None = None
    """Fit on only the first so many minutes."""


class PipelineSweep(Settings):
    """Values to try for every method, in every combination. `null` is the run's own value."""

    highpass: Several[Highpass | None] = ()
    """High-passes in Hz."""
    lowpass: Several[Hertz] = ()
    """Low-passes in Hz."""
    notch: Several[Hertz] = ()
    """Mains frequencies in Hz, to be filtered out."""
    rank: Several[Rank | None] = ()
    """Numbers of principal components."""
    minutes: Several[Minutes | None] = ()
    """Lengths of data."""


class IcaChoice(MethodChoice):
    """An entry of `methods`, which may also have the keys of a `Pipeline`."""

    def parts(self, method: Method[Any, Any]) -> tuple[str, dict[str, Any], dict[str, Any]]:
        accepted, typed = parameter_model(method.function).model_fields, self.model_extra or {}
        steps = {
            key: value
            for key, value in typed.items()
            if spelled(key, Pipeline.model_fields) and not spelled(key, accepted)
        }
        pipeline = validate(Pipeline, steps, where=f"methods.{self.label or method.name}")
        preparation = pipeline.model_dump(exclude_none=True)
        parameters = {key: value for key, value in typed.items() if key not in steps}
        return self.label or _tagged(method.name, preparation), parameters, preparation


def _default_choices() -> tuple[IcaChoice, ...]:
    return tuple(IcaChoice.model_construct(name=name) for name in DEFAULT_METHODS)


def _with_defaults(choices: tuple[IcaChoice, ...]) -> tuple[IcaChoice, ...]:
    """The name `default` stands for the default methods. They go first, as `screened` expects."""
    others = tuple(it for it in choices if it != IcaChoice(name="default"))
    return choices if others == choices else (*_default_choices(), *others)


class RankConfig(Preparation, RunConfig):
    """The input is `recordings`, or the 2007 authors' `published` matrices, or else simulated."""

    recordings: Several[UserPath] = ()
    """Files, folders and BIDS data sets."""
    task: Several[str] = ()
    """The BIDS tasks to use. By default all, each decomposed apart."""
    session: FileRule | None = None
    """Which files are runs to be joined for one decomposition: `folder`, a regular expression as
    for `person`, or `file` for none. By default, BIDS files that differ only in `run-`."""
    published: UserPath | None = None
    """The folder of the 2007 authors' matrices, to be scored in place of our own fits."""
    simulated: Subjects = Subjects.model_construct()
    """The subjects to simulate, if there is no other input."""
    methods: Annotated[
        Several[IcaChoice],
        BeforeValidator(split_names),
        AfterValidator(_with_defaults),
        Field(max_length=MOST_METHODS),
    ] = _default_choices()
    """Decompositions, each a name or a mapping with its parameters and any of `highpass`,
    `lowpass`, `notch`, `rank` and `minutes` for its fit alone. `default` stands for the default
    methods. Sphering is always added."""
    sweep: PipelineSweep = PipelineSweep.model_construct()
    """Runs every method at every combination of these values."""
    rounds: Annotated[int, Field(ge=0, le=MOST_ROUNDS)] = 4
    """Rounds of planting. With 0, methods are ranked by dipolarity and none is recommended."""
    repeats: Annotated[int, Field(ge=1, le=MOST_REPEATS)] = 3
    """Seeds for each method that draws random numbers."""
    held_out: bool = True
    """Fit each method once more, on half of the data, and score it on the other half."""
    screen: bool = True
    """Spend less on those of the default methods that planting shows to be behind. A list that
    lacks one of them, any further method and one with a changed parameter are never screened."""
    unmixing: FilesByLabel = Field(default_factory=dict)
    """Matrices from elsewhere, by label. `{recording}` in a path stands for each one's name."""
    export: bool = False
    """Write each method's decomposition for MNE and EEGLAB."""
    remove: Annotated[Several[Artefact], BeforeValidator(_label_list)] = ()
    """Export, and also write each recording less these artefacts. With one method there is nothing
    to rank, so `rounds`, `repeats` and `held_out` then default to 0, 1 and false."""

    @property
    def origin(self) -> Origin:
        return "recorded" if self.recordings else "published" if self.published else "simulated"

    @property
    def lists_sphering(self) -> bool:
        return SPHERING in [choice.label or choice.name for choice in self.methods]

    @property
    def common_steps(self) -> Steps:
        """What prepares the signal on which all are scored. Simulated subjects need nothing."""
        return self.steps if self.recordings else Steps(highpass=0)

    @model_validator(mode="after")
    def _one_fit_is_enough_to_clean(self) -> Self:
        rivals = len(self.methods) != 1 or self.unmixing or any(values for _, values in self.sweep)
        if self.recordings and self.remove and not rivals:
            for key in _WITHOUT_RANKING.keys() - self.model_fields_set:
                object.__setattr__(self, key, _WITHOUT_RANKING[key])
        return self

    @model_validator(mode="after")
    def _every_key_applies(self) -> Self:
        """A key that would be ignored is refused, or its effect would be assumed."""
        for_recordings = (*Preparation.model_fields, *_FOR_RECORDINGS)
        unused, why = {
            "recorded": (("published", "simulated"), "recordings are given"),
            "published": (
                ("simulated", "sweep", "rounds", "repeats", "held_out", *for_recordings),
                "`published` matrices come without data",
            ),
            "simulated": (for_recordings, "no recordings are given, so subjects are simulated"),
        }[self.origin]
        fields = type(self).model_fields
        for key in unused:
            if getattr(self, key) != fields[key].get_default(call_default_factory=True):
                raise ValueError(f"{key}: This does not apply, since {why}. Remove it.")
        if not self.methods and not self.unmixing:
            raise ValueError("methods: The list is empty. Name a method, or remove the key.")
        if any(choice.oracle for choice in self.methods):
            raise ValueError("methods: `oracle` applies to inverse methods only. Remove it.")
        entries = len(self.methods) * prod(len(values) or 1 for _, values in self.sweep)
        if entries > MOST_METHODS:
            raise ValueError(
                f"sweep: It makes {entries:,} pipelines, and a run may have {MOST_METHODS}. "
                "Give fewer values or methods."
            )
        return self


def line_up(config: RankConfig) -> tuple[list[Chosen], list[MethodFacts]]:
    """Every method at every combination of the sweep, and what the report says of each."""
    entries = [entry for choice in config.methods for entry in _swept(choice, config)]
    if SPHERING not in [chosen.label for chosen, _ in entries]:
        entries += _swept(
            IcaChoice(name=SPHERING), config.model_copy(update={"sweep": PipelineSweep()})
        )
    labels = [*(chosen.label for chosen, _ in entries), *config.unmixing]
    sphering = entries[labels.index(SPHERING)][1]
    taken = [*_RESERVED_LABELS, *[SPHERING] * bool(sphering.name != SPHERING or sphering.changed)]
    for label in labels:
        if label in taken or labels.count(label) > 1:
            raise InputError(
                f"The label {label!r} is taken. Choose another for the method or matrix."
            )
    return [chosen for chosen, _ in entries], [facts for _, facts in entries]


def screened(config: RankConfig, facts: Sequence[MethodFacts]) -> set[str]:
    """The labels of the entries that the user did not ask for. Others follow the defaults."""
    defaults = facts[: len(DEFAULT_METHODS)]
    if not config.screen or tuple(it.label for it in defaults) != DEFAULT_METHODS:
        return set()
    return {it.label for it in defaults if not (it.changed or it.control)}


def _swept(choice: IcaChoice, config: RankConfig) -> Iterator[tuple[Chosen, MethodFacts]]:
    """An entry's own value is not swept. In a report, preparation is a changed parameter."""
    (chosen,) = choose_methods([choice], decompositions)
    swept = {k: dict.fromkeys(v) for k, v in config.sweep if v and k not in chosen.preparation}
    for values in product(*swept.values()):
        own = {key: it for key, it in zip(swept, values, strict=True) if it is not None}
        label, preparation = _tagged(chosen.label, own), chosen.preparation | own
        validate(Steps, dict(config.common_steps) | preparation, where=f"methods.{label}")
        facts = method_facts(dict(choice) | own | {"label": label}, decompositions)
        # The authors ran the original programs, so none of their matrices is of our definition.
        facts = replace(facts, inferred="") if config.published else facts
        yield replace(chosen, label=label, preparation=preparation), facts


def _tagged(label: str, preparation: dict[str, Any]) -> str:
    """As in `infomax_hp2_rank20`."""
    tags = [tag.format(preparation[key]) for key, tag in _TAGS.items() if key in preparation]
    return "_".join([label, *tags])
