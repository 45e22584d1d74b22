import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from margrave import BernoulliNB, ComplementNB, MultinomialNB
from margrave.bayes.loops.counts import COUNTS
from margrave.bayes.loops.screening import UNDECIDED, Screen

layouts = pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])


@layouts
@pytest.mark.parametrize("gap", [0, 1e-12, 1e-8, 1e-7, 1e-6, 1e-5, 1])
def test_a_screened_winner_is_never_wrong(layout, gap):
    rng = np.random.default_rng(0)
    X = rng.exponential(size=(500, 200)) * 10 ** rng.uniform(-3, 3, (500, 1))
    table = np.tile(rng.normal(size=(200, 50)), 3) + gap * rng.normal(size=(200, 150))
    bias, winners = gap * rng.normal(size=150), np.empty(500, np.intp)
    Screen(table, bias, COUNTS).write_winners(layout(X), slice(0, 500), winners)
    is_sure = winners != UNDECIDED
    assert_array_equal(winners[is_sure], (X @ table + bias).argmax(axis=1)[is_sure])
    assert is_sure.mean() > 0.98 if gap == 1 else not is_sure.all()


@layouts
@pytest.mark.parametrize("model", [MultinomialNB, ComplementNB, BernoulliNB])
def test_many_classes_are_predicted_as_they_are_scored(model, layout):
    rng = np.random.default_rng(0)
    X, y = rng.poisson(0.5, (3000, 30)).astype(float), np.arange(3000) % 100
    model = model().fit(X, y)
    X[0], X[1, 3], X[2], X[3] = 0, np.nan, X[2] * 1e60, X[3] * 1e-60
    for rows in X, X[4:], X[5:6]:
        assert_array_equal(
            model.predict(layout(rows)), model.predict_joint_log_proba(layout(rows)).argmax(axis=1)
        )
    X[2500, 7] = np.inf
    with pytest.raises(ValueError, match="infinity at row 2500, column 7"):
        model.predict(layout(X))


@layouts
@pytest.mark.parametrize("width", [97, 4096, 50_000])
@pytest.mark.parametrize("values", ["constant", "binary"])
def test_the_bound_holds_where_every_rounding_goes_one_way(layout, width, values):
    """Equal terms round alike, so the errors grow with the width, and not with its square root."""
    rng = np.random.default_rng(width)
    pattern = np.ones(width) if values == "constant" else 1.0 * (rng.random(width) < 0.7)
    for scale in 0.1, 0.3, 1 / 3, 1.7, 1e-9, 255.0:
        # Class 0 scores Σxw + lead, and class 1 scores its bias, which is Σxw. The others are far behind.
        weight, X = rng.uniform(0.05, 0.35), np.tile(scale * pattern, (8, 1))
        table, total = np.tile([weight, 0, -weight], (width, 1)), scale * weight * pattern.sum()
        for share in 1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 0.1:
            for lead in share * total, -share * total:
                winners = np.empty(8, np.intp)
                screen = Screen(table, np.array([lead, total, 0]), COUNTS)
                screen.write_winners(layout(X), slice(0, 8), winners)
                assert set(winners.tolist()) <= {int(lead < 0), *[UNDECIDED] * (share < 0.1)}
