"""LIBSVM's model file: a header of `key values` lines, `SV`, then a line for each support vector.

A vector's line holds its coefficient against each other class, then its `index:value` pairs.
"""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from margrave import numerals
from margrave.formats.labels import integer_labels
from margrave.formats.pairwise import CLASSIFIERS, KINDS, PairwiseSVM, require_class_count
from margrave.formats.sources import blaming, shown, text_blocks
from margrave.kernels.functions import Kernel
from margrave.kernels.rows import dense
from margrave.runtime.files import replacing
from margrave.runtime.threads import spans
from margrave.svm.machine import Machine
from margrave.svm.origin import DENSITY_MARKS
from margrave.tables.libsvm import LibsvmFormatError, joined, libsvm_batches, libsvm_lines

# LIBSVM's names, in the order in which it numbers them, with ours and the parameters that each uses.
KERNELS = {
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
_BLOCK_VALUES = 1 << 20


def read_model(path: str | os.PathLike[str]) -> PairwiseSVM:
    with blaming(path, "LIBSVM model"):
        header, blocks = _split(text_blocks(path))
        kind = header.choice("svm_type", KINDS)
        name, used = KERNELS[header.choice("kernel_type", KERNELS)]
        settings = {key: header.numbers(key, 1, whole=key == "degree").item() for key in used}
        kernel = None if name == "precomputed" else Kernel(name, **settings)
        classes, total = (header.numbers(key, 1, whole=True).item() for key in ("nr_class", "total_sv"))
        require_class_count(classes)
        if kind not in CLASSIFIERS and classes != 2:
            raise ValueError(f"nr_class is {classes}, and a {kind} model has 2")
        pairs = classes * (classes - 1) // 2
        rho, counts = header.numbers("rho", pairs), np.array([total])
        labels = sigmoids = None
        origin: dict[str, Any] = {}
        if kind in CLASSIFIERS:
            labels, counts = (header.numbers(key, classes, whole=True) for key in ("label", "nr_sv"))
            if counts.min() < 0 or counts.sum() != total:
                raise ValueError(f"nr_sv does not add up to total_sv, {total}")
            if len(np.unique(labels)) < classes:
                raise ValueError("it lists a label twice")
            if "probA" in header or "probB" in header:
                sigmoids = np.array([header.numbers(key, pairs) for key in ("probA", "probB")])
        elif kind == "one_class" and "prob_density_marks" in header:
            origin["density_marks"] = header.numbers("prob_density_marks", DENSITY_MARKS)
        elif kind != "one_class" and "probA" in header:
            origin["laplace_scale"] = header.numbers("probA", 1).item()
        coefficients, vectors = _read_vectors(blocks, max(1, classes - 1), header.lines)
        if vectors.shape[0] != total:
            raise ValueError(
                f"total_sv is {total}, and it has {vectors.shape[0]} vectors. If it is cut, copy it again"
            )
        serials = None
        if kernel is None:
            serials, vectors, origin["first_index"] = _serials(vectors), np.zeros((0, 0)), 1
        else:
            vectors, origin["first_index"] = from_first_index(vectors)
        # The file's layout of coefficients is the machine's.
        layout = Machine(None, None, np.arange(total), counts, coefficients, np.zeros(max(1, pairs)))
        functions = layout.by_output()[:pairs]
        return PairwiseSVM(kind, kernel, vectors, functions, rho, labels, serials, sigmoids, origin=origin)


def from_first_index(rows: sparse.csr_matrix) -> tuple[Any, int]:
    """Start the columns at index 1 unless 0 is used, and return that index too."""
    first = int(rows.indices.min(initial=1))
    shape = rows.shape[0], max(1, rows.shape[1] - first)
    rows = sparse.csr_matrix((rows.data, rows.indices - first, rows.indptr), shape)
    return rows.toarray() if rows.nnz >= _DENSE_FROM * shape[0] * shape[1] else rows, first


class _Header(dict[str, bytes]):
    lines = 0

    def words(self, key: str, count: int) -> list[bytes]:
        if key not in self:
            raise ValueError(f"its header has no {key} line")
        if len(words := self[key].split()) != count:
            raise ValueError(f"its {key} line has {len(words)} values in place of {count}")
        return words

    def choice(self, key: str, choices: Iterable[str]) -> str:
        if (word := self.words(key, 1)[0].decode("latin-1")) not in choices:
            raise ValueError(f"its {key} is {shown(word)}, which is none of {', '.join(choices)}")
        return word

    def numbers(self, key: str, count: int, whole: bool = False) -> np.ndarray:
        words, values = self.words(key, count), np.zeros(0)
        with suppress(ValueError):
            values = numerals.parse(b" ".join(words))
        if len(values) != count or not np.isfinite(values).all():
            raise ValueError(f"its {key} line holds something other than finite numbers")
        if whole and ((values % 1 != 0) | (values < -(2**31)) | (values >= 2**31)).any():
            raise ValueError(f"its {key} line holds a number that is not a 32-bit whole one")
        return values.astype(np.int64) if whole else values


def _split(blocks: Iterator[bytes]) -> tuple[_Header, Iterator[bytes]]:
    """Read the header, and return it with the blocks that follow."""
    header = _Header()
    for block in blocks:
        for line in re.finditer(rb"(\S+)([^\n]*)\n?", block):
            key = line[1].decode("latin-1")
            if key == "SV":
                header.lines += block.count(b"\n", 0, line.end())
                return header, itertools.chain([block[line.end() :]], blocks)
            if key not in _KEYS.split() or key in header:
                raise ValueError(f"its header has an unknown or repeated key, {shown(key)}")
            header[key] = line[2]
        header.lines += block.count(b"\n")
    raise ValueError("it is cut short before its SV line. Copy it again")


def _read_vectors(blocks: Iterator[bytes], width: int, skipped: int) -> tuple[np.ndarray, sparse.csr_matrix]:
    """Return `width` × vectors coefficients, and the vectors with column j as index j."""

    def whole(block: bytes) -> bytes:
        if not block.endswith(b"\n"):
            raise ValueError("its last line is cut short. Copy it again or, if it is whole, end that line")
        return block

    try:
        data = joined(libsvm_batches(map(whole, filter(None, blocks)), "", leading=width))
    except LibsvmFormatError as error:
        raise ValueError(
            f"line {skipped + error.line} is not {width} coefficient{'s' * (width > 1)} and then index:value "
            "pairs with rising indices"
        ) from error
    return np.ascontiguousarray(data.labels.reshape(-1, width).T), data.features


def _serials(vectors: sparse.csr_matrix) -> np.ndarray:
    serials = dense(vectors[:, 0]).ravel()
    if ((serials < 1) | (serials >= 2**31) | (serials % 1 != 0)).any():
        raise ValueError("a vector of its precomputed kernel does not start with 0:serial_number")
    return serials.astype(np.int64) - 1


def exportable(svm: PairwiseSVM, keeps_vote: bool) -> PairwiseSVM:
    """Return a form that LIBSVM evaluates as Margrave does, or raise the reason why there is none."""
    name = "precomputed" if svm.kernel is None else svm.kernel.name
    if name in ("chi2", "intersection"):
        raise ValueError(f"LIBSVM has no {name} kernel. Write .xml, .yml or .json for OpenCV, or .onnx")
    if svm.kernel is not None and name == "poly" and svm.kernel.degree % 1:
        raise ValueError(
            f"LIBSVM's degree is a whole number, not {svm.kernel.degree}. Write it for OpenCV or ONNX"
        )
    if svm.origin.get("is_column_used") is not None:
        raise ValueError("it picks some of its input's columns (var_idx), which LIBSVM cannot")
    if svm.sigmoids is not None and not keeps_vote:
        # Our calibrated models follow their probabilities, so move each boundary to where those are even.
        slopes, offsets = svm.sigmoids
        svm = replace(svm, rho=svm.rho - offsets / slopes, sigmoids=np.array([slopes, 0 * offsets]))
    if name == "linear" and svm.vectors.shape[0] and len(svm.rho):
        # Far from the origin, a sum over the vectors cancels, and only the weights keep their digits.
        probes, compressed = svm.probes(), svm.compressed()
        exact = compressed.kernel_values(probes)
        if np.abs(svm.functions @ svm.kernel_values(probes) - exact).max() > 1e-4 * svm.tolerance(exact):
            return compressed
    return svm


def write_model(svm: PairwiseSVM, path: str | os.PathLike[str]) -> None:
    """Every number is written with all its digits, where LIBSVM itself keeps eight of a vector's."""
    rows, counts, coefficients = svm.grouped()
    ours = "precomputed" if svm.kernel is None else svm.kernel.name
    name, used = next((name, used) for name, (our_name, used) in KERNELS.items() if our_name == ours)
    is_classifier = svm.labels is not None
    header = {key: getattr(svm.kernel, key) for key in used} | {
        "nr_class": svm.classes if is_classifier else 2,
        "total_sv": len(rows),
        "rho": svm.rho,
        "label": None if svm.labels is None else integer_labels(svm.labels),
        "probA": svm.origin.get("laplace_scale") if svm.sigmoids is None else svm.sigmoids[0],
        "probB": None if svm.sigmoids is None else svm.sigmoids[1],
        "prob_density_marks": svm.origin.get("density_marks"),
        "nr_sv": counts if is_classifier else None,
    }
    lines = [f"svm_type {svm.kind}", f"kernel_type {name}"]
    for key, values in header.items():
        if values is not None:
            lines.append(key + "".join(f" {value + 0:.17g}" for value in np.ravel(values).tolist()))
    vectors, first_index = svm.vectors, svm.origin.get("first_index")
    if svm.kernel is None:
        assert svm.serials is not None
        vectors, first_index = svm.serials[:, None] + 1.0, 0
    per_row = vectors.nnz // max(1, vectors.shape[0]) if sparse.issparse(vectors) else vectors.shape[1]
    with replacing(path) as draft, draft.open("wb") as file:
        file.write("\n".join([*lines, "SV\n"]).encode())
        for span in spans(len(rows), _BLOCK_VALUES // (per_row + len(coefficients)) + 1):
            block = _indexed(vectors[rows[span]], 1 if first_index is None else first_index)
            is_whole = np.abs(block.data).max(initial=0) < 2**53 and (block.data == block.data.round()).all()
            file.write(libsvm_lines(coefficients[:, span].T, block, "%d" if is_whole else "%r"))


def _indexed(rows: Any, first_index: int) -> sparse.csr_matrix:
    """The rows with column j as index j."""
    if sparse.issparse(rows):
        rows.sort_indices()
        values, indices, ends = rows.data, rows.indices, rows.indptr
    else:  # SciPy's conversion takes several times as long.
        is_filled = rows != 0
        indices = np.broadcast_to(np.arange(rows.shape[1], dtype=np.int32), rows.shape)[is_filled]
        values, ends = rows[is_filled], np.concatenate([[0], is_filled.sum(axis=1).cumsum()])
    return sparse.csr_matrix((values, indices + first_index, ends), (rows.shape[0], rows.shape[1] + 1))
