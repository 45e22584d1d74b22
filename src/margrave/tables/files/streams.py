"""A file or standard input, unpacked if it is compressed, as bytes and as blocks of whole UTF-8 lines."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, cast

from margrave.runtime.aliases import FilePath
from margrave.runtime.errors import InputError
from margrave.tables.files.limits import LONGEST_LINE, require_expansion

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

FIRST_BLOCK = 1 << 20  # The format and the layout are found from this much.
BLOCK = 8 << 20  # Large enough to hide the interpreter's time, small enough for its memory to be reused.
ZIP = b"PK\x03\x04"
# What the unpackers raise. Most raise OSError, and a zip with a password raises RuntimeError.
DAMAGE = (EOFError, OSError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)

_MOST_WRAPPINGS = 3
# Unicode and Windows' code pages, which are what spreadsheets save.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp874", "cp932", "cp949"]
_ENCODINGS += ["cp950", "gb18030", *(f"cp{page}" for page in range(1250, 1258))]


class NotTextError(InputError):
    """The bytes are in no format that is read here."""


def display_name(path: FilePath) -> str:
    return "Standard input" if str(path) == "-" else str(path)


def damaged(name: str, cause: object) -> InputError:
    first_line = str(cause).partition("\n")[0]
    return InputError(f"{name} is cut short, damaged or locked ({first_line}). Copy it or save it again.")


class _Metered(io.RawIOBase):
    """Counts the bytes that pass. Where they are unpacked from others, it holds them to the limit."""

    def __init__(self, stream: IO[bytes], name: str, packed: Callable[[], int] | None = None) -> None:
        self.count = 0
        self._stream, self._name, self._packed = stream, name, packed

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        try:
            data = self._stream.read(len(view))
        except DAMAGE as error:
            raise damaged(self._name, error) from error
        view[: len(data)] = data
        self.count += len(data)
        if self._packed is not None:
            require_expansion(self._name, self._packed(), self.count)
        return len(data)


@contextmanager
def open_bytes(path: FilePath) -> Iterator[io.BufferedReader]:
    """Yield the contents, unpacked from gzip, bzip2, xz, Zstandard or a zip of one file. "-" is stdin."""
    name = display_name(path)
    with ExitStack() as stack:
        file = sys.stdin.buffer if str(path) == "-" else stack.enter_context(Path(path).open("rb"))
        pipe = _Metered(file, name)
        is_file = str(path) != "-" and Path(path).is_file()
        stream = cast(io.BufferedReader, file if is_file else io.BufferedReader(pipe))
        size = Path(path).stat().st_size if is_file else 0
        for _ in range(_MOST_WRAPPINGS):
            if stream.peek(4).startswith(ZIP):
                stream = seekable(stream)
                inner = _only_member(stream, name, size or pipe.count)
            else:
                inner = _decompressor(stream)
            if inner is None:
                break
            stream = io.BufferedReader(_Metered(stack.enter_context(inner), name, lambda: size or pipe.count))
        yield stream


def _decompressor(stream: io.BufferedReader) -> IO[bytes] | None:
    start = stream.peek(10)
    if start.startswith(b"\x1f\x8b"):
        return cast(IO[bytes], gzip.GzipFile(fileobj=stream))
    if re.match(rb"BZh\d(1AY&SY|\x17rE8P\x90)", start):
        return bz2.BZ2File(stream)
    if start.startswith(b"\xfd7zXZ\0"):
        return lzma.LZMAFile(stream)
    if start.startswith(b"\x28\xb5\x2f\xfd"):
        import pyarrow as pa

        return pa.CompressedInputStream(stream, "zstd")
    return None


def seekable(stream: io.BufferedReader) -> io.BufferedReader:
    """Zip and Parquet files keep their index at the end, so a pipe or a compressed one is read whole."""
    if stream.seekable():
        return stream
    whole = io.BytesIO()
    while block := stream.read(BLOCK):
        whole.write(block)
    whole.seek(0)
    return io.BufferedReader(whole)


def zip_members(stream: io.BufferedReader, name: str) -> list[zipfile.ZipInfo]:
    """The files in a zip, without the hidden ones that macOS adds. The stream is left at its start."""
    try:
        members = zipfile.ZipFile(stream).infolist()
    except (*DAMAGE, ValueError) as error:
        raise damaged(name, error) from error
    stream.seek(0)
    return [each for each in members if not re.search(r"(^|/)(\.[^/]*)?$", each.filename)]


def _only_member(stream: io.BufferedReader, name: str, size: int) -> IO[bytes] | None:
    """Open the one file of a zip. Workbooks and .npz files are zips too, and are left as they are."""
    members = zip_members(stream, name)
    require_expansion(name, size, sum(member.file_size for member in members))
    if len(members) != 1 or members[0].filename.endswith((".npy", "model.json")):
        return None
    try:
        return zipfile.ZipFile(stream).open(members[0])
    except DAMAGE as error:
        raise damaged(name, error) from error


def text_blocks(
    stream: io.BufferedReader,
    name: str,
    encoding: str | None = None,
    note: Callable[[str], None] | None = None,
) -> Iterator[bytes]:
    """Yield the text as UTF-8, in blocks that end where a line does. Lines end in LF or CRLF.

    A code page can only be guessed, so `note` is told which was taken.
    """
    decoder = None
    size, rest = FIRST_BLOCK, b""
    while block := stream.read(size):
        block += stream.readline(BLOCK)
        is_last = not stream.peek(1)
        # ASCII reads the same in nearly all encodings, so the choice waits for a block with other bytes.
        if decoder is None and (encoding or not block.isascii() or b"\0" in block[:1000]):
            if not encoding:
                encoding = _find_encoding(block, name)
                if note and not encoding.lower().startswith("utf"):
                    word = re.search(r"\w{0,12}[^\0-\x7f]\w{0,12}", block.decode(encoding, "replace"))
                    example = f", which gives {word[0]!r}" if word else ""
                    note(
                        f"Read {name} as {encoding}{example}. If that looks wrong, name the right --encoding."
                    )
            decoder = _decoder(encoding)
        if decoder is not None:
            try:
                block = decoder.decode(block, final=is_last).removeprefix("\ufeff").encode()
            except UnicodeError as error:
                raise InputError(
                    f"{name} is not all {encoding} text. Save it as UTF-8, or name the right --encoding."
                ) from error
        block = rest + block
        if b"\r" in block and b"\n" not in block[:FIRST_BLOCK].rstrip():
            block = re.sub(rb"\r(?=[^\n])", b"\n", block)
        end = len(block) if is_last else block.rfind(b"\n") + 1
        size, rest = BLOCK, block[end:]
        if len(rest) > LONGEST_LINE:
            raise InputError(
                f"{name} has a line of over {LONGEST_LINE >> 20} MB. Give a table with a row a line."
            )
        if end:
            yield block[:end]


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    require_encoding(encoding)
    return codecs.getincrementaldecoder(encoding)()


def require_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)  # This also refuses codecs that are not for text.
    except (LookupError, UnicodeError) as error:
        raise InputError(f"There is no encoding {encoding!r}. Try utf-8, utf-16 or cp1252.") from error


def _find_encoding(block: bytes, name: str) -> str:
    import chardet

    found = chardet.detect(block, max_bytes=len(block), include_encodings=_ENCODINGS)["encoding"]
    if found is None:
        raise NotTextError(
            f"{name} is not text. Give a CSV, Excel, Parquet, JSON, ARFF, LIBSVM or .npz file."
        )
    return found
