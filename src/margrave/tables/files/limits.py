"""The sizes past which a file is refused, so that a small one cannot ask for a great deal of memory."""

from margrave.runtime.errors import InputError

LONGEST_LINE = 256 << 20  # Bytes, of one line or one quoted cell.
MOST_COLUMNS = 100_000
# Any file may unpack to this many bytes. A larger one may grow this many times, where tables grow 3 to 50.
FREE_BYTES, MOST_EXPANSION = 256 << 20, 300
# Any table may have this many cells. A larger one may have this many for each that the file spells out.
FREE_CELLS, MOST_SPARSITY = 10_000_000, 200


def require_expansion(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(FREE_BYTES, MOST_EXPANSION * packed):
        raise InputError(
            f"{name} unpacks to over {MOST_EXPANSION} times its size, which is the limit. "
            "If you trust it, unpack it first, or save it without compression."
        )


def require_shape(name: str, columns: int, rows: int = 0, given: int = 0) -> None:
    """Refuse a table that is too wide, or that has very many more cells than the file has `given`."""
    if columns > MOST_COLUMNS:
        raise InputError(
            f"{name} has {columns:,} columns, and the limit is {MOST_COLUMNS:,}. Save it in LIBSVM's format."
        )
    if rows * columns > max(FREE_CELLS, MOST_SPARSITY * given):
        raise InputError(
            f"{name} has {columns:,} columns, of which its rows fill under 1 in {MOST_SPARSITY}. "
            "Give every row the same columns, or save sparse data in LIBSVM's format."
        )
