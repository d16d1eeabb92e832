"""Loading rules, and the knowledge base that holds them."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._core.program import NOTHING, Program, Supplied
from ._declared import DeclaredInput, DeclaredOutput, declared_inputs, declared_outputs
from ._diagnostics import Error, RulesError, did_you_mean, require_one_of
from ._ground.grounder import collector_paused, ground
from ._ground.program import FALSE, GroundProgram
from ._ground.question import Goals, Question
from ._limits import Limits, or_default
from ._lower.checker import check_program
from ._lower.refilling import Refiller
from ._problog.reader import ProbLogFile, is_problog
from ._proof_tree import Proof
from ._queries.asking import Asking, parsed_atom, variables_in
from ._queries.certain import as_column, has_many_certain
from ._queries.results import (
    CertainResults,
    QueryOptions,
    Result,
    require_possible_evidence,
    results,
    settled,
)
from ._queries.rows import QueryRows, python_rows, rows_of
from ._source import Source
from ._storage import pickles
from ._syntax.imports import (
    Parsed,
    open_source,
    parse_with_imports,
    refuse_oversized,
)
from ._tables.changes import changed_tables
from ._values import Value, show_atom, to_python

if TYPE_CHECKING:
    from ._calls.preparing import Preparer


class KnowledgeBase:
    """Checked rules, with all that they import. Made by `load` and `loads`."""

    __module__ = "ruleengine"
    _template: Program | None = None  # the same rules without rows, whose plans these use

    def __init__(
        self, parsed: Parsed, _problog: ProbLogFile | None = None, _supplied: Supplied = NOTHING
    ) -> None:
        # Of a `.pl` file, the program holds only the networks' declarations.
        self._problog = _problog
        with collector_paused():
            self._program, errors = check_program(parsed, _supplied)
        if errors:
            raise RulesError(errors)
        for name in _supplied.facts.keys() - self._program.tables.keys():
            advice = did_you_mean(name, self._program.facts, f"declare it, as in `facts {name}/2.`")
            raise Error(f"{parsed.main.name} has no `facts` called `{name}`{advice}")

    def query(
        self,
        *atoms: str,
        limits: Limits | None = None,
        inference: str = "exact",
        draws: int = 1024,
        seed: int = 0,
        **values: Any,
    ) -> dict[str, float]:
        """Return the probability of each atom given the evidence; with none, of the file's queries.

        An atom with variables, such as `path(a, X)`, stands for each instance that can hold.

        Args:
            inference: As for a `Reasoner`. `"fuzzy"`, `"proofs"` and `"bounded"` give a score
                instead of the probability, and `"best"` and `"top-k"` a lower bound. Those five
                refuse evidence.
            draws: The number of worlds that `"sample"` and `"auto"` draw. They draw more if few
                meet the evidence.
            seed: Decides those worlds.
            values: A value for a variable, by its name, as in `query("can(User, A)", User=name)`.
                It is never read as rules, so any text is safe here.
        """
        options = QueryOptions(inference, draws, seed)
        found = self._results(Asking.of(atoms, values), limits, options=options)
        if isinstance(found, CertainResults):
            return found.atoms
        return {result.atom: result.value for result in found}

    def rows(
        self,
        atom: str,
        *,
        limits: Limits | None = None,
        inference: str = "exact",
        draws: int = 1024,
        seed: int = 0,
        **values: Any,
    ) -> list[Any]:
        """Return the instances that can hold, as sorted named tuples that `pandas.DataFrame` takes.

        The fields are the atom's variables, and then `probability`, or else `score` or
        `lower_bound` if the inference gives that. Instances that differ only at a `_` make one row.
        The other arguments are those of `query`.
        """
        options = QueryOptions(inference, draws, seed)
        [found] = self._rows(Asking.of([atom], values), limits, options)
        return python_rows(found, options.quantity)

    def holds(self, atom: str, *, limits: Limits | None = None, **values: Any) -> bool:
        """Tell whether an atom is true. Each variable needs a value, and `_` stands for any.

        Raises `Error` if the atom is left to chance.
        """
        asking = Asking.of([atom], values)
        for name in variables_in(atom):
            if name not in values:
                advice = f"pass `{name}=...`, or write `_` to ask whether any value will do"
                raise Error(f"`holds` needs a value for `{name}` in `{atom}`; {advice}")
        question, grounded = self._grounded(asking, limits := or_default(limits))
        if (verdict := settled(question, grounded, limits)) is None:
            raise Error(
                f"`{asking.spelt_out()[0]}` is left to chance; `query` gives its probability"
            )
        return verdict

    def explain(
        self, atom: str, *, limits: Limits | None = None, inference: str = "exact", **values: Any
    ) -> Proof:
        """Return an atom's proof in its most probable world; of a pattern, the likeliest."""
        asking, options = Asking.of([atom], values), QueryOptions(inference, shows_values=False)
        found = self._results(asking, limits, explain=True, options=options)
        proved = [result for result in found if result.proofs]
        if not proved:
            advice = "" if self._problog else "; `why_not` gives the reasons"
            raise Error(f"`{asking.spelt_out()[0]}` has no proof: no world derives it{advice}")
        return max(proved, key=lambda result: result.log_probability).proofs[0]

    def why_not(self, atom: str, *, limits: Limits | None = None, **values: Any) -> Proof:
        """Return why an atom is false: for each rule, the first condition that fails, its values
        and their source. Of an atom that holds in some worlds, return what it leaves to chance.

        Raises `Error` if the atom holds in every world.
        """
        from ._explain.explainer import why_not

        if self._problog:
            raise Error(f"{self._problog.source.name}: `why_not` applies to .rules files")
        asking = Asking.of([atom], values)
        question, grounded = self._grounded(asking, limits := or_default(limits))
        require_possible_evidence(question, grounded, limits)
        with collector_paused():
            return why_not(self._program, parsed_atom(atom), dict(asking.values), grounded, limits)

    def with_facts(
        self, *, add: Mapping[str, Any] | None = None, remove: Mapping[str, Any] | None = None
    ) -> "KnowledgeBase":
        """Return a new knowledge base with other rows. The two share the tables that stay the same.

        Args:
            add: More rows for `facts` declarations, by name, in any form that `load` takes. They
                must fit the types of the table's columns.
            remove: Rows to take out first. Each must be there.
        """
        add, remove = _by_name("add", add, '[("ann", 5)]'), _by_name("remove", remove, "[...]")
        program = self._program
        if self._problog:
            raise Error(f"{self._problog.source.name}: `with_facts` applies to .rules files")
        sources = {}
        for name in dict.fromkeys([*remove, *add]):
            if name in program.facts and name not in remove:
                sources[name] = add[name]
            elif name not in program.tables:
                declare = f"declare it, as in `facts {name}/2.`, and give `load` its rows"
                advice = did_you_mean(str(name), program.tables, declare)
                raise Error(f"{program.parsed.main.name} has no table called `{name}`{advice}")
        new = object.__new__(KnowledgeBase)
        new._problog, new._refiller = None, self._refiller
        with collector_paused():
            changed = changed_tables(program.tables, program.headings, add, remove)
            new._program, new._template = self._refiller.refilled(program, changed, sources)
        return new

    @cached_property
    def _refiller(self) -> Refiller:
        return Refiller(self._program)

    def answers(
        self, *, lengths: Mapping[str, Any] | None = None, **inputs: Any
    ) -> list[dict[Any, Any]]:
        """Return, for each sample, every answer's probability given the evidence, without PyTorch.

        The inputs and `lengths` are those of a `Reasoner`, as NumPy arrays. With several outputs,
        each sample has those probabilities under each output's name.
        """
        from ._calls.numpy_backend import answer_probabilities

        return answer_probabilities(self._preparer, inputs, lengths)

    @property
    def name(self) -> str:
        """The main file's name, as messages give it."""
        return self._program.parsed.main.name

    @property
    def inputs(self) -> dict[str, DeclaredInput]:
        """The declared inputs by name, and then the `facts` that each sample brings."""
        return dict(self._inputs)

    @property
    def output(self) -> DeclaredOutput | None:
        """The declared output, if there is just one."""
        return next(iter(outputs.values())) if len(outputs := self.outputs) == 1 else None

    @property
    def outputs(self) -> dict[str, DeclaredOutput]:
        """The declared outputs by name."""
        return declared_outputs(self._program)

    @property
    def functions(self) -> tuple[str, ...]:
        """The names of the declared Python functions."""
        return tuple(self._program.functions)

    @property
    def has_evidence(self) -> bool:
        """Whether `evidence` or a `never` rules some worlds out."""
        return bool(self._program.evidence)

    @cached_property
    def _inputs(self) -> dict[str, DeclaredInput]:
        return declared_inputs(self._program)

    def classes(self, name: str) -> list[Value | bool]:
        """Return an input's classes, in the order of its logits."""
        require_one_of("name", name, self._program.inputs)
        return list(to_python(self._program.inputs[name].classes or (False, True)))

    @cached_property
    def _preparer(self) -> "Preparer":
        from ._calls.preparing import Preparer
        from ._inference.protocol import Settings

        if self._program.output is None:
            raise Error(f"{self._program.parsed.main.name} has no `output`, so it has no answers")
        return Preparer(Goals(self._program, self._program.output), "exact", Settings())

    def _question(self, asking: Asking, limits: Limits | None = None) -> Question:
        if self._problog:
            rules = self._problog.with_queries(asking.spelt_out(), or_default(limits))
            return KnowledgeBase(parse_with_imports(rules))._question(Asking())
        return asking.question(self._program, self._template)

    def _goals(self, atoms: Sequence[str], limits: Limits | None = None) -> Goals:
        """Return the goals that ask about these atoms or, with none, the file's queries."""
        return self._question(Asking.of(atoms), limits).goals

    def _grounded(
        self, asking: Asking, limits: Limits, keeps_proofs: bool = False
    ) -> tuple[Question, GroundProgram]:
        question = self._question(asking, limits)
        if inputs := question.goals.plan().inputs:
            advice = "" if self._problog else ", or state its atoms in a `test`"
            is_table = inputs[0] in self._program.facts
            rows = "give its rows with `from`, `facts=` or `--facts`, " if is_table else ""
            raise Error(
                f"{self._program.parsed.main.name}: the answer depends on the input `{inputs[0]}`; "
                f"{rows}pass it to a `Reasoner`{advice}"
            )
        grounded = ground(question, limits, keeps_proofs=keeps_proofs)
        # A value of the wrong type matches nothing, so the check waits until nothing is found.
        if (
            question.values
            and not has_many_certain(grounded)
            and {*grounded.asked.values()} <= {FALSE}
        ):
            asking.check_types(question.goals)
        return question, grounded

    def _rows(
        self, asking: Asking, limits: Limits | None, options: QueryOptions
    ) -> list[QueryRows]:
        options.check()
        limits = or_default(limits)
        if self._problog and not asking.atoms:
            raise Error(f"{self._problog.source.name}: for rows, give an atom such as 'path(a, X)'")
        if self._problog:
            return [self._problog_rows(asking.about(a), limits, options) for a in asking.atoms]
        with collector_paused():
            return rows_of(*self._grounded(asking, limits), limits, options)

    def _problog_rows(self, asking: Asking, limits: Limits, options: QueryOptions) -> QueryRows:
        """ProbLog grounds the atom as it would an output, whose arguments are its variables."""
        [atom], [spelt] = asking.atoms, asking.spelt_out()
        rules, _ = self._for_output(spelt, limits)
        assert rules._program.output
        name, free = rules._program.output.predicate.name, variables_in(spelt)
        output = Asking((f"{name}({','.join(free)})" if free else name,))
        [found] = rules._rows(output, limits, options)
        columns = dict(zip(found.variables, found.columns, strict=True))
        columns |= {
            n: as_column([value] * len(found.numbers)) for n, value in asking.values.items()
        }
        shown = tuple(name for name in variables_in(atom) if not name.startswith("_"))
        return QueryRows(atom, shown, [columns[name] for name in shown], found.numbers)

    def _results(
        self,
        asking: Asking,
        limits: Limits | None = None,
        explain: bool = False,
        options: QueryOptions | None = None,
    ) -> Sequence[Result]:
        (options or QueryOptions()).check()
        question, grounded = self._grounded(asking, limits := or_default(limits), explain)
        with collector_paused():
            found = results(question, grounded, limits, explain, options)
        if not self._problog:
            return found
        asked = (query.predicate.name for query in question.goals.queries)
        names = {show_atom(name, ()): name for name in asked}
        return [result._replace(atom=names[result.atom]) for result in found]

    def _for_output(
        self, output: str | Sequence[str] | None, limits: Limits
    ) -> tuple["KnowledgeBase", str | Sequence[str] | None]:
        """Return the rules to reason with for an output, and its name in them."""
        if self._problog:
            if not isinstance(output, str | None):
                raise Error(f"{self.name}: a `.pl` file takes one query as its `output`")
            return KnowledgeBase(
                parse_with_imports(self._problog.with_output(output, limits))
            ), None
        return self, tuple(output) if isinstance(output, list) else output

    def __getstate__(self) -> dict[str, Any]:
        return pickles.state_of(self._program, self._problog)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(from_state(state)))

    def __deepcopy__(self, memo: dict[int, Any]) -> "KnowledgeBase":
        return self

    def __repr__(self) -> str:
        return f"<KnowledgeBase {self._program.parsed.main.name}>"


