"""Any estimator's outputs from a matrix of features."""

import numpy as np

from margrave.bayes.base import BayesClassifier
from margrave.formats.onnx.bayes import bayes_outputs
from margrave.formats.onnx.graph import Graph, Port
from margrave.formats.onnx.linear import linear_outputs
from margrave.formats.onnx.svm import svm_outputs
from margrave.linear.base import LinearModel
from margrave.runtime.errors import InputError
from margrave.svm import OneClassSVM
from margrave.svm.base import BaseSVM

Exportable = BaseSVM | LinearModel | BayesClassifier

_NO_LABEL = "X has NaN or infinity, which this exported model cannot take"


def estimator_ports(graph: Graph, model: Exportable, x: str, is_coded: bool = False) -> dict[str, Port]:
    """The "label" is a position among the classes, or their number for a row that has no answer.

    With `is_coded`, a category that the model knows as the text "3" is the number 3 in x.
    """
    if isinstance(model, BayesClassifier):
        values = bayes_outputs(graph, model, x, is_coded)
    else:
        values = (
            svm_outputs(graph, model, x) if isinstance(model, BaseSVM) else linear_outputs(graph, model, x)
        )
    ports = {name: Port(value, graph.dtype, shape) for name, (value, shape) in values.items()}
    if "label" in ports:
        nan_if_bad = values["probabilities"][0] if isinstance(model, BayesClassifier) else graph.Mul(x, 0.0)
        is_bad = graph.IsNaN(graph.total(nan_if_bad, 1))
        ports["label"] = Port(graph.Where(is_bad, len(labels_of(model)), values["label"][0]), np.int64)
    return ports


def labels_of(model: Exportable) -> np.ndarray:
    return np.array([-1, 1]) if isinstance(model, OneClassSVM) else model.classes_


def labelled(graph: Graph, classes: np.ndarray, positions: str) -> Port:
    """The labels at these positions."""
    labels = classes.tolist()
    table = np.array(labels, object if all(isinstance(label, str) for label in labels) else None)
    if table.dtype != object or not isinstance(labels[0], str):
        if table.dtype.kind == "f":
            table = table.astype(graph.dtype)
        if classes.dtype.kind in "mM" or table.dtype.kind not in "bif" or table.tolist() != labels:
            raise InputError(f"ONNX has no type for labels such as {classes[-1]!r}. Train on numbers or text")
    # ONNX cannot raise an error, but a look-up out of range stops the run and names its node.
    return Port(graph.Gather(table, positions, name=_NO_LABEL), table.dtype)
