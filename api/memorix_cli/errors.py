"""The command's own refusals."""

from collections.abc import Iterator
from contextlib import contextmanager


class CommandError(Exception):
    """A mistake that the user can correct. It is shown like an error from the service."""

    def __init__(self, message: str, hint: str | None = None, code: str = "BAD_INPUT") -> None:
        super().__init__(message)
        self.body = {"code": code, "message": message} | ({"next": hint} if hint else {})


@contextmanager
def needs_extra(what: str) -> Iterator[None]:
    """Around the import of a library that the plain install lacks."""
    try:
        yield
    except ModuleNotFoundError as error:
        hint = "In the clone, run `pip install '.[files]'`."
        raise CommandError(
            f"{what} needs {error.name}, from the extra `files`.", hint, "EXTRA_MISSING"
        ) from None
