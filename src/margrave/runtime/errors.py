"""The error for a mistake in what a user gave."""


class InputError(ValueError):
    """Data, a parameter or a file that Margrave cannot use. The message names the cause and the remedy.

    The command line shows this error as one line. Any other `ValueError` is a bug, and is shown as one.

    Examples
    --------
    >>> import margrave
    >>> try:
    ...     margrave.SVC(C=-1).fit([[0], [1]], [0, 1])
    ... except margrave.InputError as error:
    ...     print(str(error).split()[0])
    C
    """
