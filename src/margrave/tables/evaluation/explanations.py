"""Why a model gives a row its answer, in terms of the table's own columns and words.

What is explained is a *score*: a regression's prediction, an outlier model's decision value, or how far the
predicted class leads the next, in log-odds if the model has probabilities. Naive Bayes splits it exactly,
with the prior as the base. For any other model the base is the score of a *reference*, the mean training row
without any words, and a column's contribution is its Shapley value. That is w·(x - reference) for a linear
model. Otherwise it is estimated by changing the columns from the reference to the row one at a time, in
random orders and their reverses. The contributions always add up to the score less the base.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.base import BaseEstimator

from margrave.kernels.rows import dense
from margrave.runtime.aliases import Matrix
from margrave.runtime.errors import InputError
from margrave.tables.columns.schema import MATRIX, Values, join_values, take_rows
from margrave.tables.columns.target import CLASSIFICATION, REGRESSION
from margrave.tables.encoding.parts import SparsePart
from margrave.tables.evaluation.scorecard import class_positions
from margrave.tables.fitted import best_of, with_shape

if TYPE_CHECKING:
    from margrave.tables.model import TableModel

_BLOCK_VALUES, _BLOCK_ROWS = 20_000_000, 2000  # Rows are explained in blocks of at most these sizes.
_STEPS = 96  # The orders of one row make about this many steps in all, and always at least one order's.


@runtime_checkable
class _Explainable(Protocol):
    classes_: np.ndarray

    def explain(self, X: Any, label: Any, against: Any) -> Any: ...


class Explanation(NamedTuple):
    """The reasons for a table's predictions. A row's `base` and `contributions` add up to its score.

    Attributes
    ----------
    prediction : ndarray of shape (n_samples,)
        What `predict` gives. For a regression this is also the score.
    against : ndarray of shape (n_samples,) or None
        The likeliest other class. The score is the prediction's lead over it, in log-odds if the model has
        probabilities. For a model of outliers it is the decision value, which is negative outside.
    base : ndarray of shape (n_samples,)
        The score of the mean training row, or for naive Bayes that of the prior.
    contributions : ndarray of shape (n_samples, len(columns))
        What each column adds. It is sparse if the rows were.
    columns : list of str
        The table's columns that the model uses.
    """

    prediction: np.ndarray
    against: np.ndarray | None
    base: np.ndarray
    contributions: Any
    columns: list[str]


class Explainer:
    """Splits scores among *terms*: each column, each word and each feature of a sparse matrix."""

    def __init__(self, model: "TableModel") -> None:
        self._model, self._trained, self._estimator = model, model.trained_, best_of(model.estimator_)
        self._terms: dict[tuple[str, str | None], int] = {}  # By column and word.
        owners = []
        for part, span in self._trained.encoder.spans():
            terms: list[tuple[str, str | None]] = [(part.column, None)] * (span.stop - span.start)
            if isinstance(part, SparsePart) and part.words is not None:
                terms = [(part.column, word) for word in part.words]
            elif isinstance(part, SparsePart):
                terms = [(f"feature {at + 1}", None) for at in np.asarray(part.kept).tolist()]
            owners += [self._terms.setdefault(term, len(self._terms)) for term in terms]
        self._owners, self._names = np.array(owners), list(self._terms)
        self._columns = {column.name: column for column in model.columns_}

    def by_column(self, values: Values) -> Explanation:
        found, columns = self.by_term(values), dict[str, int]()
        owners = [columns.setdefault(column, len(columns)) for column, _ in self._names]
        sums = found.contributions @ _indicator(np.array(owners))
        return found._replace(
            contributions=sums if MATRIX in values else sums.toarray(), columns=list(columns)
        )

    def by_term(self, values: Values, predicted: np.ndarray | None = None) -> Explanation:
        """Explain the model's own predictions, or these. The contributions are a CSR matrix, by term."""
        rows = next(iter(values.values())).shape[0]
        size = int(np.clip(_BLOCK_VALUES // len(self._owners), 1, _BLOCK_ROWS))
        blocks = [
            piece
            for start in range(0, rows, size)
            for piece in self._explain_block(values, np.arange(start, min(start + size, rows)), predicted)
        ]
        places, predictions, againsts, bases, shares = zip(*blocks, strict=True)
        order = np.concatenate(places).argsort()
        against = np.concatenate(againsts)[order] if self._model.task_ == CLASSIFICATION else None
        contributions = (sparse.vstack(shares, "csr") @ _indicator(self._owners))[order]
        return Explanation(
            np.concatenate(predictions)[order], against, np.concatenate(bases)[order], contributions, []
        )

    def describe(self, values: Values, row: int, terms: np.ndarray) -> list[str]:
        """Name some terms with the values that one row has."""
        names, held = [], dict[str, set[str]]()
        for column, word in map(self._names.__getitem__, terms.tolist()):
            if word is None:
                names.append(
                    f"{column} = {self._columns[column].show(values[column][row])}"
                    if column in values
                    else column
                )
                continue
            if column not in held:  # Bernoulli's model also counts a word's absence.
                words = values[column][np.array([row])]
                held[column] = set(words.vocabulary.take(words.sequence.indices).to_pylist())
            names.append(f"{column} {'has' if held[column].issuperset(word.split()) else 'lacks'} “{word}”")
        return names

    def _explain_block(
        self, values: Values, rows: np.ndarray, given: np.ndarray | None
    ) -> Iterator[tuple[Any, ...]]:
        """For each set of rows with the same two classes: the rows, their answers, base and shares."""
        model = self._model
        features = model.encode(take_rows(values, rows))
        predicted = self._trained.predict(features) if given is None else given[rows]
        pairs = np.zeros((len(rows), 2), np.intp)
        if model.task_ == CLASSIFICATION:
            scores, _ = self._trained.class_scores(features)
            if not scores.shape[1]:
                raise InputError(
                    f"{type(self._estimator).__name__} gives no scores to explain. Use another model."
                )
            pairs[:, 0] = class_positions(predicted, model.classes_)
            scores = scores.clip(-1e300)
            scores[np.arange(len(rows)), pairs[:, 0]] = -np.inf
            pairs[:, 1] = scores.argmax(axis=1)
        for first, second in np.unique(pairs, axis=0).tolist():
            own = np.flatnonzero((pairs == (first, second)).all(axis=1))
            base, shares = self._shares(_take(features, own), first, second)
            if model.task_ == REGRESSION:  # Each share grows by the ratio in which the whole score does.
                totals = np.asarray(shares.sum(axis=1)).ravel()
                base = self._trained.target_scale.restore(base)
                ratios = np.divide(predicted[own] - base, totals, out=np.zeros(len(own)), where=totals != 0)
                shares = sparse.diags(ratios) @ shares
            against = model.classes_[np.full(len(own), second)] if model.task_ == CLASSIFICATION else None
            yield rows[own], predicted[own], against, base, shares

    def _shares(self, features: Any, first: int, second: int) -> tuple[np.ndarray, sparse.csr_matrix]:
        estimator, words = self._estimator, self._trained.word_model
        if isinstance(estimator, _Explainable):
            found = estimator.explain(
                features if words is None else features[0], *estimator.classes_[[first, second]].tolist()
            )
            shares = sparse.csr_matrix(found.contributions)
            if words is not None:
                weights = words.feature_log_prob_[first] - words.feature_log_prob_[second]
                shares = sparse.hstack([shares, features[1].multiply(weights)], "csr")
            return found.prior, shares
        X = np.column_stack(features.columns).astype(float) if isinstance(features, pa.Table) else features
        if X.shape[1] != len(self._owners):
            raise InputError(
                f"The model has {len(self._owners):,} features, and the rows have more. Leave those out."
            )
        score, reference = self._scorer(first, second), self._reference(X)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            start = sparse.csr_matrix(reference) if sparse.issparse(X) else reference[None]
            base = np.full(X.shape[0], score(start)[0])
            if (weights := _linear_weights(estimator, first, second)) is not None:
                return base, sparse.csr_matrix(
                    sparse.csr_matrix(X - start[[0] * len(base)]).multiply(weights)
                )
            shares = [self._shapley(score, start, X[row : row + 1]) for row in range(len(base))]
        return base, sparse.vstack(shares, "csr")

    def _reference(self, X: Matrix) -> np.ndarray:
        """Without a mean of its rows, a model has that of its support vectors or classes, or zero."""
        profile, estimator = self._trained.profile, self._estimator
        if profile is not None and profile.reference is not None:
            return profile.reference
        if hasattr(estimator, "means_"):
            return estimator.class_prior_ @ estimator.means_
        if sparse.issparse(X) or not getattr(estimator, "support_vectors_", X[:0]).shape[0]:
            return np.zeros(X.shape[1])
        return np.asarray(estimator.support_vectors_.mean(axis=0)).ravel()

    def _scorer(self, first: int, second: int) -> Callable[[Matrix], np.ndarray]:
        estimator = self._estimator
        if self._model.task_ != CLASSIFICATION:
            return estimator.predict if self._model.task_ == REGRESSION else estimator.decision_function
        is_pairwise = hasattr(estimator, "decision_function_shape")
        estimator = with_shape(estimator, "ovo")

        def score(X: Matrix) -> np.ndarray:
            for method in "predict_joint_log_proba", "decision_function":
                if hasattr(estimator, method):
                    outputs = getattr(estimator, method)(X).reshape(X.shape[0], -1)
                    break
            else:
                outputs = np.log(estimator.predict_proba(X).clip(1e-300))
            return outputs @ _lead(first, second, len(estimator.classes_), outputs.shape[1], is_pairwise)

        return score

    def _shapley(
        self, score: Callable[[Matrix], np.ndarray], start: Matrix, row: Matrix
    ) -> sparse.csr_matrix:
        """One row's shares. A term's whole share is given to the first of its features that differs."""
        ends = dense(start)[0], dense(row)[0]
        changed = np.flatnonzero(ends[0] != ends[1])
        _, firsts, terms = np.unique(self._owners[changed], return_index=True, return_inverse=True)
        if not (count := len(firsts)):
            return sparse.csr_matrix(row.shape)
        turns = np.random.default_rng(0).random((max(_STEPS // (2 * count), 1), count)).argsort(axis=1)
        turns = np.concatenate([turns, count - 1 - turns])
        has_changed = (turns[:, None, terms] < np.arange(count + 1)[:, None]).reshape(-1, len(changed))
        used = (
            np.flatnonzero((ends[0] != 0) | (ends[1] != 0))
            if sparse.issparse(row)
            else np.arange(row.shape[1])
        )
        steps = np.tile(ends[0][used], (len(has_changed), 1))
        steps[:, used.searchsorted(changed)] = np.where(has_changed, ends[1][changed], ends[0][changed])
        if sparse.issparse(row):
            packed = sparse.csr_matrix(steps)
            steps = sparse.csr_matrix(
                (packed.data, used[packed.indices], packed.indptr), (len(steps), row.shape[1])
            )
        gains = np.diff(score(steps).reshape(len(turns), count + 1))
        shares = np.take_along_axis(gains, turns, axis=1).mean(axis=0)
        return sparse.csr_matrix((shares, changed[firsts], [0, count]), row.shape)


def random_rows(batches: Iterable[Values], size: int) -> tuple[Values, int]:
    """Draw at most `size` rows from a stream. Also return how many were drawn."""
    random, kept, draws = np.random.default_rng(0), list[Values](), np.empty(0)
    for batch in batches:
        draws = np.append(draws, random.random(next(iter(batch.values())).shape[0]))
        lowest = np.sort(draws.argsort()[:size])
        kept, draws = [take_rows(join_values([*kept, batch]), lowest)], draws[lowest]
    return kept[0], len(draws)


def importances(model: "TableModel", values: Values) -> dict[str, float]:
    """Each column's mean absolute contribution over these rows, the largest first."""
    found = Explainer(model).by_column(values)
    sizes = np.asarray(abs(found.contributions).mean(axis=0)).ravel()
    return {found.columns[at]: float(sizes[at]) for at in np.argsort(-sizes, kind="stable")}


def _take(features: Any, rows: np.ndarray) -> Any:
    if isinstance(features, list):
        return [_take(each, rows) for each in features]
    return features.take(rows) if isinstance(features, pa.Table) else features[rows]


def _indicator(owners: np.ndarray) -> sparse.csr_matrix:
    return sparse.csr_matrix((np.ones(len(owners)), owners, np.arange(len(owners) + 1)))


def _lead(first: int, second: int, classes: int, outputs: int, is_pairwise: bool) -> np.ndarray:
    """The factors of a classifier's outputs whose sum is one class's lead over another."""
    if outputs == 1:
        return np.array([1.0 if first else -1.0])
    signs = np.zeros(classes)
    signs[[first, second]] = 1, -1
    if not is_pairwise:
        return signs
    lower, upper = np.triu_indices(classes, 1)
    return signs[lower] * np.abs(signs[upper])


def _linear_weights(estimator: BaseEstimator, first: int, second: int) -> np.ndarray | None:
    """The w for which the score is w·x plus a constant, if the model is one of our linear ones."""
    if (
        is_pairwise := hasattr(estimator, "machine_")
        and estimator.kernel == "linear"
        and not estimator.origin_
    ):
        slopes = 1 if estimator.calibration_ is None else estimator.calibration_.slopes[:, None]
        weights = dense(estimator.coef_) * slopes
    elif hasattr(estimator, "output_weights"):
        weights = estimator.output_weights()[0]
    else:
        return None
    if not hasattr(estimator, "classes_"):
        return weights[0]
    return _lead(first, second, len(estimator.classes_), len(weights), is_pairwise) @ weights
