"""Letting a killed `train` resume, although it fits twice: without the held-out rows, and then on all."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from margrave.cli.console import tell
from margrave.runtime.files import replacing

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


class Checkpoints:
    """The last fit uses the model's `checkpoint`. The first fit, and then its score, have files beside it."""

    def __init__(self, estimator: "BaseEstimator", inputs: Sequence[Path], settings: object) -> None:
        """`settings` is whatever, beside the inputs and the model, decides the score."""
        self._estimator, self._key = estimator, None
        self._path = getattr(estimator, "checkpoint", None)
        if self._path is not None and all(path.is_file() for path in inputs):
            files = [(path.resolve(), path.stat().st_size, path.stat().st_mtime_ns) for path in inputs]
            parameters = estimator.get_params() | {"verbose": None}
            self._key = hashlib.sha256(repr((files, parameters, settings)).encode()).hexdigest()

    def scored(self, score: Callable[[], Any]) -> Any:
        """Call `score`, unless a run that was killed later has left its result."""
        if self._path is None:
            return score()
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            if self._key == (saved := json.loads(self._score_file.read_bytes()))["key"]:
                tell(f"Resuming from {self._path}.")
                return saved["score"]
        self._estimator.checkpoint = f"{self._path}.held-out"
        summary = score()
        self._estimator.checkpoint = str(self._path)
        if self._key is not None:
            with replacing(self._score_file) as draft:
                draft.write_text(json.dumps({"key": self._key, "score": summary}), "utf-8")
        return summary

    def finish(self) -> None:
        if self._path is not None:
            self._score_file.unlink(missing_ok=True)

    @property
    def _score_file(self) -> Path:
        return Path(f"{self._path}.held-out-score")
