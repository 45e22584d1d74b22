"""Where the pickles of release 0.2.0 look for the searches."""

from margrave.svm.tuning.searches import AutoSVC, AutoSVR

__all__ = ["AutoSVC", "AutoSVR"]
