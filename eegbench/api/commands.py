"""The commands as Python functions, with the same inputs, settings and files."""

from contextlib import nullcontext
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from eegbench.api.config_file import write_config
from eegbench.api.planning import Plan, plan
from eegbench.api.plugins import plugin_sources
from eegbench.api.reporting import Results, draw
from eegbench.core.checksums import checksum
from eegbench.core.registry import METHODS_OF
from eegbench.engine.outputs import staged
from eegbench.engine.resources import one_blas_thread
from eegbench.engine.run import Run
from eegbench.engine.shortages import shortages_named
from eegbench.experiments.config import method_facts
from eegbench.experiments.provenance import write_provenance


def simulate(*inputs: str | Path, **settings: Any) -> Results:
    """Simulate sources and their voltages: the 2008 paper's 20, unless configured otherwise.

    Parameters
    ----------
    *inputs : str or Path
        At most one YAML config.
    **settings
        Any keys of the config, which override those of the file.

    Returns
    -------
    Results
        The answer, the tables and the folder that holds them.

    Raises
    ------
    InputError
        If an input or a setting is bad. A method that fails is listed in ``Results.failures``.
    """
    return execute(plan("simulate", inputs, settings))


def invert(*inputs: str | Path, **settings: Any) -> Results:
    """Run inverse methods on simulated sources, or on recordings' evoked responses.

    Parameters
    ----------
    *inputs : str or Path
        A ``simulation.h5``, or recordings and folders of them; and at most one YAML config.
    **settings
        Any keys of the config, which override those of the file.

    Returns
    -------
    Results
        The answer, the tables and the folder that holds them.

    Raises
    ------
    InputError
        If an input or a setting is bad. A method that fails is listed in ``Results.failures``.
    """
    return execute(plan("invert", inputs, settings))


def rank_ica(*inputs: str | Path, **settings: Any) -> Results:
    """Rank decompositions on recordings, or on simulated subjects if there are none.

    Parameters
    ----------
    *inputs : str or Path
        Recordings, folders of them, and at most one YAML config.
    **settings
        Any keys of the config, which override those of the file.

    Returns
    -------
    Results
        The answer, the tables and the folder that holds them.

    Raises
    ------
    InputError
        If an input or a setting is bad. A method that fails is listed in ``Results.failures``.
    """
    return execute(plan("rank-ica", inputs, settings))


@shortages_named()
def execute(plan: Plan) -> Results:
    """Nothing in the output folder changes unless the whole run gets to its end."""
    config, experiment = plan.config, plan.experiment
    inputs, identity = list(plan.inputs), list[str]()
    sources = plugin_sources(config.plugins)
    compute = experiment.part(experiment.run)  # It loads the libraries whose threads are limited.
    with (
        one_blas_thread(),
        staged(plan.out, inputs, identity) as folder,
        Run(config.jobs, config.timeout, config.scheduler) as run,
    ):
        write_config(plan.resolved, experiment.command, folder / "config.yaml")
        provenance = compute(config, run, folder)
        if (registry := METHODS_OF.get(experiment.command)) is not None and not provenance.methods:
            entries, rule = plan.resolved["methods"], plan.resolved.get("rule")
            provenance.methods = [method_facts(it, registry, rule) for it in entries]
        for name, source in (sources | run.sources).items():
            provenance.plugins[name] = sha256(source.text).hexdigest()
        inputs += [*map(Path, provenance.inputs), *run.files]
        identity += [checksum(folder / "config.yaml"), *provenance.inputs.values(), *run.identity]
        # Counted now, since figures are drawn by calls too.
        counts: dict[str, Any] = {"computed": run.computed, "reused": run.reused}
        write_provenance(provenance, config.seed, counts, folder / "provenance.json")
        with Run() if config.scheduler else nullcontext(run) as local:
            results = draw(experiment, config, folder, folder, local)
    return replace(results, folder=plan.out, **counts)
