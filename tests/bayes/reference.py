"""The formulas of docs/bayes.md in plain NumPy and extended precision, sharing nothing with the product.

Each function takes rows X, their weights by class W of shape (classes, rows), and queries Q. It returns
ln p(query | class) and how far float64 arithmetic may fairly stray from it, both (queries, classes).
"""

import numpy as np

# Relative error allowed in a statistic: a few thousand roundings.
ROUNDING = 1e-12


def moments(X, w):
    """Each column's summed weight, mean and Σw(x - μ)², leaving NaN out."""
    w = w[:, None] * ~np.isnan(X)
    first = np.nan_to_num(X[w.argmax(axis=0), np.arange(X.shape[1])])  # A constant column then sums to 0.
    Z, weight = np.nan_to_num(X - first), w.sum(axis=0)
    shift = (w * Z).sum(axis=0) / np.where(weight > 0, weight, 1)
    return weight, first + shift, (w * (Z - shift) ** 2).sum(axis=0)


def divisor(weight, ddof):
    return np.where(weight > 1.0001, weight - ddof, np.maximum(weight, 1e-300))


def _lost_digits(mean, variance):
    """A float64 mean is rounded by a share of its size, which counts against the spread about it."""
    return ROUNDING + 1e-14 * np.abs(mean) / np.sqrt(np.where(variance > 0, variance, np.inf))


def gaussian(X, W, Q, var_smoothing=1e-9, ddof=0):
    weight, mean, scatter = np.stack([moments(X, w) for w in W], axis=1)
    all_weight, all_mean, all_scatter = moments(X, W.sum(axis=0))
    overall = all_scatter / divisor(all_weight, 0)
    variance = np.where(weight > 0, scatter / divisor(weight, ddof), overall)
    narrowest = np.where(variance > 0, variance, np.inf).min(axis=0)
    if var_smoothing:
        variance = np.where(variance > 0, variance, np.minimum(0.01 * overall, narrowest))
    variance = np.maximum(variance + var_smoothing * overall, 1e-32 * overall)
    mean = np.where(weight > 0, mean, all_mean)
    is_used, safe = ~np.isnan(Q[:, None]) & (variance > 0), np.where(variance > 0, variance, 1)
    squares, logs = (Q[:, None] - mean) ** 2 / safe, np.log(2 * np.pi * safe)
    slack = _lost_digits(mean, variance) * (1 + squares) + ROUNDING * np.abs(logs)
    return -0.5 * np.where(is_used, squares + logs, 0).sum(axis=2), np.where(is_used, slack, 0).sum(axis=2)


def covariance(X, w):
    """Of complete rows, divided by n - 1."""
    weight, mean, _ = moments(X, w)
    return (X - mean).T * w @ (X - mean) / divisor(weight[:1], 1)


def eliminated(matrix, vector):
    """ln|Σ| and vᵀΣ⁻¹v, by Gaussian elimination."""
    log_det = distance = 0
    while len(matrix):
        pivot, column = matrix[0, 0], matrix[1:, 0]
        log_det, distance = log_det + np.log(pivot), distance + vector[0] ** 2 / pivot
        matrix, vector = (
            matrix[1:, 1:] - np.outer(column, column) / pivot,
            vector[1:] - column * vector[0] / pivot,
        )
    return log_det, distance


def condition(matrix):
    """The inverse of the correlation matrix's least eigenvalue, which is infinite if it is singular."""
    if not (matrix.diagonal() > 0).all():
        return np.inf
    deviation = np.sqrt(matrix.diagonal())
    least = np.linalg.eigvalsh((matrix / deviation / deviation[:, None]).astype(float)).min(initial=1)
    return 1 / least if least > 0 else np.inf


def normal(means, covariances, Q):
    """Not from rows, but from each class's Gaussian. A query is judged on the columns that it has."""
    scores, slack = np.zeros((2, len(Q), len(means)), Q.dtype)
    for c, (mean, matrix) in enumerate(zip(means, covariances, strict=True)):
        lost = _lost_digits(np.abs(means).max(axis=0), matrix.diagonal()).sum() * condition(matrix)
        for row, x in enumerate(Q):
            has = ~np.isnan(x)
            log_det, distance = eliminated(matrix[np.ix_(has, has)], (x - mean)[has])
            scores[row, c] = -0.5 * (log_det + distance + has.sum() * np.log(2 * np.pi))
            slack[row, c] = lost * (1 + distance) + ROUNDING * abs(log_det)
    return scores, slack


def _log_share(part, whole, otherwise):
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(np.where(whole > 0, part / whole, otherwise))


def _linear(Q, table):
    """Q @ table.T, in which a zero cancels an infinity."""
    Q = np.nan_to_num(Q)[:, None]
    terms = Q * np.where(Q > 0, table, 0)
    return terms.sum(axis=2), ROUNDING * (Q + np.where(np.isinf(terms), 0, np.abs(terms))).sum(axis=2)


def _log_theta(X, W, alpha):
    counts = W @ np.nan_to_num(X) + alpha
    return _log_share(counts, counts.sum(axis=1, keepdims=True), 1 / np.longdouble(X.shape[1]))


def multinomial(X, W, Q, alpha=1.0):
    return _linear(Q, _log_theta(X, W, alpha))


def complement(X, W, Q, alpha=1.0, norm=False):
    table = -_log_theta(X, (1 - np.eye(len(W))) @ W, alpha)
    total = table.sum(axis=1, keepdims=True)
    return _linear(Q, table / np.where(total > 0, total, 1) if norm else table)


def bernoulli(X, W, Q, alpha=1.0, binarize=0.0):
    counts = [W @ side + alpha for side in (binarize < X, binarize >= X)]
    table = np.hstack([_log_share(side, sum(counts), 0.5) for side in counts])
    sides = np.hstack([binarize < Q, binarize >= Q]) * Q.dtype.type(1)
    # The product keeps no count of absences: it subtracts presences from the class's rows.
    lost = 1e-14 * (W.sum(axis=1, keepdims=True) / np.where(counts[1] > 0, counts[1], np.inf)).sum(axis=1)
    scores, slack = _linear(sides, table)
    return scores, slack + lost + ROUNDING * np.where(np.isinf(table), 0, np.abs(table)).sum(axis=1)


def categorical(X, W, Q, alpha=1.0):
    matches, tables = [], []
    for column, asked in zip(X.T, Q.T, strict=True):
        values = np.unique(column[W.any(axis=0) & ~np.isnan(column)])
        counts = W @ (column[:, None] == values) + alpha
        tables.append(_log_share(counts, counts.sum(axis=1, keepdims=True), 1 / max(len(values), 1)))
        matches.append(asked[:, None] == values)
    return _linear(np.hstack(matches) * Q.dtype.type(1), np.hstack(tables))
