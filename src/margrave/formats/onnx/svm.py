"""An SVM's prediction as ONNX operators. Values are rows × outputs, with the signs of `Machine`."""

from dataclasses import replace

import numpy as np

from margrave.formats.estimators import as_record, follows_calibration
from margrave.formats.onnx.graph import Graph, Outputs
from margrave.formats.svm_record import SVMRecord
from margrave.kernels.functions import Kernel
from margrave.kernels.rows import dense
from margrave.runtime.errors import InputError
from margrave.svm.base import BaseSVM
from margrave.svm.machine import Machine
from margrave.svm.one_vs_one import BaseClassifier
from margrave.svm.origin import pairs_in_order
from margrave.svm.pairs import class_pairs
from margrave.svm.probability import COUPLING_TOLERANCE, LEAST_PROBABILITY, LIBSVM_COUPLING_TOLERANCE

# ‖x‖² + ‖s‖² - 2x·s cancels about γ‖s‖² units in the last place. These limits, by bytes in a number, keep
# that under 1e-10 in float64 and 1e-5 in float32.
_EXPANSION_LIMITS = {8: 1e5, 4: 1e2}
_MOST_COUPLED = 200  # Coupling takes a dozen nodes for each class, and rows × classes² numbers.


def svm_outputs(graph: Graph, model: BaseSVM, x: str) -> Outputs:
    svm = as_record(model)
    origin, values = svm.origin, graph.Add(_sums(graph, svm.kernel, svm.machine, x), svm.machine.intercepts)
    if isinstance(model, BaseClassifier):
        return _classifier_outputs(graph, model, svm, values)
    flat = graph.Reshape(values, [-1])
    if svm.kind != "one_class":
        return {"prediction": (flat, ())}
    outputs: Outputs = {"label": (graph.winner(graph.Mul(values, [0.0, 1.0])), ()), "scores": (flat, ())}
    if origin.density_marks is not None:
        passed = graph.total(graph.number(graph.GreaterOrEqual(values, origin.density_marks)), 1)
        inside = origin.normal_probability(np.append(-np.inf, origin.density_marks))
        table = np.column_stack([1 - inside, inside])
        outputs["probabilities"] = graph.Gather(table, graph.position(passed)), (2,)
    return outputs


def _sums(graph: Graph, kernel: Kernel | None, machine: Machine, x: str) -> str:
    """The machine's outputs, without their intercepts."""
    if machine.weights is not None:
        return graph.MatMul(x, machine.weights.T)
    if not len(machine.support):
        return graph.zeros_by_row(x)
    if kernel is not None and graph.dtype == np.float32 and len(machine.counts) == 2:
        # The vectors are grouped by class. Mixed, their terms of both signs keep the running sum small.
        order = np.random.default_rng(0).permutation(len(machine.support))
        machine = replace(
            machine, vectors=machine.vectors[order], coefficients=machine.coefficients[:, order]
        )
    if kernel is None:
        K = graph.Gather(x, machine.support, axis=1)
    else:
        graph.require_room(machine.vectors.shape)
        K = _kernel(graph, kernel, vectors := dense(machine.vectors), x)
        if kernel.name == "rbf" and graph.dtype == np.float32:
            # With a small γ all values are near one level, and the classes' large sums of them would cancel.
            level = float(np.exp(-2 * kernel.gamma * vectors.var(axis=0).sum()).astype(np.float32))
            totals = machine.by_output() @ np.full(len(vectors), level)
            return graph.Add(_weighted(graph, machine, graph.Sub(K, level)), totals)
    return _weighted(graph, machine, K)


