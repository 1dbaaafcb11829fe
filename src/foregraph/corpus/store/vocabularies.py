"""The vocabularies that a command was given."""

from collections.abc import Sequence
from pathlib import Path

from foregraph.corpus.services.mesh import cached_mesh
from foregraph.corpus.vocabulary.reading import read_vocabulary
from foregraph.corpus.vocabulary.vocabulary import Vocabulary
from foregraph.files import checksum
from foregraph.run import RunRecord
from foregraph.tables.options import TableOptions

NLM_MESH = "mesh"


def read_vocabularies(
    paths: Sequence[Path], run: RunRecord, options: TableOptions | None = None
) -> Vocabulary:
    """Each path is a file, or the word mesh for NLM's current MeSH."""
    tables = []
    for path in paths:
        if str(path).lower() == NLM_MESH and not path.is_file():
            tables.append(cached_mesh())
        else:
            tables.append(read_vocabulary(path, options))
            run.inputs[str(path)] = checksum(path)
    return Vocabulary.of(tables)
