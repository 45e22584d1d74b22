"""The estimators' messages, with OpenCV's names in place of scikit-learn's."""

import re

# Patterns and their replacements, applied in this order.
_TERMS = {
    r"max_iter\. Raise that limit": "the count in setTermCriteria. Raise that count or drop it",
    "set max_time or max_iter": "give setTermCriteria a count",
    "raise nu, or raise cache_size": "or raise nu",
    ", set class_weight='balanced',": "",
    ", for example with SimpleImputer": "",
    r"\bclass_weight\b": "ClassWeights",
    r"\bepsilon\b": "p",
    r"\bchi2\b": "SVM_CHI2",
    r"\bpoly\b": "SVM_POLY",
    r"\brbf\b": "SVM_RBF",
    r"\bSVC\b": "SVM_C_SVC",
    r"\bNuSVC\b": "SVM_NU_SVC",
    r"\bOneClassSVM\b": "SVM_ONE_CLASS",
    r"\bSVR\b": "SVM_EPS_SVR",
    r"\bNuSVR\b": "SVM_NU_SVR",
    r"\bNormalBayes\b": "NormalBayesClassifier",
    r"\bX\b": "`samples`",
    r"\by\b": "`responses`",
}


def in_opencvs_terms(message: str) -> str:
    for pattern, term in _TERMS.items():
        message = re.sub(pattern, term, message)
    return message
