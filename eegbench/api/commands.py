"""The commands as Python functions, with the same inputs, settings and files."""

from pathlib import Path
from typing import Any

from eegbench.api.planning import plan
from eegbench.api.results import Results
from eegbench.api.running import execute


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
