"""A run from start to finish: compute, report, publish."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from eegbench.api.config_file import write_config
from eegbench.api.planning import Plan
from eegbench.core.checksums import checksum
from eegbench.engine.outputs import staged
from eegbench.engine.run import Run
from eegbench.engine.shortages import shortages_named
from eegbench.experiments.config import method_facts
from eegbench.experiments.provenance import write_provenance

if TYPE_CHECKING:
    from eegbench.api.results import Results


@shortages_named()
def execute(plan: Plan, host: Run | None = None) -> "Results":
    """Nothing in the output folder changes unless the whole run gets to its end."""
    config, experiment = plan.config, plan.experiment
    inputs, identity = list(plan.inputs), list[str]()
    with (
        # More threads would fight the workers, and change the last bits that make cache keys.
        threadpool_limits(1),
        staged(plan.out, inputs, identity) as folder,
        Run(config.jobs, config.timeout, config.scheduler, host) as run,
    ):
        if experiment.registry is not None:
            run.expect(repr(plan.resolved))
        # Only now, so that a worker starts while these load.
        from eegbench.api.reporting import draw
        from eegbench.report.pictures import get_ready

        run.meanwhile(get_ready)
        write_config(plan.resolved, experiment.command, folder / "config.yaml")
        provenance = experiment.part("run")(config, run, folder)
        if (registry := experiment.registry) is not None and not provenance.methods:
            entries, rule = plan.resolved["methods"], plan.resolved.get("rule")
            provenance.methods = [method_facts(it, registry, rule) for it in entries]
        inputs += [*map(Path, provenance.inputs), *run.files]
        identity += [checksum(folder / "config.yaml"), *provenance.inputs.values(), *run.identity]
        # Counted now, since figures are cells too.
        computed, reused = run.computed, run.reused
        cells = {"computed": computed, "reused": reused}
        write_provenance(provenance, config.seed, cells, folder / "provenance.json")
        results = draw(experiment, config, folder, folder, None if config.scheduler else run)
    return replace(results, folder=plan.out, computed=computed, reused=reused)


@shortages_named()
def execute_all(plans: Sequence[Plan]) -> list["Results"]:
    """Side by side on the same workers, so that one's last cells and report leave none idle."""
    for plan in plans:  # Imported here, and not by several threads at once.
        plan.experiment.part("run")
        plan.experiment.part("page")
    with threadpool_limits(1), Run(plans[0].config.jobs) as host:
        done = dict(host.each(lambda i: (i, execute(plans[i], host)), range(len(plans))))
    return [done[index] for index in range(len(plans))]
