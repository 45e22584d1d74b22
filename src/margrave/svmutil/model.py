"""A trained model, with the fields and getters of LIBSVM's."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from margrave.formats.estimators import as_estimator, as_record
from margrave.formats.libsvm.models import LIBSVM_KERNELS, read_model, write_model
from margrave.formats.svm_record import KINDS, SVMRecord, group_by_class
from margrave.inputs.estimator import exported_by
from margrave.runtime.aliases import FilePath, State
from margrave.runtime.errors import InputError
from margrave.svm.base import BaseSVM
from margrave.svmutil.parameters import svm_parameter
from margrave.svmutil.problems import as_dicts


@exported_by("margrave.svmutil")
class svm_model:
    """What `svm_train` and `svm_load_model` return. Its fields are copies, and editing them changes nothing.

    Classes are in the order of `label`, and pairs of them in the order (0, 1), (0, 2), …, (1, 2), ….

    Attributes
    ----------
    estimator : SVC, NuSVC, OneClassSVM, SVR or NuSVR
        The same model as a Margrave estimator, which `margrave.save` takes.
    param : svm_parameter
        The options of the fit. A file keeps only the type and the kernel's settings.
    nr_class, l : int
        The numbers of classes and of support vectors. A model without classes has an `nr_class` of 2.
    label, nSV : list of int
        A classifier's labels, and its number of support vectors for each.
    rho : list of float
        What each decision function subtracts.
    sv_coef : list of list of float
        The transpose of `get_sv_coef()`.
    probA, probB : list of float
        Each pair's sigmoid, if the model was trained with -b 1. A regressor's probA is its Laplace scale.

    Examples
    --------
    >>> from margrave.svmutil import svm_train
    >>> model = svm_train([5, 3], [{1: 1}, {1: -1}], "-t 0 -q")
    >>> model.get_labels(), model.get_SV(), model.get_sv_coef()
    ([5, 3], [{1: 1.0}, {1: -1.0}], [(0.5,), (-0.5,)])
    """

    _svm: SVMRecord
    _training_rows: np.ndarray  # For each of the machine's vectors, counted from 1. A file has none.
    param: svm_parameter

    @classmethod
    def _of(cls, svm: SVMRecord, param: svm_parameter, training_rows: np.ndarray) -> "svm_model":
        model = cls()
        model._take(svm, param, training_rows)
        return model

    def _take(self, svm: SVMRecord, param: svm_parameter, training_rows: np.ndarray) -> None:
        # The machine that an estimator hands out is only for reading. A validated copy can predict.
        self._svm = replace(svm, machine=svm.machine.validated(svm.width))
        self.param, self._training_rows = param, training_rows

    def __getstate__(self) -> State:
        return {"estimator": as_estimator(self._svm), "param": vars(self.param), "rows": self._training_rows}

    def __setstate__(self, state: State) -> None:
        self._take(as_record(state["estimator"]), svm_parameter(), state["rows"])
        vars(self.param).update(state["param"])

    @cached_property
    def estimator(self) -> BaseSVM:
        return as_estimator(self._svm)

    @cached_property
    def _layout(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The machine's vectors in LIBSVM's order, how many each class has, and their coefficients."""
        classes = len(self._svm.machine.counts)
        return group_by_class(self._svm.functions()[0], *np.triu_indices(classes, 1), classes)

    nr_class = property(lambda self: self.get_nr_class())
    l = property(lambda self: self.get_nr_sv())  # noqa: E741
    label: "cached_property[list[int]]" = cached_property(
        lambda self: self.get_labels() if self._svm.classes is not None else []
    )
    nSV: "cached_property[list[int]]" = cached_property(
        lambda self: self._layout[1].tolist() if self.label else []
    )
    rho = cached_property(lambda self: self._svm.functions()[1].tolist())
    sv_coef = cached_property(lambda self: self._layout[2].tolist())
    probA = cached_property(lambda self: self._probability_model()[0])
    probB = cached_property(lambda self: self._probability_model()[1])

    def _probability_model(self) -> list[list[float]]:
        if (sigmoids := self._svm.sigmoids()) is not None:
            return sigmoids.tolist()
        return [[] if (scale := self._svm.origin.laplace_scale) is None else [scale], []]

    def get_svm_type(self) -> int:
        """Return the value of -s."""
        return KINDS.index(self._svm.kind)

    def get_nr_class(self) -> int:
        """Return the number of classes, or 2 for a one-class model or a regressor."""
        return 2 if self._svm.classes is None else len(self._svm.classes)

    def get_labels(self) -> list[int]:
        """Return the labels in the order of the decision values and probabilities, or [0, 0] for none."""
        return [0, 0] if self._svm.labels is None else self._svm.labels.tolist()

    def get_nr_sv(self) -> int:
        """Return the number of support vectors."""
        return len(self._layout[0])

    def get_sv_indices(self) -> list[int]:
        """Return the support vectors' training rows, counted from 1. A loaded model gives zeros."""
        return self._training_rows[self._layout[0]].tolist()

    def get_sv_coef(self) -> list[tuple[float, ...]]:
        """Return each support vector's coefficients, one against each other class."""
        return list(map(tuple, self._layout[2].T.tolist()))

    def get_SV(self) -> list[dict[int, float]]:
        """Return the support vectors, grouped by class. With a precomputed kernel, each is {0: serial}."""
        machine, rows = self._svm.machine, self._layout[0]
        if machine.kernel is None:
            return [{0: serial + 1.0} for serial in machine.support[rows].tolist()]
        return as_dicts(sparse.csr_matrix(machine.vectors[rows]), self._svm.origin.first_index or 0)

    def is_probability_model(self) -> bool:
        """Return whether the model was trained with -b 1."""
        return self._svm.has_probabilities

    def get_svr_probability(self) -> float:
        """Return the scale of a regressor's Laplace model of its errors, or 0 if it has none."""
        return self._svm.origin.laplace_scale or 0.0


