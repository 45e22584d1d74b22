"""Why a naive Bayes model gave a row its class, in terms of the table's own columns and words."""

from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from margrave.kernels.rows import dense
from margrave.runtime.errors import InputError
from margrave.tables.columns.schema import Values
from margrave.tables.encoding.parts import SparsePart
from margrave.tables.model import TableModel
from margrave.tables.training import TextBayes, best_of


@runtime_checkable
class _Explainable(Protocol):
    def explain(self, X: Any, label: Any, against: Any) -> Any: ...


class Reasons(NamedTuple):
    """ln P(label | row) - ln P(against | row) = prior + the sum of the contributions."""

    label: Any
    against: Any
    prior: float
    contributions: dict[str, float]


def explain_row(model: TableModel, values: Values) -> Reasons:
    """Explain the one row in `values`: its predicted class against the next likeliest."""
    estimator, features = best_of(model.estimator_), model.encode(values)
    if not isinstance(estimator, _Explainable):
        raise InputError(
            f"Only a naive Bayes model is a sum over its columns, and this is {type(estimator).__name__}. "
            "Train one with --model naive-bayes."
        )
    scorer = model.scorer_
    best, second = np.argsort(-scorer.predict_joint_log_proba(features)[0], kind="stable")[:2]
    label, against = model.classes_[[best, second]].tolist()
    explanation = estimator.explain(
        features[0] if isinstance(scorer, TextBayes) else features, label, against
    )
    shares = dense(explanation.contributions)[0]
    parts = model.encoder_.parts
    if isinstance(scorer, TextBayes):
        weights = scorer.words.feature_log_prob_
        shares = np.concatenate([shares, features[1].toarray()[0] * (weights[best] - weights[second])])
        parts = sorted(parts, key=lambda part: isinstance(part, SparsePart))
    columns = {column.name: column for column in model.columns_}
    contributions: dict[str, float] = {}
    start = 0
    for part in parts:
        own = shares[start : (start := start + model.encoder_.width(part))]
        if part.column not in values:  # A bare model was given a sparse matrix.
            contributions[part.column] = float(own.sum())
        elif isinstance(part, SparsePart):
            present = part.block(values[part.column]).indices
            for at in present:
                name = f"“{part.words[at]}”" if part.words else f"feature {np.asarray(part.kept)[at] + 1}"
                contributions[name] = contributions.get(name, 0.0) + float(own[at])
            contributions[f"absent from {part.column}"] = float(np.delete(own, present).sum())
        else:
            name = f"{part.column} = {columns[part.column].show(values[part.column][0])}"
            contributions[name] = contributions.get(name, 0.0) + float(own.sum())
    return Reasons(label, against, float(explanation.prior[0]), contributions)
