"""The fields of OpenCV's SVM, in the layouts of version 2.4 and of versions 3 to 5."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from margrave.formats.fields import MOST_NUMBERS, FieldMap, Tree, matrix, whole
from margrave.formats.labels import integer_labels
from margrave.formats.opencv.precision import require_precision, to_single
from margrave.formats.opencv.sigmoid import SIGN_KEY, find_sign
from margrave.formats.svm_record import CLASSIFIERS, SVMRecord, assemble, require_class_count
from margrave.kernels.functions import Kernel
from margrave.kernels.rows import dense
from margrave.runtime.aliases import FilePath
from margrave.runtime.errors import InputError
from margrave.svm.machine import Machine
from margrave.svm.origin import Origin

NAME = "opencv_ml_svm"
# OpenCV's names, in the order in which it numbers them, with ours and the parameters that each uses.
OPENCV_TYPES = {
    "C_SVC": ("c_svc", ("C",)),
    "NU_SVC": ("nu_svc", ("nu",)),
    "ONE_CLASS": ("one_class", ("nu",)),
    "EPS_SVR": ("epsilon_svr", ("C", "p")),
    "NU_SVR": ("nu_svr", ("C", "nu")),
}
OPENCV_KERNELS = {
    "LINEAR": ("linear", ()),
    "POLY": ("poly", ("degree", "gamma", "coef0")),
    "RBF": ("rbf", ("gamma",)),
    "SIGMOID": ("sigmoid", ("gamma", "coef0")),
    "CHI2": ("chi2", ("gamma",)),
    "INTER": ("intersection", ("gamma",)),
}
OUR_NAMES = {"C": "C", "nu": "nu", "p": "epsilon"}
_TESTED_ROWS = 64  # The precision of an export is tested on about this many support vectors.


class StoredSVM(NamedTuple):
    """The arrays that OpenCV keeps, both in its files and behind its getters."""

    vectors: np.ndarray  # Dense, and in the order of the training rows.
    functions: sparse.csr_matrix
    rho: np.ndarray
    uncompressed: np.ndarray | None  # The support vectors, where `vectors` holds a linear model's weights.

    @classmethod
    def of(cls, svm: SVMRecord) -> "StoredSVM":
        """A linear model is stored as one weight vector for each function."""
        (functions, rho), machine = svm.functions(), svm.machine
        _, rows, places = np.unique(machine.support, return_index=True, return_inverse=True)
        vectors = dense(machine.vectors)[rows]
        if machine.weights is not None:
            behind = svm.origin.uncompressed if _is_compressed(machine) else vectors
            return cls(dense(svm.weights()), sparse.identity(len(rho), format="csr"), rho, behind)
        vectors = vectors if len(vectors) else np.zeros((1, svm.width))  # OpenCV needs at least one.
        parts = functions.data, places[functions.indices], functions.indptr
        return cls(vectors, sparse.csr_matrix(parts, (len(rho), len(vectors))), rho, None)

    def function(self, number: int, *, over_all: bool) -> tuple[float, np.ndarray, np.ndarray]:
        """One function's rho, coefficients and rows of `vectors`. `over_all` lists every row, in order."""
        span = slice(*self.functions.indptr[number : number + 2])
        alpha, index = self.functions.data[span], self.functions.indices[span]
        if not len(alpha):
            alpha, index = np.zeros(1), np.zeros(1, np.int32)
        if over_all:
            alpha, index = np.bincount(index, alpha, len(self.vectors)), np.arange(len(self.vectors))
        return float(self.rho[number]), alpha, index


def _is_compressed(machine: Machine) -> bool:
    """Whether a linear model's vectors are its weights, as in most files. Training gives more vectors."""
    count = int(np.count_nonzero(machine.coefficients))
    return machine.weights is not None and count <= len(machine.intercepts)


def read_svm(
    fields: FieldMap, text: bytes, path: FilePath, sigmoid_sign: int | None = None
) -> tuple[SVMRecord, StoredSVM]:
    """Return the model, and its arrays in the file's own order.

    `text` is the file at `path`, whose style can show which sigmoid kernel its writer had.
    """
    kind, used = fields.choice("svm_type" if "svm_type" in fields else "svmType", OPENCV_TYPES)
    described = fields.map("kernel")
    name, settings = described.choice("type", OPENCV_KERNELS)
    kernel = Kernel(name, **{key: described.number(key) for key in settings if name != "intersection"})
    if kernel.gamma <= 0 or kernel.degree <= 0:
        raise InputError("its gamma or degree is not positive")
    width, total = fields.count("var_count", 1), fields.count("sv_total", 1)
    labels, pairs, origin = None, 1, Origin()
    if kind in CLASSIFIERS:
        require_class_count(classes := fields.count("class_count"))
        labels, pairs = fields.integers("class_labels", classes), classes * (classes - 1) // 2
    vectors = to_single(fields.table("support_vectors", total, width))
    if "uncompressed_support_vectors" in fields and (count := fields.count("uncompressed_sv_total")):
        origin.uncompressed = to_single(fields.table("uncompressed_support_vectors", count, width))
    if "var_idx" in fields and "var_all" in fields:
        origin.is_column_used = fields.used_columns(width)
    needs_index = labels is not None and not (name == "linear" and total == pairs)
    functions, rho = _read_functions(fields, pairs, total, needs_index)
    svm = assemble(kind, kernel, vectors, functions, rho, labels, origin=origin)
    svm.parameters = {OUR_NAMES[key]: fields.number(key) for key in used}
    if labels is not None and "class_weights" in fields and kind == "c_svc":
        multipliers = fields.numbers("class_weights", len(labels)).tolist()
        svm.parameters["class_weight"] = dict(zip(labels.tolist(), multipliers, strict=True))
    if name == "sigmoid" and (sigmoid_sign or find_sign(svm, fields, text, path)) < 0:
        svm.machine, functions = replace(svm.machine, coefficients=-svm.machine.coefficients), -functions
    return svm, StoredSVM(vectors, functions, rho, origin.uncompressed)