def _weighted(graph: Graph, machine: Machine, K: str) -> str:
    """Each output's sum of coefficients times K, which is rows × vectors."""
    classes = len(machine.counts)
    if classes <= 2:
        return graph.MatMul(K, machine.coefficients.T)
    # Each class's vectors give a share towards each rival, and a pair's value is the sum of its two shares.
    shares, ends = [], machine.counts.cumsum().tolist()
    for start, end in zip([0, *ends], ends, strict=False):
        own = machine.coefficients[:, start:end].T if end > start else np.zeros((1, classes - 1))
        shares.append(
            graph.MatMul(graph.Gather(K, np.arange(start, end) if end > start else [0], axis=1), own)
        )
    joined, (first, second) = graph.Concat(*shares, axis=1), class_pairs(classes)
    places = first * (classes - 1) + second - 1, second * (classes - 1) + first
    return graph.Add(*(graph.Gather(joined, place, axis=1) for place in places))


def _kernel(graph: Graph, kernel: Kernel, vectors: np.ndarray, x: str) -> str:
    """The kernel's values, as rows × vectors."""
    gamma = float(kernel.gamma)
    if kernel.name in ("poly", "sigmoid"):
        u = graph.Add(graph.MatMul(x, gamma * vectors.T), float(kernel.coef0))
        return graph.Tanh(u) if kernel.name == "sigmoid" else graph.Pow(u, float(kernel.degree))
    centre = vectors.mean(axis=0)
    squares = np.square(vectors - centre).sum(axis=1)
    if kernel.name == "rbf" and gamma * squares.max() < _EXPANSION_LIMITS[graph.dtype.itemsize]:
        x = graph.Sub(x, centre)
        lengths = graph.Add(graph.total(graph.Mul(x, x), 1, keep=True), squares)
        return graph.Exp(graph.Mul(graph.Add(lengths, graph.MatMul(x, -2 * (vectors - centre).T)), -gamma))
    stored = graph.constant(vectors)

    def metric(body: Graph, row: str) -> str:
        if kernel.name == "intersection":
            return body.total(body.Min(stored, row), 1)
        difference = body.Sub(stored, row)
        terms = body.Mul(difference, difference)
        if kernel.name == "chi2":
            both = body.Add(stored, row)
            terms = body.Div(terms, body.Where(body.Greater(both, 0.0), both, 1.0))
        return body.total(terms, 1)

    metrics = graph.each(metric, x)
    return metrics if kernel.name == "intersection" else graph.Exp(graph.Mul(metrics, -gamma))


