"""Have the real OpenCV and LIBSVM write small models of generated data, and record their answers.

    python tests/formats/recorded/record.py

Margrave takes no part. The files beside this script came from OpenCV 4.14.0 and LIBSVM 3.37.
"""

import json
from pathlib import Path

import cv2
import numpy as np
from libsvm import svmutil

FOLDER = Path(__file__).parent
RANDOM = np.random.default_rng(0)
CLASS = np.arange(24) % 3
X = np.float32(RANDOM.random((24, 3)) + 0.6 * np.eye(3)[CLASS]).round(2)
QUERIES = np.float32(1.5 * RANDOM.random((12, 3))).round(2)
LABELS, SIDES = np.int32([7, -2, 3])[CLASS], np.int32([5, -1, -1])[CLASS]
TARGETS = X[:, 0] * X[:, 1] - X[:, 2]

OPENCV = {
    "svm_three_classes_rbf.xml": ("C_SVC", "RBF", LABELS),
    "svm_three_classes_linear.yml": ("C_SVC", "LINEAR", LABELS),
    "svm_two_classes_poly.json": ("NU_SVC", "POLY", SIDES),
    "svm_two_classes_chi2.yml.gz": ("C_SVC", "CHI2", SIDES),
    "svm_one_class_inter.xml": ("ONE_CLASS", "INTER", None),
    "svm_epsilon_sigmoid.yml": ("EPS_SVR", "SIGMOID", TARGETS),
    "svm_nu_linear.json": ("NU_SVR", "LINEAR", TARGETS),
}
LIBSVM = {
    "three_classes_rbf.model": ("-c 4 -b 1", LABELS),
    "three_classes_linear.model": ("-t 0", LABELS),
    "two_classes_poly.model": ("-s 1 -n 0.3 -t 1 -d 2 -r 1 -b 1", SIDES),
    "one_class_rbf.model": ("-s 2 -n 0.4 -b 1", SIDES),
    "epsilon_sigmoid.model": ("-s 3 -t 3", TARGETS),
    "nu_rbf.model": ("-s 4", TARGETS),
}


def record(name, **answers):
    answers = {key: np.asarray(value).tolist() for key, value in {"X": QUERIES, **answers}.items()}
    (FOLDER / f"{name}.expected.json").write_text(json.dumps(answers) + "\n")


def main():
    for name, (kind, kernel, y) in OPENCV.items():
        model = cv2.ml.SVM_create()
        model.setType(getattr(cv2.ml, f"SVM_{kind}")), model.setKernel(getattr(cv2.ml, f"SVM_{kernel}"))
        model.setC(3), model.setNu(0.3), model.setP(0.1)
        model.setGamma(0.4), model.setDegree(2), model.setCoef0(0.2)
        model.train(X, cv2.ml.ROW_SAMPLE, y)
        model.save(str(FOLDER / name))
        raw = model.predict(QUERIES, flags=cv2.ml.STAT_MODEL_RAW_OUTPUT)[1]
        record(name, predict=model.predict(QUERIES)[1], raw=raw)
    for name, columns in ("bayes.xml", None), ("bayes_two_columns.yml", np.int32([0, 2])):
        model = cv2.ml.NormalBayesClassifier_create()
        model.train(cv2.ml.TrainData_create(X, cv2.ml.ROW_SAMPLE, LABELS, columns))
        model.save(str(FOLDER / name))
        record(
            name,
            predict=model.predict(QUERIES)[1],
            prob=[model.predictProb(row[None])[2][0] for row in QUERIES],
        )
    for name, (flags, y) in LIBSVM.items():
        path, queries = str(FOLDER / name), np.float64(QUERIES)
        svmutil.svm_save_model(path, svmutil.svm_train(np.float64(y), np.float64(X), f"-q {flags}"))
        model = svmutil.svm_load_model(path)  # The file keeps fewer digits than the trained model.
        labels, _, values = svmutil.svm_predict([], queries, model, "-q")
        answers = {"predict": labels, "decision_values": values}
        if "-b 1" in flags:
            answers["probabilities"] = svmutil.svm_predict([], queries, model, "-q -b 1")[2]
        record(name, **answers)


if __name__ == "__main__":
    main()
