"""Loads a run that was trained on a table, as the options of `predict` and `evaluate` say."""

import argparse
from dataclasses import asdict
from typing import Any

from ... import Error, Limits
from ..._plugin.commands import supplied_by
from ..._plugin.messages import printable
from .._runs.run import TrainedRun, table_run
from .options import chosen_device, refuse, refuse_unused_functions
from .tasks import _imported


def run_for_tables(given: argparse.Namespace, saved: dict[str, Any]) -> TrainedRun:
    refuse(given, ["facts"], f"does not apply, since {given.run} holds its own facts")
    own = saved["settings"]["options"].get("network")
    if not own:
        refuse(given, ["network"], f"does not apply, since {given.run} has the default networks")
    elif not given.network:
        advice = printable(f"to import it, add --network {own}")
        raise Error(f"{given.run} has your own network; {advice}")
    network = _imported(given.network, "network") if own else None
    functions, device = supplied_by(given).functions, chosen_device(given)
    run = table_run(given.run, saved, network, functions, device, stated_limits(given))
    refuse_unused_functions(given, run._task.rules)
    return run


def stated_limits(given: argparse.Namespace) -> dict[str, Any]:
    flags = {name: getattr(given, f"max_{name}") for name in asdict(Limits())}
    return {name: value for name, value in flags.items() if value is not None}
