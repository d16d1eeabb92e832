"""Builds docs/api.md from the docstrings: `python tests/support/api_page.py > docs/api.md`."""

import inspect
import re

import ruleengine
import ruleengine.neural
import ruleengine.neural.networks

MADE_FOR_YOU = {
    "Answers",
    "Posterior",
    "KnowledgeBase",
    "Diagnostic",
    "Proof",
    "Change",
    "Difference",
    "Shortcut",
    "Shortcuts",
    "Evaluation",
    "TrainedRun",
    "Task",
    "Error",
    "RulesError",
}


def _prose(thing):
    text = inspect.cleandoc(thing.__doc__ or "")
    text = re.sub(r"\n {8}", " ", text)
    text = re.sub(r"(Args|Attributes):\n", "", text)
    return re.sub(r"(?m)^    (\w+): ", r"- `\1`: ", text)


def _parameters(function):
    kept = [
        p.replace(annotation=p.empty)
        for p in inspect.signature(function).parameters.values()
        if p.name not in ("self", "cls") and not p.name.startswith("_")
    ]
    return str(inspect.Signature(kept)).replace("*unnamed", "*").replace("<factory>", "...")


def _entry(name, thing):
    yield f"### `{name}{'' if name in MADE_FOR_YOU else _parameters(thing)}`\n\n{_prose(thing)}"
    for key, member in vars(thing).items() if inspect.isclass(thing) else ():
        function = getattr(member, "__func__", member)
        is_public = not key.startswith("_") or key == "__call__"
        if (
            is_public
            and (inspect.isfunction(function) or isinstance(member, property))
            and function.__doc__
        ):
            shown = "" if key in ("__call__", "forward") else f".{key}"
            call = "" if isinstance(member, property) else _parameters(function)
            yield f"**`{name.lower()}{shown}{call}`**\n\n{_prose(function)}"


def api_page():
    parts = ["# Python API\n\nThese names are public. Anything that begins with `_` may change."]
    for module in (ruleengine, ruleengine.neural, ruleengine.neural.networks):
        parts.append(f"## `{module.__name__}`")
        names = sorted(
            module.__all__, key=lambda name: (name[0].isupper(), name != "Reasoner", name)
        )
        parts += [part for name in names for part in _entry(name, getattr(module, name))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    print(api_page(), end="")
