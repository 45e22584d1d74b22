"""Sound sparse matrices of every form. `tests/test_no_crash.py` damages them at random."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from margrave.inputs.sparse import checked_sparse
from margrave.inputs.targets import read_labels, read_targets, read_weights
from margrave.runtime.errors import InputError

FORMATS = ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"]


@pytest.mark.parametrize("kind", ["matrix", "array"])
@pytest.mark.parametrize("form", FORMATS)
@given(seed=st.integers(0, 999), dtype=st.sampled_from(["f8", "f4", "i8", "u1", "?"]))
def test_every_format_keeps_its_values(form, kind, seed, dtype):
    rng = np.random.default_rng(seed)
    values = rng.poisson(rng.choice([0, 0.2, 2]), rng.integers(1, 9, 2)).astype(dtype)
    found = checked_sparse(getattr(sparse, f"{form}_{kind}")(values))
    assert type(found) is sparse.csr_matrix
    assert_array_equal(found.toarray(), values, strict=True)


@given(rows=st.lists(st.lists(st.integers(0, 4), max_size=4), min_size=1, max_size=5))
def test_order_is_judged_afresh_whatever_the_matrix_claims(rows):
    indices, indptr = [j for row in rows for j in row], np.cumsum([0, *map(len, rows)])
    X = sparse.csr_matrix((np.ones(len(indices)), np.array(indices, int), indptr), (len(rows), 5))
    X.has_canonical_format = True
    is_canonical = all(row == sorted(set(row)) for row in rows)
    assert checked_sparse(X, keep_order=True).has_canonical_format == is_canonical
    found = checked_sparse(X)
    assert found.indices.tolist() == [j for row in rows for j in sorted(set(row))]
    assert_array_equal(found.toarray(), [np.bincount(np.array(row, int), minlength=5) for row in rows])
    assert X.indices.tolist() == indices


@pytest.mark.parametrize("form", ["csr", "csc", "bsr", "coo"])
@pytest.mark.parametrize("value", [-1, 3, 10**9])
def test_an_index_out_of_range_is_refused_by_name(form, value):
    X = sparse.csr_matrix(np.eye(3)).asformat(form)
    (X.row if form == "coo" else X.indices)[1] = value
    with pytest.raises(InputError, match="K is a damaged sparse matrix: its indices lie outside"):
        checked_sparse(X, "K")


def test_sparse_labels_and_weights_are_refused():
    column = sparse.csc_matrix(np.ones((300, 1)))
    for read in read_labels, read_targets, lambda _, weights, rows: read_weights(weights, rows):
        with pytest.raises(InputError, match="is sparse"):
            read(None, column, 300)
