"""Brings the checkpoint of an earlier release to today's form."""

from typing import Any

VERSION = 4
# Up to version 2, a picture with more bits was cut to 8, whatever the other pictures held.
_LEVELS_OF_8_BITS = {
    "16 or 32 bits": (0.0, 65_280.0),
    "floating-point values": (0.0, 255.0),
    "16 bits for each colour": (0.0, 255.0),
}


def upgraded_checkpoint(contents: dict[str, Any]) -> dict[str, Any]:
    """What an earlier version did not record is None, and is not checked."""
    if contents["version"] < 3:
        contents = _to_version_3(contents)
    if contents["version"] < 4:
        contents = _to_version_4(contents)
    if _has_numbered_people(contents):
        contents = contents | {"retired": {"network": "story"}}
    return contents


def _has_numbered_people(contents: dict[str, Any]) -> bool:
    """Today `kinship` trains its default method on a table, whose reader has other pairs."""
    settings, is_known = contents["settings"], contents["table"] or contents.get("retired")
    return (settings["task"], settings["method"]) == ("kinship", "proofs") and not is_known


def _is_on_a_table(contents: dict[str, Any]) -> bool:
    return bool(contents["settings"]["task"].lower().endswith(".rules"))


def _to_version_3(contents: dict[str, Any]) -> dict[str, Any]:
    task = dict(contents.get("task", {}))
    upgraded = contents | {"limits": {}, "fingerprint": None, "rules": None, "task": task}
    if _is_on_a_table(contents):
        upgraded["rules"] = task.pop("rules")
        task["feeds"] = {name: (*feed, None) for name, feed in task["feeds"].items()}
        # Columns were numbered from 0.
        task |= {"header": [f"{name.casefold()}_0" for name in task["feeds"]], "files": None}
    return upgraded | {"retired": _how_a_text_run_began(contents)}


def _how_a_text_run_began(contents: dict[str, Any]) -> dict[str, Any]:
    """Take the options that are gone out of the settings of a built-in task on text.

    0.2 went on with a run that 0.1 began, and noted that in the option `release`.
    """
    settings = contents["settings"]
    options = settings["options"]
    if settings["task"] not in ("kinship", "temporal"):
        return {}
    if (settings["method"], options.get("input")) == ("exact", "story"):
        settings["method"] = "proofs"
    options.pop("aid", None)
    return {
        "release": options.pop("release", "0.1" if contents["version"] == 1 else "0.2"),
        "learns_rules": options.pop("rules", None) == "learned",
    }


def _retired_network(settings: dict[str, Any], began: dict[str, Any] | None) -> str | None:
    """Name the run's network in `neural/_retired`, if a new run would get another."""
    task, method = settings["task"], settings["method"]
    if not began:
        return None
    if began["learns_rules"]:
        return "learned story"
    if method in ("proofs", "end-to-end") or (task, method) == ("temporal", "exact"):
        return None
    if began["release"] == "0.2" and method in ("ws-nesyl", "gsm"):
        return "questioned walker" if (task, method) == ("kinship", "gsm") else None
    return "writer" if method == "gsm" else "chain"


def _to_version_4(contents: dict[str, Any]) -> dict[str, Any]:
    """How a table is read left `task`, and each feed's tuple became named fields and habits."""
    if not _is_on_a_table(contents):
        network = _retired_network(contents["settings"], contents.get("retired"))
        retired = network and {"network": network}
        return contents | {"table": None, "retired": retired, "finder": _finder(contents)}
    task, habits = contents["task"], dict[str, str]()
    for name, feed in task["feeds"].items():
        habits |= {f"{name}/{number}": habit for number, habit in _habits(feed).items()}
    table = {
        "label": task.get("label"),
        "header": list(task["header"]),
        "habits": habits,
        "has_set_labels": False,
        "finder": {"listed": (), "ordinary": _vocabulary(contents)},
        "feeds": {name: _named_fields(feed) for name, feed in task["feeds"].items()},
    }
    return contents | {"table": table, "task": {"files": task["files"], "functions": None}}


def _finder(contents: dict[str, Any]) -> dict[str, Any] | None:
    is_of_people = contents["settings"]["task"] == "kinship"
    return {"listed": (), "ordinary": _vocabulary(contents)} if is_of_people else None


def _vocabulary(contents: dict[str, Any]) -> tuple[str, ...]:
    """The words that an encoder of stories kept. They stood outside the brackets."""
    kept = (own for key, own in contents["weights"].items() if key.endswith("encoder._extra_state"))
    return tuple(word for own in kept if isinstance(own, list) for word in own)


def _habits(feed: tuple[Any, ...]) -> dict[int, str]:
    match feed:
        case ("given number", habit):
            return {0: habit}
        case ("facts", entries) | ("columns", _, _, entries, _):
            return {number: entry[1] for number, entry in enumerate(entries) if len(entry) == 2}
    return {}


def _named_fields(feed: tuple[Any, ...]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    match feed:
        case ("picture", shape, is_whole, levels):
            levels = _LEVELS_OF_8_BITS if levels is None else levels
            fields = {"is_whole": is_whole, "cell_shape": tuple(shape), "levels": levels}
        case ("text" | "features", shape, is_whole, _):
            fields = {"is_whole": is_whole, "cell_shape": tuple(shape)}
        case ("story", _, is_whole, window):
            fields = {"is_whole": is_whole, "window": window}
        case ("facts", entries):
            fields = {"types": [found for found, _ in entries]}
        case ("columns", _, is_whole, entries, scaling):
            columns = list(map(_named_fields, entries))
            fields = {"is_whole": is_whole, "columns": columns, "scaling": scaling}
        case ("number" | "date" | "category", _):
            fields = {"is_flag": False}
    return {"kind": feed[0], **fields}
