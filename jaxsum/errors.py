"""The error that users can fix."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input. The message is one line, naming the file or option and the cause."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place`, such as a file or a video, in front of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
