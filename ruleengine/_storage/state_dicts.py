"""The keys that a weight had in the `state_dict` of earlier releases."""

Axes = list[list[str]]


def former_keys(name: str, axes: Axes, clause: int | None) -> dict[str, Axes]:
    """Return each, with the names along its tensor's axes. `clause` is None for a table.

    The first format numbered the clauses. The second had bare names, and sorted a clause's heads,
    with the empty name of "no head" last.
    """
    if clause is None:
        return {name: axes}
    return {f"logits.{clause}": axes, name: [sorted(axes[0], key=lambda head: (not head, head))]}