def record_of(model: object) -> SVMRecord:
    if not isinstance(model, svm_model) or "_svm" not in vars(model):
        raise InputError(
            f"The model is a {type(model).__name__}. Give one from margrave.svmutil's svm_train, without -v, "
            "or from its svm_load_model."
        )
    return model._svm


def svm_save_model(model_file_name: FilePath, model: svm_model) -> None:
    """Write a model file that LIBSVM reads. An existing file is replaced only once the new one is complete.

    Parameters
    ----------
    model_file_name : str or path-like
        The file to write.
    model : svm_model
        The model.

    Examples
    --------
    >>> from margrave.svmutil import svm_save_model, svm_train
    >>> svm_save_model("two.model", svm_train([5, 3], [[1], [-1]], "-q"))
    """
    write_model(record_of(model), model_file_name)


def svm_load_model(model_file_name: FilePath) -> svm_model | None:
    """Read a model file that LIBSVM or Margrave wrote.

    Parameters
    ----------
    model_file_name : str or path-like
        The file, which may be gzipped. A damaged one raises a `ValueError` that names the fault.

    Returns
    -------
    svm_model or None
        As in LIBSVM, a file that cannot be opened gives None, and a line that says so is printed.

    Examples
    --------
    >>> from margrave.svmutil import svm_load_model, svm_save_model, svm_train
    >>> svm_save_model("two.model", svm_train([5, 3], [[1], [-1]], "-q"))
    >>> svm_load_model("two.model").get_labels()
    [5, 3]
    """
    try:
        svm = read_model(model_file_name)
    except OSError:
        print(f"can't open model file {model_file_name}")
        return None
    param, kernel = svm_parameter(), svm.kernel
    param.svm_type = KINDS.index(svm.kind)
    for number, (name, used) in enumerate(LIBSVM_KERNELS.values()):
        if name == ("precomputed" if kernel is None else kernel.name):
            vars(param).update({key: getattr(kernel, key) for key in used}, kernel_type=number)
    return svm_model._of(svm, param, np.zeros(len(svm.machine.support), np.intp))
