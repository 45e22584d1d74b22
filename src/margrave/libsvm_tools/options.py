"""The options of `svm-train`, under the names of LIBSVM's `svm_parameter`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from margrave.libsvm_tools.flags import LibsvmError, UsageError, number, split_flags

_WHOLE = {"s": "svm_type", "t": "kernel_type", "d": "degree", "h": "shrinking", "b": "probability"}
_REAL = {"g": "gamma", "r": "coef0", "c": "C", "n": "nu", "p": "p", "m": "cache_size", "e": "eps"}


@dataclass
class Options:
    svm_type: int = 0
    kernel_type: int = 2
    degree: int = 3
    gamma: float = 0.0  # 0 stands for 1 / the largest index.
    coef0: float = 0.0
    cache_size: float = 100.0
    eps: float = 0.001
    C: float = 1.0
    nr_weight: int = 0
    weight_label: list[int] = field(default_factory=list)
    weight: list[float] = field(default_factory=list)
    nu: float = 0.5
    p: float = 0.1
    shrinking: int = 1
    probability: int = 0
    cross_validation: bool = False
    nr_fold: int = 0
    quiet: bool = False

    def read_flags(self, arguments: Sequence[str]) -> list[str]:
        """Take the values of the flags, and return the words that follow them."""
        flags, rest = split_flags(arguments, dict.fromkeys([*_WHOLE, *_REAL, "w", "v"], 1) | {"q": 0})
        for flag, *texts in flags:
            letter, value = flag[1], number(flag, texts[0]) if texts else 1
            if letter in _WHOLE:
                setattr(self, _WHOLE[letter], int(value))
            elif letter in _REAL:
                setattr(self, _REAL[letter], value)
            elif letter == "w":
                self.weight_label.append(int(number("-w", flag[2:])))
                self.weight.append(value)
                self.nr_weight += 1
            elif letter == "v":
                self.cross_validation, self.nr_fold = True, int(value)
            else:
                self.quiet = True
        if self.cross_validation and self.nr_fold < 2:
            raise UsageError("n-fold cross validation: n must >= 2")
        return rest

    def check(self) -> None:
        """Refuse a value that is out of range, if this type and kernel use it."""
        kind, kernel = self.svm_type, self.kernel_type
        faults = {
            "unknown svm type": kind not in range(5),
            "unknown kernel type": kernel not in range(5),
            "gamma < 0": kernel in (1, 2, 3) and self.gamma < 0,
            "degree of polynomial kernel < 0": kernel == 1 and self.degree < 0,
            "cache_size <= 0": self.cache_size <= 0,
            "eps <= 0": self.eps <= 0,
            "C <= 0": kind in (0, 3, 4) and self.C <= 0,
            "nu <= 0 or nu > 1": kind in (1, 2, 4) and not 0 < self.nu <= 1,
            "p < 0": kind == 3 and self.p < 0,
            "shrinking != 0 and shrinking != 1": self.shrinking not in (0, 1),
            "probability != 0 and probability != 1": self.probability not in (0, 1),
        }
        for fault, is_present in faults.items():
            if is_present:
                raise LibsvmError(f"ERROR: {fault}", "See 'margrave svm-train --help'.")

    def set_default_gamma(self, largest_index: int) -> None:
        if self.gamma == 0 and largest_index > 0:
            self.gamma = 1 / largest_index

    def class_weights(self) -> dict[int, float]:
        """The multiplier of C by label. Weights for one label multiply."""
        weights: dict[int, float] = {}
        for at in range(self.nr_weight):
            weights[self.weight_label[at]] = weights.get(self.weight_label[at], 1.0) * self.weight[at]
        return weights
