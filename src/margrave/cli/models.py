"""Models by their names on the command line, and their parameters as typed there."""

import ast
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import margrave
from margrave.runtime.errors import InputError

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from margrave.tables.dataset import Dataset

MODELS = {
    "svc": "SVC",
    "nu-svc": "NuSVC",
    "svr": "SVR",
    "nu-svr": "NuSVR",
    "one-class": "OneClassSVM",
    "naive-bayes": "NaiveBayes",
    "normal-bayes": "NormalBayes",
    "gaussian-nb": "GaussianNB",
    "categorical-nb": "CategoricalNB",
    "multinomial-nb": "MultinomialNB",
    "bernoulli-nb": "BernoulliNB",
    "complement-nb": "ComplementNB",
}
TUNERS = {"svc": "AutoSVC", "svr": "AutoSVR"}
SVM_ROWS = 100_000  # Above this, a kernel SVM is compared only if it is named.
COVARIANCE_COLUMNS = 1000
_WORDS = {"true": True, "false": False, "none": None, "null": None, "inf": math.inf}
_BY_LABEL = ("class_weight", "priors", "class_prior")


def model_name(typed: str) -> str:
    from margrave.tables.table import name_key

    for name, class_name in MODELS.items():
        if name_key(typed) in (name_key(name), name_key(class_name)):
            return name
    # The nearest spelling misleads here: that of "svm" is a regressor.
    raise InputError(f"There is no model {typed!r}. The models are {', '.join(MODELS)}.")


def task_for(name: str | None, asked: str | None) -> str | None:
    """The task that a model implies, which must be the one asked for."""
    if name is None:
        return asked
    task = "outliers" if name == "one-class" else "regression" if name.endswith("svr") else "classification"
    if asked not in (None, task):
        raise InputError(f"{name} is for {task}, not {asked}. Leave out --task or --model.")
    return task


def build(
    name: str, settings: Sequence[str] = (), tune: bool = False, grid: Sequence[str] = ()
) -> "BaseEstimator":
    """An unfitted estimator, from `NAME=VALUE` settings and, to tune, `NAME=VALUE,VALUE` lists."""
    if tune and name not in TUNERS:
        raise InputError(f"--tune works with svc and svr, not {name}. Set its parameters with --set.")
    estimator = getattr(margrave, (TUNERS if tune else MODELS)[name])()
    known = list(estimator.get_params())
    lists = {key: list(map(_value, texts.split(","))) for key, texts in _pairs(grid, known, name)}
    estimator.set_params(**{key: _value(text) for key, text in _pairs(settings, known, name)})
    return estimator.set_params(param_grid=lists) if lists else estimator


def _pairs(settings: Sequence[str], known: Sequence[str], model: str) -> list[tuple[str, str]]:
    from margrave.tables.table import match_names, suggest

    pairs = []
    for setting in settings:
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise InputError(f"{setting!r} sets nothing. Write NAME=VALUE, as in C=10.")
        if not (found := match_names([key], known)):
            raise InputError(f"{model} has no parameter {key!r}. {suggest(key, known, 'It has')}")
        pairs.append((found[key], text))
    return pairs


def _value(text: str) -> object:
    """A number, true, false, none, a Python literal, `a:1,b:2`, `1,2`, or else the text itself."""
    if (text := text.strip()).lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        pass
    if ":" not in text:
        return text
    pairs = [item.rpartition(":") for item in text.strip("{}").split(",")]
    return {key.strip(): _value(value) for key, _, value in pairs}


def learn_probabilities(estimator: "BaseEstimator", name: str, seed: int) -> None:
    """The calibration's folds follow `seed`, unless the user has set them."""
    if "probability" not in (parameters := estimator.get_params()):
        raise InputError(f"{name} gives no probabilities, as only classifiers do. Leave out --probability.")
    estimator.set_params(probability=True)
    if parameters.get("random_state", seed) is None:
        estimator.set_params(random_state=seed)


def adopt_labels(estimator: "BaseEstimator", classes: Sequence[object]) -> None:
    """Turn the labels typed in weights and priors into the table's own, whatever their type or case."""
    by_text = {str(label).lower(): label for label in classes} | {str(label): label for label in classes}
    for key, given in estimator.get_params().items():
        if key in _BY_LABEL and isinstance(given, dict):
            labels = [by_text.get(str(typed), by_text.get(str(typed).lower())) for typed in given]
            if None in labels:
                from margrave.tables.table import suggest

                typed = str(list(given)[labels.index(None)])
                advice = suggest(typed, list(map(str, classes)), "The classes are")
                raise InputError(f"{key} names {typed!r}, which is no class. {advice}")
            estimator.set_params(**{key: dict(zip(labels, given.values(), strict=True))})


def suitable(dataset: "Dataset") -> list[tuple[str, list[str]]]:
    """The models that `compare` tries on a table, each with its settings."""
    linear, used = ["kernel=linear"], dataset.schema.used
    if dataset.target.task == "regression":
        return [("svr", []), ("svr", linear), ("nu-svr", [])]
    from margrave.tables.encoding.fitting import holds_only_counts

    kinds, names = {column.kind for column in used}, ["naive-bayes"]
    width = dataset.schema.matrix_width or sum(len(column.levels) or 1 for column in used)
    if kinds & {"number", "date", "features"} and width <= COVARIANCE_COLUMNS:
        names.append("normal-bayes")
    if kinds & {"number", "date"}:
        names.append("categorical-nb")
    if kinds & {"text", "features"} and holds_only_counts(dataset):
        names += ["complement-nb", "bernoulli-nb"]  # On words, naive-bayes is multinomial-nb.
    svms = [("svc", []), ("svc", linear)] if dataset.rows <= SVM_ROWS else []
    return [*svms, *((name, []) for name in names)]


def title(estimator: "BaseEstimator") -> str:
    """The class's name with the parameters that differ from its defaults."""
    defaults = type(estimator)().get_params()
    changed = {
        key: value for key, value in estimator.get_params().items() if repr(value) != repr(defaults[key])
    }
    settings = ", ".join(f"{key}={value!r}" for key, value in changed.items() if key != "verbose")
    return f"{type(estimator).__name__}({settings})"
