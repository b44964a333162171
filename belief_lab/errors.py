"""The one error that a user's own mistake raises."""


class UserError(ValueError):
    """A mistake in a setting or a file. The message names the place and the fix.

    The command prints it without a traceback and exits with code 2.
    """


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)
