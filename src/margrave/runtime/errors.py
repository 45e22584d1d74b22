"""The error for a mistake in what a user gave."""


class InputError(ValueError):
    """Data, a parameter or a file that Margrave cannot use. The message names the cause and the remedy.

    The command line shows this error as one line. Any other `ValueError` is a bug, and is shown as one.
    """
