"""Linear SVMs: the solvers, which work on the weight vector, and the two estimators. See docs/linear.md."""

from typing import TYPE_CHECKING

from margrave.runtime.lazy import lazy_names

if TYPE_CHECKING:
    from margrave.linear.classifier import LinearSVC
    from margrave.linear.regressor import LinearSVR

__all__ = ["LinearSVC", "LinearSVR"]

__getattr__ = lazy_names(__name__, classifier="LinearSVC", regressor="LinearSVR")
