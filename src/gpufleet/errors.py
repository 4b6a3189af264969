"""Define the one error that a user sees as a message instead of a traceback."""


class UserError(Exception):
    """A problem that the user can fix. The message names the file or host, the cause and the fix."""
