"""Training and scoring a `TableModel` on a table that stays in its partitions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import joblib
import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import clone

from margrave.kernels.rows import dense
from margrave.tables.categories import NO_CODE
from margrave.tables.columns import count_missing
from margrave.tables.encoding import Encoder, style_for
from margrave.tables.examples import Examples
from margrave.tables.learning import Learnt, answers_of, learners, scaling_for
from margrave.tables.model import TableModel
from margrave.tables.numbers import read_numbers
from margrave.tables.partitions import Partition, Partitions, merged
from margrave.tables.parts import NumberPart
from margrave.tables.scores import Scorecard
from margrave.tables.summaries import Summary, fit_encoder
from margrave.tables.survey import SAMPLE_ROWS, Survey, cells_of
from margrave.tables.table import Table
from margrave.tables.targets import CLASSIFICATION, OUTLIERS, REGRESSION, Target, match_target
from margrave.tables.validation import held_out_rows

ALL, TRAINING, HELD_OUT = "all", "training", "held out"
_ANSWERS, _HELD = 0, 1  # Keys in a partition that no column's name can be.


@dataclass
class Spread:
    """`layout` has the columns and no rows. `totals` summarises the target, for each kind of rows."""

    partitions: Partitions
    layout: Examples
    totals: dict[str, Any]
    missing: dict[str, int]
    unanswered: int
    seed: int
    _is_shuffled: bool = False
    # The Bayes models that scoring leaves of all the rows. They serve if the preprocessing stays the same.
    _whole: tuple[str, Any] = ("", None)

    @classmethod
    def read(cls, survey: Survey, holdout: float, seed: int) -> "Spread":
        """Turn the cells into values, and mark about `holdout` of each class in each partition."""
        partitions = survey.partitions.map(partial(_read, survey.layout, survey.spellings, holdout, seed))
        facts = partitions.fold(lambda partition: partition.facts)
        return cls(
            partitions,
            survey.layout,
            facts["totals"],
            facts["missing"],
            survey.unanswered + facts["lost"],
            seed,
        )

    def __len__(self) -> int:
        return self.count(ALL)

    def count(self, rows: str) -> int:
        return int(self.totals[rows]["rows"])

    @property
    def held_out_count(self) -> int:
        return self.count(HELD_OUT)

    def shuffle(self) -> None:
        """The rows stay where they are, and a search shuffles its folds instead."""
        self._is_shuffled = True

    def usual_answer(self, rows: str = ALL) -> Any:
        target, total = self.layout.target, self.totals[rows]["answers"]
        return target.classes.tolist()[total.argmax()] if target.task == CLASSIFICATION else total.mean

    def sample(self, most: float = np.inf) -> Examples:
        """All the rows in memory, or a sample of about `most`."""
        layout, share = self.layout, most / len(self)
        pieces = self.partitions.fold(lambda each: [_examples(layout, each, ALL).take(each.drawn(share))])
        return _joined(pieces)

    def score_held_out(self, model: TableModel) -> Scorecard:
        """Train a copy of the model, preprocessing included, without the held-out rows, and score it."""
        fitted, guess = self.fit(model, TRAINING), self.usual_answer(TRAINING)
        is_bayes = hasattr(model.estimator, "merge")

        def score(examples: Examples) -> dict[str, Any]:
            card = Scorecard(examples.target.task, guess)
            card.add(examples.target, fitted.predict(examples))
            learnt = _learn(model.estimator, fitted.encoder_, examples) if is_bayes else None
            return {"card": card, "learnt": learnt}

        found = self._fold(score, HELD_OUT)
        if is_bayes:
            learnt = dict(enumerate([fitted.estimator_, fitted._word_model]))
            self._whole = _recipe(model.estimator, fitted.encoder_), merged(learnt, found["learnt"])
        return found["card"]

    def fit(self, model: TableModel, rows: str = ALL) -> TableModel:
        """A copy of the model that has learnt these rows, as has its preprocessing."""
        layout, estimator = self.layout, clone(model.estimator)
        scaling = scaling_for(estimator, model.scaling)
        encoder = fit_encoder(
            style_for(estimator),
            scaling,
            [column for column in layout.columns if column.name in layout.values],
            lambda function: self._fold(lambda examples: function(examples.values), rows),
            lambda: self.sample(SAMPLE_ROWS).values,
        )
        scale = NumberPart("")
        if layout.target.task == REGRESSION and scaling != "none":
            scale = self.totals[rows]["answers"].scaled("", "standard")
        if hasattr(estimator, "merge"):
            models = self._fit_bayes(estimator, encoder, rows)
        else:
            models = [self._fit_svm(estimator, encoder, scale, rows)]
        return clone(model).adopt(layout, Learnt(encoder, scale, models, self.count(rows)))

    def _fit_bayes(self, estimator: Any, encoder: Encoder, rows: str) -> list[Any]:
        recipe, learnt = self._whole
        if rows != ALL or recipe != _recipe(estimator, encoder):
            learnt = self.partitions.fold(partial(_learn_partition, self.layout, rows, estimator, encoder))
        models = list(filter(None, learnt.values()))
        for each in models:
            _ = each.set_params(n_jobs=estimator.n_jobs).class_prior_  # Merging puts off `fit`'s last checks.
        return models

    def _fit_svm(self, estimator: Any, encoder: Encoder, scale: NumberPart, rows: str) -> Any:
        """The features become a Dask array on the cluster that holds the partitions. Only y comes here."""
        import dask
        import dask.array as da

        layout = self.layout
        answers = self.partitions.fold(
            lambda each: {each.place[0]: [_examples(replace(layout, values={}), each, rows).target.values]}
        )
        target = replace(
            layout.target, values=np.concatenate([run for own in answers.values() for run in own])
        )
        y = answers_of(target, scale)
        # An encoder chooses between dense and sparse for each batch, and an array's chunks must agree.
        like = encoder.transform(self.sample(SAMPLE_ROWS).values)
        encode = partial(_features, layout, rows, encoder, sparse.issparse(like))
        chunks = [
            da.from_delayed(dask.delayed(encode, pure=False)(file), (length, like.shape[1]), meta=like[:0])
            for file, own in zip(self.partitions.files, answers.values(), strict=True)
            if (length := sum(map(len, own)))
        ]
        if self._is_shuffled and isinstance(estimator.cv, int | None):
            from sklearn.model_selection import KFold, StratifiedKFold

            folds = StratifiedKFold if target.task == CLASSIFICATION else KFold
            estimator.set_params(cv=folds(estimator.cv or 5, shuffle=True, random_state=self.seed))
        return estimator.fit(da.concatenate(chunks), y)

    def _fold(self, function: Callable[[Examples], Any], rows: str) -> Any:
        layout = self.layout

        def apply(partition: Partition) -> Any:
            has_rows = partition.facts["totals"][rows]["rows"]
            return function(_examples(layout, partition, rows)) if has_rows else None

        return self.partitions.fold(apply)


def _read(
    layout: Examples,
    spellings: list[dict[str, str]],
    holdout: float,
    seed: int,
    partition: Partition,
    put: Any,
) -> Partition:
    spelling = spellings[partition.place[0]]
    wanted = [column for column in layout.columns if column.name in layout.values or column.kind == "target"]
    table = cells_of(partition, {column.name: spelling[column.name] for column in wanted})
    target = _answers(table, layout)
    known = target.is_known
    if not (is_whole := known.all()):
        table, target = table.take(known), target.take(known)
    held = np.zeros(len(table), bool)
    if holdout and len(table):
        held = held_out_rows(
            target, holdout, int(np.random.SeedSequence([seed, *partition.place]).generate_state(1)[0])
        )
    columns: dict[Any, Any] = {_ANSWERS: put(target.values), _HELD: put(held)}
    missing = {}
    for column in wanted:
        if column.kind != "target":
            name, values = column.name, column.read(table, column.name)
            missing[name] = count_missing(column, values)
            is_plain = column.kind == "number" and table.frame.get_column(name).dtype == pl.Float64
            is_kept = is_plain and is_whole and not missing[name] and len(table)  # It need not be kept twice.
            columns[name] = partition.columns[spelling[name]] if is_kept else put(values)
    totals = {ALL: _total(target), TRAINING: _total(target.take(~held)), HELD_OUT: {"rows": int(held.sum())}}
    facts = {"totals": totals, "missing": missing, "lost": partition.length - len(table)}
    return Partition(partition.place, len(table), columns, facts)


def _answers(table: Table, layout: Examples) -> Target:
    task, classes = layout.target.task, layout.target.classes
    if task == OUTLIERS:
        return Target(task, np.zeros(len(table)))
    name = next(column.name for column in layout.columns if column.kind == "target")
    if task == REGRESSION or classes.dtype == object:
        return replace(layout.target, values=match_target(table, name, classes).values)
    numbers = read_numbers(table, name).values
    return Target(task, np.where(np.isnan(numbers), NO_CODE, classes.searchsorted(numbers)), classes)


def _total(target: Target) -> dict[str, Any]:
    if target.task == CLASSIFICATION:
        answers: Any = np.bincount(target.values, minlength=len(target.classes))
    else:
        answers = Summary.of("number", target.values)
    return {"rows": len(target.values), "answers": answers}


def _examples(layout: Examples, partition: Partition, rows: str) -> Examples:
    columns = partition.columns
    values = {name: columns[name].get() for name in layout.values}
    examples = replace(layout, values=values, target=replace(layout.target, values=columns[_ANSWERS].get()))
    return examples if rows == ALL else examples.take(columns[_HELD].get() == (rows == HELD_OUT))


def _joined(pieces: list[Examples]) -> Examples:
    def join(runs: list[Any]) -> Any:
        return np.concatenate(runs) if isinstance(runs[0], np.ndarray) else pl.concat(runs)

    first = pieces[0]
    values = {name: join([piece.values[name] for piece in pieces]) for name in first.values}
    answers = join([piece.target.values for piece in pieces])
    return replace(first, values=values, target=replace(first.target, values=answers))


def _recipe(estimator: Any, encoder: Encoder) -> str:
    return joblib.hash((type(estimator), estimator.get_params(), encoder.export()))


def _learn_partition(
    layout: Examples, rows: str, estimator: Any, encoder: Encoder, partition: Partition
) -> Any:
    if not partition.facts["totals"][rows]["rows"]:
        return None
    # A row of no weight is absent to a Bayes model, so the others need not be copied.
    weights = None if rows == ALL else 1.0 - partition.columns[_HELD].get()
    return _learn(estimator, encoder, _examples(layout, partition, ALL), weights)


def _learn(estimator: Any, encoder: Encoder, examples: Examples, weights: Any = None) -> dict[int, Any]:
    """`Learnt.models` of some rows, by number. Each uses one thread, as partitions go side by side."""
    found = learners(clone(estimator).set_params(n_jobs=1), encoder, examples)
    y, classes = answers_of(examples.target), examples.target.classes
    return {at: model.partial_fit(X, y, classes, weights) for at, (model, X) in enumerate(found)}


def _features(layout: Examples, rows: str, encoder: Encoder, is_sparse: bool, file: list[Partition]) -> Any:
    matrix = encoder.transform(_joined([_examples(layout, each, rows) for each in file]).values)
    return sparse.csr_matrix(matrix) if is_sparse else np.ascontiguousarray(dense(matrix))
