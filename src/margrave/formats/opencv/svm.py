"""The fields of OpenCV's SVM, in the layouts of 2.4 and of 3 to 5."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from margrave.formats.labels import integer_labels
from margrave.formats.opencv.fields import MOST_NUMBERS, Fields, matrix, whole
from margrave.formats.opencv.sigmoid import find_sign
from margrave.formats.pairwise import CLASSIFIERS, PairwiseSVM, require_class_count
from margrave.kernels.functions import Kernel
from margrave.kernels.rows import dense

NAME = "opencv_ml_svm"
# OpenCV's names, in the order in which it numbers them, with ours and the parameters that each uses.
TYPES = {
    "C_SVC": ("c_svc", ("C",)),
    "NU_SVC": ("nu_svc", ("nu",)),
    "ONE_CLASS": ("one_class", ("nu",)),
    "EPS_SVR": ("epsilon_svr", ("C", "p")),
    "NU_SVR": ("nu_svr", ("C", "nu")),
}
KERNELS = {
    "LINEAR": ("linear", ()),
    "POLY": ("poly", ("degree", "gamma", "coef0")),
    "RBF": ("rbf", ("gamma",)),
    "SIGMOID": ("sigmoid", ("gamma", "coef0")),
    "CHI2": ("chi2", ("gamma",)),
    "INTER": ("intersection", ("gamma",)),
}
OUR_NAMES = {"C": "C", "nu": "nu", "p": "epsilon"}
_SIGMOID_OVERFLOW = 44  # OpenCV computes tanh(u) from exp(2u) in float32.


def read_svm(fields: Fields, text: bytes, sigmoid_sign: int | None) -> PairwiseSVM:
    """`text` is the file, whose style can show which sigmoid kernel its writer had."""
    kind, used = fields.choice("svm_type" if "svm_type" in fields else "svmType", TYPES)
    described = Fields(fields["kernel"])
    name, settings = described.choice("type", KERNELS)
    kernel = Kernel(name, **{key: described.number(key) for key in settings if name != "intersection"})
    if kernel.gamma <= 0 or kernel.degree <= 0:
        raise ValueError("its gamma or degree is not positive")
    parameters: dict[str, Any] = {OUR_NAMES[key]: fields.number(key) for key in used}
    width, total = fields.count("var_count", 1), fields.count("sv_total", 1)
    labels, pairs = None, 1
    if kind in CLASSIFIERS:
        require_class_count(classes := fields.count("class_count"))
        labels, pairs = fields.integers("class_labels", classes), classes * (classes - 1) // 2
        if "class_weights" in fields and kind == "c_svc":
            multipliers = fields.numbers("class_weights", classes).tolist()
            parameters["class_weight"] = dict(zip(labels.tolist(), multipliers, strict=True))
    vectors = _single(fields.table("support_vectors", total, width))
    origin: dict[str, Any] = {}
    if "uncompressed_support_vectors" in fields and (count := fields.count("uncompressed_sv_total")):
        origin["uncompressed"] = _single(fields.table("uncompressed_support_vectors", count, width))
    if "var_idx" in fields and "var_all" in fields:
        origin["is_column_used"] = fields.used_columns(width)
    is_compressed = name == "linear" and total == pairs
    functions, rho = _read_functions(fields, pairs, total, labels is not None and not is_compressed)
    svm = PairwiseSVM(kind, kernel, vectors, functions, rho, labels, parameters=parameters, origin=origin)
    if name == "sigmoid":
        svm.functions = functions * (sigmoid_sign or find_sign(svm, fields, text))
    return svm


def _read_functions(fields: Fields, count: int, total: int, needs_index: bool) -> tuple[Any, np.ndarray]:
    column = partial(fields.column, "decision_functions", count)
    sizes = whole(column("sv_count", 1), "sv_count").tolist()
    alphas = column("alpha", sizes)
    if all("index" in function for function in fields["decision_functions"]):
        indices = whole(column("index", sizes), "index", 0, total)
    elif needs_index or set(sizes) != {total}:
        raise ValueError(
            "it has no index, so its coefficients cannot be matched to their vectors. Either it is cut "
            "short, or it is a two-class model from OpenCV 3.1, which lost the index. Train it again"
        )
    else:
        indices = np.tile(np.arange(total), count)
    return sparse.csr_matrix((alphas, indices, np.cumsum([0, *sizes])), (count, total)), column("rho", 1)


def _single(values: np.ndarray) -> np.ndarray:
    """Round to float32, as OpenCV stores vectors."""
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32)
    if not np.isfinite(rounded).all():
        raise ValueError("a vector holds a number too large for float32. Scale the features")
    return rounded.astype(np.float64)


def svm_fields(svm: PairwiseSVM, criteria: dict[str, Any], *, strict: bool = True) -> dict[str, Any]:
    """The tree to write. Unless `strict`, only what the file loses counts, not what OpenCV then rounds."""
    if svm.kernel is None:
        raise ValueError("OpenCV has no precomputed kernel. Write .model for LIBSVM, or .onnx")
    if svm.classes == 1 and svm.labels is not None:
        raise ValueError("it has one label, and OpenCV needs two")
    kind, used = next((kind, used) for kind, (ours, used) in TYPES.items() if ours == svm.kind)
    name, settings = next((name, used) for name, (ours, used) in KERNELS.items() if ours == svm.kernel.name)
    described = {"type": name} | {key: float(getattr(svm.kernel, key)) for key in settings}
    if described.get("gamma") == 0 or described.get("degree") == 0:
        raise ValueError("OpenCV needs a positive gamma and degree")
    if max(svm.vectors.shape[0], len(svm.rho)) * svm.vectors.shape[1] > MOST_NUMBERS:
        raise ValueError(
            "OpenCV stores vectors dense, and these would take gigabytes. Write .model for LIBSVM"
        )
    stored, originals = stored_form(svm)
    if svm.vectors.shape[0] and not _is_compressed(svm):
        _require_precision(stored, dense(svm.probes()), strict)

    tree: dict[str, Any] = {"format": 3, "svmType": kind, "kernel": described}
    for key in used:  # Prediction does not use these, but OpenCV checks their ranges on loading.
        tree[key] = float(np.clip(svm.parameters[OUR_NAMES[key]], 1e-300, 1 - 1e-9 if key == "nu" else 1e300))
    tree |= {"term_criteria": criteria, "var_count": svm.vectors.shape[1]}
    if svm.kind == "one_class":
        tree["class_count"] = 1
    elif svm.labels is not None:
        labels = integer_labels(svm.labels)
        if strict and (labels.astype(np.float32) != labels).any():
            raise ValueError(
                "OpenCV's SVM answers in float32, whose precision would change labels above 16,777,216"
            )
        tree |= {"class_count": len(labels), "class_labels": matrix(labels[:, None])}
        if isinstance(weights := svm.parameters.get("class_weight"), dict) and kind == "C_SVC":
            tree["class_weights"] = matrix(
                np.array([[float(weights.get(label, 1))] for label in labels.tolist()])
            )
    tree |= {"sv_total": len(stored.vectors), "support_vectors": _single(stored.vectors).astype(np.float32)}
    if originals is not None and len(originals):
        tree["uncompressed_sv_total"] = len(originals)
        tree["uncompressed_support_vectors"] = _single(originals).astype(np.float32)
    tree["decision_functions"] = [function_fields(stored, number) for number in range(len(svm.rho))]
    return tree


def stored_form(svm: PairwiseSVM) -> tuple[PairwiseSVM, np.ndarray | None]:
    """The model as OpenCV keeps it, and for the linear kernel the support vectors behind its weights."""
    svm, originals = _in_training_order(replace(svm, vectors=dense(svm.vectors))), None
    if svm.weights is not None:
        svm, originals = (
            svm.compressed(),
            svm.origin.get("uncompressed") if _is_compressed(svm) else svm.vectors,
        )
    elif not len(svm.vectors):  # OpenCV needs one.
        svm = replace(
            svm, vectors=np.zeros((1, svm.vectors.shape[1])), functions=sparse.csr_matrix((len(svm.rho), 1))
        )
    return replace(svm, vectors=dense(svm.vectors)), originals


def _in_training_order(svm: PairwiseSVM) -> PairwiseSVM:
    assert svm.serials is not None
    serials, rows, places = np.unique(svm.serials, return_index=True, return_inverse=True)
    parts = svm.functions.data, places[svm.functions.indices], svm.functions.indptr
    functions = sparse.csr_matrix(parts, (len(svm.rho), len(rows)))
    return replace(svm, vectors=svm.vectors[rows], functions=functions, serials=serials)


def _is_compressed(svm: PairwiseSVM) -> bool:
    """Whether the vectors are weights that OpenCV has stored before."""
    return svm.weights is not None and svm.origin.get("first_index", 1) is None


def function_fields(svm: PairwiseSVM, number: int) -> dict[str, Any]:
    span = slice(*svm.functions.indptr[number : number + 2])
    alpha, index = svm.functions.data[span], svm.functions.indices[span]
    if not len(alpha):
        alpha, index = np.zeros(1), np.zeros(1, np.int32)
    if svm.labels is None:
        alpha = np.bincount(index, alpha, len(svm.vectors))
    function = {"sv_count": len(alpha), "rho": float(svm.rho[number]), "alpha": alpha}
    return function if svm.labels is None else function | {"index": index}


def _require_precision(svm: PairwiseSVM, probes: np.ndarray, strict: bool) -> None:
    """Evaluate the probes as OpenCV would, with inputs, vectors and kernel values in float32."""
    assert svm.kernel is not None
    exact = svm.kernel_values(probes)
    rounded = replace(svm, vectors=_single(svm.vectors)).kernel_values(_single(probes))
    if strict:
        if svm.kernel.name == "sigmoid":
            products = replace(svm, kernel=Kernel("linear")).kernel_values(probes)
            if np.abs(svm.kernel.gamma * products + svm.kernel.coef0).max() > _SIGMOID_OVERFLOW:
                raise ValueError(
                    "OpenCV's sigmoid kernel overflows on its data. Scale the features, or lower gamma"
                )
        rounded += (_single(rounded) - rounded) * (svm.kernel.degree if svm.kernel.name == "poly" else 1)
    error = np.abs(svm.functions @ (rounded - exact)).max()
    tolerance = svm.tolerance(svm.functions @ exact)
    if strict and svm.kind.endswith("svr"):
        step = np.spacing(np.float32(np.abs(svm.functions @ exact - svm.rho).max()))
        if not step / 2 <= tolerance:
            raise ValueError(
                f"OpenCV answers in float32, whose precision is only {step:.2g} at targets this far from "
                "zero. Centre the targets, or write .model or .onnx, which keep float64"
            )
    if not error <= tolerance:
        raise ValueError(
            f"OpenCV works in float32, and that loss of precision would move decision values by {error:.2g}. "
            "Centre and scale the features, or write .model or .onnx, which keep float64"
        )
