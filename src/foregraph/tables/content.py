"""A file's bytes and text, gzipped or not: whole, or a block at a time for a file of any size."""

import codecs
import gzip
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import charset_normalizer
from isal import igzip, isal_zlib

from foregraph.errors import InputError
from foregraph.run import log

BLOCK_BYTES = 8_000_000
MAX_RECORD_BYTES = 64_000_000
MAX_UNPACKED_BYTES = 2_000_000_000  # of a file that is held in memory
MAX_PACKING = 200  # times its own size, of one that is not; PubMed's files reach about 10
_GZIP = b"\x1f\x8b"


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, EOFError, isal_zlib.error) as error:  # type: ignore[misc]
        raise InputError(f"{path} is cut short or damaged ({error}). Get a fresh copy.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _unpacked(file: BinaryIO) -> BinaryIO:
    return igzip.open(file)  # type: ignore[no-untyped-call, no-any-return]


def read_bytes(path: Path) -> bytes:
    """A file's contents, unpacked if they are gzipped."""
    with _reading(path):
        content = path.read_bytes()
        if not content.startswith(_GZIP):
            return content
        # Measured first, so that a refusal takes no memory.
        stream, size = _unpacked(io.BytesIO(content)), 0
        while block := stream.read(1 << 20):
            check_unpacked_size(str(path), size := size + len(block))
        return _unpacked(io.BytesIO(content)).read(size)


def check_unpacked_size(name: str, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{name} unpacks to more than the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB. "
            "If it is meant to be so large, give it as plain CSV or as Parquet."
        )


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """A stream of a file's contents, unpacked if they are gzipped."""
    with _reading(path), path.open("rb") as file:
        is_gzipped = file.peek(2).startswith(_GZIP)
        yield io.BufferedReader(_Unpacking(file, path)) if is_gzipped else file


class _Unpacking(io.RawIOBase):
    """Unpacks a file, and refuses one that grows as no data do."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._stream, self._path = file, _unpacked(file), path
        self._size = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        count: int = self._stream.readinto(buffer)  # type: ignore[attr-defined]
        self._size += count
        if self._size > max(2 * BLOCK_BYTES, MAX_PACKING * self._file.tell()):
            raise InputError(
                f"{self._path} unpacks to more than the limit of {MAX_PACKING} times its size. "
                "If it is meant to be so large, unpack it first."
            )
        return count


def byte_blocks(path: Path, size: int) -> Iterator[bytes]:
    with opened(path) as stream:
        while block := stream.read(size):
            yield block


def too_long(place: str) -> InputError:
    return InputError(
        f"{place}: a record runs past the limit of {MAX_RECORD_BYTES // 10**6} MB. "
        "The file is damaged, or a quotation mark is left open."
    )


def decode(content: bytes, name: str) -> str:
    """Text from UTF-8, UTF-16 or Windows-1252."""
    matches = charset_normalizer.from_bytes(
        content,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        threshold=10,
        preemptive_behaviour=False,
    )
    # Nearly any bytes are valid Windows-1252, so it is the last choice and not a rival.
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None:
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(match)


def decoded_blocks(stream: BinaryIO, name: str) -> Iterator[str]:
    """Text in blocks of whole lines, whose ends have become line feeds."""
    stream = stream if isinstance(stream, io.BufferedReader) else io.BufferedReader(stream)  # type: ignore[type-var]
    # Only UTF-16 must be decoded before its lines can be found. Latin-1 leaves bytes as they are.
    is_wide = stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    done = 0
    with io.TextIOWrapper(stream, "utf-16" if is_wide else "latin-1", newline="") as lines:
        try:
            while block := lines.read(BLOCK_BYTES):
                block += lines.readline(MAX_RECORD_BYTES)
                if len(block) >= BLOCK_BYTES + MAX_RECORD_BYTES:
                    raise too_long(f"{name}, after {done:,} characters")
                done += len(block)
                if not (is_wide or block.isascii()):
                    block = decode(block.encode("latin-1"), name)
                yield re.sub(r"\r+\n|\r", "\n", block) if "\r" in block else block
        except UnicodeError as error:
            raise InputError(
                f"{name} is cut short or damaged (it is not whole UTF-16). Get a fresh copy."
            ) from error


def text_blocks(path: Path) -> Iterator[str]:
    with opened(path) as stream:
        yield from decoded_blocks(stream, str(path))


def text_lines(path: Path) -> Iterator[str]:
    """A text file's lines; each ends in a line feed, unless the file ends without one."""
    for block in text_blocks(path):
        yield from io.StringIO(block)


def record_lines(path: Path) -> Iterator[str]:
    """The lines of a format that programs write, and so always end."""
    line = "\n"
    for line in text_lines(path):
        yield line
    if line.strip() and not line.endswith("\n"):
        log.warning(f"{path} stops without ending its last line. Check that it is not cut short.")
