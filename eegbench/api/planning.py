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
from eegbench.core.registry import METHODS_OF
from eegbench.core.schema import canonical_key, validate
from eegbench.experiments.config import RunConfig

Command = Literal["simulate", "invert", "rank-ica"]

# These say where a run takes place, and change none of its numbers.
_PLACE_KEYS = {"out", "jobs", "scheduler"}
# The keys that choose another experiment than the command's first, and its package.
_CHOSEN_BY = {"recording": "evoked", "known_sources": "known", "suite": "suite"}


@dataclass(frozen=True)
class Experiment:
    """One kind of run of a command. Its parts go by name, so that a run imports only its own.

    apart: what sets it apart from the command's others.
    package: in `experiments`. Its module `config` has the class `settings`.
    run, page: the functions that write a run's folder, and that read it for the report.
    study: the module in `papers` whose `sections` set the results beside a paper's.
    """

    command: Command
    apart: str
    package: str
    settings: str
    run: str = "run:run"
    page: str = "page:page"
    study: str = ""

    def part(self, name: str) -> Any:
        return resolve_name(f"eegbench.experiments.{self.package}.{name}")

    @property
    def config(self) -> Any:
        return self.part(f"config:{self.settings}")

    @property
    def usage(self) -> str:
        return f"`eegbench {self.command}` {self.apart}".strip()

    @property
    def keys(self) -> set[str]:
        return set(self.config.model_fields)


EXPERIMENTS = (
    Experiment(
        "simulate", "", "localise", "SimulateConfig", "run:write_cases", "simulation_page:page"
    ),
    Experiment(
        "invert", "on simulated sources", "localise", "InvertConfig", study="vega2008.simulated"
    ),
    Experiment("invert", "on a recording", "evoked", "EvokedConfig", study="vega2008.n1"),
    Experiment("invert", "on known sources", "known", "KnownConfig"),
    Experiment(
        "simulate", "on a suite", "suite", "SuiteCasesConfig", "run:write_cases", "page:cases_page"
    ),
    Experiment("invert", "on a suite", "suite", "SuiteConfig"),
    Experiment("rank-ica", "", "rank_ica", "RankConfig", study="delorme2007.comparison"),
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
    overrides, registry = dict(overrides), METHODS_OF.get(command)
    if "methods" in overrides and registry is not None:
        overrides["methods"] = by_name(overrides["methods"], registry)
    # These wait until the defaults and the plug-ins have made the list that they step into.
    steps = {k: overrides.pop(k) for k in [*overrides] if canonical_key(k).startswith("methods.")}
    settings = overridden(settings, {**_input_settings(command, data), **overrides})

    experiment = _experiment(command, settings)
    _refuse_foreign_keys(experiment, [*settings, *(["methods"] if steps else [])])
    folder = files[0].absolute().parent if files else None
    config = validate(experiment.config, settings, folder=folder)
    if config.paper and not experiment.study.startswith(config.paper):
        raise InputError(f"paper: {config.paper} is not a study of `eegbench {command}`.")
    load_plugins(config.plugins)

    def with_methods(methods: Mapping[str, Any]) -> Any:
        others = {key: value for key, value in settings.items() if canonical_key(key) != "methods"}
        return validate(experiment.config, {**others, **methods}, folder=folder)

    resolved = config.model_dump(mode="json", exclude=_PLACE_KEYS | {"methods"})
    if registry is not None:
        joining = _joining(config.plugins, in_file, overrides, folder)
        entries = with_newcomers(config.methods, joining, registry)
        config = with_methods(overridden({"methods": entries}, steps))
        if overrides.get("rule"):
            refuse_idle_rule(config, registry)
        resolved["methods"] = resolved_methods(config, registry, folder)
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
    if not os.path.lexists(path) and any(str(path) in it for it in METHODS_OF.values()):
        raise InputError(f"{path} is a method, not a file. Write --method {path}.")


def _simulation_part(settings: dict[str, Any]) -> dict[str, Any]:
    """An `invert` config also describes a simulation."""
    from eegbench.experiments.localise.config import InvertConfig, SimulateConfig, as_in_the_paper

    unused = {*InvertConfig.model_fields} - {*SimulateConfig.model_fields, "simulation_file"}
    unused.add("paper")
    if unused.isdisjoint(map(canonical_key, settings)):
        return settings
    settings = as_in_the_paper(settings)
    # Its title and folder are those of the inversion, whose results must not be replaced.
    unused |= {"title", "out"}
    if settings.get("simulation_file") is None:  # A stored config has every key.
        unused.add("simulation_file")
    return {key: value for key, value in settings.items() if canonical_key(key) not in unused}


def _experiment(command: Command, settings: Mapping[str, Any]) -> Experiment:
    first, *others = (it for it in EXPERIMENTS if it.command == command)
    chosen = [_CHOSEN_BY[key] for key in map(canonical_key, settings) if key in _CHOSEN_BY]
    return next((it for it in reversed(others) if it.package in chosen), first)


def _refuse_foreign_keys(experiment: Experiment, keys: Iterable[str]) -> None:
    """A key of another experiment is no typo, and the nearest spelling would mislead."""
    for typed in keys:
        if (key := canonical_key(typed)) in experiment.keys:
            continue
        if homes := [it.usage for it in EXPERIMENTS if it.command in METHODS_OF and key in it.keys]:
            raise InputError(
                f"{key}: This is a key of {homes[0]}, not of {experiment.usage}. "
                "Remove it, or change the command."
            )
