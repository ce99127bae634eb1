"""Flags laid over a config."""

import pytest

from eegbench.api.overrides import overridden
from eegbench.api.planning import EXPERIMENTS, plan
from eegbench.core.errors import InputError
from eegbench.core.schema import Settings


def test_a_switch_and_its_settings_go_together_in_either_order():
    assert overridden({"tune": True}, {"tune.cases": 10}) == {"tune": {"cases": 10}}
    assert overridden({"tune": {"cases": 10}}, {"tune": True}) == {"tune": {"cases": 10}}
    assert overridden({"tune": {"cases": 10}}, {"tune": False}) == {"tune": False}


def test_simulate_makes_the_data_that_invert_would(tmp_path):
    (config := tmp_path / "a.yaml").write_text("paper: vega2008\ninverse_crime: false\n")
    made, inverted = (plan(command, [config], {}).config for command in ("simulate", "invert"))
    assert made.mismatch == inverted.mismatch
    assert made.mismatch.gain_error == 0


@pytest.mark.parametrize("key", ["head", "mismatch", "sweep"])
def test_true_is_refused_for_a_group_that_is_no_switch(key, tmp_path):
    (config := tmp_path / "a.yaml").write_text(f"{key}: {{}}\n")
    with pytest.raises(InputError, match=f"{key}: true is not a valid value"):
        plan("invert", [config], {key: True})


@pytest.mark.parametrize("experiment", EXPERIMENTS, ids=lambda it: it.usage)
def test_the_defaults_are_what_validation_would_make_them(experiment):
    defaults = [field.default for field in experiment.config.model_fields.values()]
    each = [it for default in defaults for it in (default if type(default) is tuple else [default])]
    groups = [it for it in each if isinstance(it, Settings)]
    assert groups or "suite" in experiment.keys
    assert groups == [type(it)(**it.model_dump(exclude_unset=True)) for it in groups]


@pytest.mark.parametrize("command", ["invert", "rank-ica"])
def test_every_key_of_another_experiment_is_named_as_such_or_is_a_plural_away(command):
    own = plan(command, [], {}).experiment.keys
    # The last three choose another experiment.
    for key in (
        {key for it in EXPERIMENTS for key in it.keys}
        - own
        - {"recording", "known_sources", "suite"}
    ):
        near = {f"{key}s", key[:-1]} & own
        expected = f"Did you mean {min(near)!r}" if near else "This is a key of"
        with pytest.raises(InputError, match=expected):
            plan(command, [], {key: 1})
