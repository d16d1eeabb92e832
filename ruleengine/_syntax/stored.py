"""To be removed."""


def has_dates(source: object) -> bool:
    return False
