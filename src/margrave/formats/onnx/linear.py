"""A linear SVM's prediction as ONNX operators."""

import numpy as np

from margrave.formats.onnx.graph import Graph, Outputs
from margrave.linear import LinearSVC
from margrave.linear.base import LinearModel


def linear_outputs(graph: Graph, model: LinearModel, x: str) -> Outputs:
    weights, intercepts = model._weights()
    scores = graph.Add(graph.MatMul(x, weights.T), intercepts)
    if not isinstance(model, LinearSVC):
        return {"prediction": (graph.Reshape(scores, [-1]), ())}
    if (calibration := model.calibration_) is not None:
        scores = graph.Add(graph.Mul(scores, float(calibration.slope)), calibration.offsets)
    classes = len(model.classes_)
    by_class = graph.Mul(scores, np.array([0.0, 1.0])) if classes == 2 else scores
    if (origin := model.origin_) is None:
        winner = graph.winner(by_class)
    else:
        winner = graph.Gather(origin.order, graph.winner(graph.Gather(by_class, origin.order, axis=1)))
    outputs: Outputs = {"label": (winner, ())}
    if calibration is not None:
        outputs["probabilities"] = graph.Softmax(by_class, axis=1), (classes,)
    return outputs | {"scores": (graph.Reshape(scores, [-1]), ()) if classes == 2 else (scores, (classes,))}
