"""Turns the user's word into an inference, and words refusals from what each one declares."""

from .._circuit.proofs import NegationError
from .._diagnostics import Error, RulesError, require_one_of
from .._ground.program import GroundProgram
from .._ground.question import Goals, Question
from .best import Best
from .exact import Exact
from .proofs import Proofs
from .protocol import Ability, Inference, Settings
from .top_k import TopK

INFERENCES: dict[str, type[Inference]] = {
    "exact": Exact,
    "proofs": Proofs,
    "best": Best,
    "top-k": TopK,
}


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
        return kind(question, settings, ground)
    except NegationError as error:
        raise _refusal(kind, Ability.NEGATION, f"{error}, which") from None
    except RulesError as error:
        if error._overrun is None or error._overrun.stage != "compiling":
            raise
        advice = f'{error._overrun.advice}, `inference="top-k"` or `"proofs"`'
        raise error._overrun._replace(advice=advice).error() from None


def require(kind: type[Inference], ability: Ability, what: str) -> None:
    if ability not in kind.abilities:
        raise _refusal(kind, ability, what)


def _refusal(kind: type[Inference], ability: Ability, what: str) -> Error:
    [name] = [name for name, each in INFERENCES.items() if each is kind]
    able = " or ".join(f'"{n}"' for n, each in INFERENCES.items() if ability in each.abilities)
    return Error(f'{what} does not work with inference="{name}"; use inference={able}')
