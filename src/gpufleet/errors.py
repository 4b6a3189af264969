"""The one error that reaches a user as a message instead of a traceback."""


class UserError(Exception):
    """Something that the user can put right. The message names the file or host, the cause and the fix."""
