"""An ONNX model in float64 and standard operators. ONNX's own SVM operators are float32, and lack kernels."""

import os
from typing import Any

import numpy as np

from margrave.formats.onnx.graph import Graph
from margrave.formats.preprocessing import Preprocessing
from margrave.runtime.files import replacing

_NO_LABEL = "X has NaN or infinity, which this exported model cannot take"


def write_onnx(model: Any, preprocessing: Preprocessing | None, path: str | os.PathLike[str]) -> None:
    graph, x, width = Graph(), "X", model.n_features_in_
    if preprocessing is not None:
        x, width = _prepared(graph, preprocessing), preprocessing.width
    if hasattr(model, "machine_"):
        from margrave.formats.onnx.svm import svm_outputs

        values = svm_outputs(graph, model, x)
    else:
        from margrave.formats.onnx.bayes import bayes_outputs

        values = bayes_outputs(graph, model, x)
    outputs: dict[str, Any] = {name: (value, np.float64, shape) for name, (value, shape) in values.items()}
    if "label" in values:
        labels = _label_table(getattr(model, "classes_", np.array([-1, 1])))
        # ONNX cannot raise an error, but a look-up out of range stops the run and names its node.
        witness = graph.Mul(x, 0.0) if hasattr(model, "machine_") else values["probabilities"][0]
        is_bad = graph.IsNaN(graph.total(witness, 1))
        position = graph.Where(is_bad, len(labels), values["label"][0])
        outputs["label"] = graph.Gather(labels, position, name=_NO_LABEL), labels.dtype, ()
    elif preprocessing is not None:
        scaled = graph.Mul(values["prediction"][0], float(preprocessing.target_scale))
        outputs["prediction"] = graph.Add(scaled, float(preprocessing.target_shift)), np.float64, ()
    with replacing(path) as draft:
        draft.write_bytes(graph.model(width, outputs).SerializeToString())


def _prepared(graph: Graph, steps: Preprocessing) -> str:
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
        raise ValueError(f"ONNX has no type for labels such as {classes[-1]!r}. Train on numbers or text")
    return table
