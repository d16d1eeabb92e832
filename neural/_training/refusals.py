"""Refuses a method that cannot serve a task's rules, before training starts."""

from ... import Error, KnowledgeBase
from .._answers import Answers
from .._methods.plr import check_weight


def check_plr(kb: KnowledgeBase, plr: float) -> None:
    try:
        check_weight(plr)
    except Error:
        raise Error(f"expected --plr from 0 up to, but not including, 1, got {plr}") from None
    program = kb._program
    if plr and not any(each.kind == "reasoned" for each in program.inputs.values()):
        raise Error(
            f"--plr compares each conclusion with its premises, but {program.parsed.main.name} has "
            "no `reasoned` input; leave --plr out, or declare a derived predicate as one, such as "
            "`reasoned step(int) -> kin.`"
        )


def check_grounded(answers: Answers, option: str) -> None:
    """`sample` and `auto` can answer without the ground program, which a search goes through."""
    for inference in answers._batch.inferences:
        if overrun := getattr(inference, "overrun", None):
            cause = f"{option} needs the whole ground program, but {overrun.cause}"
            advice = f"raise --max-{overrun.limit}, or use --method exact with no --plr"
            raise Error(f"{overrun.span.place}: {cause}; {advice}, which samples without it")
