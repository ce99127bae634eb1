"""The settings that every experiment shares, and the list of methods to run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from pydantic_core import to_jsonable_python

from eegbench.core.errors import InputError
from eegbench.core.parameters import bind_parameters, parameter_model
from eegbench.core.records import MethodFacts
from eegbench.core.registry import METHOD_NAME, Method, Registry, inverse_methods
from eegbench.core.schema import Settings, Several, UserPath, spelled

MOST_JOBS = 1024
MOST_METHODS = 500


class RunConfig(Settings):
    """How and where an experiment runs."""

    title: str = ""
    """The report's title, in place of the experiment's own."""
    out: UserPath | None = None
    """The output folder. By default `results/` and the config's name, or else the command's."""
    seed: Annotated[int, Field(ge=0)] = 0
    """All random numbers derive from it and from names, never from the order of work."""
    jobs: Annotated[int, Field(ge=1, le=MOST_JOBS)] | None = None
    """Worker processes; by default, as many as cores and memory allow. It changes no number."""
    timeout: Annotated[float, Field(gt=0)] | None = None
    """Seconds for each fit, without imports and compilation."""
    plugins: Several[UserPath] = ()
    """Python files with methods, measures or simulators. The flag adds to a config's list."""
    scheduler: str | None = None
    """The address of a Dask scheduler that runs the steps."""
    paper: Literal["vega2008", "delorme2007"] | None = None
    """Adds that paper's tables, figures and verdicts to the report."""


SWITCHES = ("time", "rhythm", "tune")
"""The groups of settings that `true` turns on."""


def _file_name(label: str) -> str:
    if not METHOD_NAME.fullmatch(label.lower()):
        raise ValueError(
            f"A label names files, so use up to 64 letters, digits and _ . + -; got {label!r}."
        )
    return label.lower()


def _by_file_name(paths: dict[str, Path]) -> dict[str, Path]:
    lowered = {_file_name(label): path for label, path in paths.items()}
    if len(lowered) < len(paths):
        raise ValueError("Two labels differ only in letter case. Rename one.")
    return lowered


FilesByLabel = Annotated[dict[str, UserPath], AfterValidator(_by_file_name)]


class MethodChoice(Settings, extra="allow"):
    """An entry of `methods`: a name alone, or a name with parameters beside it.

    label: the name in tables, so that one method can run at several settings.
    oracle: parameter values to choose among with knowledge of the truth.
    """

    name: Annotated[str, AfterValidator(str.lower)]
    label: Annotated[str, AfterValidator(lambda label: label and _file_name(label))] = ""
    oracle: dict[str, Several[Any]] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        if isinstance(given, Mapping) and not any(spelled(key, ["name"]) for key in given):
            raise ValueError(
                "Each entry is a name, or has `name` beside its parameters, as in "
                "[mn, {name: enet, share: 0.9}]."
            )
        return {"name": given} if isinstance(given, str) else given

    def parts(self, method: Method[Any, Any]) -> tuple[str, dict[str, Any], dict[str, Any]]:
        """Its label, the method's parameters, and any settings that prepare its data."""
        return self.label or method.name, self.model_extra or {}, {}


def split_names(given: Any) -> Any:
    """`mn, enet` as a list."""
    return given.replace(",", " ").split() if isinstance(given, str) else given


Methods = Annotated[
    Several[MethodChoice], BeforeValidator(split_names), Field(max_length=MOST_METHODS)
]


def named(names: Sequence[str]) -> tuple[MethodChoice, ...]:
    """A default for a `Methods` field."""
    return tuple(MethodChoice.model_construct(name=name) for name in names)


@dataclass(frozen=True)
class Chosen:
    """A method ready to run, as `method.function(input, rng, **parameters)`.

    parameters: validated, with defaults filled in.
    oracle: validated candidate values for some of those parameters; usually empty.
    preparation: settings of the data for this entry alone; usually empty.
    """

    label: str
    method: Method[Any, Any]
    parameters: dict[str, Any]
    oracle: dict[str, tuple[Any, ...]]
    preparation: dict[str, Any] = field(default_factory=dict)


