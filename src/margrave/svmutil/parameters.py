"""The settings of a fit."""

from collections.abc import Sequence
from enum import IntEnum

from margrave.inputs.estimator import exported_by
from margrave.libsvm_tools.flags import UsageError
from margrave.libsvm_tools.options import Options
from margrave.runtime.errors import InputError

svm_forms = IntEnum("svm_forms", "C_SVC NU_SVC ONE_CLASS EPSILON_SVR NU_SVR", start=0)
kernel_names = IntEnum("kernel_names", "LINEAR POLY RBF SIGMOID PRECOMPUTED", start=0)


@exported_by("margrave.svmutil")
class svm_parameter(Options):
    """The options of `svm_train`. Its attributes may also be set directly.

    Parameters
    ----------
    options : str or list of str, optional
        The flags of `svm-train`, such as "-t 0 -c 4". `margrave svm-train --help` lists them.

    Attributes
    ----------
    svm_type, kernel_type : int
        The flags -s and -t. `svm_forms` and `kernel_names` name their values.
    degree, gamma, coef0, C, nu, p, cache_size, eps, shrinking, probability : number
        The flags -d, -g, -r, -c, -n, -p, -m, -e, -h and -b.
    nr_weight, weight_label, weight : int, list of int, list of float
        The number of -w flags, their labels and their weights.
    cross_validation, nr_fold : bool, int
        Whether -v was given, and its value.

    Examples
    --------
    >>> from margrave.svmutil import svm_parameter
    >>> param = svm_parameter("-t 0 -c 4")
    >>> param.C, param.kernel_type
    (4.0, 0)
    """

    def __init__(self, options: str | Sequence[str] | None = None) -> None:
        self.parse_options(options or "")

    def parse_options(self, options: str | Sequence[str]) -> None:
        """Start again from the defaults, and read some flags.

        Parameters
        ----------
        options : str or list of str
            The flags of `svm-train`.
        """
        self.set_to_default_values()
        try:
            rest = self.read_flags(options.split() if isinstance(options, str) else list(map(str, options)))
        except UsageError as error:
            raise InputError(f"Wrong options: {str(error) or 'the last one lacks its value'}") from None
        if rest:
            raise InputError(f"Wrong options: {rest[0]!r} is not a flag or a flag's value")

    def set_to_default_values(self) -> None:
        """Give every option its default."""
        super().__init__()
