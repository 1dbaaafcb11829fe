"""EndNote's XML, which Zotero and Mendeley also write."""

from collections.abc import Iterator
from pathlib import Path

from foregraph.corpus.formats.batch import Batch
from foregraph.corpus.formats.exports import ENDNOTE
from foregraph.corpus.formats.records import batches
from foregraph.corpus.formats.xml_records import FEED_BYTES, Element, all_text, xml_records
from foregraph.tables.content import byte_blocks

_PATHS = ENDNOTE.names


def read(path: Path) -> Iterator[Batch]:
    records = xml_records(byte_blocks(path, FEED_BYTES), str(path), ["records"])
    return batches(ENDNOTE, map(_record, records))


def _record(record: Element) -> dict[str, str]:
    # EndNote ends a line inside a field with a carriage return.
    return {
        path: "\n".join(map(all_text, record.iterfind(path))).replace("\r", "\n") for path in _PATHS
    }
