"""Importing this module registers Margrave's estimators with skl2onnx, so that a `Pipeline` of them converts.

The outputs have the names, types and shapes that skl2onnx gives to scikit-learn's own estimators.
"""

from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

import margrave
from margrave.formats.onnx.estimators import Exportable, estimator_ports, labelled, labels_of
from margrave.formats.onnx.graph import OLDEST_OPSET, Graph, Port
from margrave.formats.onnx.precision import float32_error
from margrave.formats.svm_record import TOLERANCE
from margrave.inputs.estimator import Estimator
from margrave.runtime.errors import InputError
from margrave.runtime.extras import require

skl2onnx = require("skl2onnx", "skl2onnx", "Converting a Pipeline")
_types = skl2onnx.common.data_types

_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "nocl": [True, False],
    "output_class_labels": [False, True],
    "raw_scores": [True, False],
}


def _parse(scope: Any, model: Any, inputs: list, custom_parsers: object = None) -> list:
    """Declare a classifier's outputs. As with scikit-learn's, a linear one's scores get no map by class."""
    if isinstance(model, margrave.LinearSVC) and not hasattr(model, "predict_proba"):
        scope.add_options(id(model), {"zipmap": False})
    return skl2onnx._parse._parse_sklearn_classifier(scope, model, inputs, custom_parsers)


def _set_shapes(operator: Any) -> None:
    model, rows = operator.raw_operator, operator.inputs[0].get_first_dimension()
    floats = _types.DoubleTensorType if _is_double(operator) else _types.FloatTensorType
    if is_classifier(model):
        label = _types.StringTensorType if isinstance(model.classes_[0], str) else _types.Int64TensorType
        classes, is_by_pair = len(model.classes_), getattr(model, "decision_function_shape", "") == "ovo"
        kinds = [label([rows]), floats([rows, None if is_by_pair else classes])]
    else:
        kinds = (
            [floats([rows, 1])]
            if is_regressor(model)
            else [_types.Int64TensorType([rows, 1]), floats([rows, 1])]
        )
    for variable, kind in zip(operator.outputs, kinds, strict=True):
        variable.type = kind


def _is_double(operator: Any) -> bool:
    return isinstance(operator.inputs[0].type, _types.DoubleTensorType)


def _convert(scope: Any, operator: Any, container: Any) -> None:
    if container.target_opset < OLDEST_OPSET:
        raise InputError(f"Margrave's models need a target_opset of at least {OLDEST_OPSET}.")
    model: Exportable = getattr(operator.raw_operator, "best_estimator_", operator.raw_operator)
    outer = np.float64 if _is_double(operator) else np.float32
    # Where float32 would spoil the answers, the model's own part of the graph works in float64.
    inner = np.float64 if _is_double(operator) or not float32_error(model) <= TOLERANCE else np.float32
    graph = Graph(inner, container.target_opset, scope.get_unique_variable_name("margrave") + "_v")
    x = graph.number(graph.Concat(*operator.input_full_names, axis=1))
    ports = graph.in_blocks(lambda body, block: estimator_ports(body, model, block), x)
    if is_regressor(model):
        results = [graph.cast(graph.Unsqueeze(ports["prediction"].value, axes=[1]), outer)]
    else:
        label = labelled(graph, _as_skl2onnx_labels(labels_of(model)), ports["label"].value).value
        if is_classifier(model):
            is_raw = container.get_options(operator.raw_operator, {"raw_scores": False})["raw_scores"]
            results = [label, graph.cast(_by_class(graph, model, ports, is_raw), outer)]
        else:
            results = [
                graph.Unsqueeze(each, axes=[1]) for each in (label, graph.cast(ports["scores"].value, outer))
            ]
    for constant in graph.constants:
        content = list(constant.string_data) or constant  # skl2onnx would copy a tensor of strings wrongly.
        container.add_initializer(constant.name, constant.data_type, list(constant.dims), content)
    for node in graph.nodes:
        name = scope.get_unique_operator_name(node.name or node.op_type)
        container.add_node(
            node.op_type, list(node.input), list(node.output), op_version=graph.opset, name=name
        )
        container.nodes[-1].attribute.extend(node.attribute)
    for result, variable in zip(results, operator.outputs, strict=True):
        container.add_node(
            "Identity", result, variable.full_name, name=scope.get_unique_operator_name("Identity")
        )


def _as_skl2onnx_labels(classes: np.ndarray) -> np.ndarray:
    return classes if isinstance(classes[0], str) else classes.astype(np.int64)


def _by_class(graph: Graph, model: Exportable, ports: dict[str, Port], is_raw: bool) -> str:
    """The probabilities or else the scores. One score for two classes becomes a column for each."""
    if "probabilities" in ports and not (is_raw and "scores" in ports):
        return ports["probabilities"].value
    if ports["scores"].shape:
        return ports["scores"].value
    return graph.Mul(graph.Unsqueeze(ports["scores"].value, axes=[1]), [-1.0, 1.0])


for _name in margrave.__all__:
    if isinstance(_kind := getattr(margrave, _name), type) and issubclass(_kind, Estimator):
        _is_classifier = is_classifier(_kind())
        skl2onnx.update_registered_converter(
            _kind,
            f"Margrave{_name}",
            _set_shapes,
            _convert,
            parser=_parse if _is_classifier else None,
            options=_CLASSIFIER_OPTIONS if _is_classifier else None,
        )
