"""A stand-in for LIBSVM's Python interface, `libsvm.svmutil`.

The names, and their spelling, are LIBSVM's. docs/from-libsvm.md lists where the behaviour differs.

Examples
--------
>>> from margrave.svmutil import svm_predict, svm_train
>>> model = svm_train([1, -1], [{1: 1, 3: 1}, {1: -1, 3: -1}], "-t 0 -q")
>>> labels, scores, values = svm_predict([1], [{1: 2}], model)
Accuracy = 100% (1/1) (classification)
"""

from margrave.svmutil.calls import evaluations, svm_predict, svm_train
from margrave.svmutil.model import svm_load_model, svm_model, svm_save_model
from margrave.svmutil.parameters import kernel_names, svm_forms, svm_parameter
from margrave.svmutil.problems import svm_problem, svm_read_problem
from margrave.svmutil.scaling import csr_find_scale_param, csr_scale

# Older releases of LIBSVM had these as plain constants, and many programs still use them so.
C_SVC, NU_SVC, ONE_CLASS, EPSILON_SVR, NU_SVR = svm_forms
LINEAR, POLY, RBF, SIGMOID, PRECOMPUTED = kernel_names

__all__ = [
    "C_SVC",
    "EPSILON_SVR",
    "LINEAR",
    "NU_SVC",
    "NU_SVR",
    "ONE_CLASS",
    "POLY",
    "PRECOMPUTED",
    "RBF",
    "SIGMOID",
    "csr_find_scale_param",
    "csr_scale",
    "evaluations",
    "kernel_names",
    "svm_forms",
    "svm_load_model",
    "svm_model",
    "svm_parameter",
    "svm_predict",
    "svm_problem",
    "svm_read_problem",
    "svm_save_model",
    "svm_train",
]
