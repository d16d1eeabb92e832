"""To be removed."""

import hashlib


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
