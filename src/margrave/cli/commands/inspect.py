"""`margrave inspect`."""

from typing import TYPE_CHECKING, Any

from margrave.cli import models
from margrave.cli.console import figure, say, say_json, say_table
from margrave.cli.inputs import open_model
from margrave.cli.options import Json, ModelFile
from margrave.cli.paths import check_paths
from margrave.cli.reports import describe_columns, say_columns

if TYPE_CHECKING:
    from margrave.tables import TableModel

CLASSES_LISTED = 50


def inspect(model_file: ModelFile, as_json: Json = False) -> None:
    """Show what a model file holds."""
    check_paths(None, model_file)
    facts = _describe(open_model(model_file))
    (say_json if as_json else _say)(facts)


def _describe(model: "TableModel") -> dict[str, Any]:
    from margrave.svm.base import BaseSVM
    from margrave.tables.bare import BareModel
    from margrave.tables.fitted import best_of

    search, estimator = model.estimator_, best_of(model.estimator_)
    facts: dict[str, Any] = {
        "model": type(estimator).__name__,
        "title": models.title(estimator),
        "task": model.task_,
    }
    facts |= {"parameters": estimator.get_params(), "features": estimator.n_features_in_}
    facts["preprocessing"] = not isinstance(model, BareModel)
    if facts["preprocessing"]:
        facts |= {"target": model.target_, "rows": model.n_rows_, "choice": model.choice_}
        facts["metric"] = model.rule_.metric
    if facts["preprocessing"] or model.schema_.has_header:
        facts["columns"] = describe_columns(model.schema_, {})
    if search is not estimator:
        facts["tuning"] = {"best_params": search.best_params_, "best_score": search.best_score_}
        facts["tuning"]["candidates"] = len(search.cv_results_["params"])
    if isinstance(estimator, BaseSVM):
        facts |= {"kernel": estimator.kernel, "support_vectors": int(estimator.n_support_.sum())}
        if estimator.kernel not in ("linear", "precomputed", "intersection"):
            facts["gamma"] = estimator.gamma_
        facts["stop_reason"] = getattr(estimator, "stop_reason_", None)
    if model.task_ == "classification":
        by_class = {"support_vectors": "n_support_", "rows": "class_count_", "prior": "class_prior_"}
        found = {key: getattr(estimator, name) for key, name in by_class.items() if hasattr(estimator, name)}
        facts["probabilities"] = hasattr(estimator, "predict_proba")
        if model.rule_.weights is not None and len(model.classes_) == 2 and model.rule_.positive is not None:
            facts |= {"positive": model.classes_[model.rule_.positive], "threshold": model.rule_.threshold}
        facts["classes"] = [
            {"label": label} | {key: values[at] for key, values in found.items()}
            for at, label in enumerate(estimator.classes_.tolist())
        ]
    return facts


def _say(facts: dict[str, Any]) -> None:
    from margrave.tables.cells.categories import label_text

    lines = {"Model": facts["title"], "Task": facts["task"], "Target": facts.get("target")}
    lines["Chosen"] = facts.get("choice")
    lines["Training rows"] = facts.get("rows") and f"{facts['rows']:,}"
    lines["Features"] = f"{facts['features']:,}, " + (
        "after preprocessing" if facts["preprocessing"] else "taken as they are"
    )
    if "kernel" in facts:
        lines["Kernel"] = facts["kernel"] + (f", gamma {facts['gamma']:.6g}" if "gamma" in facts else "")
        lines |= {"Support vectors": f"{facts['support_vectors']:,}", "Solver stopped": facts["stop_reason"]}
    if tuning := facts.get("tuning"):
        lines["Tuned"] = (
            f"best of {tuning['candidates']} candidates, cross-validated score {figure(tuning['best_score'])}"
        )
    if "classes" in facts:
        lines["Probabilities"] = "yes" if facts["probabilities"] else "no"
    if "threshold" in facts:
        lines["Decision"] = f"{label_text(facts['positive'])} from a probability of {facts['threshold']:.3g}"
    say_table([], [(key, value) for key, value in lines.items() if value], "<")
    if classes := facts.get("classes"):
        keys = list(classes[0])[1:]
        rows = [
            [
                label_text(each["label"]),
                *(figure(each[key]) if key == "prior" else f"{each[key]:,.10g}" for key in keys),
            ]
            for each in classes[:CLASSES_LISTED]
        ]
        say()
        say_table(["Class", *(key.replace("_", " ").capitalize() for key in keys)], rows, "<>")
        if len(classes) > CLASSES_LISTED:
            say(f"and {len(classes) - CLASSES_LISTED:,} more")
    if "columns" in facts:
        say()
        say_columns(facts["columns"])
