"""From a command, its inputs and its settings to a validated experiment."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal

from eegbench.api.lineup import by_name, refuse_idle_rule, resolved_methods, with_newcomers
from eegbench.api.migration import migrated_config
from eegbench.api.overrides import overridden
from eegbench.api.plugins import load_plugins
from eegbench.core.errors import InputError
from eegbench.core.folders import expanded
from eegbench.core.registry import Registry, decompositions, inverse_methods
from eegbench.core.schema import canonical_key, validate
from eegbench.experiments.config import RunConfig

Command = Literal["simulate", "invert", "rank-ica"]

# These say where a run takes place, and change none of its numbers.
_PLACE_KEYS = {"out", "jobs", "scheduler"}


@dataclass(frozen=True)
class Experiment:
    """The parts of an experiment, by name, so that a run imports only its own."""

    command: Command
    usage: str
    config: str
    run: str
    page: str
    registry: Registry[Any] | None = None
    paper: str | None = None

    def part(self, which: Literal["config", "run", "page"]) -> Any:
        return resolve_name(f"eegbench.{getattr(self, which)}")

    @property
    def keys(self) -> set[str]:
        return set(self.part("config").model_fields)


SIMULATE = Experiment(
    "simulate",
    "`eegbench simulate`",
    "experiments.localise.config:SimulateConfig",
    "experiments.localise.simulate:run",
    "experiments.localise.simulation_page:page",
)
INVERT_SIMULATED = Experiment(
    "invert",
    "`eegbench invert` on simulated sources",
    "experiments.localise.config:InvertConfig",
    "experiments.localise.run:run",
    "experiments.localise.page:page",
    inverse_methods,
    "vega2008",
)
INVERT_RECORDING = Experiment(
    "invert",
    "`eegbench invert` on a recording",
    "experiments.evoked.config:EvokedConfig",
    "experiments.evoked.run:run",
    "experiments.evoked.page:page",
    inverse_methods,
    "vega2008",
)
INVERT_KNOWN = Experiment(
    "invert",
    "`eegbench invert` on known sources",
    "experiments.known.config:KnownConfig",
    "experiments.known.run:run",
    "experiments.known.page:page",
    inverse_methods,
)
SIMULATE_SUITE = Experiment(
    "simulate",
    "`eegbench simulate --suite`",
    "experiments.suite.config:SuiteCasesConfig",
    "experiments.suite.run:write_cases",
    "experiments.suite.page:cases_page",
)
INVERT_SUITE = Experiment(
    "invert",
    "`eegbench invert --suite`",
    "experiments.suite.config:SuiteConfig",
    "experiments.suite.run:run",
    "experiments.suite.page:page",
    inverse_methods,
)
RANK_ICA = Experiment(
    "rank-ica",
    "`eegbench rank-ica`",
    "experiments.rank_ica.config:RankConfig",
    "experiments.rank_ica.run:run",
    "experiments.rank_ica.page:page",
    decompositions,
    "delorme2007",
)
EXPERIMENTS = (
    SIMULATE,
    INVERT_SIMULATED,
    INVERT_RECORDING,
    INVERT_KNOWN,
    SIMULATE_SUITE,
    INVERT_SUITE,
    RANK_ICA,
)


@dataclass(frozen=True)
class Plan:
    """`resolved` is the config as plain data with every default filled in, to be stored."""

    experiment: Experiment
    config: Any
    resolved: dict[str, Any]
    out: Path
    inputs: tuple[Path, ...]


def plan(command: Command, inputs: Sequence[str | Path], overrides: Mapping[str, Any]) -> Plan:
    """Check everything that can be checked before any work is done."""
    paths = list(_paths(inputs))
    files = [path for path in paths if path.suffix.lower() in (".yaml", ".yml")]
    if len(files) > 1:
        raise InputError(f"{files[0]} and {files[1]} are both configs. Give one.")
    data = [path for path in paths if path not in files]
    settings = migrated_config(files[0]) if files else {}
    if command == "simulate":
        settings = _simulation_part(settings)
    in_file = {canonical_key(key): value for key, value in settings.items()}
    overrides = dict(overrides)
    if "methods" in overrides:
        registry = decompositions if command == "rank-ica" else inverse_methods
        overrides["methods"] = by_name(overrides["methods"], registry)
    # These wait until the defaults and the plug-ins have made the list that they step into.
    steps = {k: overrides.pop(k) for k in [*overrides] if canonical_key(k).startswith("methods.")}
    settings = overridden(settings, {**_input_settings(command, data), **overrides})

    experiment = _experiment(command, settings)
    _refuse_foreign_keys(experiment, [*settings, *(["methods"] if steps else [])])
    folder = files[0].absolute().parent if files else None
    config = validate(experiment.part("config"), settings, folder=folder)
    if config.paper not in (None, experiment.paper):
        raise InputError(f"paper: {config.paper} is not a study of `eegbench {command}`.")
    load_plugins(config.plugins)

    def with_methods(methods: Mapping[str, Any]) -> Any:
        others = {key: value for key, value in settings.items() if canonical_key(key) != "methods"}
        return validate(experiment.part("config"), {**others, **methods}, folder=folder)

    resolved = config.model_dump(mode="json", exclude=_PLACE_KEYS | {"methods"})
    if experiment.registry is not None:
        joining = _joining(config.plugins, in_file, overrides, folder)
        entries = with_newcomers(config.methods, joining, experiment.registry)
        config = with_methods(overridden({"methods": entries}, steps))
        if overrides.get("rule"):
            refuse_idle_rule(config, experiment.registry)
        resolved["methods"] = resolved_methods(config, experiment.registry, folder)
        # The run takes its methods as written, so that `config.yaml` cannot mean anything else.
        config = with_methods({"methods": resolved["methods"]})
    out = config.out or _default_out(command, files)
    return Plan(experiment, config, resolved, out, tuple(path.absolute() for path in paths))


def _joining(
    plugins: Sequence[Path],
    in_file: Mapping[str, Any],
    overrides: Mapping[str, Any],
    folder: Path | None,
) -> list[Path]:
    """A plug-in joins the run, unless the methods were chosen with it in view."""
    if "methods" in map(canonical_key, overrides):
        return []
    if "methods" not in in_file:
        return list(plugins)
    own = validate(RunConfig, {"plugins": in_file.get("plugins", ())}, folder=folder).plugins
    return [path for path in plugins if path not in own]


def _default_out(command: Command, configs: Sequence[Path]) -> Path:
    """Named after the config, unless that is an earlier run's `config.yaml`."""
    named = configs and command != "simulate" and configs[0].stem != "config"
    return Path("results", configs[0].stem if named else command).absolute()


