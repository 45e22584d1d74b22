"""A table that is kept in several files."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from margrave.runtime.aliases import FilePath
from margrave.tables.files.reading import any_batches, read_batches
from margrave.tables.table import ReadOptions, Table


@dataclass(frozen=True)
class TableFile:
    """A file that is not yet open, and so can be sent to a worker. Iterating over it reads its batches."""

    path: Path
    options: ReadOptions
    expected: Collection[str] = ()
    batch_rows: int | None = None
    may_be_empty: bool = False

    def __iter__(self) -> Iterator[Table]:
        if self.may_be_empty:
            return any_batches(self.path, self.options, self.expected, self.batch_rows)
        return read_batches(self.path, self.options, self.expected, batch_rows=self.batch_rows)


def table_files(
    paths: Sequence[FilePath],
    options: ReadOptions,
    expected: Collection[str] = (),
    batch_rows: int | None = None,
) -> list[TableFile]:
    """The parts of one table, of which some may have no rows.

    A part of a row or two cannot show whether it has a header, so the largest part settles that for all.
    """
    files = [TableFile(Path(path), options, expected, batch_rows) for path in paths]
    if len(files) < 2:
        return files
    by_size = sorted(files, key=lambda file: -file.path.stat().st_size)
    openings = (next(any_batches(file.path, options, expected), None) for file in by_size)
    if (largest := next(filter(None, openings), None)) is None:
        return files  # None has rows, which reading the first will report.
    if largest.source.has_header:
        expected = [*expected, *(name for name in largest.names if name not in largest.source.index_columns)]
    elif options.header is None and largest.source.target is None:
        # A file that was cut into parts has its header in the first alone.
        first = next(any_batches(files[0].path, options, [*expected, *largest.names]), None)
        if first is not None and first.source.has_header:
            expected = [*expected, *first.names]
        else:
            options = replace(options, header=False)
    return [replace(file, options=options, expected=expected, may_be_empty=True) for file in files]
