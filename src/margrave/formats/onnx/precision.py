"""Whether float32 is enough for a model. Its graph is run in both precisions, on typical rows."""

import numpy as np

from margrave.bayes.base import BayesClassifier
from margrave.bayes.categories import CategoricalScores
from margrave.bayes.gaussians import DiagonalGaussians, FullGaussians
from margrave.formats.estimators import as_record
from margrave.formats.onnx.estimators import Exportable, estimator_ports
from margrave.formats.onnx.graph import Graph, Port
from margrave.formats.svm_record import TOLERANCE
from margrave.kernels.rows import dense
from margrave.runtime.aliases import State
from margrave.runtime.errors import InputError
from margrave.svm.base import BaseSVM

_ROWS = 64


def require_float32(model: Exportable, is_coded: bool = False, blur: np.ndarray | float = 0.0) -> float:
    """Return `float32_error`, unless it is too large."""
    if not (error := float32_error(model, is_coded, blur)) <= TOLERANCE:
        raise InputError(
            f"float32 would move its answers by {error:.2%} of their scale, and the limit is "
            f"{TOLERANCE:.1%}. Centre and scale the features and the targets, lower C, or keep float64"
        )
    return error


def float32_error(model: Exportable, is_coded: bool = False, blur: np.ndarray | float = 0.0) -> float:
    """The largest change that float32 makes in an answer, as a share of that answer's scale.

    The scale of a probability is 1, that of a score is the margin, and that of predictions is their range.
    The float64 graph stands for the model, whose answers it gives to 1e-9. `blur` is how far float32 may
    have moved each feature before the model gets it.
    """
    from onnx.reference import ReferenceEvaluator

    rows, answers = _typical_rows(model), list[State]()
    blurred = rows + blur * np.random.default_rng(1).uniform(-1, 1, rows.shape)
    for dtype, given in (np.float64, rows), (np.float32, blurred):
        graph = Graph(dtype)
        # A label can flip on the boundary at any precision, and so can a vote. The values behind them count.
        ports = estimator_ports(graph, model, "X", is_coded)
        ports = {name: port for name, port in ports.items() if name != "label"}
        with np.errstate(all="ignore"):
            runner = ReferenceEvaluator(graph.model([Port("X", dtype, rows.shape[1:])], ports))
            answers.append(dict(zip(ports, runner.run(None, {"X": given.astype(dtype)}), strict=True)))
    errors = [0.0]
    for name, exact in answers[0].items():
        change, scale = np.abs(answers[1][name] - exact), 1.0
        if name == "prediction":
            scale = np.ptp(exact) or np.abs(exact).max() or 1.0
        elif name == "scores":
            scale = np.maximum(np.abs(exact), 1)
        errors.append(np.nan_to_num(change / scale, nan=np.inf).max())
    return float(max(errors))


def _typical_rows(model: Exportable) -> np.ndarray:
    """Rows near the boundaries, from what the model remembers of its data."""
    generator = np.random.default_rng(0)
    rows = generator.poisson(min(1.0, 100 / model.n_features_in_), (_ROWS, model.n_features_in_)).astype(
        float
    )

    def between(points: np.ndarray) -> np.ndarray:
        first, second = (dense(points[generator.integers(points.shape[0], size=_ROWS)]) for _ in range(2))
        return first + generator.random((_ROWS, 1)) * (second - first)

    if isinstance(model, BaseSVM):
        svm = as_record(model)
        return between(svm.machine.vectors) if svm.kernel and len(svm.machine.support) else rows
    if not isinstance(model, BayesClassifier):
        # A linear model remembers no rows. These lie about the point where all its outputs are nearest to 0.
        weights = np.atleast_2d(dense(model.coef_))
        intercepts = np.broadcast_to(model.intercept_, len(weights))
        centre = weights.T @ np.linalg.lstsq(weights @ weights.T, -intercepts, rcond=1e-8)[0]
        return centre + generator.standard_normal(rows.shape) / (np.linalg.norm(weights, axis=1).max() or 1)
    for columns, scorer in model.export_scorers()[1]:
        if isinstance(scorer, DiagonalGaussians):
            noise = generator.standard_normal((_ROWS, len(columns))) * np.sqrt(scorer.variance.mean(axis=0))
            rows[:, columns] = between(scorer.mean) + noise
        elif isinstance(scorer, FullGaussians):
            noise = np.linalg.solve(
                scorer.whitening[0], generator.standard_normal((len(scorer.columns), _ROWS))
            )
            rows[:, columns[scorer.columns]] = between(scorer.mean) + noise.T
        elif isinstance(scorer, CategoricalScores):
            for column, values in zip(columns, scorer.values, strict=True):
                rows[:, column] = generator.choice(np.array([*values, np.nan], float), _ROWS)
    return rows
