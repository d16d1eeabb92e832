"""The manual pages of the errors, which the stages raise, and the page of all codes."""

import inspect

from .._diagnostics import CODES
from . import checker  # noqa: F401  (registers the checks)
from .registry import PAGES

_ERROR_PAGES = {
    "syntax": """
        The text is not a statement of the language, or the file is not UTF-8.

        Checking goes on at the next statement. Habits from other languages, such as `!=`, `<=`,
        `->` and curly quotes, get the right spelling in the message.

        ```rules
        n(1).
        small(X) :- n(X), X <= 3.
        ```

        Write `X =< 3`.
        """,
    "undefined-predicate": """
        A body, query or output names a predicate or function that nothing defines.

        ```rules
        parent(ann, bo).
        has_parent(X) :- parnet(X, _).
        ```

        Correct the name, give it a fact or a rule, or declare it with `neural`, `given` or `facts`.
        """,
    "wrong-arity": """
        A predicate or function has another number of arguments where it is defined.

        ```rules
        neural digit(0..1) -> 0..9.
        zero :- digit(0).
        ```

        An input with `->` takes its indices and then its class: `digit(0, 0)`.
        """,
    "wrong-type": """
        A value can never be of the kind that its place needs.

        That is a constant outside a declared type, arithmetic on a name, an unknown or empty type,
        or an input as a rule's head. A table's column of names in arithmetic, or matched with a
        number, is one too: the message shows the first cell that is no number.

        ```rules
        neural colour(int) -> {red, green}.
        stop :- colour(0, rde).
        ```

        To rule out values of an input, write `never body.` instead of a rule.
        """,
    "unbound-variable": """
        Nothing gives a variable a value.

        Each variable of a head, a comparison or arithmetic must be a plain argument of a positive
        atom, or be bound by `is`, `=`, `in` or `between`, in every alternative of a `;`. A rule may
        leave a variable of its head to its callers, and then every call must give it a value.

        ```rules
        edge(a, b).
        path(X, Z) :- edge(X, _).
        query(path(a, _)).
        ```
        """,
    "negative-cycle": """
        An atom depends on its own absence or its own value, through a negation or an aggregate.

        Such a program has no single meaning. The message lists the atoms, each with its file. A
        cycle that improves a `min` or `max` value for ever is reported in the same way.

        ```rules
        wins :- \\+ loses.
        loses :- \\+ wins.
        ```

        For a choice write `0.5::wins; 0.5::loses.`, and for a constraint, `never`.
        """,
    "missing-import": """
        An import is neither a bundled name nor a readable file.

        Paths start from the importing file. Until this is mended, undefined predicates are not
        reported.

        ```rules
        import "kinshp".
        ```
        """,
    "bad-table": """
        A table of facts cannot be read, or can be read in two ways.

        The message names the table's file and line. A number such as `1,234` is refused unless
        another cell of its column shows what the comma means, and so is a date such as
        `01/02/2024`. Also refused are a cell that does not fit its column's type, a row of totals
        or of units, a repeated or empty `key`, a reference to no key, and a `sum` or `avg` over
        rows that are equal.

        ```rules
        facts edge/2 from "no such file.csv".
        ```
        """,
    "missing-value": """
        Arithmetic, a comparison or an aggregate meets an empty cell, or data divide by 0.

        The message names the table's file and line. It is an error only where the rule's other
        conditions hold, so `\\+ missing(X)` guards against it anywhere in the body. To leave such
        rows out of every computation, end the column's type with `?`, as in `debt: number?`.
        """,
    "failed-function": """
        A Python function raised an exception, returned what is no value, or was not given.

        The message has the arguments. In Python, the original exception is the error's `__cause__`.
        To drop an instance instead, return `None`.
        """,
    "duplicate-declaration": """
        A type, an input, a member of a set or an output is declared twice.

        A file may declare its own outputs in place of the imported ones.

        ```rules
        type digit = 0..9.
        type digit = 1..9.
        ```
        """,
    "bad-probability": """
        A weight is outside 0..1, or the alternatives of one clause sum to more than 1.

        Sums up to 1.000001 pass, for rounded weights, and are scaled to 1.

        ```rules
        0.6::heads; 0.5::tails.
        ```
        """,
    "too-large": """
        The input passes a limit of the language, or grounding or compiling passes a `Limits`.

        The message names the rule that grew and, for an input with a size, how its instances grow
        from one size to the next. Try the size that you will train at with `--size name=N`.

        ```rules
        huge(9 ** 9 ** 9).
        ```

        Bound a recursive rule's variables, use smaller inputs, or raise the limit. If it was
        compiling that stopped, `inference="auto"`, `"sample"` and `"fuzzy"` all answer.
        """,
    "impossible-evidence": """
        No world satisfies all the `evidence` and `never` statements.

        The message names a set of them that conflict, none of which can be left out.

        ```rules
        0.5::rain.
        wet :- rain.
        evidence(rain).
        evidence(wet, false).
        ```
        """,
    "failed-assert": """
        Some input breaks an `assert`, or today's rows break an `assume`.

        The `test` block under the message states that input, and fails until the claim holds of it.

        ```rules
        facts user(key name, role: {admin, guest}, banned: boolean).
        allow(U) :- user(U, admin, _).
        assert \\+ allow(U) :- user(U, _, true).
        ```

        Correct the rules or, if that input cannot occur, rule it out with `assume`.
        """,
    "no-value": """
        On some input, the rules give an index of a `derived` predicate no value of its type.

        ```rules
        given age -> 0..120.
        derived fare -> {child, adult}.
        fare(child) :- age(A), A < 16.
        fare(adult) :- age(A), A > 16.
        ```

        Add a rule for that case or, if it may have no value, put `?` after the type.
        """,
    "several-values": """
        On some input, the rules give an index of a `derived` predicate two values.

        ```rules
        given score -> number.
        derived risk -> {low, high}.
        risk(low) :- score(S), S >= 600.
        risk(high) :- score(S), S =< 650.
        ```

        Make the rules exclusive.
        """,
    "not-proved": """
        A claim was neither proved nor refuted. The message gives the reason.

        ```rules
        function checksum/1.
        facts account(code: number).
        assert checksum(C) < 10 :- account(C).
        ```

        If it ran out of time, raise `--max-seconds` or lower `--rows`. If a recursion may not end,
        `assume` what ends it.
        """,
    "untested-rule": """
        No test states an input on which this rule's body holds. Only `--coverage` reports this.

        ```rules
        given age -> 0..120.
        adult :- age(A), A >= 18.
        ```
        """,
    "cut-short": """
        A note, not a mistake: a check was not finished, so it may have missed one.

        A check of meaning has 3 seconds for each file. With `--size` it runs at that size alone,
        and has 60 seconds. What calls a Python function is left out without `--functions`.
        A note never changes the exit code.
        """,
}


def page(code: str) -> str:
    return PAGES.get(code) or inspect.cleandoc(_ERROR_PAGES[code])


def all_pages() -> str:
    """Return `docs/diagnostics.md`."""
    opening = (
        "# Diagnostics\n\n"
        "`ruleengine explain CODE` prints one section, and `ruleengine explain --all` this page.\n"
        "The codes up to `failed-test` are errors, and the rest but the last are warnings.\n"
    )
    return opening + "".join(f"\n## {code}\n\n{page(code)}\n" for code in CODES)
