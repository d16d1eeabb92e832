"""To be removed."""


def own_terms(statements: object) -> set[str]:
    return set()
