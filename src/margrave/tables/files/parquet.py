"""Parquet files."""

import io
from collections.abc import Iterator
from json import JSONDecodeError

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from margrave.tables.files.limits import require_expansion
from margrave.tables.files.names import flat_frame
from margrave.tables.files.streams import damaged
from margrave.tables.table import Source, Table

BATCH_CELLS = 4_000_000


def parquet_batches(stream: io.BufferedReader, source: Source) -> Iterator[Table]:
    row = 1
    try:
        file = pq.ParquetFile(stream, pre_buffer=False)
        about = file.metadata
        sizes = (about.row_group(at).total_byte_size for at in range(about.num_row_groups))
        require_expansion(source.name, stream.seek(0, io.SEEK_END), max(sum(sizes), about.num_rows))
        for batch in file.iter_batches(1 + BATCH_CELLS // (1 + about.num_columns), use_threads=False):
            frame = flat_frame(pa.Table.from_batches([batch]), source)
            yield Table(frame, source, row + np.arange(len(frame)))
            row += len(frame)
    except (pa.ArrowException, OSError, UnicodeError, JSONDecodeError) as error:
        raise damaged(source.name, error) from error
