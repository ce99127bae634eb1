"""Writes docs/reference/settings.md from the config models: `python -m tests.settings_page`."""

import ast
import inspect
from itertools import pairwise
from pathlib import Path

import yaml
from pydantic_core import to_jsonable_python

from eegbench.api.planning import EXPERIMENTS
from eegbench.cli.main import main
from eegbench.core.schema import Settings, leaves_of
from eegbench.experiments.config import MethodChoice, RunConfig
from eegbench.experiments.heads import HeadSettings
from eegbench.recordings.settings import Preparation

PAGE = Path(__file__).parents[1] / "docs/reference/settings.md"
INTRODUCTION = """# Settings

Every key of a config, with its flag if it has one. `--set KEY=VALUE` reaches any of them, and the
Python API takes them as keywords. [Configs](runs.md#configs) has the syntax, and
`eegbench methods NAME` a method's own parameters. `make docs` writes this page from the code.
"""
SHARED = {RunConfig: "Every command", Preparation: "Reading recordings", HeadSettings: "Heads"}


def meanings(model):
    """The docstring under each field, by name."""
    found = {}
    for base in reversed([it for it in model.__mro__ if issubclass(it, Settings)]):
        for field, text in pairwise(ast.parse(inspect.getsource(base)).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr):
                found[field.target.id] = " ".join(text.value.value.split())
    return found


def flags():
    options = [option for command in main.commands.values() for option in command.params]
    return {it.name: max(it.opts, key=len) for it in options if it.opts[0].startswith("-")}


def shown_default(field):
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    if isinstance(default, Settings) or default in (None, (), "", {}):
        return ""
    if isinstance(default, tuple) and isinstance(default[0], MethodChoice):
        return ", ".join(f"`{choice.name}`" for choice in default)
    text = yaml.safe_dump(to_jsonable_python(default), default_flow_style=True, width=1000)
    return f"`{text.removesuffix('...' + chr(10)).strip()}`"


def rows(model, prefix, listed):
    """`listed`: the models whose keys stand above, and are repeated only with another default."""
    texts = meanings(model)
    for name, field in model.model_fields.items():
        bases = [base for base in listed if issubclass(model, base) and name in base.model_fields]
        if any(shown_default(base.model_fields[name]) == shown_default(field) for base in bases):
            continue
        assert name in texts, f"{model.__name__}.{name} needs a docstring under it"
        flag = f"`{flags()[name]}`" if not prefix and name in flags() else ""
        yield f"| `{prefix}{name}` | {flag} | {shown_default(field)} | {texts[name]} |"
        for inner in dict.fromkeys(leaves_of(field.annotation)):
            nested = inspect.isclass(inner) and issubclass(inner, Settings)
            if nested and not issubclass(inner, (HeadSettings, MethodChoice)):
                yield from rows(inner, f"{prefix}{name}.", [])


def page():
    titles = SHARED | {it.config: it.usage for it in EXPERIMENTS}
    parts, listed, seen = [INTRODUCTION], [], set()
    for model, title in titles.items():
        every = list(rows(model, "head." if model is HeadSettings else "", listed))
        table = [row for row in every if row not in seen]
        heading = [f"## {title}", ""]
        if above := [titles[base] for base in listed if issubclass(model, base)]:
            heading += [f"Also the keys of: {'; '.join(above)}.", ""]
        if repeated := [row.split()[1] for row in every if row in seen]:
            heading += [f"As above: {', '.join(repeated)}.", ""]
        seen.update(table)
        parts.append(
            "\n".join(
                [*heading, "| Key | Flag | Default | Meaning |", "|---|---|---|---|", *table, ""]
            )
        )
        listed.append(model)
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