def _paths(inputs: Iterable[Any]) -> Iterator[Path]:
    for given in inputs:
        if isinstance(given, str | os.PathLike):
            yield expanded(Path(given))
        elif isinstance(given, list | tuple | Iterator):
            yield from _paths(given)
        elif given is not None:
            raise InputError(
                f"An input is the path of a file, not a {type(given).__name__}. Save data to a "
                "file first, and give settings as keywords."
            )


def _input_settings(command: Command, data: list[Path]) -> dict[str, Any]:
    if not data:
        return {}
    for path in data:
        _refuse_stray(path)
    if command == "rank-ica":
        return {"recordings": data}
    if command == "simulate":
        raise InputError(f"{data[0]} is not a config. Give a .yaml file, or nothing.")
    stored = [path for path in data if path.suffix.lower() in (".h5", ".hdf5")]
    if stored and len(data) > 1:
        raise InputError(f"`invert` takes a simulation alone; got {data[0]} and {data[1]}.")
    return {"simulation_file" if stored else "recording": data[0] if len(data) == 1 else data}


def _refuse_stray(path: Path) -> None:
    """What lost its flag would be taken for a recording, and the message would mislead."""
    if path.suffix.lower() == ".py":
        raise InputError(f"{path} is Python code. To add its methods, write --plugin {path}.")
    if not os.path.lexists(path) and (str(path) in inverse_methods or str(path) in decompositions):
        raise InputError(f"{path} is a method, not a file. Write --method {path}.")


def _simulation_part(settings: dict[str, Any]) -> dict[str, Any]:
    """An `invert` config also describes a simulation."""
    from eegbench.experiments.localise.config import as_in_the_paper

    unused = INVERT_SIMULATED.keys - SIMULATE.keys - {"simulation_file"} | {"paper"}
    if unused.isdisjoint(map(canonical_key, settings)):
        return settings
    settings = as_in_the_paper(settings)
    # Its title and folder are those of the inversion, whose results must not be replaced.
    unused |= {"title", "out"}
    if settings.get("simulation_file") is None:  # A stored config has every key.
        unused.add("simulation_file")
    return {key: value for key, value in settings.items() if canonical_key(key) not in unused}


def _experiment(command: Command, settings: Mapping[str, Any]) -> Experiment:
    keys = set(map(canonical_key, settings))
    if "suite" in keys and command != "rank-ica":
        return SIMULATE_SUITE if command == "simulate" else INVERT_SUITE
    if command == "invert":
        if "known_sources" in keys:
            return INVERT_KNOWN
        return INVERT_RECORDING if "recording" in keys else INVERT_SIMULATED
    return SIMULATE if command == "simulate" else RANK_ICA


def _refuse_foreign_keys(experiment: Experiment, keys: Iterable[str]) -> None:
    """A key of another experiment is no typo, and the nearest spelling would mislead."""
    for typed in keys:
        if (key := canonical_key(typed)) in experiment.keys:
            continue
        if homes := [it.usage for it in EXPERIMENTS if it.registry is not None and key in it.keys]:
            raise InputError(
                f"{key}: This is a key of {homes[0]}, not of {experiment.usage}. "
                "Remove it, or change the command."
            )
