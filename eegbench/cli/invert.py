"""The flags of `eegbench invert`. Each sets the config key that its destination names."""

import re
from typing import Any

import click

from eegbench.cli import options


class BandCommand(click.Command):
    """`--band` takes one word or two, and a click option only a fixed number."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        edge = r"[\d.]+(?:hz)?"
        pattern = rf"(?i)(--band[\0=]\[?{edge},?)((?:\0(?:hz|to|-))*\0{edge}\]?(?:\0hz)?)(?![^\0])"
        joined = re.sub(pattern, lambda it: it[1] + it[2].replace("\0", " "), "\0".join(args))
        return super().parse_args(ctx, joined.split("\0") if args else [])


@click.command(cls=BandCommand)
@options.common
@options.with_methods
@options.suite
@click.option("--rule", metavar="NAME", help="Choose lambda by gcv, l-curve or discrepancy.")
@click.option(
    "--model-error", metavar="SHARE", help="The signal's power that the head need not explain."
)
@click.option("--tune", flag_value=True, default=None, help="Tune each method on other cases.")
@click.option(
    "--estimates",
    multiple=True,
    metavar="LABEL=FILE",
    help="Score estimates that were computed elsewhere. Repeatable.",
)
@click.option(
    "--event", multiple=True, metavar="NAME", help="The event to average. Repeat it to pool events."
)
@click.option("--contrast", nargs=2, metavar="A B", help="Invert event or condition A less B.")
@click.option("--between", nargs=2, metavar="A B", help="Invert the people of group A less B.")
@click.option(
    "--band", metavar="LOW HIGH|NAME", help="Locate the power in this band: 8 13 (Hz), or alpha."
)
@click.option("--task", multiple=True, metavar="NAME", help="The BIDS task to use.")
@click.option(
    "--latency",
    metavar="SECONDS",
    help="Invert the sample nearest this time.  [default: the largest peak]",
)
@click.option("--window", nargs=2, metavar="START STOP", help="Invert this span's mean (seconds).")
@click.option(
    "--ica",
    type=click.Path(),
    metavar="FILE|DIR",
    help="Remove the components that an -ica.fif excludes.",
)
@options.with_recordings(default_highpass="0.1")
def invert(**flags: Any) -> None:
    """Run inverse methods on simulated or recorded EEG.

    INPUTS is a YAML config, a simulation.h5, or recordings and folders of them; without any, the
    2008 paper's 20 sources are simulated.

    \b
      eegbench invert --suite standard --plugin mine.py --method mine
      eegbench invert rec.set --event square --latency 0.281
      eegbench invert study/ --contrast target standard --window 300ms 500ms
      eegbench invert rest.edf --band alpha
    """
    from eegbench.cli.experiment import run

    run("invert", **flags)
