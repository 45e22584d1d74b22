"""LIBLINEAR's model file: a header of `key values` lines, `w`, then a line of weights for each feature.

A line has a weight for each class, in the order of `label`. Two classes have one weight, which favours the
first, unless the solver is Crammer and Singer's. If `bias` is not negative, a last line holds the weights of
a constant feature of that value.
"""

import re
import warnings
from collections.abc import Iterator

import numpy as np

from margrave.formats.fields import MOST_NUMBERS, FieldMap
from margrave.formats.labels import integer_labels
from margrave.formats.number_text import joined, parse_lists, printed
from margrave.formats.preprocessing import Preprocessing
from margrave.formats.sources import blaming, model_text, shown
from margrave.linear import LinearSVC, LinearSVR
from margrave.linear.base import LinearModel, Origin
from margrave.runtime.aliases import FilePath, State
from margrave.runtime.errors import InputError
from margrave.runtime.files import replacing
from margrave.runtime.threads import spans

_JOINT = "MCSVM_CS"
# LIBLINEAR's SVM solvers, with the parameters of their problems. A model is written as the first match.
_SOLVERS: dict[str, State] = {
    _JOINT: {"multi_class": "crammer_singer"},
    "L2R_L2LOSS_SVC_DUAL": {"penalty": "l2", "loss": "squared_hinge"},
    "L2R_L2LOSS_SVC": {"penalty": "l2", "loss": "squared_hinge"},
    "L2R_L1LOSS_SVC_DUAL": {"penalty": "l2", "loss": "hinge"},
    "L1R_L2LOSS_SVC": {"penalty": "l1", "loss": "squared_hinge"},
    "L2R_L2LOSS_SVR": {"loss": "squared_epsilon_insensitive"},
    "L2R_L2LOSS_SVR_DUAL": {"loss": "squared_epsilon_insensitive"},
    "L2R_L1LOSS_SVR_DUAL": {"loss": "epsilon_insensitive"},
}
_OTHERS = dict.fromkeys(("L2R_LR", "L1R_LR", "L2R_LR_DUAL"), "a logistic regression") | {
    "ONECLASS_SVM": "a one-class model"
}
_KEYS = "solver_type", "nr_class", "label", "nr_feature", "bias", "rho"
_BLOCK_VALUES = 1 << 18  # The numbers that are printed at a time.


def read_model(path: FilePath) -> LinearModel:
    with blaming(path, "LIBLINEAR model"):
        blocks = model_text(path)
        header, rest = _read_header(next(blocks, b""))
        if kind := _OTHERS.get(solver := str(header["solver_type"])):
            raise InputError(f"it is {kind}. Margrave reads the SVMs of -s 1 to 5 and 11 to 13")
        parameters = header.choice("solver_type", _SOLVERS)
        width, bias = header.count("nr_feature", 1), header.number("bias")
        classes, is_regression = header.count("nr_class", 2), "SVR" in solver
        if is_regression and classes != 2:
            raise InputError(f"nr_class is {classes}, and a regression model has 2")
        outputs = classes if classes > 2 or solver == _JOINT else 1
        table = _read_weights(rest, blocks, (width + (bias >= 0)) * outputs).reshape(-1, outputs)
        with np.errstate(over="ignore"):
            table = np.vstack([table[:width], bias * table[width:].sum(axis=0)])
        state: State = {"origin": Origin(np.zeros(1, np.intp))._asdict()}
        if not is_regression:
            labels = header.integers("label", classes)
            distinct, order = np.unique(labels, return_inverse=True)
            if len(distinct) < classes:
                raise InputError("two of its classes have the same label")
            if classes == 2:
                # LIBLINEAR reads only the first weight, which is half of Crammer and Singer's difference, and
                # gives a tie to the second label.
                table, order = table[:, :1] * (outputs if order[0] else -outputs), order[::-1]
            else:
                table = table[:, labels.argsort()]
            state = {"origin": Origin(order)._asdict(), "classes": distinct, "calibration": None}
        model = (LinearSVR if is_regression else LinearSVC)(**parameters)
        model.set_params(fit_intercept=bias > 0, intercept_scaling=bias if bias > 0 else 1.0)
        report = {"n_iter": 0, "objective": [np.nan], "optimality_gap": [np.nan], "stop_reason": "imported"}
        state |= {"coefficients": table[:-1].T, "intercepts": table[-1], "feature_names": None}
        model.import_state(state | {"report": report})
        return model


