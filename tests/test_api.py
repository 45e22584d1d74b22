"""Every public name has a whole docstring with an example that runs, and docs/api.md is built from them."""

import doctest
import inspect

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator

from docs import generate_api as api

PUBLIC = {
    f"{module}.{name}": value
    for module in api.MODULES
    for name, value in api.classes_and_functions(module).items()
}
ESTIMATORS = [
    name for name, value in PUBLIC.items() if inspect.isclass(value) and issubclass(value, BaseEstimator)
]


def with_methods(name):
    methods = api.public_methods(PUBLIC[name]) if inspect.isclass(PUBLIC[name]) else {}
    return {name: PUBLIC[name]} | {f"{name}.{method}": value for method, value in methods.items()}


def described(*sections):
    """The names that have a description. An entry such as `a, b : int` describes two."""
    entries = [entry for section in sections for entry in section if entry.desc]
    return {name.strip(" *\\") for entry in entries for name in entry.name.split(",")}


def faults(value):
    docstring = api.docstring_of(value)
    parameters = {parameter.name for parameter in api.parameters_of(value)}
    # The fields of a record may be described as its attributes.
    is_record = inspect.isclass(value) and not issubclass(value, BaseEstimator)
    if not "".join(docstring["Summary"]):
        yield "no summary"
    if "%(" in str(docstring):
        yield "shared text was not substituted"
    if missing := parameters - described(
        docstring["Parameters"], docstring["Attributes"] if is_record else []
    ):
        yield f"does not describe {sorted(missing)}"
    if unknown := described(docstring["Parameters"]) - parameters:
        yield f"has no parameter {sorted(unknown)}"


def test_the_page_is_current():
    is_current = api.PAGE.read_text(encoding="utf-8") == api.page()
    assert is_current, "Run: python docs/generate_api.py"


@pytest.mark.parametrize("name", PUBLIC)
def test_docstrings_describe_every_parameter(name):
    found = [f"{part}: {fault}" for part, value in with_methods(name).items() for fault in faults(value)]
    if inspect.isfunction(PUBLIC[name]) and PUBLIC[name].__annotations__["return"] not in (None, "None"):
        docstring = api.docstring_of(PUBLIC[name])
        found += [] if docstring["Returns"] or docstring["Yields"] else [f"{name}: no Returns section"]
    assert not found, "\n".join(found)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_docstrings_describe_every_fitted_attribute(name):
    y = np.arange(40) % 2
    X = pd.DataFrame(np.random.default_rng(0).integers(0, 4, (40, 2)) + 3.0 * y[:, None], columns=["a", "b"])
    fitted = {
        attribute for attribute in dir(PUBLIC[name]().fit(X, y)) if attribute[0] != "_" == attribute[-1]
    }
    assert fitted
    assert not fitted - described(api.docstring_of(PUBLIC[name])["Attributes"])


@pytest.mark.parametrize("name", PUBLIC)
def test_examples_run(name, tmp_path, monkeypatch):
    assert any(">>>" in line for line in api.docstring_of(PUBLIC[name])["Examples"]), "There is no example."
    monkeypatch.chdir(tmp_path)
    runner, report = (
        doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE),
        [],
    )
    for part, value in with_methods(name).items():
        # Each example starts with no names defined, so that a reader can paste it as it stands.
        examples = doctest.DocTestParser().get_doctest(inspect.getdoc(value) or "", {}, part, None, 0)
        runner.run(examples, out=report.append)
    assert not runner.failures, "".join(report)
