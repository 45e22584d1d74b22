"""Letting a killed `train` resume, although it fits for each of its scores before it fits all the rows."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from margrave.runtime.files import replacing

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


class Checkpoints:
    """The last fit uses the model's `checkpoint`. Earlier fits and their scores have files beside it."""

    def __init__(
        self,
        estimator: "BaseEstimator | None",
        inputs: Sequence[Path],
        settings: object,
        tell: Callable[[str], None],
    ) -> None:
        """`settings` is whatever, beside the inputs and the model, decides the score."""
        self._estimator, self._key, self._tell = cast(Any, estimator), None, tell
        self._path = getattr(estimator, "checkpoint", None)
        if self._path is not None and all(path.is_file() for path in inputs):
            files = [(path.resolve(), path.stat().st_size, path.stat().st_mtime_ns) for path in inputs]
            parameters = self._estimator.get_params() | {"verbose": None}
            self._key = hashlib.sha256(repr((files, parameters, settings)).encode()).hexdigest()

    def scored(self, name: str, score: Callable[[], Any]) -> Any:
        """Call `score`, whose fit has this name, unless a run that was killed later has left its result."""
        if self._path is None:
            return score()
        scores = {}
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            if self._key == (saved := json.loads(self._score_file.read_bytes()))["key"]:
                scores = dict(saved["scores"])
        if name in scores:
            self._tell(f"Resuming after the {name} score.")
            return scores[name]
        self._estimator.checkpoint = f"{self._path}.{name}"
        scores[name] = score()
        self._estimator.checkpoint = str(self._path)
        if self._key is not None:
            with replacing(self._score_file) as draft:
                draft.write_text(json.dumps({"key": self._key, "scores": scores}), "utf-8")
        return scores[name]

    def finish(self) -> None:
        if self._path is not None:
            self._score_file.unlink(missing_ok=True)

    @property
    def _score_file(self) -> Path:
        return Path(f"{self._path}.held-out-score")
