"""Write docs/api.md from the public signatures and docstrings: `python docs/generate_api.py`.

`MODULES` and `public_names` define the public interface. tests/test_api.py checks every part of it.
"""

import importlib
import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from enum import EnumType
from pathlib import Path

from numpydoc.docscrape import NumpyDocString, Parameter

from margrave.inputs.estimator import Estimator

PAGE = Path(__file__).with_name("api.md")
# Each public module, with the pages that explain it.
MODULES = {
    "margrave": "[SVMs](svm.md), [tuning](tuning.md), [Bayes classifiers](bayes.md)",
    "margrave.bayes.moments": "[Bayes classifiers](bayes.md)",
    "margrave.bayes.gaussians": "[Bayes classifiers](bayes.md)",
    "margrave.tables": "[tables](tables.md)",
    "margrave.plots": "[plots](plots.md)",
    "margrave.tracking": "[tracking](tracking.md)",
    "margrave.tracking.video": "[tracking](tracking.md)",
    "margrave.tracking.demo": "[tracking](tracking.md)",
    "margrave.cv2ml": "[moving from OpenCV](from-opencv.md)",
    "margrave.svmutil": "[moving from LIBSVM](from-libsvm.md)",
}
# These modules are otherwise internal.
SELECTED_NAMES = {"margrave.bayes.moments": ["measure"], "margrave.bayes.gaussians": ["FullGaussians"]}
# The other methods of these classes serve Margrave's own packages.
SELECTED_METHODS = {
    "FullGaussians": ["from_covariances", "log_density"],
    "Table": [],
    "svm_parameter": ["parse_options", "set_to_default_values"],
    "TableModel": [
        "fit",
        "predict",
        "predict_proba",
        "predict_joint_log_proba",
        "decision_function",
        "score",
    ],
}
INTERNAL_METHODS = {
    "from_machine",
    "output_weights",
    "tie_order",
}  # They serve the readers and writers of model files.
INTRODUCTION = """\
# Python API

These are the public names; anything else may change without notice. `help(name)` shows the same text, and
also each method's parameters. Every model is a scikit-learn estimator, with `get_params`, `set_params` and
cloning. `margrave.__version__` names the release.

`python docs/generate_api.py` writes this page from the docstrings. Edit those, not the page."""

Public = Callable[..., object]


def public_names(module_name: str) -> dict[str, object]:
    """Return a module's public names, with their values."""
    module = importlib.import_module(module_name)
    names = SELECTED_NAMES.get(module_name) or vars(module).get("__all__")
    if names is None:
        names = [name for name, value in vars(module).items() if name[0] != "_" and _is_exported(value)]
    return {name: getattr(module, name) for name in names}


def _is_exported(value: object) -> bool:
    return isinstance(value, int) or (callable(value) and _is_ours(value))


def _is_ours(value: object) -> bool:
    return str(getattr(value, "__module__", "")).startswith("margrave")


def classes_and_functions(module_name: str) -> dict[str, Public]:
    """Return the public names that are neither constants nor other names for a method."""
    names = [each for each in public_names(module_name).items() if not isinstance(each[1], EnumType)]
    return {name: value for name, value in names if callable(value) and value.__qualname__ == name}


def public_methods(owner: type) -> dict[str, Public]:
    """Return the methods that Margrave defines for a class's users."""
    names = SELECTED_METHODS.get(
        owner.__name__, sorted(set(dir(owner)) - set(dir(Estimator)) - INTERNAL_METHODS)
    )
    members = {name: getattr(owner, name) for name in names if name[0] != "_"}
    return {
        name: member for name, member in members.items() if inspect.isroutine(member) and _is_ours(member)
    }


def parameters_of(public: Public) -> list[inspect.Parameter]:
    try:
        parameters = inspect.signature(public).parameters.values()
    except ValueError:  # An exception that has no constructor of its own.
        return []
    return [one.replace(annotation=one.empty) for one in parameters if one.name != "self"]


def docstring_of(public: Public) -> NumpyDocString:
    """Parse a docstring. A method may inherit its docstring, but a class must have its own."""
    return NumpyDocString(
        inspect.cleandoc(public.__doc__ or "") if inspect.isclass(public) else inspect.getdoc(public) or ""
    )


def _one_line(lines: Iterable[str]) -> str:
    return re.sub(r"\s+", " ", " ".join(lines)).strip()


def _call(name: str, public: Public) -> str:
    return f"{name}{inspect.Signature(parameters_of(public))}"


def _entry(entry: Parameter) -> tuple[str, str]:
    name = f"`{entry.name}`" if entry.name else ""
    kind = f" ({entry.type})" if name and entry.type else entry.type
    return name, f"{name}{kind}: {_one_line(entry.desc)}".removesuffix(": ")


def _listing(
    title: str, owner: str, entries: list[tuple[str, str]], first_owners: dict[str, str]
) -> Iterator[str]:
    """List (name, description) pairs. Those that an earlier class or function described are only named."""
    own, borrowed = [], dict[str, list[str]]()
    for name, text in entries:
        first_owner = first_owners.setdefault(text, owner) if name else owner
        if first_owner == owner:
            own.append(text)
        else:
            borrowed.setdefault(first_owner, []).append(name)
    own += [f"{', '.join(names)}: as for `{first_owner}`." for first_owner, names in borrowed.items()]
    if own:
        yield f"**{title}**"
        yield "\n".join(f"- {text}" for text in own)


def _describe(name: str, public: Public, first_owners: dict[str, str]) -> Iterator[str]:
    docstring = docstring_of(public)
    yield f"### `{name}`"
    yield f"`{_call(name, public)}`"
    yield _one_line(docstring["Summary"])
    yield "\n".join(docstring["Extended Summary"])
    for section in "Parameters", "Attributes", "Returns", "Yields", "Raises":
        yield from _listing(section, name, list(map(_entry, docstring[section])), first_owners)
    if inspect.isclass(public):
        methods = [
            (f"`{method}`", f"`{_call(method, value)}`: {_one_line(docstring_of(value)['Summary'])}")
            for method, value in public_methods(public).items()
        ]
        yield from _listing("Methods", name, methods, first_owners)
        borrowed = [method for method in ("score", "fit_predict") if method in dir(public)]
        if borrowed := [method for method in borrowed if not _is_ours(getattr(public, method))]:
            yield f"It also has scikit-learn's {' and '.join(f'`{method}`' for method in borrowed)}."
    yield "\n".join(docstring["Notes"])
    if docstring["Examples"]:
        yield "\n".join(["```pycon", *docstring["Examples"], "```"])


def _describe_module(module_name: str) -> Iterator[str]:
    yield f"## `{module_name}`"
    yield f"Guide: {MODULES[module_name]}."
    described, first_owners = classes_and_functions(module_name), dict[str, str]()
    for name, public in described.items():
        yield from _describe(name, public, first_owners)
    others = {name: value for name, value in public_names(module_name).items() if name not in described}
    if others:
        yield "### Other names"
        yield "\n".join(
            f"- `{name}` has {', '.join(f'`{each.name}`' for each in value)}."
            if isinstance(value, EnumType)
            else f"- `{name}` is `{name.replace('_', '.', 1)}`."
            for name, value in others.items()
            if callable(value)
        )
        yield ", ".join(f"`{name} = {value}`" for name, value in others.items() if not callable(value))


def page() -> str:
    """Return the text of docs/api.md."""
    paragraphs = [INTRODUCTION, *(text for module_name in MODULES for text in _describe_module(module_name))]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
