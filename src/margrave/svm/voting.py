"""The vote is in `pairs`."""

from margrave.svm.pairs import knock_out, tally, unbeaten

__all__ = ["knock_out", "tally", "unbeaten"]
