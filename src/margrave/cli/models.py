"""Models by their names on the command line, and their parameters as typed there."""

import ast
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import margrave
from margrave.runtime.errors import InputError

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

AUTO = "auto"
MODELS = {
    "svc": "SVC",
    "nu-svc": "NuSVC",
    "svr": "SVR",
    "nu-svr": "NuSVR",
    "linear-svc": "LinearSVC",
    "linear-svr": "LinearSVR",
    "one-class": "OneClassSVM",
    "naive-bayes": "NaiveBayes",
    "normal-bayes": "NormalBayes",
    "gaussian-nb": "GaussianNB",
    "categorical-nb": "CategoricalNB",
    "multinomial-nb": "MultinomialNB",
    "bernoulli-nb": "BernoulliNB",
    "complement-nb": "ComplementNB",
}
TUNERS = {"svc": "AutoSVC", "svr": "AutoSVR", "linear-svc": "AutoLinearSVC", "linear-svr": "AutoLinearSVR"}
OUTLIER_SHARE = 0.05
_WORDS = {"true": True, "false": False, "none": None, "null": None, "inf": math.inf}
_BY_LABEL = ("class_weight", "priors", "class_prior")


def model_name(typed: str) -> str:
    from margrave.tables.table import name_key

    for name, class_name in ({AUTO: AUTO} | MODELS).items():
        if name_key(typed) in (name_key(name), name_key(class_name)):
            return name
    # The nearest spelling misleads here: that of "svm" is a regressor.
    raise InputError(f"There is no model {typed!r}. The models are {AUTO}, {', '.join(MODELS)}.")


def task_for(name: str | None, asked: str | None) -> str | None:
    """The task that a model implies, which must be the one asked for."""
    if name is None or name == AUTO:
        return asked
    task = "outliers" if name == "one-class" else "regression" if name.endswith("svr") else "classification"
    if asked not in (None, task):
        raise InputError(f"{name} is for {task}, not {asked}. Leave out --task or --model.")
    return task


def build(
    name: str, settings: Sequence[str] = (), tune: bool = False, grid: Sequence[str] = ()
) -> "BaseEstimator | None":
    """An unfitted estimator or None for auto, from `NAME=VALUE` settings and `NAME=VALUE,VALUE` grids."""
    if name == AUTO:
        if settings or tune:
            raise InputError(
                "auto chooses its own parameters. For --set, --tune or --grid, name another --model."
            )
        return None
    if tune and name not in TUNERS:
        raise InputError(f"--tune works with {', '.join(TUNERS)}, not {name}. Set its parameters with --set.")
    estimator = getattr(margrave, (TUNERS if tune else MODELS)[name])()
    known = list(estimator.get_params())
    lists = {key: list(map(_value, texts.split(","))) for key, texts in _pairs(grid, known, name)}
    estimator.set_params(**{key: _value(text) for key, text in _pairs(settings, known, name)})
    return estimator.set_params(param_grid=lists) if lists else estimator


def sets(parameter: str, settings: Sequence[str]) -> bool:
    return any(setting.partition("=")[0].strip().lower() == parameter for setting in settings)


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


def learn_probabilities(estimator: "BaseEstimator", seed: int) -> None:
    """The calibration's folds follow `seed`, unless the user has set them."""
    parameters = estimator.get_params()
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


def title(estimator: "BaseEstimator") -> str:
    """The class's name with the parameters that differ from its defaults."""
    defaults = type(estimator)().get_params()
    changed = {
        key: value for key, value in estimator.get_params().items() if repr(value) != repr(defaults[key])
    }
    settings = ", ".join(f"{key}={value!r}" for key, value in changed.items() if key != "verbose")
    return f"{type(estimator).__name__}({settings})"