def from_state(state: dict[str, Any]) -> KnowledgeBase:
    return KnowledgeBase(*pickles.parts_of(state))


def _from_problog(file: ProbLogFile) -> KnowledgeBase:
    return KnowledgeBase(parse_with_imports(file.declarations()), file)


def load(
    source: str | os.PathLike[str],
    *,
    allow_python: bool = False,
    facts: Mapping[str, Any] | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> KnowledgeBase:
    """Read a `.rules` file, by path or bundled name, or a ProbLog or DeepProbLog `.pl` file.

    Raises `RulesError` if it has errors.

    Args:
        allow_python: Let a `.pl` file run the Python modules that it names in `use_module`.
        facts: The rows of `facts` declarations, by name, which all samples then share. Each is the
            path of a CSV, TSV, workbook or Parquet file, an iterable of tuples, a data frame or a
            dict of columns.
        functions: The Python function for each `function` declaration, by name.
    """
    text, given = open_source(source), supplied(facts, functions)
    if not is_problog(text.name):
        with collector_paused():
            return KnowledgeBase(parse_with_imports(text), None, given)
    if facts or functions:
        raise Error(f"{text.name}: `facts` and `functions` apply to .rules files")
    return _from_problog(ProbLogFile(text, allow_python))


def loads(
    text: str,
    *,
    facts: Mapping[str, Any] | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> KnowledgeBase:
    """As `load`, from text. Imports and tables are found from the working directory."""
    if not isinstance(text, str):
        hint = "; for a file use `load`" if isinstance(text, Path) else ""
        raise Error(f"expected rules as text, got {type(text).__name__}{hint}")
    refuse_oversized("<string>", len(text))
    with collector_paused():
        parsed = parse_with_imports(Source("<string>", text))
        return KnowledgeBase(parsed, None, supplied(facts, functions))


def supplied(facts: Any, functions: Any) -> Supplied:
    facts = _by_name("facts", facts, '"edges.csv"')
    functions = _by_name("functions", functions, "f")
    for name, code in functions.items():
        if not callable(code):
            raise Error(f"expected a function for `{name}`, got {type(code).__name__}")
    return Supplied(facts, functions)


def _by_name(what: str, named: object, example: str) -> dict[str, Any]:
    if not isinstance(named, Mapping | None):
        expected = f'expected `{what}` as a dict such as {{"name": {example}}}'
        raise Error(f"{expected}, got {type(named).__name__}")
    return dict(named or {})
