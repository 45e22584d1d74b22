import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from margrave.bayes.moments import measure
from margrave.runtime.threads import Team

both_kinds = pytest.mark.parametrize("full", [False, True])


def second_moments(moments, ddof=0):
    return moments.covariance(ddof) if moments.is_full else moments.variance(ddof)


@both_kinds
@given(rows=st.integers(6, 400), width=st.integers(1, 70), offset=st.sampled_from([0, 1.7e9]))
def test_moments_match_numpy(full, rows, width, offset):
    rng = np.random.default_rng(rows)
    X, codes = rng.normal(size=(rows, width)) + offset, np.arange(rows) % 3
    weights = rng.integers(1, 4, rows)
    moments = measure(X, codes, 3, weights=weights, full=full)
    for c in range(3):
        own = np.repeat(X[codes == c], weights[codes == c], axis=0) - offset
        assert_allclose(moments.mean[c], own.mean(axis=0) + offset, rtol=1e-15, atol=1e-13)
        expected = np.atleast_2d(np.cov(own.T)) if full else own.var(axis=0, ddof=1)
        assert_allclose(second_moments(moments, 1)[c], expected, atol=1e-12)


@both_kinds
@given(cut=st.integers(0, 60), missing=st.sampled_from([0, 0.02, 0.4]))
def test_merging_equals_measuring_together(full, cut, missing):
    rng = np.random.default_rng(cut)
    X, codes, weights = rng.normal(5, size=(60, 4)), rng.integers(3, size=60), rng.integers(3, size=60)
    X[rng.random(X.shape) < missing] = np.nan
    whole, a, b = (
        measure(X[part], codes[part], 3, weights=weights[part], full=full)
        for part in (slice(None), slice(cut), slice(cut, None))
    )
    assert_allclose(a.merged(b).mean, whole.mean)
    assert_allclose(second_moments(a.merged(b)), second_moments(whole), atol=1e-12)


@both_kinds
def test_forgetting_follows_the_formula(full):
    rng = np.random.default_rng(0)
    old, new = rng.normal(size=(50, 3)).astype("f4"), rng.normal(2, 3, size=(7, 3)).astype("f4")
    blend = measure(old, full=full).blended(measure(new, full=full), keep=0.85)
    old, new = old.astype(float), new.astype(float)
    gap = old.mean(0) - new.mean(0)
    expected = 0.85 * np.cov(old.T, ddof=0) + 0.15 * np.cov(new.T, ddof=0) + 0.85 * 0.15 * np.outer(gap, gap)
    assert_allclose(second_moments(blend)[0], expected if full else expected.diagonal())
    assert_allclose(blend.mean[0], 0.85 * old.mean(0) + 0.15 * new.mean(0))


def test_an_absent_class_keeps_its_moments_for_good():
    X = np.array([[1.0], [3.0]])
    moments, batch = measure(X, [0, 0], 2), measure(X + 10, [1, 1], 2)
    for _ in range(400):
        moments = moments.blended(batch, keep=0.1)
    assert_allclose(moments.mean, [[2], [12]])
    assert_allclose(moments.variance(), [[1], [1]])


@both_kinds
def test_threads_and_layout_change_nothing(full):
    rng = np.random.default_rng(0)
    X, codes = rng.normal(size=(40_000, 40)), rng.integers(2, size=40_000)
    alone = measure(X, codes, 2, full=full)
    with Team(3) as team:
        assert_array_equal(
            measure(np.asfortranarray(X), codes, 2, full=full, team=team).scatter, alone.scatter
        )
    assert_allclose(alone.variance()[1], X[codes == 1].var(axis=0))


def test_incomplete_rows_recover_the_covariance():
    rng = np.random.default_rng(0)
    truth = np.array([[1, 0.8, 0], [0.8, 1, 0.3], [0, 0.3, 1]])
    X = rng.multivariate_normal([5, 0, -5], truth, 30_000)
    X[np.arange(30_000), rng.integers(3, size=30_000)] = np.nan  # No row is complete.
    assert_allclose(measure(X, full=True).covariance(1)[0], truth, atol=0.04)


@both_kinds
def test_bad_input_is_refused(full):
    with pytest.raises(ValueError, match="infinity"):
        measure(np.array([[np.inf], [1.0]]), full=full)
    with pytest.raises(ValueError, match="from 0 to 1"):
        measure(np.ones((2, 1)), [0, -1], 2, full=full)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"X": [1.0, 2.0]}, "matrix of real numbers"),
        ({"X": [["a"], ["b"]]}, "matrix of real numbers"),
        ({"X": np.ones((2, 0))}, "at least one column"),
        ({"classes": 0}, "one class"),
        ({"codes": [0]}, "one class code for each of 2 rows"),
        ({"codes": [0, 0.5]}, "whole numbers"),
        ({"weights": []}, "one weight for each of 2 rows"),
        ({"weights": [[1], [1]]}, "one weight for each of 2 rows"),
        ({"weights": [1, -1]}, "at least 0"),
        ({"weights": [1, np.nan]}, "at least 0"),
    ],
)
def test_arguments_are_validated(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        measure(**{"X": np.ones((2, 1))} | arguments)


def test_moments_that_were_built_wrongly_are_refused():
    sound = measure(np.eye(3))
    wrong = dataclasses.replace(sound, weight=np.ones((1, 1)))
    for call in wrong.pooled, lambda: sound.merged(wrong), lambda: wrong.merged(sound):
        with pytest.raises(ValueError, match="do not match"):
            call()
