"""Answers kept on disk until they are in the corpus, so that an interrupted download resumes."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path

from isal import igzip

from foregraph.corpus.formats import pubmed_xml
from foregraph.corpus.formats.batch import Batch
from foregraph.corpus.formats.pubtator import parse_bioc
from foregraph.corpus.services.pubmed import Page, PubMed, paper_ids
from foregraph.corpus.services.pubtator import KINDS, PubTator
from foregraph.corpus.services.service import ServiceError
from foregraph.files import atomic_file
from foregraph.run import log
from foregraph.tables.content import read_bytes

FOLDER = ".foregraph-download"


class Downloads:
    """The pages received so far for the corpus in one folder."""

    def __init__(self, out: Path) -> None:
        self.folder = out / FOLDER

    @property
    def first_day(self) -> date:
        """The day on which the oldest page that is still waiting was received."""
        days = (date.fromtimestamp(path.stat().st_mtime) for path in self.folder.glob("*.gz"))
        return min(days, default=date.today())

    def records(
        self, client: PubMed, pmids: Sequence[str], *, required: bool = True
    ) -> Iterator[Batch]:
        """PubMed's records of these papers."""
        return self._resumed(
            "PubMed", pmids, pubmed_xml.read, lambda rest: client.pages(rest, required=required)
        )

    def annotations(self, client: PubTator, pmids: Sequence[str]) -> Iterator[Batch]:
        """PubTator3's annotations of these papers."""

        def read(path: Path) -> list[Batch]:
            return [parse_bioc(read_bytes(path), str(path), KINDS)]

        return self._resumed("PubTator3", pmids, read, client.pages)

    def _resumed(
        self,
        service: str,
        pmids: Sequence[str],
        read: Callable[[Path], Iterable[Batch]],
        download: Callable[[Sequence[str]], Iterator[Page]],
    ) -> Iterator[Batch]:
        missing = set(pmids)
        saved = sorted(self.folder.glob(f"{service}-*.gz"))
        for path in saved:
            batches = list(read(path))
            # A page may be left from another query, and must bring no papers of its own.
            if (ids := paper_ids(batches)) <= missing:
                missing -= ids
                yield from batches
        rest = [pmid for pmid in pmids if pmid in missing]
        for number, page in enumerate(download(rest), len(saved)):
            with atomic_file(self.folder / f"{service}-{number:06}.gz") as path:
                path.write_bytes(igzip.compress(page.content))
            missing -= page.ids
            done = len(pmids) - len(missing)
            log.info(f"Downloading from {service}: {done:,} of {len(pmids):,} papers")
            yield from page.batches
        absent = Batch()
        absent.dropped[f"papers that {service} does not have"] = len(missing)
        yield absent


@contextmanager
def downloading(out: Path) -> Iterator[Downloads]:
    """Keep what is downloaded in the block, unless the block ends well."""
    downloads = Downloads(out)
    try:
        yield downloads
    except ServiceError as error:
        advice = "Run the same command again to go on." if downloads.folder.exists() else ""
        raise ServiceError(f"{error} The corpus has not been changed. {advice}".strip()) from None
    if downloads.folder.exists():
        shutil.rmtree(downloads.folder)
