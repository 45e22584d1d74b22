"""LIBSVM's model file: a header of `key values` lines, `SV`, then a line for each support vector.

A vector's line holds its coefficient against each other class, then its `index:value` pairs.
"""

import itertools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc
from scipy import sparse

from margrave.formats.fields import FieldMap
from margrave.formats.labels import integer_labels
from margrave.formats.number_text import joined, parse_lists, printed
from margrave.formats.sources import blaming, model_text, shown
from margrave.formats.svm_record import (
    CLASSIFIERS,
    KINDS,
    SVMRecord,
    assemble,
    group_by_class,
    require_class_count,
)
from margrave.kernels.functions import Kernel
from margrave.kernels.narrowing import narrowed, used_columns
from margrave.kernels.rows import dense
from margrave.runtime.aliases import FilePath, Matrix
from margrave.runtime.errors import InputError
from margrave.runtime.files import replacing
from margrave.runtime.threads import Team, spans
from margrave.svm.machine import Machine
from margrave.svm.origin import DENSITY_MARKS, Origin
from margrave.tables.files import libsvm as data_files

# LIBSVM's names, in the order in which it numbers them, with ours and the parameters that each uses.
LIBSVM_KERNELS = {
    "linear": ("linear", ()),
    "polynomial": ("poly", ("degree", "gamma", "coef0")),
    "rbf": ("rbf", ("gamma",)),
    "sigmoid": ("sigmoid", ("gamma", "coef0")),
    "precomputed": ("precomputed", ()),
}
_KEYS = (
    "svm_type kernel_type degree gamma coef0 nr_class total_sv rho label probA probB prob_density_marks nr_sv"
)
_DENSE_FROM = 0.2  # Rows with this share of their entries filled are quicker as an array.
_BLOCK_VALUES = 1 << 18  # The numbers that a thread prints at a time.
_UNNOTICED = 1e-4  # A change in f of this share of an export's tolerance is lost among a solver's errors.


def read_model(path: FilePath) -> SVMRecord:
    with blaming(path, "LIBSVM model"):
        header, skipped, blocks = _split(model_text(path))
        kind = header.choice("svm_type", {kind: kind for kind in KINDS})
        name, used = header.choice("kernel_type", LIBSVM_KERNELS)
        settings = {key: header.count(key) if key == "degree" else header.number(key) for key in used}
        kernel = None if name == "precomputed" else Kernel(name, **settings)
        classes, total = header.count("nr_class"), header.count("total_sv")
        require_class_count(classes)
        if kind not in CLASSIFIERS and classes != 2:
            raise InputError(f"nr_class is {classes}, and a {kind} model has 2")
        pairs = classes * (classes - 1) // 2
        rho, counts, origin = header.numbers("rho", pairs), np.array([total]), Origin(first_index=1)
        labels = sigmoids = serials = None
        if kind in CLASSIFIERS:
            labels, counts = header.integers("label", classes), header.integers("nr_sv", classes, least=0)
            if counts.sum() != total:
                raise InputError(f"nr_sv does not add up to total_sv, {total}")
            if "probA" in header or "probB" in header:
                sigmoids = np.array([header.numbers(key, pairs) for key in ("probA", "probB")])
        elif kind == "one_class" and "prob_density_marks" in header:
            origin.density_marks = header.numbers("prob_density_marks", DENSITY_MARKS)
        elif kind != "one_class" and "probA" in header:
            origin.laplace_scale = header.number("probA")
        coefficients, vectors = _read_vectors(blocks, max(1, classes - 1), skipped)
        if vectors.shape[0] != total:
            raise InputError(
                f"total_sv is {total}, and it has {vectors.shape[0]} vectors. If it is cut, copy it again"
            )
        if kernel is None:
            serials, vectors = _serials(vectors), np.zeros((0, 0))
        else:
            vectors, origin.first_index = from_first_index(vectors)
        # The file lays its coefficients out as a machine does, but with the classes in its own order.
        layout = Machine(None, np.zeros((0, 0)), np.arange(total), counts, coefficients, np.zeros(pairs or 1))
        functions = layout.by_output()[:pairs]
        return assemble(
            kind, kernel, vectors, functions, rho, labels, sigmoids=sigmoids, serials=serials, origin=origin
        )


