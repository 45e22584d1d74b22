"""A file, a gzipped file or standard input, as bytes and as blocks of whole UTF-8 lines."""

import codecs
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

FIRST_BLOCK = 1 << 20  # The layout is found from this much.
BLOCK = 8 << 20  # Large enough to keep Polars' threads busy, small enough for its memory to be reused.
LONGEST_LINE = 256 << 20

NOT_TEXT = "is not text. Give a CSV, Excel, Parquet, JSON Lines, LIBSVM or .npz file."

# Unicode and Windows' code pages, which are what spreadsheets save.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp1250"]
_ENCODINGS += ["cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp932", "gb18030", "cp949", "cp950"]
_TELLING_LINES = 5000


def display_name(path: str | os.PathLike[str]) -> str:
    return "Standard input" if str(path) == "-" else str(path)


@contextmanager
def open_bytes(path: str | os.PathLike[str]) -> Iterator[Any]:
    """Yield a buffered stream of the contents, unzipped if need be. "-" is standard input."""
    with ExitStack() as stack:
        stream: Any = sys.stdin.buffer if str(path) == "-" else stack.enter_context(Path(path).open("rb"))
        if not hasattr(stream, "peek"):
            stream = io.BufferedReader(stream)
        try:
            yield gzip.GzipFile(fileobj=stream) if stream.peek(2)[:2] == b"\x1f\x8b" else stream
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(
                f"{display_name(path)} is cut short or damaged ({error}). Copy it again."
            ) from error


def text_blocks(
    stream: Any, name: str, encoding: str | None = None, note: Callable[[str], None] | None = None
) -> Iterator[bytes]:
    """Yield the text as UTF-8, in blocks that end where a line does. Lines end in LF or CRLF.

    A code page can only be guessed, so `note` is told which was taken.
    """
    decoder = None
    size, rest = FIRST_BLOCK, b""
    while block := stream.read(size):
        if len(block) == size:
            block += stream.readline(BLOCK)
        # ASCII reads the same in nearly all encodings, so the choice waits for the first other byte.
        if decoder is None and (encoding or not block.isascii() or b"\0" in block[:4]):
            if not encoding:
                encoding = _find_encoding(block, name)
                if note and not encoding.lower().startswith("utf"):
                    note(f"Read {name} as {encoding}. If its letters look wrong, name the right --encoding.")
            decoder = _decoder(encoding)
        if decoder is not None:
            try:
                block = decoder.decode(block, final=not stream.peek(1)).removeprefix("\ufeff").encode()
            except UnicodeError as error:
                raise ValueError(
                    f"{name} is not all {encoding} text. Save it as UTF-8, or name the right --encoding."
                ) from error
        if b"\r" in block and b"\n" not in block[:FIRST_BLOCK].rstrip():
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        block = rest + block
        end = block.rfind(b"\n") + 1
        size, rest = BLOCK, block[end:]
        if len(rest) > LONGEST_LINE:
            raise ValueError(
                f"{name} has a line of over {LONGEST_LINE >> 20} MB. Give a table with a row a line."
            )
        if not stream.peek(1):
            end, rest = len(block), b""
        if end:
            yield block[:end]


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        b"a".decode(encoding, "ignore")  # Refuses codecs that are not for text.
    except LookupError as error:
        raise ValueError(f"There is no encoding {encoding!r}. Try utf-8, utf-16 or cp1252.") from error
    return codecs.getincrementaldecoder(encoding)()


def _find_encoding(block: bytes, name: str) -> str:
    import chardet

    found = chardet.detect(_telling_part(block), include_encodings=_ENCODINGS)["encoding"]
    if found is None:
        raise ValueError(f"{name} {NOT_TEXT}")
    return found


def _telling_part(block: bytes) -> bytes:
    """Each word that is not ASCII, once: numbers and repeated categories would mislead the statistics."""
    if b"\0" in block[:FIRST_BLOCK] and block.count(b"\0") > block.count(b"\n"):  # UTF-16 or UTF-32.
        return block
    lines = islice((line for line in io.BytesIO(block) if not line.isascii()), _TELLING_LINES)
    words = re.split(rb'[\s,;"\d.]+', b"".join(lines))
    return b" ".join(dict.fromkeys(word for word in words if not word.isascii()))
