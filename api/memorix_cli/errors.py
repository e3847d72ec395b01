"""The command's own refusals."""


class CommandError(Exception):
    """A mistake that the user can correct. It is shown like an error from the service."""

    def __init__(self, message: str, hint: str | None = None, code: str = "BAD_INPUT") -> None:
        super().__init__(message)
        self.body = {"code": code, "message": message} | ({"next": hint} if hint else {})