def from_first_index(rows: sparse.csr_matrix) -> tuple[Matrix, int]:
    """Make index 1 the first column, unless index 0 is used. Return the rows and their first index."""
    first = int(rows.indices.min(initial=1))
    shape = rows.shape[0], max(1, rows.shape[1] - first)
    rows = sparse.csr_matrix((rows.data, rows.indices - first, rows.indptr), shape)
    return rows.toarray() if rows.nnz >= _DENSE_FROM * shape[0] * shape[1] else rows, first


def _split(blocks: Iterator[bytes]) -> tuple[FieldMap, int, Iterator[bytes]]:
    """Read the header. Return it, its number of lines, and the blocks that follow."""
    header: dict[str, np.ndarray | str] = {}
    lines = 0
    for block in blocks:
        for line in re.finditer(rb"(\S+)([^\n]*)\n?", block):
            key, rest = line[1].decode("latin-1"), line[2].strip()
            if key == "SV":
                lines += block.count(b"\n", 0, line.end())
                return FieldMap(header), lines, itertools.chain([block[line.end() :]], blocks)
            if key not in _KEYS.split() or key in header:
                raise InputError(f"its header has an unknown or repeated key, {shown(key)}")
            try:
                (header[key],) = parse_lists([rest])
            except ValueError:
                header[key] = rest.decode("latin-1")
        lines += block.count(b"\n")
    raise InputError("it is cut short before its SV line. Copy it again")


def _read_vectors(blocks: Iterator[bytes], width: int, skipped: int) -> tuple[np.ndarray, sparse.csr_matrix]:
    """Return `width` × vectors coefficients, and the vectors with column j as index j."""

    def whole(block: bytes) -> bytes:
        if not block.endswith(b"\n"):
            raise InputError("its last line is cut short. Copy it again or, if it is whole, end that line")
        return block

    try:
        data = data_files.joined(
            data_files.libsvm_batches(map(whole, filter(None, blocks)), "", leading=width)
        )
    except data_files.LibsvmFormatError as error:
        raise InputError(
            f"line {skipped + error.line} is not {width} coefficient{'s' * (width > 1)} and then index:value "
            "pairs with rising indices"
        ) from error
    return np.ascontiguousarray(data.labels.reshape(-1, width).T), data.features


def _serials(vectors: sparse.csr_matrix) -> np.ndarray:
    """The columns of a precomputed kernel, from 0. The file gives each vector as `0:serial_number`."""
    serials = dense(vectors[:, 0]).ravel()
    if ((serials < 1) | (serials >= 2**31) | (serials % 1 != 0)).any():
        raise InputError("a vector of its precomputed kernel does not start with 0:serial_number")
    return serials.astype(np.int64) - 1


