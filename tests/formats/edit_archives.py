"""Load `.margrave` files that were edited and given sound checksums, and use whatever loads.

    python edit_archives.py COUNT FILE...

It runs as a process of its own, so that a crash in a compiled loop fails one test and not the whole run.
"""

import io
import json
import random
import sys
import tempfile
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from sklearn.exceptions import NotFittedError

import margrave
from margrave.runtime.errors import InputError

ARRAY_EDITS = [
    lambda array: array[:-1],
    lambda array: array[..., :-1],
    lambda array: array[::-1],
    lambda array: array[:0],
    lambda array: array.T,
    lambda array: array[None],
    lambda array: array.ravel(),
    lambda array: np.concatenate([array, array]),
    lambda array: array + 10**8,
    lambda array: -array - 10**8,
    lambda array: array * 0,
    lambda array: array * np.nan,
    lambda array: array.astype(np.float32),
    lambda array: array.astype(np.int8),
    lambda array: array.astype(array.dtype.newbyteorder()),
]
VALUES = [None, 0, 1, -1, 3, 10**7, 0.5, "rbf", "linear", [], True]


def leaves(node):
    """Each (container, key) of a JSON tree."""
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from leaves(child)


def edit(members, generator):
    name = generator.choice([*members, *["model.json"] * (len(members) // 2)])
    if name == "model.json":
        header = json.loads(members[name])
        node, key = generator.choice(list(leaves(header["model"])))
        old, node[key] = node[key], generator.choice(VALUES)
        members[name] = json.dumps(header)
        return f"{str(old)[:60]} to {node[key]!r}"
    array, number = np.load(io.BytesIO(members[name])), generator.randrange(len(ARRAY_EDITS))
    with suppress(TypeError, ValueError, IndexError):
        array = ARRAY_EDITS[number](array)
    np.save(out := io.BytesIO(), array)
    members[name] = out.getvalue()
    return f"{name} by edit {number}"


def main(count, sources, path):
    generator, loaded = random.Random(0), 0
    for source in sources:
        with zipfile.ZipFile(source) as archive:
            original = {name: archive.read(name) for name in archive.namelist()}
        rows = np.random.default_rng(0).random((9, margrave.load(source).n_features_in_))
        for _ in range(count):
            members = dict(original)
            print(source, edit(members, generator), flush=True)
            with zipfile.ZipFile(path, "w") as archive:
                for name, member in members.items():
                    archive.writestr(name, member)
            # A model that has probability=True and no calibration says that it is not fitted.
            with suppress(InputError, NotFittedError):
                model = margrave.load(path)
                loaded += 1
                assert len(model.predict(rows)) == len(rows)
                for method in "predict_proba", "decision_function":
                    assert not hasattr(model, method) or len(getattr(model, method)(rows)) == len(rows)
    print(loaded)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        main(int(sys.argv[1]), sys.argv[2:], Path(folder) / "edited.margrave")
