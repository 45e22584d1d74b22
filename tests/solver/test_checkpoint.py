import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.exceptions import ConvergenceWarning

import margrave
from margrave import SVC
from tests.solver.test_large_problems import make
from tests.svm.oracle import assert_optimal

X, y = make(5000, 6)
KILLED = """
import os, sys, margrave
from margrave.solver import checkpoint, decomposition
from tests.solver.test_large_problems import make

checkpoint.INTERVAL, checkpoint._SHARE_OF_TIME = 0, 1
one_round = decomposition.Decomposition._smo_round
def dying(self, status):
    return os._exit(9) if status["gap"] < 0.02 else one_round(self, status)
decomposition.Decomposition._smo_round = dying
margrave.SVC(C=10, checkpoint=sys.argv[1]).fit(*make(5000, 6))
"""


def test_a_killed_fit_resumes(tmp_path):
    path = tmp_path / "fit.checkpoint"
    assert subprocess.run([sys.executable, "-c", KILLED, path], cwd=Path(__file__).parents[2]).returncode == 9
    resumed = SVC(C=10, checkpoint=path).fit(X, y)
    assert_optimal(resumed, X, y)
    assert resumed.n_iter_ < 0.7 * SVC(C=10).fit(X, y).n_iter_
    assert not path.exists()


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR"])
def test_fits_that_a_limit_cuts_short_add_up(name, tmp_path):
    A, labels = make(400, 4, 3)
    model = getattr(margrave, name)(checkpoint=tmp_path / "fit", max_iter=40)
    with pytest.warns(ConvergenceWarning):
        fits = next(count for count in range(1, 200) if model.fit(A, labels).stop_reason_ == "optimal")
    assert fits > 1
    assert_optimal(model, A, labels)


def test_another_file_is_left_alone(tmp_path):
    (path := tmp_path / "notes").write_text("mine")
    with pytest.raises(ValueError, match="not a checkpoint"):
        SVC(checkpoint=path).fit(X, y)
    assert path.read_text() == "mine"
    path.unlink()
    with pytest.warns(ConvergenceWarning):
        SVC(checkpoint=path, max_iter=5).fit(X, y)
    saved = path.read_bytes()
    for model, rows in (SVC(C=2, checkpoint=path), X), (SVC(checkpoint=path), X[::-1]):
        with pytest.raises(ValueError, match="other data, partitions or parameters"):
            model.fit(rows, y)
    assert path.read_bytes() == saved


def test_a_refused_fit_leaves_no_file_in_the_way(tmp_path):
    with pytest.raises(ValueError, match="finite C"):
        SVC(kernel="linear", C=float("inf"), checkpoint=tmp_path / "fit").fit(X[:200], y[:200])
    assert not list(tmp_path.iterdir())
