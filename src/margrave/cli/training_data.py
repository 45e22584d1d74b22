"""Opening `train`'s table: into memory, or as partitions in a temporary file or on a cluster."""

from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any

from margrave.cli.console import tell
from margrave.cli.imports import importing_meanwhile
from margrave.cli.inputs import read_examples
from margrave.cli.options import Meaning, Reading

if TYPE_CHECKING:
    from margrave.tables.in_memory import InMemory
    from margrave.tables.partitions import Workers
    from margrave.tables.spread import Spread

STREAMED_BYTES = 96 << 20  # Of cells. A smaller table is quicker whole, and takes little more memory.
_MOST_PADDING = 3  # A file is seldom more than this many times the size of its cells.


def open_training_data(
    stack: ExitStack,
    data: Path,
    paths: list[Path],
    cluster: "Workers | None",
    streams: bool,
    reading: Reading,
    meaning: Meaning,
    task: str | None,
    holdout: float,
    seed: int,
) -> "InMemory | Spread":
    """`streams` says whether the model can learn one partition at a time. `stack` closes what is opened."""
    from margrave.tables.partitions import TableFile, ThisProcess
    from margrave.tables.streams import display_name
    from margrave.tables.table import counted

    expected = [meaning.target] if meaning.target else []
    files: list[Any] = [TableFile(path, reading.options(), expected) for path in paths]
    if cluster is None and len(paths) == 1:
        is_large, files[0] = _peek(iter(files[0]), paths[0]) if streams else (False, None)
        if not is_large:
            return _in_memory(read_examples(paths[0], reading, meaning, task, files[0]), holdout, seed)

    from margrave.tables.shelf import Shelf
    from margrave.tables.survey import survey

    workers = cluster or ThisProcess(Shelf(stack.enter_context(TemporaryFile())))  # noqa: SIM115
    with nullcontext() if cluster else importing_meanwhile(paths[0]):
        found = survey(workers, files, display_name(data), meaning.target, task, meaning.kinds)

    from margrave.tables.spread import Spread

    spread = Spread.read(found, holdout, seed)
    tell(*found.notes)
    if spread.unanswered:
        tell(f"Left out {counted(spread.unanswered, 'row')} with no target.")
    is_large = len(paths) == 1 or 8 * len(spread) * len(found.layout.columns) > STREAMED_BYTES
    return spread if cluster or (streams and is_large) else _in_memory(spread.sample(), holdout, seed)


def _in_memory(examples: Any, holdout: float, seed: int) -> "InMemory":
    from margrave.tables.in_memory import InMemory  # Only now, as it imports scikit-learn.

    return InMemory(examples, holdout, seed)


def _peek(batches: Iterator[Any], path: Path) -> tuple[bool, Iterator[Any]]:
    """Whether a file is worth streaming, and all its batches. Neither a pipe nor gzip tells its size."""
    from margrave.tables.table import stretch

    head, size, least = [], 0, path.stat().st_size / _MOST_PADDING if path.is_file() else 0
    for batch in batches:
        head.append(batch)
        size += batch.frame.estimated_size()
        if batch.matrix is not None:
            break
        # A workbook is one batch, and is in memory already.
        if max(size, least) > STREAMED_BYTES * stretch(batch.frame.width) and len(head) > 1:
            return True, chain(_emptying(head), batches)
    return False, chain(_emptying(head), batches)


def _emptying(items: list[Any]) -> Iterator[Any]:
    while items:
        yield items.pop(0)
