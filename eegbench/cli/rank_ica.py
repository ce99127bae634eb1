"""The flags of `eegbench rank-ica`. Each sets the config key that its destination names."""

from typing import Any

import click

from eegbench.cli import options


@click.command("rank-ica")
@options.common
@options.with_methods
@click.option("--rounds", metavar="N", help="Rounds of planting; 0 for none.  [default: 4]")
@click.option("--repeats", metavar="N", help="Seeds per stochastic method.  [default: 3]")
@click.option(
    "--unmixing",
    multiple=True,
    metavar="LABEL=FILE",
    help="Also score a matrix from a CSV, -ica.fif or .set file. Repeatable.",
)
@click.option("--export/--no-export", default=None, help="Write each ICA for MNE and EEGLAB.")
@click.option(
    "--remove",
    multiple=True,
    metavar="LABELS",
    help="Export, and write cleaned recordings without these artefacts: any of eye, muscle, "
    "heart, line, channel, other.",
)
@options.with_recordings(default_highpass="1")
def rank_ica(**flags: Any) -> None:
    """Rank decompositions, and recommend one.

    INPUTS are recordings, folders, a BIDS data set or a YAML config; without any, small subjects
    are simulated.

    \b
      eegbench rank-ica recordings/ --method infomax --method jade
      eegbench rank-ica rec.set --method infomax --set sweep.highpass=[0.5,1,2]
      eegbench rank-ica recordings/ --method infomax --remove eye,muscle
    """
    from eegbench.cli.experiment import run

    run("rank-ica", **flags)
