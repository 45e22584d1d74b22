"""The fields of OpenCV's NormalBayesClassifier.

A class scores c + Σⱼ inv_eigen_values[j]·(R(x - avg))ⱼ², with R its `cov_rotate_mats`, and the lowest wins.
That is -2 ln p(x | class) up to a constant, so a prior folds into c.
"""

import numpy as np

from margrave.bayes.base import BayesClassifier
from margrave.bayes.gaussians import DiagonalGaussians, FullGaussians
from margrave.bayes.normal_bayes import NormalBayes
from margrave.formats.fields import MOST_NUMBERS, FieldMap, Tree, matrix
from margrave.formats.labels import integer_labels
from margrave.runtime.errors import InputError

NAME = "opencv_ml_nbayes"
# The scatter is found as Σxxᵀ - nμμᵀ. A result below this share of Σx² is only rounding.
_CANCELLED = 1e-13
# The error of principal axes grows with the whitening matrix's condition number. Past this, they are unsafe.
_WORST_CONDITION = 1e6
# Rounding an input to float32 may move it by this share of a standard deviation.
_TOLERANCE = 1e-3
_NEVER = 1e300  # The c of a class whose prior is zero.


def read_bayes(fields: FieldMap) -> tuple[NormalBayes, np.ndarray]:
    """Return a model of the used columns, and a mask of those among the input's."""
    width, labels = fields.count("var_count", 1), fields.integers("cls_labels")
    classes = len(labels)
    counts = fields.table("count", classes, width)[:, 0]
    means, inverses = (fields.table(key, classes, width) for key in ("avg", "inv_eigen_values"))
    products, axes = (
        fields.table(key, classes, width**2).reshape(-1, width, width)
        for key in ("productsum", "cov_rotate_mats")
    )
    if not classes or (counts < 1).any() or (inverses < 0).any():
        raise InputError("it has no class, a class without rows or a negative eigenvalue")
    if "var_idx" not in fields and fields.count("var_all") != width:
        raise InputError("its var_all differs from its var_count, and it has no var_idx")
    with np.errstate(all="ignore"):  # The model refuses what overflows.
        scatters = products - counts[:, None, None] * means[:, :, None] * means[:, None, :]
        varies = scatters.diagonal(axis1=1, axis2=2) > _CANCELLED * np.abs(
            products.diagonal(axis1=1, axis2=2)
        )
        scatters = (scatters + scatters.transpose(0, 2, 1)) / 2 * varies[:, :, None] * varies[:, None, :]
        whitening = np.sqrt(inverses)[:, :, None] * axes
    if not np.isfinite(whitening).all():
        raise InputError("its eigenvalues overflow")
    order = labels.argsort()
    gaussians = FullGaussians(means[order], whitening[order], fields.numbers("c", classes)[order])
    labels, counts, means, scatters = (array[order] for array in (labels, counts, means, scatters))
    model = NormalBayes.from_statistics(labels, counts, means, scatters, gaussians, priors="uniform")
    return model, fields.used_columns(width) if "var_idx" in fields else np.ones(width, bool)


def with_unused_columns(model: NormalBayes, is_used: np.ndarray) -> NormalBayes:
    """The same model for rows with all the input's columns, as if the unused ones had always been missing."""
    if is_used.all():
        return model
    classes, width, columns = len(model.classes_), len(is_used), np.flatnonzero(is_used)
    if 3 * classes * width**2 > MOST_NUMBERS:
        raise InputError(
            f"covariances of its {width:,} columns would take gigabytes. Load it with margrave.cv2ml"
        )
    weight, mean = np.zeros((2, classes, width))
    scatter, overlap = np.zeros((classes, width, width)), np.zeros((classes, 2, width, width))
    weight[:, columns], mean[:, columns] = model.moments_.weight, model.moments_.mean
    scatter[:, columns[:, None], columns] = model.moments_.scatter
    overlap[:, 0] = weight[:, :, None] * is_used
    state = model.export_state()
    state["statistics"] = {"weight": weight, "mean": mean, "scatter": scatter, "overlap": overlap}
    state["n_features"], state["gaussians"]["columns"] = width, columns
    wide = NormalBayes(**model.get_params())
    wide.import_state(state)
    return wide


