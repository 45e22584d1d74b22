"""Files that OpenCV and LIBSVM wrote, against the answers that they gave.

A few are in `recorded/`, with the script that made them. Those of other versions are in the shared folder.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import margrave
from margrave.formats.estimators import as_record
from margrave.formats.opencv.precision import kernel_values
from margrave.kernels.rows import dense


def recorded(folder, pattern):
    found = sorted(folder.glob(f"{pattern}.expected.*"))
    assert found
    for path in found:
        answers = dict(np.load(path)) if path.suffix == ".npz" else json.loads(path.read_text())
        yield path.with_name(path.name.split(".expected")[0]), answers


def tool_values(model, X):
    """The decision values in the tool's own order and signs, and the sizes of their terms."""
    svm = as_record(model)
    (functions, rho), kernel = (
        svm.functions(),
        kernel_values(svm.kernel, dense(svm.machine.vectors), np.float64(X)),
    )
    return (functions @ kernel).T - rho, (abs(functions) @ np.abs(kernel)).T + np.abs(rho)


def check_opencv_svm(model, answers):
    X, expected = answers["X"], answers["predict"].ravel()
    values, sizes = tool_values(model, X)
    if isinstance(model, margrave.SVR | margrave.NuSVR):
        assert (np.abs(model.predict(X) - expected) <= 1e-6 * sizes[:, 0]).all()
        return
    if isinstance(model, margrave.OneClassSVM):
        expected = 2 * expected - 1
    is_clear = (np.abs(values) > 1e-6 * sizes).all(axis=1)
    assert np.array_equal(model.predict(X)[is_clear], expected[is_clear])
    if values.shape[1] == 1:
        sign = 1 if isinstance(model, margrave.OneClassSVM) else -1
        assert (
            np.abs(sign * model.decision_function(X) - answers["raw"].ravel()) <= 1e-6 * sizes[:, 0]
        ).all()
    elif "pairwise" in answers:
        ours = model.set_params(decision_function_shape="ovo").decision_function(X)
        assert (np.abs(ours - answers["pairwise"]) <= 1e-6 * sizes).all()


def check_opencv_bayes(model, answers):
    assert np.array_equal(model.predict(answers["X"]), answers["predict"].ravel())
    densities = answers["prob"].astype(float)
    is_sound = np.isfinite(densities).all(axis=1) & (densities.sum(axis=1) > 1e-30)
    expected = densities[is_sound] / densities[is_sound].sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.predict_proba(answers["X"])[is_sound], expected, atol=1e-5)


def check_libsvm(model, answers):
    X = np.array(answers["X"])
    np.testing.assert_allclose(model.predict(X), answers["predict"], rtol=1e-10)
    if "probabilities" in answers and hasattr(model, "predict_proba"):
        columns = model.origin_.order if hasattr(model, "classes_") else [1, 0]
        np.testing.assert_allclose(model.predict_proba(X)[:, columns], answers["probabilities"], atol=1e-11)
    if len(getattr(model, "classes_", ())) == 2:
        sign = 1 if model.origin_.order[0] else -1
        np.testing.assert_allclose(
            sign * model.decision_function(X), np.ravel(answers["decision_values"]), atol=1e-9
        )


def check_all_ways(path, answers, check, tmp_path, suffixes):
    """As loaded, and after being written in each format and loaded again."""
    try:
        for suffix in (None, *suffixes):
            model = margrave.load(path)
            if suffix:
                margrave.save(model, tmp_path / f"copy{suffix}")
                model = margrave.load(tmp_path / f"copy{suffix}")
            check(model, answers)
    except Exception as error:
        error.add_note(f"{path.name} through {suffix}")
        raise


@pytest.mark.parametrize(
    ("pattern", "check", "suffixes"),
    [
        ("svm_*", check_opencv_svm, [".xml", ".yml", ".json"]),
        ("bayes*", check_opencv_bayes, [".xml", ".yml", ".json"]),
        ("*.model", check_libsvm, [".model"]),
    ],
)
def test_the_files_kept_here_answer_as_recorded(tmp_path, pattern, check, suffixes):
    for path, answers in recorded(Path(__file__).with_name("recorded"), pattern):
        answers = {key: np.array(value) for key, value in answers.items()}
        check_all_ways(path, answers, check, tmp_path, [".margrave", *suffixes])


@pytest.mark.parametrize("pattern", ["opencv/*_svm_*", "published/*_sv[mr][._]*[lt]"])
def test_opencv_svms_answer_as_recorded(shared, tmp_path, pattern):
    for path, answers in recorded(shared / "formats", pattern):
        if "noindex" not in path.name:
            check_all_ways(path, answers, check_opencv_svm, tmp_path, [".margrave", ".xml"])


def test_opencv_bayes_models_answer_as_recorded(shared, tmp_path):
    for path, answers in recorded(shared / "formats", "*/*_nb_*"):
        check_all_ways(path, answers, check_opencv_bayes, tmp_path, [".margrave", ".yml"])


def test_libsvm_models_answer_as_recorded(shared, tmp_path):
    for path, answers in recorded(shared / "formats", "*/*.model"):
        check_all_ways(path, answers, check_libsvm, tmp_path, [".margrave", ".model"])


def test_a_file_whose_index_is_lost_is_refused(shared):
    with pytest.raises(ValueError, match=r"no index.*3\.1"):
        margrave.load(shared / "formats/opencv/cv3_1_svm_csvc2_rbf_noindex_shuffled.xml")


def test_a_probability_model_keeps_its_vote_where_its_probabilities_disagree(shared):
    ((path, answers),) = recorded(shared / "formats", "libsvm/csvc4_prob.model")
    model = margrave.load(path)
    likeliest = model.classes_[model.predict_proba(answers["X"]).argmax(axis=1)]
    assert likeliest.tolist() == answers["predict_b1"] != answers["predict"]
    assert model.predict(answers["X"]).tolist() == answers["predict"]


def test_a_published_range_file_scales_as_recorded(shared):
    ((path, answers),) = recorded(shared / "formats", "published/*.range")
    before, after = (
        np.array(
            [[float(pair.split(":")[1]) for pair in line.split()[1:]] for line in answers[key].splitlines()]
        )
        for key in ("input", "stdout")
    )
    np.testing.assert_allclose(margrave.load(path).transform(before), after, rtol=1e-5)
