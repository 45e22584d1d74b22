"""docs/api.md lists every public name, with the signature that it has."""

import ast
import inspect
import pkgutil
import re
from pathlib import Path

import pytest
from sklearn.base import BaseEstimator

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
SHORTHANDS = dict(re.findall(r"^\| `(\*\*\w+)` \| `(.*)` \|", PAGE, re.MULTILINE))
SECTIONS = dict(re.findall(r"^## `(.*?)`\n(.*?)(?=^## |\Z)", PAGE, re.MULTILINE | re.DOTALL))
# Their other methods serve the commands, or come with Python.
PARTLY_PUBLIC = {"TableModel", "Table", "TrackScore", "error"}


def entries(module):
    """The name and the parameters, if any are given, of each entry in a table's first column."""
    cells = re.findall(r"^\| (`[^*].*?) \|", SECTIONS[module], re.MULTILINE)
    return re.findall(r"`([\w.]+)(\(.*?\))?`", " ".join(cells))


def shape(parameters):
    """Positional parameters in order, and keywords in any."""
    tree = ast.parse(f"def f{parameters}: pass").body[0].args
    keywords = {
        name.arg: default and ast.unparse(default)
        for name, default in zip(tree.kwonlyargs, tree.kw_defaults, strict=True)
    }
    tree.kwonlyargs, tree.kw_defaults = [], []
    return ast.unparse(tree), keywords


def bare_signature(function):
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([one.replace(annotation=one.empty) for one in parameters if one.name != "self"])


@pytest.mark.parametrize("module", SECTIONS)
def test_each_signature_is_the_codes(module):
    owner = None
    for name, parameters in entries(module):
        if name.startswith("."):
            value = getattr(owner, name[1:])
        else:
            value = pkgutil.resolve_name(f"{module}.{name}")
            owner = value if inspect.isclass(value) else owner
        if parameters:
            spelt_out = re.sub(r"\*\*\w+", lambda word: SHORTHANDS.get(word[0], word[0]), parameters)
            assert shape(spelt_out) == shape(bare_signature(value)), name


@pytest.mark.parametrize("package", ["", ".tables", ".plots", ".tracking", ".cv2ml"])
def test_no_public_name_is_left_out(package):
    module, listed = pkgutil.resolve_name(f"margrave{package}"), dict(entries(f"margrave{package}"))
    own = [name for name, value in vars(module).items() if name[0] != "_" and not inspect.ismodule(value)]
    names = set(getattr(module, "__all__", own)) - {"Any"}
    for name in names - PARTLY_PUBLIC:
        if inspect.isclass(value := getattr(module, name)):
            methods = {method for method, _ in inspect.getmembers(value, inspect.isroutine)}
            methods -= set(dir(BaseEstimator))
            names |= {f".{method}" for method in methods if not re.fullmatch(r"_.*|set_\w+_request", method)}
    assert not names - set(listed)
