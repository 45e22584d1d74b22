"""A Bayes classifier's prediction as ONNX operators. Scores are rows × classes of log-likelihoods."""

from numbers import Real

import numpy as np

from margrave.bayes.base import BayesClassifier
from margrave.bayes.categories import CategoricalScores
from margrave.bayes.counts import BernoulliScores, MultinomialScores
from margrave.bayes.gaussians import DiagonalGaussians, FullGaussians
from margrave.formats.onnx.graph import Graph, Outputs
from margrave.runtime.errors import InputError


def bayes_outputs(graph: Graph, model: BayesClassifier, x: str, is_coded: bool) -> Outputs:
    log_prior, scorers = model.export_scorers()
    parts = [
        _scores(graph, scorer, graph.Gather(x, columns, axis=1), is_coded) for columns, scorer in scorers
    ]
    joint = graph.Add(graph.Sum(graph.zeros_by_row(x), *parts), log_prior)
    # A row that every class finds impossible says nothing about the class.
    possible = graph.total(graph.number(graph.Not(graph.Less(joint, -graph.largest))), 1, keep=True)
    joint = graph.Where(graph.Greater(possible, 0.0), joint, log_prior)
    return {
        "label": (graph.winner(joint), ()),
        "probabilities": (graph.Softmax(joint, axis=1), (len(log_prior),)),
    }


def _scores(graph: Graph, scorer: object, x: str, is_coded: bool) -> str:
    """NaN is no evidence, except under full Gaussians, where it gives NaN."""
    is_gap = graph.IsNaN(x)
    if isinstance(scorer, FullGaussians):
        return _full(graph, scorer, x)
    if isinstance(scorer, DiagonalGaussians):
        return _diagonal(graph, scorer, x, is_gap)
    if isinstance(scorer, MultinomialScores):
        return _weighted(graph, graph.Where(is_gap, 0.0, x), scorer.weights.T)
    if isinstance(scorer, BernoulliScores):
        yes = x if scorer.threshold is None else graph.number(graph.Greater(x, float(scorer.threshold)))
        sides = [graph.Where(is_gap, 0.0, side) for side in (yes, graph.Sub(1.0, yes))]
        return _weighted(graph, graph.Concat(*sides, axis=1), np.hstack(scorer.log_probs()).T)
    assert isinstance(scorer, CategoricalScores)
    return _categorical(graph, scorer, x, is_coded)


def _full(graph: Graph, gaussians: FullGaussians, x: str) -> str:
    classes, used = gaussians.mean.shape
    if not used:
        return graph.constant(-0.5 * gaussians.log_det)
    x = graph.Gather(x, gaussians.columns, axis=1)

    def distances(body: Graph, mean: str, whitening: str) -> str:
        z = body.MatMul(body.Sub(x, mean), whitening)
        return body.total(body.Mul(z, z), 1)

    whitening = np.broadcast_to(gaussians.whitening.transpose(0, 2, 1), (classes, used, used))
    squares = graph.Transpose(graph.each(distances, gaussians.mean, whitening), perm=[1, 0])
    return graph.Mul(graph.Add(squares, gaussians.log_det), -0.5)


def _diagonal(graph: Graph, gaussians: DiagonalGaussians, x: str, is_gap: str) -> str:
    def densities(body: Graph, mean: str, scale: str, peak: str) -> str:
        z = body.Mul(body.Sub(x, mean), scale)
        return body.total(body.Where(is_gap, 0.0, body.Sub(peak, body.Mul(z, z))), 1)

    # ln p(x) = peak - ((x - mean)·scale)². A column whose variance is 0 is not scored.
    is_scored = gaussians.variance > 0
    scale = is_scored * 0.5**0.5 / np.sqrt(np.where(is_scored, gaussians.variance, 1))
    peak = np.log(scale / np.pi**0.5, out=np.zeros(scale.shape), where=is_scored)
    return graph.Transpose(graph.each(densities, gaussians.mean, scale, peak), perm=[1, 0])


def _categorical(graph: Graph, scorer: CategoricalScores, x: str, is_coded: bool) -> str:
    values = [float(value) if is_coded else value for own in scorer.values for value in own]
    for value in values:
        if not isinstance(value, Real) or float(value) != value:
            raise InputError(
                f"it has the category {value!r}, and an export takes numbers only. Encode them first"
            )
    for own in scorer.values:
        if len(np.unique(np.array(own, float).astype(graph.dtype))) < len(own):
            raise InputError("float32 cannot tell its categories apart. Number them from 0, or keep float64")
    columns = np.arange(len(scorer.values)).repeat(list(map(len, scorer.values)))
    matches = graph.number(graph.Equal(graph.Gather(x, columns, axis=1), np.array(values, np.float64)))
    return _weighted(graph, matches, np.hstack(scorer.log_probs).T)


def _weighted(graph: Graph, amounts: str, table: np.ndarray) -> str:
    """amounts @ table, where an amount of zero cancels an infinite entry."""
    scores = graph.MatMul(amounts, np.where(np.isinf(table), 0, table))
    for end in np.inf, -np.inf:
        if (table == end).any():
            is_hit = graph.Greater(graph.MatMul(amounts, (table == end) * 1.0), 0.0)
            scores = graph.Where(is_hit, float(min(end, graph.largest)), scores)
    return scores
