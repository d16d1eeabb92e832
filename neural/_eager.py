"""Keeps `torch.compile` from tracing into the engine, and refuses what needs one whole graph."""

import functools
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch
from torch.compiler import is_compiling

from .. import Error

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class _NotOneGraphError(Error, AssertionError):
    """The compiler passes an AssertionError on as it is, and wraps any other in one of its own."""


def _call(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


_untraced: list[Callable[..., Any]] = []
# What the compiler has set to look at each new frame; None or False while it is not active.
_frame_hook = getattr(torch._C._dynamo.eval_frame, "get_eval_frame_callback", lambda: True)
_is_tracing = torch._C._is_tracing


def _meet_the_compiler() -> None:
    """This runs while tracing. Importing the compiler any sooner would take a second."""
    tracer = sys.modules.get("torch._dynamo.symbolic_convert")
    running = getattr(getattr(tracer, "tls", None), "current_tx", None)
    if getattr(torch.compiler, "is_exporting", bool)() or getattr(running, "one_graph", False):
        raise _NotOneGraphError(
            "a Reasoner runs outside the graph, so `torch.export` and `fullgraph=True` cannot hold "
            "it; apply them to the network alone"
        )
    if not _untraced:
        _untraced.append(torch.compiler.disable(_call))


_meet_the_compiler._dynamo_marked_constant = True  # type: ignore[attr-defined]


def eager(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if is_compiling():
            _meet_the_compiler()
        elif _is_tracing():
            raise Error(
                "a Reasoner runs outside the graph, so `torch.jit.trace` would keep this input's "
                "values for ever; apply it to the network alone"
            )
        # The compiler may run this frame untraced and still trace those below it.
        elif not (_untraced and _frame_hook()):
            return function(*args, **kwargs)
        result: Result = _untraced[0](function, *args, **kwargs)
        return result

    # The compiler keeps its guards by code object, so each function needs its own.
    wrapper: Any = call
    wrapper.__code__ = wrapper.__code__.replace(co_name=function.__name__)
    return call
