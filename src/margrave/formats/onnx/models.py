"""An ONNX model in standard operators. ONNX's own SVM operators are float32 only, and lack kernels."""

import warnings

import numpy as np

from margrave.formats.onnx.estimators import Exportable, estimator_ports, labelled, labels_of
from margrave.formats.onnx.graph import Graph, Port, onnx
from margrave.formats.onnx.precision import require_float32
from margrave.formats.onnx.tables import TableGraph
from margrave.runtime.aliases import FilePath
from margrave.runtime.errors import InputError
from margrave.runtime.files import replacing
from margrave.tables.model import TableModel


def write_onnx(
    model: Exportable, table_model: TableModel | None, path: FilePath, *, float32: bool, by_column: bool
) -> None:
    """Write an estimator, alone or with the table model that holds it."""
    graph = Graph(np.float32 if float32 else np.float64)
    if table_model is not None:
        table = TableGraph(table_model, model, graph.dtype, by_column)
        inputs = table.inputs
        outputs = graph.in_blocks(table.outputs, *(port.value for port in inputs))
    elif by_column:
        raise InputError("only a table model has an input for each column. Use margrave.tables.TableModel")
    else:
        inputs = [Port("X", graph.dtype, (model.n_features_in_,))]
        outputs = graph.in_blocks(lambda body, x: estimator_ports(body, model, x), "X")
    if "label" in outputs:
        outputs["label"] = labelled(graph, labels_of(model), outputs["label"].value)
    finished = graph.model(inputs, outputs)
    if float32:
        error = require_float32(model) if table_model is None else table.require_float32()
        onnx.helper.set_model_props(finished, {"float32_error": f"{error:.2g}"})
    for caveat in () if table_model is None else table.caveats():
        warnings.warn(caveat, stacklevel=4)
    with replacing(path) as draft:
        draft.write_bytes(finished.SerializeToString())