def _read_header(block: bytes) -> tuple[FieldMap, bytes]:
    """Return the header, and the rest of the block."""
    header: dict[str, np.ndarray | str] = {}
    for line in re.finditer(rb"(\S+)([^\n]*)\n?", block):
        key, rest = line[1].decode("latin-1"), line[2].strip()
        if key == "w":
            return FieldMap(header), block[line.start(2) :]
        if key not in _KEYS or key in header:
            raise InputError(f"its header has an unknown or repeated key, {shown(key)}")
        try:
            header[key] = rest.decode("latin-1") if key == "solver_type" else parse_lists([rest])[0]
        except ValueError as error:
            raise InputError(f"its {key} is {shown(rest)}, where numbers belong") from error
    raise InputError("it is cut short before its weights. Copy it again")


def _read_weights(first: bytes, others: Iterator[bytes], count: int) -> np.ndarray:
    parts, block = [], first
    while True:
        try:
            parts += parse_lists([block])
        except ValueError as error:
            raise InputError("it has something other than a number among its weights") from error
        if (following := next(others, None)) is None:
            break
        block = following
    weights = np.concatenate(parts)
    # A cut inside the last number would otherwise go unseen.
    if len(weights) < count or not block[-1:].isspace():
        raise InputError("it is cut short, or does not end with a line break. Copy it again")
    if len(weights) > count:
        raise InputError(f"it has {len(weights):,} weights, and its header calls for {count:,}")
    return weights


def write_model(model: LinearModel, steps: Preprocessing | None, path: FilePath) -> None:
    """Write a model, with any calibration and any scaling of the columns folded into its weights."""
    weights, intercepts = model.output_weights()
    if steps is not None:
        weights, intercepts = _folded(weights, intercepts, steps)
    has_bias, given = bool(model.fit_intercept or intercepts.any()), model.get_params()
    table = np.vstack([weights.T, intercepts]) if has_bias else weights.T
    if table.size > MOST_NUMBERS or not np.isfinite(table).all():
        raise InputError(f"its weights are not finite, or are more than {MOST_NUMBERS:,}. Write .margrave")
    is_regression = not isinstance(model, LinearSVC)
    solver = next(
        (
            name
            for name, parameters in _SOLVERS.items()
            if ("SVR" in name) == is_regression and all(given[key] == parameters[key] for key in parameters)
        ),
        None,
    )
    if solver is None:
        raise InputError("its loss or penalty was changed after the fit. Restore it")
    header = {"solver_type": solver, "nr_class": max(2, len(weights))}
    if isinstance(model, LinearSVC):
        order = model.tie_order()
        if len(order) == 2:
            order = order[::-1]
            table = table * (1 if order[0] else -1) * ([0.5, -0.5] if solver == _JOINT else [1.0])
        else:
            table = table[:, order]
        header["label"] = " ".join(map(str, integer_labels(model.classes_)[order]))
    header |= {"nr_feature": weights.shape[1], "bias": 1 if has_bias else -1}
    with replacing(path) as draft, draft.open("w", encoding="ascii", newline="\n") as file:
        file.writelines([*(f"{key} {value}\n" for key, value in header.items()), "w\n"])
        for span in spans(len(table), _BLOCK_VALUES // table.shape[1] + 1):
            values = table[span].ravel() + 0.0  # Adding 0 turns -0 into 0.
            lines = joined(printed(values), np.arange(0, len(values) + 1, table.shape[1]), " ")
            file.write("\n".join(lines.to_pylist()) + "\n")
    if isinstance(model, LinearSVC) and model.calibration_ is not None:
        message = f"{path} predicts as the model does, but LIBLINEAR gives no probabilities for an SVM."
        warnings.warn(message, stacklevel=4)


def _folded(
    weights: np.ndarray, intercepts: np.ndarray, steps: Preprocessing
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights that give on raw rows x what these give on the scaled rows (x - shift)·gain."""
    if steps.is_flag.any():
        raise InputError("it fills and marks missing values, which the format cannot. Write .onnx")
    raw = np.zeros((len(weights), steps.width))
    raw[:, steps.columns] = weights * steps.gain * steps.target_scale
    return raw, (intercepts - weights @ (steps.gain * steps.shift)) * steps.target_scale + steps.target_shift
