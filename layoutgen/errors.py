"""Define `LayoutError`, and convert third-party exceptions to it."""

from collections.abc import Iterator
from contextlib import contextmanager


class LayoutError(ValueError):
    """Report invalid input or a missing resource, with a one-line message."""


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert `ModuleNotFoundError` to a `LayoutError` that says how to install `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        remedy = f'run pip install ".[{extra}]" in the layoutgen source directory'
        raise LayoutError(f"{error.name} is not installed: {remedy}") from error


@contextmanager
def wrap_load_errors(model: object) -> Iterator[None]:
    """Convert any exception raised while loading `model` to a one-line `LayoutError`."""
    try:
        yield
    except LayoutError:
        raise
    except Exception as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:160]
        raise LayoutError(
            f"cannot load the model {str(model)!r}: pass its directory, or its name on "
            f"huggingface.co while online ({cause})"
        ) from error
