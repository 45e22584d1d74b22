"""Reading the pickles of release 0.2.0, which hold a model's whole `__dict__`.

Only the statistics are taken from one. Its scorer is dropped, and is estimated again when it is needed.
"""

from margrave.runtime.aliases import State
from margrave.runtime.old_pickles import PickledRecord

_MOMENTS, _GAUSSIANS = ("weight", "mean", "scatter", "overlap"), ("mean", "whitening", "log_det", "columns")
_FIELDS = {"counts": ("total", "missing"), "categories": ("values", "counts")}


class OldRecord(PickledRecord):
    """Stands in for an internal class. A dataclass with slots was pickled as the list of its fields."""

    def __setstate__(self, state: list | dict) -> None:
        self.items = tuple(state)


def take_state(attributes: State, input_kind: str) -> State | None:
    """Remove the fitted attributes, and return them in the form of `export_state`."""
    settings = attributes.pop("_settings", None)
    if "classes_" not in attributes:
        return None
    statistics, given = attributes.pop("_statistics"), attributes.pop("_given", None)
    if input_kind == "table":
        kinds = {"gaussian": "measurements", "categorical": "categories"}
        parts = {name: _plain(part, kinds.get(name, "counts")) for name, part in statistics.items[0].items()}
        statistics = {"likelihoods": attributes.pop("_kinds"), **parts}
    else:
        statistics = _plain(statistics, input_kind)
    for name in "_fitted", "_groups":
        attributes.pop(name, None)
    return {
        "settings": vars(settings),
        "n_features": attributes.pop("n_features_in_"),
        "feature_names": attributes.pop("feature_names_in_", None),
        "column_labels": attributes.pop("_column_labels", None),
        "classes": attributes.pop("classes_"),
        "class_count": attributes.pop("_seen"),
        "recent_count": attributes.pop("_recent"),
        "statistics": statistics,
        "gaussians": given and {name: getattr(given, name) for name in _GAUSSIANS},
    }


def _plain(statistics: OldRecord, input_kind: str) -> State:
    if input_kind == "measurements":  # `Moments` still exists, and was unpickled as itself.
        return {name: getattr(statistics, name) for name in _MOMENTS}
    return dict(zip(_FIELDS[input_kind], statistics.items, strict=True))
