"""An ONNX model in float64 and standard operators. ONNX's own SVM operators are float32, and lack kernels."""

import numpy as np
from numpy.typing import DTypeLike

from margrave.bayes.base import BayesClassifier
from margrave.formats.onnx.bayes import bayes_outputs
from margrave.formats.onnx.graph import Graph
from margrave.formats.onnx.svm import svm_outputs
from margrave.formats.preprocessing import Preprocessing
from margrave.runtime.aliases import FilePath
from margrave.runtime.errors import InputError
from margrave.runtime.files import replacing
from margrave.svm import OneClassSVM
from margrave.svm.base import BaseSVM

_NO_LABEL = "X has NaN or infinity, which this exported model cannot take"


def write_onnx(model: BaseSVM | BayesClassifier, preprocessing: Preprocessing | None, path: FilePath) -> None:
    graph, x, width = Graph(), "X", model.n_features_in_
    if preprocessing is not None:
        x, width = _prepared(graph, preprocessing), preprocessing.width
    values = svm_outputs(graph, model, x) if isinstance(model, BaseSVM) else bayes_outputs(graph, model, x)
    outputs: dict[str, tuple[str, DTypeLike, tuple[int, ...]]]
    outputs = {name: (value, np.float64, shape) for name, (value, shape) in values.items()}
    if "label" in values:
        labels = _label_table(np.array([-1, 1]) if isinstance(model, OneClassSVM) else model.classes_)
        # ONNX cannot raise an error, but a look-up out of range stops the run and names its node.
        nan_if_bad = graph.Mul(x, 0.0) if isinstance(model, BaseSVM) else values["probabilities"][0]
        is_bad = graph.IsNaN(graph.total(nan_if_bad, 1))
        position = graph.Where(is_bad, len(labels), values["label"][0])
        outputs["label"] = graph.Gather(labels, position, name=_NO_LABEL), labels.dtype, ()
    elif preprocessing is not None:
        scaled = graph.Mul(values["prediction"][0], float(preprocessing.target_scale))
        outputs["prediction"] = graph.Add(scaled, float(preprocessing.target_shift)), np.float64, ()
    with replacing(path) as draft:
        draft.write_bytes(graph.model(width, outputs).SerializeToString())


def _prepared(graph: Graph, steps: Preprocessing) -> str:
    """The features that a table model makes of the input X."""
    x = graph.Gather("X", steps.columns, axis=1)
    is_gap = graph.IsNaN(x)
    scaled = graph.Mul(graph.Sub(graph.Where(is_gap, steps.fill, x), steps.shift), steps.gain)
    return graph.Where(steps.is_flag, graph.number(is_gap), scaled) if steps.is_flag.any() else scaled


def _label_table(classes: np.ndarray) -> np.ndarray:
    labels = classes.tolist()
    if all(isinstance(label, str) for label in labels):
        return np.array(labels, object)
    table = np.array(labels)
    if classes.dtype.kind in "mM" or table.dtype.kind not in "bif" or table.tolist() != labels:
        raise InputError(f"ONNX has no type for labels such as {classes[-1]!r}. Train on numbers or text")
    return table