def _classifier_outputs(graph: Graph, model: BaseClassifier, svm: SVMRecord, values: str) -> Outputs:
    order, calibration, keeps_vote = svm.origin.order, svm.calibration, not follows_calibration(model)
    if (classes := len(order)) == 1:
        return {"label": (graph.winner(values), ())}
    raw, probabilities = values, None
    if calibration is not None:
        log_odds = graph.Add(graph.Mul(values, calibration.slopes), calibration.offsets)
        probabilities = _probabilities(graph, log_odds, order, model.origin_ is not None)
        values = values if keeps_vote else log_odds

    shape: tuple[int, ...] = (classes,)
    if classes == 2:
        scores, shape = graph.Reshape(values, [-1]), ()
    elif model.decision_function_shape == "ovo":
        scores, shape = values, (classes * (classes - 1) // 2,)
    else:
        scores = _tally(graph, raw, classes, True) if keeps_vote else graph.Log(probabilities)

    if probabilities is not None and not keeps_vote:
        label = graph.winner(probabilities)
    elif model.break_ties:
        label = graph.winner(
            graph.Mul(raw, [0.0, 1.0]) if classes == 2 else _tally(graph, raw, classes, True)
        )
    else:
        label = graph.Gather(order, graph.winner(_tally(graph, _in_order(graph, raw, order), classes, False)))
    outputs: Outputs = {"label": (label, ())}
    if probabilities is not None:
        outputs["probabilities"] = probabilities, (classes,)
    return outputs | {"scores": (scores, shape)}


def _in_order(graph: Graph, values: str, order: np.ndarray) -> str:
    """The pairs' values for a tool that lists the classes in `order`."""
    outputs, signs = pairs_in_order(order)
    return graph.Mul(graph.Gather(values, outputs, axis=1), signs)


def _by_class(graph: Graph, for_first: str, for_second: str, classes: int) -> str:
    """Rows × classes × classes, from what each pair gives each of its classes. The diagonal is 0."""
    first, second = np.triu_indices(classes, 1)
    places = np.full((classes, classes), 2 * len(first))
    places[first, second], places[second, first] = np.arange(2 * len(first)).reshape(2, -1)
    return graph.Gather(graph.Pad(graph.Concat(for_first, for_second, axis=1), [0, 0, 0, 1]), places, axis=1)


def _tally(graph: Graph, values: str, classes: int, break_ties: bool) -> str:
    """Each class's votes, with a fraction that breaks ties if asked. The same as the estimators' `tally`."""
    wins = graph.number((graph.GreaterOrEqual if break_ties else graph.Greater)(values, 0.0))
    votes = graph.total(_by_class(graph, wins, graph.Sub(1.0, wins), classes), 2)
    if not break_ties:
        return votes
    sums = graph.total(_by_class(graph, values, graph.Neg(values), classes), 2)
    return graph.Add(votes, graph.Div(sums, graph.Mul(graph.Add(graph.Abs(sums), 1.0), 3.0)))


def _probabilities(graph: Graph, log_odds: str, order: np.ndarray, is_libsvm: bool) -> str:
    classes = len(order)
    if classes == 2 and not is_libsvm:
        return graph.Softmax(graph.Mul(log_odds, [0.0, 1.0]), axis=1)
    r = graph.Div(1.0, graph.Add(graph.Exp(graph.Neg(_in_order(graph, log_odds, order))), 1.0))
    r = graph.Min(graph.Max(r, LEAST_PROBABILITY), 1 - LEAST_PROBABILITY)
    if classes == 2:
        ordered = graph.Concat(r, graph.Sub(1.0, r), axis=1)
    else:
        tolerance = (LIBSVM_COUPLING_TOLERANCE if is_libsvm else COUPLING_TOLERANCE) / classes
        ordered = _couple(graph, _by_class(graph, r, graph.Sub(1.0, r), classes), classes, tolerance)
    return graph.Gather(ordered, order.argsort(), axis=1)


def _couple(graph: Graph, r: str, classes: int, tolerance: float) -> str:
    """The estimators' `couple`, on all rows at once. A row stops changing when it meets the tolerance."""
    if classes > _MOST_COUPLED:
        raise InputError(f"its calibration has over {_MOST_COUPLED} classes. Train with probability=False")
    identity = np.eye(classes)
    diagonal = graph.total(graph.Mul(r, r), 1)
    cross = graph.Mul(r, graph.Transpose(r, perm=[0, 2, 1]))
    Q = graph.Sub(graph.Mul(graph.Unsqueeze(diagonal, axes=[2]), identity), cross)
    lines = [graph.Gather(Q, i, axis=1) for i in range(classes)]

    def sweep(body: Graph, start: str) -> tuple[str, str]:
        Qp = body.Squeeze(body.MatMul(Q, body.Unsqueeze(start, axes=[2])), axes=[2])
        cost = body.total(body.Mul(start, Qp), 1, keep=True)
        is_open = body.GreaterOrEqual(body.ReduceMax(body.Abs(body.Sub(Qp, cost)), axes=[1]), tolerance)
        p, scale = start, body.constant(1.0)
        for i in range(classes):
            own, bend = body.Gather(Qp, [i], axis=1), body.Gather(diagonal, [i], axis=1)
            step = body.Div(body.Sub(body.Div(cost, scale), own), bend)
            cost = body.Add(cost, body.Mul(step, body.Add(body.Mul(step, bend), body.Add(own, own))))
            p, scale = body.Add(p, body.Mul(step, identity[i])), body.Add(scale, step)
            Qp = body.Add(Qp, body.Mul(step, lines[i]))
        goes_on = body.Greater(body.ReduceSum(body.number(is_open), keepdims=0), 0.0)
        return goes_on, body.Where(is_open, body.Div(p, scale), start)

    return graph.repeat(sweep, graph.Add(graph.Mul(diagonal, 0.0), 1 / classes), max(100, classes))
