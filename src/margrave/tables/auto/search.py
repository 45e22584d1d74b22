"""Choosing a model on a sample of the rows, and then fitting it to as many as suit it.

1. A linear SVM climbs along C, on standard features and on robust ones. It tries a skewed target's logarithm,
   and whole numbers as codes.
2. A kernel SVM climbs along C and γ. Its slopes then weigh the columns, and it climbs again.
3. On a long table, the best linear and the best kernel SVM meet again on as many rows as they will learn.
   An SVM's outputs grow with its rows, so a calibration or errors from the small sample would not hold.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from margrave.runtime.errors import InputError
from margrave.runtime.progress import progress_bar
from margrave.runtime.threads import Team, serial_blas
from margrave.tables.auto.features import for_kernel, robust, with_codes
from margrave.tables.auto.trials import FOLDS, Bench, Candidate, Trial
from margrave.tables.columns.statistics import Summary
from margrave.tables.columns.target import CLASSIFICATION, REGRESSION
from margrave.tables.dataset import Dataset
from margrave.tables.encoding.encoder import Encoder
from margrave.tables.encoding.fitting import fit_encoder, scaled_part
from margrave.tables.encoding.parts import LevelsPart, NumberPart, RampsPart, SparsePart
from margrave.tables.evaluation import calibration
from margrave.tables.evaluation.splits import Selection
from margrave.tables.fitted import DecisionRule, TargetScale, Trained
from margrave.tables.table import listed
from margrave.tables.training import features_of

SEARCH_ROWS, LINEAR_SEARCH_ROWS = 2400, 20_000  # The second is for tables on which no kernel is tried.
_NEARLY_ALL = 1.2  # A table of up to this many samples needs no larger one.
_RECHECKED_ROWS, _TESTED_ROWS = 100_000, 4000  # The larger sample's most rows, and about how many to score.
# The most rows that a kernel SVM learns, and the most feature values that it or a linear SVM does.
KERNEL_ROWS, KERNEL_VALUES, LINEAR_VALUES = 30_000, 6_000_000, 100_000_000
KERNEL_CLASSES = 50  # A kernel SVM has a model for each pair.
STEP = 4  # Between neighbouring values of C or γ.
# Steps in (C, γ). A wider kernel needs a larger C to fit as closely, so good values lie along a diagonal.
_LINEAR_MOVES, _KERNEL_MOVES = [(1, 0), (-1, 0)], [(1, 0), (-1, 0), (0, 1), (1, -1), (-1, 1), (0, -1)]
_NARROWING = [(0, 1)]  # More rows can support a narrower kernel.
_LINEAR_REACH, _KERNEL_REACH = 6, 3  # The most steps from the start.
_LEAST_GAIN = 0.999  # A step must bring the loss below this share.
_CODES_GAIN = 0.98  # The same for codes, which make a model much wider.
_SKEWED = 1.0
_LOG_OFFSET = 0.25  # Times the mean. It keeps zeros and small values from dominating the logarithm.
_STAGES = 5


def choose_model(dataset: Dataset, rows: Selection, rule: DecisionRule, verbose: bool) -> Trained:
    standard, count = fit_encoder(dataset, rows, "scaled", "standard", pairs=True), dataset.count(rows)
    with progress_bar("Choosing a model", _STAGES, verbose) as advance:
        # A candidate that converges slowly is only a poor candidate.
        with (
            Team() as team,
            serial_blas(),
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ):
            bench = Bench(dataset, rows, SEARCH_ROWS, rule, team)
            if dataset.target.task == CLASSIFICATION and len(bench.present) < 2:
                raise InputError("The training rows have only one class. Give rows of two or more.")
            encoder = robust(standard, bench.values)
            narrow = for_kernel(encoder, bench.values) if len(bench.present) <= KERNEL_CLASSES else None
            size = SEARCH_ROWS if narrow else LINEAR_SEARCH_ROWS
            bench = bench if narrow or count <= SEARCH_ROWS else Bench(dataset, rows, size, rule, team)
            scales = _target_scales(dataset, rows, bench.y)
            linear = _best_linear(bench, standard, encoder, scales)
            if coded := with_codes(encoder, bench.values):
                trial = _climb(bench, replace(linear.candidate, encoder=coded), _LINEAR_MOVES, 2)
                if trial.surely_beats(linear) and trial.loss < _CODES_GAIN * linear.loss:
                    linear, narrow = trial, narrow and (for_kernel(coded, bench.values) or narrow)
            finalists = [linear]
            advance(1)
            if narrow:
                scales.sort(key=lambda scale: scale != linear.candidate.target_scale)
                finalists.append(_best_kernel(bench, narrow, scales, advance))
            advance(2 * (not narrow))
            if count > _NEARLY_ALL * size:
                candidates = [each.candidate.pooled() for each in finalists]
                larger = min(_room(candidates[-1], bench), _RECHECKED_ROWS, count)
                folds = int(np.clip(_TESTED_ROWS * FOLDS / larger, 1, FOLDS))
                bench = Bench(dataset, rows, max(larger, size), rule, team, folds)
                finalists = [_climb(bench, candidates[0], _LINEAR_MOVES, 1)]
                finalists += [_climb(bench, each, _NARROWING, 2) for each in candidates[1:]]
            best = bench.best(finalists)
        advance(1)
        trained = _fit(dataset, rows, bench, best, count)
        advance(1)
    return trained


def _best_linear(bench: Bench, standard: Encoder, robust: Encoder, scales: list[TargetScale]) -> Trial:
    has_words = any(isinstance(part, SparsePart) and part.tf_idf for part in standard.parts)
    first, *others = scales
    trials = [
        _climb(
            bench,
            Candidate(robust, first, STEP ** (0 if has_words else -3) / 2),
            _LINEAR_MOVES,
            _LINEAR_REACH,
        )
    ]
    trials += [
        _climb(bench, replace(trials[0].candidate, target_scale=each), _LINEAR_MOVES, 2) for each in others
    ]
    if standard is not robust:
        start = replace(trials[0].candidate, encoder=standard)
        trials.append(_climb(bench, start, _LINEAR_MOVES, _LINEAR_REACH))
    return bench.best(trials)


def _best_kernel(
    bench: Bench, encoder: Encoder, scales: list[TargetScale], advance: Callable[[float], None]
) -> Trial:
    gamma = 0.2 / (float(bench.variances(encoder).sum()) or 1)
    even = _climb(bench, Candidate(encoder, scales[0], 0.5, gamma), _KERNEL_MOVES, _KERNEL_REACH)
    advance(1)
    trials = [even, _climb(bench, bench.reweighted(even), _KERNEL_MOVES, 1)]
    trials += [bench.run(replace(bench.best(trials).candidate, target_scale=each)) for each in scales[1:]]
    advance(1)
    return bench.best(trials)


def _climb(bench: Bench, start: Candidate, moves: Sequence[tuple[int, int]], reach: int) -> Trial:
    """Take the first step that lowers the loss, until none does. The last good step is tried first.

    A step towards a closer fit must be a sure gain.
    """
    best, place, tried, moves = bench.run(start), (0, 0), {(0, 0)}, list(moves)
    while True:
        for move in moves:
            C, gamma = step = place[0] + move[0], place[1] + move[1]
            if step in tried or max(abs(C), abs(gamma)) > reach:
                continue
            tried.add(step)
            trial = bench.run(
                replace(start, C=start.C * STEP**C, gamma=start.gamma and start.gamma * STEP**gamma)
            )
            if trial.loss < _LEAST_GAIN * best.loss and (sum(move) <= 0 or trial.surely_beats(best)):
                best, place = trial, step
                moves.sort(key=lambda other: other != move)
                break
        else:
            return best


def _target_scales(dataset: Dataset, rows: Selection, y: np.ndarray) -> list[TargetScale]:
    """The ways to give an estimator the target, of which `y` is a sample."""
    if dataset.target.task != REGRESSION:
        return [TargetScale()]
    is_never_negative = not dataset.fold(lambda examples: int((examples.target.values < 0).sum()), rows, ())
    scales = [TargetScale(floor=0.0 if is_never_negative else -math.inf)]
    summary = Summary.of(y)
    if (
        is_never_negative
        and summary.deviation
        and np.mean(((y - summary.mean) / summary.deviation) ** 3) > _SKEWED
    ):
        offset = _LOG_OFFSET * summary.mean
        scales.append(replace(scales[0], offset=offset, ceiling=math.log(2 * summary.high + offset)))
    parts = [scaled_part("", Summary.of(each.z(y)), "standard") for each in scales]
    return [
        replace(each, shift=part.shift, scale=part.scale) for each, part in zip(scales, parts, strict=True)
    ]


def _room(candidate: Candidate, bench: Bench) -> int:
    """How many rows a candidate can learn in good time and memory."""
    X = bench.features(candidate.encoder)
    values = max(X.size / X.shape[0], 1)  # The size of a sparse matrix counts what it stores.
    return int(
        LINEAR_VALUES / values if candidate.gamma is None else min(KERNEL_ROWS, KERNEL_VALUES / values)
    )


def _fit(dataset: Dataset, rows: Selection, bench: Bench, trial: Trial, count: int) -> Trained:
    candidate = trial.candidate.pooled()
    selection, factors = dataset.drawn(_room(trial.candidate, bench), rows)
    examples, estimator = dataset.gather(selection, ()), candidate.estimator(bench.task)
    answers, (X,) = examples.target.values, features_of(candidate.encoder, dataset, selection)
    weights = bench.training_weights(examples, factors)
    trained = Trained(candidate.encoder, estimator, len(answers), trial.target_scale, rule=bench.rule)
    if trial.calibration is None:
        estimator.fit(X, candidate.target_scale.apply(answers), weights)
        trained.learn_errors(trial.outcomes.truth, trial.outcomes.predicted)
    else:
        estimator.fit(X, dataset.target.classes[answers], weights)
        calibration.install(estimator, trial.calibration)
    trained.choice = _describe(trial.candidate, len(answers) if factors.max() > 1 else None, count)
    return trained


def _describe(candidate: Candidate, rows: int | None, count: int) -> str:
    parts = candidate.encoder.parts
    model = "a linear SVM" if candidate.gamma is None else "an RBF SVM"
    settings = f"C={candidate.C:.3g}" + ("" if candidate.gamma is None else f", gamma={candidate.gamma:.3g}")
    texts = [part.column for part in parts if isinstance(part, SparsePart) and part.words]
    details = {
        "numbers as ramps between quantiles": any(isinstance(part, RampsPart) for part in parts),
        "outlying numbers pulled in": any(isinstance(part, NumberPart) and part.softened for part in parts),
        "whole numbers also as codes": any(
            isinstance(part, LevelsPart) and part.aspect == "bin" for part in parts
        ),
        f"words and pairs in {listed(texts, 3)}": bool(texts),
        "columns weighted by relevance": candidate.is_weighted,
        "the target as a logarithm": candidate.target_scale.offset is not None,
    }
    text = "; ".join([f"{model} with a squared loss ({settings})", *filter(details.get, details)])
    return (
        text
        if rows is None
        else f"{text}; trained on {rows:,} of the {count:,} rows, to save time and memory"
    )
