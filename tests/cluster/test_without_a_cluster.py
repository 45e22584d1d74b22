import subprocess
import sys

import dask.array as da
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_iris

import margrave

X, y = load_iris(return_X_y=True)


def test_dask_is_not_imported():
    program = """
import sys, margrave
for model in margrave.AutoSVC(), margrave.GaussianNB():
    model.fit([[0.0], [1], [4], [5]], [0, 0, 1, 1]).predict([[2.0]])
assert not {"dask", "distributed"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@pytest.mark.parametrize("model", [margrave.SVC(probability=True), margrave.NormalBayes()])
def test_a_collection_is_computed_in_the_process(model):
    rows = da.from_array(X, 40)
    lazy = clone(model).fit(rows, da.from_array(y, 40)).predict_proba(rows)
    assert_allclose(lazy.compute(), model.fit(X, y).predict_proba(X), atol=1e-12)
