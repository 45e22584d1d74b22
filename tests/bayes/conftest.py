import numpy as np
import pytest


@pytest.fixture
def people():
    men = [(6, 180, 12), (5.92, 190, 11), (5.58, 170, 12), (5.92, 165, 10)]
    women = [(5, 100, 6), (5.5, 150, 8), (5.42, 130, 7), (5.75, 150, 9)]
    return np.array(men + women), ["man"] * 4 + ["woman"] * 4


@pytest.fixture(params=["pima", "iris"])
def published_split(request, shared):
    """Training rows, test rows, and the score that OpenCV's and scikit-learn's Gaussian models get."""

    def read(name):
        return np.loadtxt(shared / "data" / "tables" / name, delimiter=",", skiprows=1)

    if request.param == "pima":
        *tables, score = *np.split(read("pima_diabetes.csv"), [668]), 0.76
    else:
        *tables, score = read("iris_training.csv"), read("iris_test.csv"), 29 / 30
    return *((table[:, :-1], table[:, -1]) for table in tables), score
