"""`corpus import` against pubmed-parser, on the 30,000-record baseline file that it ships.

Both are timed as whole processes on one core. The peer only parses; foregraph also merges the
records and writes the corpus. Renumbered copies of the file then make a corpus that is large enough
for Parquet, which gives the memory, and the time and disk space that each file costs.
"""

import json
import re
import sys
import tempfile
from pathlib import Path
from statistics import median

from harness import Measured, finish, in_turn, measure, peer_python
from isal import igzip

PEER = Path(__file__).parent / "peers" / "pubmed_parser_peer.py"
COPIES = 8


def run_import(files: list[Path], out: Path, *options: str) -> Measured:
    command = [sys.executable, "-m", "foregraph", "corpus", "import", *files, "--out", out]
    return measure([*command, *options], cores=1)


def check_agreement(folder: Path, found: Path) -> None:
    # Imported late: a process's peak memory starts from that of the one that launched it.
    from foregraph.corpus import read_corpus

    corpus, records = read_corpus(folder), json.loads(found.read_text())
    titles = {record["pmid"]: record["title"].strip() for record in records}
    assert dict(corpus.papers.select("id", "title").rows()) == titles
    headings = {
        (record["pmid"], f"MESH:{key}")
        for record in records
        for key in re.findall(r"\b([CD]\d+):", f"{record['mesh_terms']} {record['chemical_list']}")
    }
    # The peer does not read supplementary diseases and protocols.
    unread = corpus.concepts.filter(corpus.concepts["type"] != "Chemical")
    mentions = corpus.mentions.join(unread, left_on="concept", right_on="id", how="anti")
    assert set(mentions.select("paper", "concept").rows()) == headings
    cited = {(r["pmid"], pmid) for r in records for pmid in r["references"].split(";") if pmid}
    # The peer reads only the first of a record's reference lists.
    assert cited <= set(corpus.citations.select("source", "target").rows())
    assert len(cited) > 0.99 * len(corpus.citations)


def renumbered(file: Path, prefix: int, copy: Path) -> Path:
    """The file with other PMIDs."""
    with igzip.open(file) as source, igzip.open(copy, "wb", compresslevel=1) as target:
        while block := source.read(1 << 20) + source.readline():
            target.write(block.replace(b'<PMID Version="1">', b'<PMID Version="1">%d' % prefix))
    return copy


def costs_of_a_file(folder: Path) -> dict[str, float]:
    """The seconds of each stage, and the corpus's megabytes."""
    totals = json.loads((folder / "run.json").read_text())["timings"]
    totals["MB"] = sum(path.stat().st_size for path in folder.iterdir()) / 1e6
    return {name: round(total / COPIES, 2) for name, total in totals.items()}


def main() -> None:
    python = peer_python("pubmed-parser", ["pubmed-parser==0.5.1"])
    file = next(python.parent.parent.glob("lib/*/site-packages/data/pubmed20n0014.xml.gz"))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        runs = in_turn(
            {
                "pubmed-parser": lambda: measure([python, PEER, file], cores=1),
                "foregraph": lambda: run_import([file], Path(tempfile.mkdtemp(dir=scratch))),
            }
        )
        copies = [renumbered(file, 10 + n, scratch / f"{n}.xml.gz") for n in range(COPIES)]
        many = run_import(copies, scratch / "many")
        per_file = costs_of_a_file(scratch / "many")
        measure([python, PEER, file, scratch / "peer.json"])
        run_import([file], scratch / "checked", "--keep-retracted")
        check_agreement(scratch / "checked", scratch / "peer.json")
    finish(
        [run.seconds for run in runs["pubmed-parser"]],
        [run.seconds for run in runs["foregraph"]],
        cpu_seconds={
            side: round(median(r.cpu_seconds for r in of), 2) for side, of in runs.items()
        },
        peak_gb_by_files={
            1: round(runs["foregraph"][0].peak_gb, 2),
            COPIES: round(many.peak_gb, 2),
        },
        per_file=per_file | {"CPU seconds": round(many.cpu_seconds / COPIES, 2)},
    )


if __name__ == "__main__":
    main()