def write_model(svm: SVMRecord, path: FilePath, *, at_even_odds: bool = False) -> None:
    """Write a file that LIBSVM evaluates as Margrave does, or raise the reason why there is none.

    Every number keeps all its digits, where LIBSVM itself writes eight of a vector's. `at_even_odds` moves
    each pair's boundary to where its calibrated probabilities are equal.
    """
    name, settings = _kernel_header(svm)
    (functions, rho), sigmoids, labels = svm.functions(), svm.sigmoids(), svm.labels
    if at_even_odds and sigmoids is not None:
        rho, sigmoids[1] = rho - sigmoids[1] / sigmoids[0], 0
    vectors, first_index = svm.machine.vectors, svm.origin.first_index
    if name == "precomputed":
        vectors, first_index = svm.machine.support[:, None] + 1.0, 0
    elif name == "linear" and functions.nnz and _vectors_lose_digits(svm):
        vectors, functions = svm.weights(), sparse.identity(len(rho), format="csr")
    classes = len(svm.machine.counts)
    rows, counts, coefficients = group_by_class(functions, *np.triu_indices(classes, 1), classes)
    header = settings | {
        "nr_class": 2 if labels is None else classes,
        "total_sv": len(rows),
        "rho": rho,
        "label": None if labels is None else integer_labels(labels),
        "probA": svm.origin.laplace_scale if sigmoids is None else sigmoids[0],
        "probB": None if sigmoids is None else sigmoids[1],
        "prob_density_marks": svm.origin.density_marks,
        "nr_sv": None if labels is None else counts,
    }
    lines = [f"svm_type {svm.kind}", f"kernel_type {name}"]
    for key, values in header.items():
        if values is not None:  # Adding 0 turns -0 into 0.
            lines.append(key + "".join(f" {value + 0:.17g}" for value in np.ravel(values).tolist()))

    def text(span: slice) -> bytes:
        return _lines(coefficients[:, span].T, vectors[rows[span]], 1 if first_index is None else first_index)

    per_row = vectors.size // max(1, vectors.shape[0]) + len(coefficients)
    blocks = spans(len(rows), _BLOCK_VALUES // per_row + 1)
    with replacing(path) as draft, draft.open("wb") as file, Team() as team:
        file.write("\n".join([*lines, "SV\n"]).encode())
        for some in spans(len(blocks), team.size):
            file.writelines(team.map(text, blocks[some]))


def _kernel_header(svm: SVMRecord) -> tuple[str, dict[str, float]]:
    """LIBSVM's name for the kernel, and its parameters."""
    if (kernel := svm.kernel) is None:
        return "precomputed", {}
    if kernel.name == "poly" and kernel.degree % 1:
        raise InputError(
            f"LIBSVM's degree is a whole number, not {kernel.degree}. Write it for OpenCV or ONNX"
        )
    if svm.origin.is_column_used is not None:
        raise InputError("it picks some of its input's columns (var_idx), which LIBSVM cannot")
    for name, (our_name, used) in LIBSVM_KERNELS.items():
        if our_name == kernel.name:
            return name, {key: getattr(kernel, key) for key in used}
    raise InputError(f"LIBSVM has no {kernel.name} kernel. Write .xml, .yml or .json for OpenCV, or .onnx")


def _vectors_lose_digits(svm: SVMRecord) -> bool:
    """Whether LIBSVM's sum over a linear model's vectors could stray from the model's own w·x.

    The sum cancels when the data lie far from the origin, or when columns differ greatly in scale. With
    coefficients A, vectors S, and m the largest size of each column, it strays by about
    (|A·S - w| + ε·|A|·|S|)·m at most.
    """
    machine, used = svm.machine, used_columns(svm.machine.vectors)
    S, w, rows = (narrowed(matrix, used) for matrix in (machine.vectors, machine.weights, svm.typical_rows))
    A, m = machine.by_output(), dense(abs(rows).max(axis=0)).ravel()
    strays = abs(A @ S - w) @ m + np.finfo(float).eps * (abs(A) @ (abs(S) @ m))
    return bool(strays.max() > _UNNOTICED * svm.tolerance(dense(w[:1] @ rows.T)))


def _lines(coefficients: np.ndarray, vectors: Matrix, first_index: int) -> bytes:
    """A line for each vector: its row of `coefficients`, then its pairs, each followed by a space."""
    rows = sparse.csr_matrix(vectors)
    rows.sort_indices()
    pairs = pc.binary_join_element_wise(printed(rows.indices + first_index), printed(rows.data), ":")
    leads = joined(
        printed(coefficients.ravel()), np.arange(len(coefficients) + 1) * coefficients.shape[1], " "
    )
    lines = pc.binary_join_element_wise(leads, joined(pairs, rows.indptr, " "), "\n", " ")
    return "".join(lines.to_pylist()).encode()
