"""Telling a model file's format from its first bytes, and reading a text one within limits."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from margrave.runtime.aliases import FilePath
from margrave.runtime.errors import InputError

# gzip shrinks the sparsest real models about a hundredfold. A small file may have shrunk by any amount.
MOST_EXPANSION, _ANY_EXPANSION_BELOW = 200, 32 << 20
MOST_BYTES = 4 << 30
_BLOCK = 8 << 20

_SIGNATURES = {
    "opencv": rb"%YAML|<\?xml|\{",
    "liblinear": rb"solver_type\s",
    "libsvm": rb"(svm_type|kernel_type|nr_class)\s",
    "range": rb"[xy]\s+[-+.\d]",
}


def recognise(path: FilePath) -> str:
    """Return "margrave", "opencv", "libsvm", "liblinear" or "range"."""
    with Path(path).open("rb") as file:
        start = file.read(4)
    if not start:
        raise InputError(f"{path} is empty, so it is not a Margrave model file. Copy or save it again.")
    if b"PK\x03\x04".startswith(start):
        return "margrave"
    with blaming(path, "model file"):
        head = next(model_text(path, 1024), b"").lstrip()
    for format, signature in _SIGNATURES.items():
        if re.match(signature, head):
            return format
    hint = "Pickles are not read, since loading one runs code. " if head[:1] == b"\x80" else ""
    hint = "ONNX files are for other programs to run. " if head[:1] == b"\x08" else hint
    raise InputError(
        f"{path} is not a Margrave model file, nor one of OpenCV's, LIBSVM's or LIBLINEAR's. {hint}"
        "Give a file that one of those saved."
    )


def model_text(path: FilePath, size: int = _BLOCK) -> Iterator[bytes]:
    """Yield the contents, unzipped if need be and without a byte-order mark.

    Blocks of the default size end at the end of a line. Any other size is for a look at the file's start.
    """
    with Path(path).open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        total = 0
        parts: list[bytes] = []
        try:
            while block := stream.read(size):
                block = block if total else block.removeprefix(codecs.BOM_UTF8)
                if not total and b"\r" in block[:-1] and b"\n" not in block and block.isascii():
                    raise InputError("its lines end in a carriage return alone. Save it with line feeds")
                total += len(block)
                if stream is not file and total > max(_ANY_EXPANSION_BELOW, MOST_EXPANSION * file.tell()):
                    raise InputError(
                        f"it unzips to over {MOST_EXPANSION} times its size. If it is a model, unzip it first"
                    )
                if total > MOST_BYTES:
                    raise InputError(f"its text is over the limit of {MOST_BYTES >> 30} GB")
                end = block.rfind(b"\n") + 1 if size == _BLOCK else len(block)
                if end:
                    yield b"".join([*parts, memoryview(block)[:end]])
                    parts = []
                parts.append(block[end:])
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"its gzip stream is cut short or damaged ({error}). Copy it again") from error
        if any(parts):
            yield b"".join(parts)


@contextmanager
def blaming(path: FilePath, kind: str) -> Iterator[None]:
    """Turn the reason that a reader gives into a message that names the file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path} is not a usable {kind}: {str(error).rstrip('.')}.") from error


def shown(text: bytes | str) -> str:
    """A piece of a file, short and safe to print."""
    return ascii(text[:40].decode("latin-1") if isinstance(text, bytes) else text[:40])
