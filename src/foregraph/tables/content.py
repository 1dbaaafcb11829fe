"""A file's bytes and text, gzipped or not: whole, or a block at a time for a file of any size."""

import codecs
import gzip
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, pairwise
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
_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}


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


def ascii_top(path: Path, size: int) -> bytes:
    """A file's start, for ASCII signatures: without a byte-order mark or UTF-16's zeros."""
    return next(byte_blocks(path, size), b"").replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff")


def damaged(problem: str) -> InputError:
    return InputError(f"{problem}. The file is cut short or damaged; get a fresh copy.")


def too_long(place: str) -> InputError:
    return InputError(
        f"{place}: a record runs past the limit of {MAX_RECORD_BYTES // 10**6} MB. "
        "The file is damaged, or a quotation mark is left open."
    )


def _detected(block: bytes, following: bytes, name: str) -> str:
    """The encoding of a file, from the first of its blocks that is not plain ASCII."""
    # The block may end inside a character, and none is unfinished after an aligned ASCII pair.
    ends = (end for end in range(2, len(following), 2) if following[end - 2 : end].isascii())
    sample = block + following[: next(ends, None)]
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=list(_ENCODINGS), threshold=10, preemptive_behaviour=False
    )
    # Nearly any bytes are valid Windows-1252, so it is the last choice and not a rival.
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None:
        raise InputError(
            f"{name} is not text in UTF-8, UTF-16 or Windows-1252, so it is cut short or damaged, "
            "or has another encoding. Save it as UTF-8, or give --encoding NAME."
        )
    encoding = _ENCODINGS.get(match.encoding, "UTF-8")
    if match.encoding == "cp1252":
        log.warning(
            f"{name} is not UTF-8, and is read as {encoding}. If its accents or Greek letters come "
            "out wrong, give --encoding NAME. --encoding utf-8 finds a stray byte."
        )
    return encoding


def _decoded(blocks: Iterable[bytes], name: str, encoding: str | None) -> Iterator[str]:
    decoder, unfinished, line = None, "", 1
    for block, following in pairwise(chain(blocks, [b""])):
        if decoder is None and (encoding or not block.isascii()):
            encoding = encoding or _detected(block, following, name)
            decoder = codecs.getincrementaldecoder(encoding)()
        try:
            text = decoder.decode(block, not following) if decoder else block.decode("ascii")
        except UnicodeError as error:
            line += block[: getattr(error, "start", 0)].count(b"\n")
            raise InputError(
                f"{name}, line {line:,}: this is not {encoding} text. Retype the odd character "
                "or give --encoding NAME, unless the file is cut short or damaged."
            ) from error
        text = unfinished + text
        # A carriage return at the very end may be half of a line's end.
        end = max(text.rfind("\n"), text.rstrip("\r").rfind("\r")) + 1 if following else len(text)
        text, unfinished = text[:end], text[end:]
        if len(unfinished) > MAX_RECORD_BYTES:
            raise too_long(f"{name}, line {line:,}")
        if text:
            text = text.replace("\r\n", "\n")  # the usual case, ten times as fast as the pattern
            text = re.sub(r"\r+\n|\r", "\n", text) if "\r" in text else text
            yield text.removeprefix("\ufeff")
            line += text.count("\n")


def decoded_blocks(stream: BinaryIO, name: str, encoding: str | None = None) -> Iterator[str]:
    """Text in blocks of whole lines, whose ends have become line feeds.

    One encoding serves the whole file. If none is given, it is UTF-8, UTF-16 or Windows-1252.
    """
    return _decoded(iter(lambda: stream.read(BLOCK_BYTES), b""), name, encoding)


def decode(content: bytes, name: str, encoding: str | None = None) -> str:
    """The text of a file that is in memory already, whose lines may be of any length."""
    return "".join(_decoded([content], name, encoding))


def text_blocks(path: Path, encoding: str | None = None) -> Iterator[str]:
    with opened(path) as stream:
        yield from decoded_blocks(stream, str(path), encoding)


def text_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """A text file's lines; each ends in a line feed, unless the file ends without one."""
    for block in text_blocks(path, encoding):
        yield from io.StringIO(block)


def record_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """The lines of a format that programs write, and so always end."""
    line = "\n"
    for line in text_lines(path, encoding):
        yield line
    if line.strip() and not line.endswith("\n"):
        log.warning(f"{path} stops without ending its last line. Check that it is not cut short.")
