"""Loads Hugging Face models. No code comes with them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from ... import Error


@contextmanager
def loading(name: str) -> Iterator[Any]:
    """Yield the module `transformers`."""
    try:
        import transformers
    except ImportError:
        advice = 'pip install "ruleengine-nesy[text]"'
        raise Error(f"the encoder {name} needs transformers: {advice}") from None
    # It would print a long warning about the layers that are not loaded.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with failing_as(f"cannot load the encoder {name}", "a Hugging Face model's name or folder"):
        yield transformers


@contextmanager
def failing_as(cause: str, expected: str = "") -> Iterator[None]:
    """The hub, the files and the architectures each fail in their own way."""
    try:
        yield
    except Exception as error:
        detail = str(error).strip().partition("\n")[0]
        raise Error(f"{cause}: {detail}" + (expected and f"\nexpected {expected}")) from None


def reads_pictures(name: str) -> bool:
    """Return whether a model reads pictures, and not just text."""
    with loading(name) as transformers:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    return hasattr(config, "vision_config") or hasattr(config, "num_channels")


def model_named(transformers: Any, name: str, **options: Any) -> Any:
    """By default, some versions of transformers would fetch kernels from the hub, and run them."""
    return transformers.AutoModel.from_pretrained(
        name, trust_remote_code=False, use_kernels=False, dtype=torch.float32, **options
    )
