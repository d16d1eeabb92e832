"""Turns the user's word into an inference, and words refusals from what each one declares."""

from .._diagnostics import Error, RulesError, require_one_of
from .._ground.program import GroundProgram
from .._ground.question import Goals, Question
from .auto import Auto
from .best import Best
from .bounded import BoundedProofs
from .exact import ExactInference
from .fuzzy import Fuzzy
from .proofs import Proofs
from .protocol import Ability, Inference, Settings
from .sample import SampleInference
from .scoring import NegationError
from .top_k import TopK

INFERENCES: dict[str, type[Inference]] = {
    "exact": ExactInference,
    "auto": Auto,
    "sample": SampleInference,
    "fuzzy": Fuzzy,
    "proofs": Proofs,
    "bounded": BoundedProofs,
    "best": Best,
    "top-k": TopK,
}


class UnableError(Error):
    """An inference lacks an ability that `what` needs."""

    def __init__(self, message: str, what: str = "") -> None:
        super().__init__(message)
        self.what = what


def inference_named(name: str, goals: Goals) -> type[Inference]:
    require_one_of("inference", name, INFERENCES)
    if goals.evidence:
        require(
            INFERENCES[name], Ability.EVIDENCE, f"{goals.evidence[0].span.place}: this evidence"
        )
    return INFERENCES[name]


def prepare(
    kind: type[Inference],
    question: Question,
    settings: Settings,
    ground: GroundProgram | None = None,
) -> Inference:
    try:
        return kind.of(question, settings, ground)
    except NegationError as error:
        raise _refusal(kind, Ability.NEGATION, f"{error}, which") from None
    except RulesError as error:
        if not (settings.is_chosen and (overrun := error._overrun)):
            raise
    if overrun.stage == "compiling":
        advice = f"{overrun.advice}, or inference={_listed(_for_every_program())}"
    elif inference := kind.without_grounding(question, settings, overrun):
        inference.warning = kind.warning
        return inference
    else:
        advice = overrun.advice
        if question.shapes:
            advice += ', inference="sample" if each world alone is small'
    raise overrun._replace(advice=advice).error()


def require(kind: type[Inference], ability: Ability, what: str) -> None:
    if ability not in kind.abilities:
        raise _refusal(kind, ability, what)


def name_of(kind: type[Inference]) -> str:
    wanted = kind if kind.is_grounded else SampleInference
    return next(name for name, each in INFERENCES.items() if each is wanted)


def _for_every_program() -> list[str]:
    return [name for name, each in INFERENCES.items() if each.always_answers]


def _listed(names: list[str]) -> str:
    *others, last = (f'"{name}"' for name in names)
    return f"{', '.join(others)} or {last}" if others else last


def _refusal(kind: type[Inference], ability: Ability, what: str) -> Error:
    """Advise what is sure to accept the program, if any such has the ability."""
    if kind.may_be_exact() and ability in ExactInference.abilities:
        cause = f'{what} works with inference="{name_of(kind)}" only where it compiles a circuit'
        advice = 'use smaller inputs, or inference="exact"'
        return Error(f"{cause}, and some samples are estimated; {advice}")
    able = [name for name, each in INFERENCES.items() if ability in each.abilities]
    sure = [name for name in able if name in _for_every_program()]
    advice = _listed(sure) if sure else f"{_listed(able)}, at a size whose circuit compiles"
    cause = f'{what} does not work with inference="{name_of(kind)}"'
    return UnableError(f"{cause}; use inference={advice}", what)