def bayes_tree(model: BayesClassifier, is_used: np.ndarray | None = None, *, strict: bool = True) -> Tree:
    """The tree to write. `is_used` places the model's columns among a wider input's.

    With `strict`, a model is refused if rounding its inputs to float32, as OpenCV does, would matter.
    """
    log_prior, scorers = model.export_scorers()
    scorer = scorers[0][1] if scorers and len(scorers[0][0]) == model.n_features_in_ else None
    if not isinstance(scorer, FullGaussians | DiagonalGaussians):
        raise InputError(
            "OpenCV's only Bayes model is Gaussian: it holds NormalBayes and GaussianNB. Write .onnx"
        )
    classes, width = len(model.classes_), model.n_features_in_
    if 2 * classes * width**2 > MOST_NUMBERS:
        raise InputError(f"full covariances of its {width:,} columns would take gigabytes. Write .onnx")
    labels = integer_labels(model.classes_)
    counts = np.clip(model.class_count_.round(), 1, 2**31 - 1)
    means, covariances, whitening, log_det = _gaussians(model, scorer)
    if strict and (np.linalg.norm(whitening, axis=1) * np.abs(means)).min(axis=0).max() > _TOLERANCE * 2**24:
        raise InputError(
            "OpenCV takes float32 input, whose precision is too low for a column this far from zero. "
            "Centre the features, or write .onnx, which keeps float64"
        )
    if is_used is None:
        is_used = np.ones(width, bool)
        if isinstance(model, NormalBayes) and model.moments_.weight.any():
            is_used = model.moments_.weight.max(axis=0) > 0
            means, covariances = means[:, is_used], covariances[:, is_used][:, :, is_used]
            whitening, width = whitening[:, is_used][:, :, is_used], int(is_used.sum())
    inverses, axes = zip(*map(_principal_axes, whitening), strict=True)
    size = counts[:, None, None]
    tree: Tree = {"format": 3, "var_count": width, "var_all": len(is_used)}
    if not is_used.all():
        tree["var_idx"] = matrix(np.flatnonzero(is_used)[:, None])
    tree["cls_labels"] = matrix(labels[:, None])
    by_class = {
        "count": size.astype(np.int32).repeat(width, axis=2),
        "sum": size * means[:, None],
        "productsum": (size - 1) * covariances + size * means[:, :, None] * means[:, None, :],
        "avg": means[:, None],
        "inv_eigen_values": np.array(inverses)[:, :, None],
        "cov_rotate_mats": axes,
    }
    tree |= {key: list(map(matrix, matrices)) for key, matrices in by_class.items()}
    return tree | {"c": matrix(np.minimum(log_det - 2 * (log_prior - log_prior.max()), _NEVER)[None])}


def _gaussians(model: BayesClassifier, scorer: FullGaussians | DiagonalGaussians) -> tuple[np.ndarray, ...]:
    """Means, covariances, whitening matrices and log-determinants. A column that is set aside weighs 0."""
    if isinstance(scorer, DiagonalGaussians):
        identity, is_scored = np.eye(model.n_features_in_), scorer.variance > 0
        variance = np.where(is_scored, scorer.variance, 1)
        whitening = identity * (is_scored / np.sqrt(variance))[:, None]
        return scorer.mean, identity * scorer.variance[:, None], whitening, np.log(variance).sum(axis=1)
    assert isinstance(model, NormalBayes)
    means, whitening = model.means_.copy(), np.zeros(model.covariance_.shape)
    means[:, scorer.columns] = scorer.mean
    whitening[:, scorer.columns[:, None], scorer.columns] = scorer.whitening
    return means, model.covariance_, whitening, scorer.log_det


def _principal_axes(whitening: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The covariance's inverse eigenvalues, in ascending order, and its eigenvectors.

    Where those would be inexact, return ones and the whitening matrix itself, which give the same scores.
    """
    _, lengths, axes = np.linalg.svd(whitening)
    rank = np.count_nonzero(whitening.any(axis=0))
    if rank and lengths[0] > _WORST_CONDITION * lengths[rank - 1]:
        return np.ones(len(whitening)), whitening
    lengths[rank:], axes[:rank] = 0, axes[:rank] * whitening.any(axis=0)
    return np.square(lengths[::-1]), axes[::-1]
