"""The pickles of release 0.2.0 look for the searches in this module. Nothing else uses it."""

from margrave.svm.tuning.searches import AutoSVC, AutoSVR

__all__ = ["AutoSVC", "AutoSVR"]