def _read_functions(
    fields: FieldMap, count: int, total: int, needs_index: bool
) -> tuple[sparse.csr_matrix, np.ndarray]:
    """The coefficients of `count` decision functions on `total` vectors, and their rho."""
    column = partial(fields.column, "decision_functions", count)
    sizes = whole(column("sv_count", 1), "sv_count").tolist()
    alphas = column("alpha", sizes)
    if all("index" in FieldMap(function) for function in fields.items("decision_functions")):
        indices = whole(column("index", sizes), "index", 0, total)
    elif needs_index or set(sizes) != {total}:
        raise InputError(
            "it has no index, so its coefficients cannot be matched to their vectors. Either it is cut "
            "short, or it is a two-class model from OpenCV 3.1, which lost the index. Train it again"
        )
    else:
        indices = np.tile(np.arange(total), count)
    return sparse.csr_matrix((alphas, indices, np.cumsum([0, *sizes])), (count, total)), column("rho", 1)


def svm_tree(svm: SVMRecord, criteria: Tree, *, strict: bool = True) -> Tree:
    """The fields to write. Unless `strict`, only what the file loses counts, not what OpenCV then rounds."""
    if (kernel := svm.kernel) is None:
        raise InputError("OpenCV has no precomputed kernel. Write .model for LIBSVM, or .onnx")
    if (labels := svm.labels) is not None and len(labels) == 1:
        raise InputError("it has one label, and OpenCV needs two")
    kind, used = next((kind, used) for kind, (ours, used) in OPENCV_TYPES.items() if ours == svm.kind)
    name, settings = next(
        (name, keys) for name, (ours, keys) in OPENCV_KERNELS.items() if ours == kernel.name
    )
    described: Tree = {"type": name, **{key: float(getattr(kernel, key)) for key in settings}}
    if described.get("gamma") == 0 or described.get("degree") == 0:
        raise InputError("OpenCV needs a positive gamma and degree")
    if name == "SIGMOID":
        described[SIGN_KEY] = 1
    if max(len(svm.machine.support), len(svm.machine.intercepts)) * svm.width > MOST_NUMBERS:
        raise InputError(
            "OpenCV stores vectors dense, and these would take gigabytes. Write .model for LIBSVM"
        )
    stored = StoredSVM.of(svm)
    if len(rows := _rows_to_test(svm, stored)):
        require_precision(svm, stored.vectors, stored.functions, rows, strict)

    tree: Tree = {"format": 3, "svmType": kind, "kernel": described}
    for key in used:  # Prediction does not use these, but OpenCV checks their ranges on loading.
        tree[key] = float(np.clip(svm.parameters[OUR_NAMES[key]], 1e-300, 1 - 1e-9 if key == "nu" else 1e300))
    tree["term_criteria"], tree["var_count"] = criteria, svm.width
    if svm.kind == "one_class":
        tree["class_count"] = 1
    elif labels is not None:
        labels = integer_labels(labels)
        if strict and (labels.astype(np.float32) != labels).any():
            raise InputError(
                "OpenCV's SVM answers in float32, whose precision would change labels above 16,777,216"
            )
        tree["class_count"], tree["class_labels"] = len(labels), matrix(labels[:, None])
        if isinstance(weights := svm.parameters.get("class_weight"), dict) and kind == "C_SVC":
            multipliers = [[float(weights.get(label, 1))] for label in labels.tolist()]
            tree["class_weights"] = matrix(np.array(multipliers))
    for prefix, vectors in ("", stored.vectors), ("uncompressed_", stored.uncompressed):
        if vectors is not None and len(vectors):
            tree[f"{prefix}sv_total"] = len(vectors)
            tree[f"{prefix}support_vectors"] = to_single(vectors).astype(np.float32)
    functions = (stored.function(number, over_all=labels is None) for number in range(len(stored.rho)))
    tree["decision_functions"] = [
        {"sv_count": len(alpha), "rho": rho, "alpha": alpha, **({} if labels is None else {"index": index})}
        for rho, alpha, index in functions
    ]
    return tree


def _rows_to_test(svm: SVMRecord, stored: StoredSVM) -> np.ndarray:
    """A few inputs that show what float32 would do to the model."""
    if not _is_compressed(svm.machine):
        return dense(svm.typical_rows[:: len(svm.machine.support) // _TESTED_ROWS + 1])
    if svm.origin.first_index is None:  # The weights came from OpenCV, and can go back to it.
        return stored.vectors[:0]
    # The support vectors are unknown, so take the point of each boundary that is nearest to the origin.
    weights, rho = stored.vectors[:_TESTED_ROWS], stored.rho[:_TESTED_ROWS]
    squares = np.square(weights).sum(axis=1)
    return weights * (rho / np.where(squares > 0, squares, 1))[:, None]
