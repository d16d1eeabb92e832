"""Writes the plots, and `report.html`: one file, with no script, that needs no network."""

import base64
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from ...._files import replacing
from ..._training.concepts import spelt
from ..._training.trainer import Trainer
from ..scores import Scores
from . import plots
from .errors import surest_errors
from .finding import Finding
from .gallery import galleries
from .matrices import matrices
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
    trainer: Trainer,
    out: Path,
    scores: Scores,
    metrics: Mapping[str, Any],
    findings: Sequence[Finding],
    failures: list[str],
) -> None:
    certainty, confusions = trainer.learner.certainty.replace("_", " "), matrices(scores)
    commonest = sorted(scores.by_answer, key=lambda each: -each.rows)[:_MOST_ANSWERS]
    parts: dict[str, Any] = {"curve": "", "galleries": [], "errors": []}
    with dispensable("the plots", failures):
        _write(out / "learning_curve.png", curve := plots.learning_curve(metrics, certainty))
        parts["curve"] = base64.b64encode(curve).decode()
        # The concepts say more than the answers, where they are known.
        _write(out / "confusion_matrix.png", plots.confusion_matrix(confusions[:2][-1]))
    with dispensable("the samples of each class", failures):
        parts["galleries"] = galleries(trainer.task, scores.records)
    with dispensable("the list of errors", failures):
        parts["errors"] = surest_errors(trainer, scores)
    splits = {"training": trainer.train, "validation": trainer.validation, "test": trainer.test}
    page = _template().render(
        name=out.resolve().name,
        metrics=metrics,
        scores=scores,
        sizes={name: len(examples) for name, examples in splits.items()},
        certainty=certainty,
        answers=[each for each in scores.by_answer if each in commonest],
        learnt=clipped(trainer.learner.learned_rules(), _MOST_LETTERS_OF_RULES),
        matrices=confusions,
        findings=findings,
        failures=failures,
        **parts,
    )
    _write(out / NAME, page.encode(errors="replace"))


def _write(path: Path, contents: bytes) -> None:
    with replacing(path) as file:
        file.write(contents)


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
