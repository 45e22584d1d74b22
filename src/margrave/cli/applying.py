"""Applying a model to each file of a glob, in this process or on a worker."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from margrave.cli.console import tell
from margrave.cli.options import Reading


def apply_to_files(
    workers: Any,
    function: Callable[[Iterable[Any]], Iterable[Any]],
    model: Any,
    paths: list[Path],
    reading: Reading,
    target: str | None = None,
    as_text: Any = (),
) -> Iterator[Any]:
    """What `function` yields for each file's batches, in order. Notes on a file are told after it."""
    from margrave.tables.partitions import TableFile
    from margrave.tables.table import Source

    expected = [column.name for column in model.columns_] + ([target] if target else [])
    files = [TableFile(path, reading.options(model), expected, as_text) for path in paths]
    for result in workers.stream(partial(_apply, function, target), files):
        if isinstance(result, Source):
            tell(*(f"{result.name}: {note}" if len(paths) > 1 else note for note in result.notes))
        else:
            yield result


def _apply(
    function: Callable[[Iterable[Any]], Iterable[Any]], target: str | None, file: Any
) -> Iterator[Any]:
    """The results, and last the file's `Source`."""
    source = None

    def batches() -> Iterator[Any]:
        nonlocal source
        for batch in file:
            source = batch.source
            batch.name_target(target)
            yield batch

    yield from function(batches())
    yield source
