"""An imported model is an ordinary estimator that keeps its tool's rules."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from libsvm import svmutil
from scipy import sparse
from sklearn.base import clone

import margrave
from margrave.formats import Ranges
from margrave.runtime.errors import InputError

# At (1, 0) the values are +1, -1 and +1, so each class has one vote.
TIED = """svm_type c_svc
kernel_type linear
nr_class 3
total_sv 2
rho 0 0 0
label 9 -4 2
probA -1 -2 -3
probB 0.1 0.2 0.3
nr_sv 1 1 0
SV
1 -1 1:1 2:0.5
0 1 1:1
"""
TIED_PROBABILITIES = [0.45809503532, 0.23777662095, 0.30412834373]  # LIBSVM's, for -4, 2 and 9.


def test_a_tie_goes_to_the_files_first_label_through_saving_and_pickling(tmp_path):
    (tmp_path / "tied").write_text(TIED)
    model = margrave.load(tmp_path / "tied")
    margrave.save(model, tmp_path / "copy.margrave")
    earlier = margrave.load(Path(__file__).with_name("imported.margrave"))  # Saved by version 0.1.
    for each in model, pickle.loads(pickle.dumps(model)), margrave.load(tmp_path / "copy.margrave"), earlier:
        assert each.classes_.tolist() == [-4, 2, 9]
        assert each.predict([[1, 0]]).tolist() == each.predict([[1]]).tolist() == [9]
        np.testing.assert_allclose(each.predict_proba([[1, 0]])[0], TIED_PROBABILITIES, rtol=1e-9)


def test_fitting_again_gives_an_ordinary_model(tmp_path):
    (tmp_path / "tied").write_text(TIED)
    model, X, y = margrave.load(tmp_path / "tied"), np.arange(12.0)[:, None], np.arange(12) // 6
    assert np.array_equal(model.fit(X, y).predict_proba(X), clone(model).fit(X, y).predict_proba(X))
    with pytest.raises(ValueError, match="features"):
        model.predict([[1.0, 2.0]])


@given(st.integers(0, 999), st.integers(0, 3), st.integers(1, 14), st.sampled_from([0.1, 0.9]), st.booleans())
def test_rows_of_any_width_get_libsvms_answers(tmp_path_factory, seed, kernel, width, density, is_sparse):
    generator, path = np.random.default_rng(seed), str(tmp_path_factory.getbasetemp() / "widths.model")
    X = generator.normal(size=(40, 10)) * (generator.random((40, 10)) < density)
    labels = generator.choice([5, -1, 30, 2], 40)
    svmutil.svm_save_model(path, svmutil.svm_train(labels, X, f"-q -t {kernel} -g 0.3 -r 0.5 -b 1"))
    theirs, ours, queries = (
        svmutil.svm_load_model(path),
        margrave.load(path),
        generator.normal(size=(20, width)),
    )
    given_queries = sparse.csr_matrix(queries) if is_sparse else pd.DataFrame(queries)
    assert ours.predict(given_queries).tolist() == svmutil.svm_predict([], queries, theirs, "-q")[0]
    probabilities = ours.predict_proba(given_queries)[:, ours.classes_.searchsorted(theirs.get_labels())]
    np.testing.assert_allclose(
        probabilities, svmutil.svm_predict([], queries, theirs, "-q -b 1")[2], atol=1e-9
    )


def test_a_range_file_is_read_applied_and_written(tmp_path):
    text = "y\n-1 1\n0 10\nx\n0 1\n1 2 4\n3 -1 3\n"
    (tmp_path / "saved").write_text(text)
    ranges = margrave.load(tmp_path / "saved")
    assert ranges.transform([[3, 7], [6, 7]]).tolist() == [[0.5, 0, 0.25], [2, 0, 0.25]]
    assert ranges.transform_targets([0, 7.5]).tolist() == [-1, 0.5]
    margrave.save(ranges, tmp_path / "copy.range")
    assert (tmp_path / "copy.range").read_text() == text


@pytest.mark.parametrize("rest", ["1 2", "1 2 x", "1 4 2", "0 1 2", "1 1 2\n1 1 2", "1 nan 2", "1e12 1 2"])
def test_a_damaged_range_file_is_refused(tmp_path, rest):
    (tmp_path / "saved").write_text(f"x\n-1 1\n{rest}\n")
    with pytest.raises(InputError, match="range file"):
        margrave.load(tmp_path / "saved")


def test_pickles_from_0_2_0_give_the_same_answers():
    old = pickle.loads((Path(__file__).parent / "saved/imported-0.2.0.pickle").read_bytes())
    for name, model in old["models"].items():
        answer = model.predict_proba if hasattr(model, "predict_proba") else model.predict
        np.testing.assert_allclose(answer(old["queries"]), old["answers"][name], rtol=1e-12)
    assert old["ranges"].transform([[3, 7]]).tolist() == [[0.5, 0, 0.25]]


@pytest.mark.parametrize("width", [1, 5])
def test_a_damaged_sparse_matrix_of_another_width_is_refused(tmp_path, width):
    (tmp_path / "tied").write_text(TIED)
    (rows := sparse.csc_matrix(np.ones((2, width)))).indices[0] = 10**9
    for answer in margrave.load(tmp_path / "tied").predict, Ranges(np.ones(1, int), (0, 1), (0, 1)).transform:
        with pytest.raises(InputError, match="sparse"):
            answer(rows)
