"""Writes `report.html`: one file, with no script, that needs no network."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from ...._plugin.files import replacing
from ..._training.concepts import spelt
from ..._training.evaluation import Scores
from ..._training.learners import Learner
from ..._training.trainer import Run
from . import charts
from .errors import surest_errors
from .finding import Finding
from .gallery import galleries
from .views import clipped

NAME = "report.html"
_MOST_ANSWERS, _MOST_LETTERS_OF_RULES = 30, 20_000


@contextmanager
def dispensable(what: str, failures: list[str]) -> Iterator[None]:
    """A trained run is worth more than any picture of it, and a task's own code may fail here."""
    try:
        yield
    except Exception as error:
        cause = clipped(f"{type(error).__name__}: {error}".partition("\n")[0], 300)
        failures.append(f"could not make {what} ({cause})")
        warnings.warn(f"{failures[-1]}; the run itself is saved", stacklevel=1)


def write_report(
    run: Run,
    scores: Scores,
    metrics: Mapping[str, Any],
    findings: Sequence[Finding],
    failures: list[str],
) -> None:
    certainty = run.learner.certainty.replace("_", " ")
    commonest = sorted(scores.by_answer, key=lambda each: -each.rows)[:_MOST_ANSWERS]
    parts: dict[str, Any] = {"galleries": [], "errors": [], "learnt": ""}
    with dispensable("the samples of each class", failures):
        parts["galleries"] = galleries(run)
    with dispensable("the list of errors", failures):
        parts["errors"] = surest_errors(run, scores)
    if isinstance(run.learner, Learner):
        parts["learnt"] = clipped(run.learner.learned_rules(), _MOST_LETTERS_OF_RULES)
    page = _template().render(
        name=run.out.resolve().name,
        metrics=metrics,
        scores=scores,
        sizes={
            "training": len(run.train),
            "validation": len(run.validation),
            "test": len(run.test),
        },
        certainty=certainty,
        answers=[each for each in scores.by_answer if each in commonest],
        curves=charts.curves(metrics, certainty),
        matrices=charts.matrices(run.learner, scores),
        findings=findings,
        failures=failures,
        **parts,
    )
    with replacing(run.out / NAME) as file:
        file.write(page.encode(errors="replace"))


@cache
def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "percent": lambda share: "–" if share is None else f"{share:.1%}",
        "grouped": "{:,}".format,
        "chance": "{:.2f}".format,
        "spelt": lambda value: clipped(spelt(value)),
        "clipped": clipped,
    }
    return templates.get_template(NAME)