def choose_methods(
    choices: Sequence[MethodChoice],
    registry: Registry[Any],
    defaults: Mapping[str, Any] | None = None,
    folder: Path | None = None,
) -> list[Chosen]:
    """Look up and validate each choice. `defaults` go to the methods that have such parameters.

    folder: where a relative path among the parameters starts.
    """
    chosen = [_choose(it, registry.find(it.name), defaults or {}, folder) for it in choices]
    labels = [entry.label for entry in chosen]
    if repeated := [label for label in labels if labels.count(label) > 1]:
        raise InputError(
            f"methods: {repeated[0]!r} is listed twice. Remove one, or give each its own label, "
            f"as in {{name: {chosen[labels.index(repeated[0])].method.name}, label: second}}."
        )
    return chosen


def blind_methods(choices: Sequence[MethodChoice], rule: str) -> list[Chosen]:
    """Choose inverse methods for real recordings, and refuse any that needs the true sources."""
    methods = choose_methods(choices, inverse_methods, {"rule": rule})
    for entry in methods:
        if entry.oracle or entry.method.train:
            what = "`oracle`" if entry.oracle else "A method that must be trained"
            raise InputError(
                f"methods.{entry.label}: {what} needs the true sources of simulated cases, which "
                "a recording does not have. Remove it."
            )
    return methods


def shown_label(label: str, *, oracle: bool) -> str:
    """An oracle's results must never pass for blind ones, whatever their label."""
    return f"{label}-oracle" if oracle and "oracle" not in label else label


def _choose(
    choice: MethodChoice, method: Method[Any, Any], defaults: Mapping[str, Any], folder: Path | None
) -> Chosen:
    plain, typed, preparation = choice.parts(method)
    label, where = shown_label(plain, oracle=bool(choice.oracle)), f"methods.{plain}"
    accepted = parameter_model(method.function).model_fields
    candidates = {spelled(k, accepted) or k: v for k, v in choice.oracle.items()}
    if empty := [key for key, values in candidates.items() if not values]:
        raise InputError(f"{where}.oracle.{empty[0]}: List the values to choose among.")
    taken = {spelled(key, accepted) for key in (*typed, *candidates)}
    given = {
        **{k: v for k, v in defaults.items() if k in accepted and k not in taken and v is not None},
        **{k: v for k, v in typed.items() if spelled(k, accepted) not in candidates},
        **{key: values[0] for key, values in candidates.items()},
    }

    def bound(**changes: Any) -> dict[str, Any]:
        return bind_parameters(method.function, given | changes, where, folder)

    parameters = bound()
    oracle = {
        key: tuple(bound(**{key: value})[key] for value in values)
        for key, values in candidates.items()
    }
    return Chosen(label, method, parameters, oracle, preparation)


def method_facts(
    entry: Mapping[str, Any], registry: Registry[Any], rule: str | None = None
) -> MethodFacts:
    """What reports say of an entry of `methods`, as `config.yaml` has it.

    rule: the run's, which holds for a method that takes one and has none of its own.
    """
    name, oracle = entry["name"], entry.get("oracle", {})
    label = shown_label(entry.get("label") or name, oracle=bool(oracle))
    given = {key: value for key, value in entry.items() if key not in MethodChoice.model_fields}
    if name not in registry:  # A stored run's plug-in, which is not loaded to draw it.
        return MethodFacts(label, name, "", given, given, oracle)
    method = registry[name]
    defaults = {
        key: to_jsonable_python(info.default, fallback=_listed_or_shown)
        for key, info in parameter_model(method.function).model_fields.items()
        if not info.is_required()
    }
    if rule and "rule" in defaults and "rule" not in oracle:
        given = {"rule": rule} | given
    changed = {k: v for k, v in given.items() if k not in defaults or defaults[k] != v}
    marks = (method.citation, method.inferred, method.control, method.standardised)
    return MethodFacts(label, name, method.summary, given, changed, oracle, *marks)


def _listed_or_shown(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)
