"""The table of training methods. All other code asks it what a method does."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ..._diagnostics import require_one_of
from .._methods.back_search import BackSearch
from .._methods.exact import Exact
from .._methods.gsm import GSM
from .._methods.ngs import NGS
from .._methods.ws_nesyl import WSNeSyL

Loss = Exact | GSM | NGS | WSNeSyL


@dataclass(frozen=True)
class Method:
    """What a value of `--method` does, for a task that adapts its network or its learner to it.

    Attributes:
        name: As `Task.method` holds it.
        sums_worlds: Its loss is the probability of the label, summed over all worlds.
        searches_back: It trains on one world, which back search finds. `--literal` applies to it.
        is_generative: That search starts from a draw of the network.
        repairs: It trains on the most probable world, after changing a few symbols.
        ranks_proofs: It trains on the label's share of the scores, with the task's own loss.
        scores_conclusions: It uses the logits of `reasoned` inputs.
        takes_plr: `--plr` applies to it.
        is_told_symbols: It is a baseline that trains on `Example.symbols`.
        uses_rules: False for a baseline whose network names the answer itself.
    """

    __module__ = "ruleengine.neural"

    name: str
    sums_worlds: bool = False
    searches_back: bool = False
    is_generative: bool = False
    repairs: bool = False
    ranks_proofs: bool = False
    scores_conclusions: bool = True
    takes_plr: bool = False
    is_told_symbols: bool = False
    uses_rules: bool = True
    # From the weight of PLR, the task's search, and whether the task is `literal`.
    _loss: Callable[[float, BackSearch, bool], Loss] = field(
        default=lambda plr, search, literal: Exact(plr), repr=False
    )

    @staticmethod
    def named(name: str) -> "Method":
        """Return the method that `--method` calls so."""
        require_one_of("method", name, METHODS)
        return METHODS[name]


_TABLE = (
    Method("exact", sums_worlds=True, takes_plr=True),
    Method("proofs", ranks_proofs=True),
    Method(
        "ws-nesyl",
        searches_back=True,
        takes_plr=True,
        _loss=lambda plr, search, literal: WSNeSyL(plr, search),
    ),
    Method(
        "gsm",
        searches_back=True,
        is_generative=True,
        _loss=lambda plr, search, literal: GSM(any_length=not literal),
    ),
    Method("ngs", repairs=True, scores_conclusions=False, _loss=lambda plr, search, literal: NGS()),
    Method("deepproblog", sums_worlds=True, scores_conclusions=False),
    Method("end-to-end", uses_rules=False),
    Method("pretrained", is_told_symbols=True),
)
METHODS = {method.name: method for method in _TABLE}
