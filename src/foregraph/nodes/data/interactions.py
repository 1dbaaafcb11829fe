"""Protein networks as STRING and BioGRID publish them."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import polars as pl

from foregraph.errors import InputError
from foregraph.files import checksum
from foregraph.tables.content import decoded_blocks, text_blocks
from foregraph.tables.delimited import Delimited
from foregraph.tables.header import HEADER_WITHIN, Header
from foregraph.tables.options import TableOptions
from foregraph.tables.table import Table

# The two ends and the score: of the downloads, of the web site's export, and of the API.
_STRING_LAYOUTS = [
    ("protein1", "protein2", "combined_score"),
    ("#node1", "node2", "combined_score"),
    ("preferredName_A", "preferredName_B", "score"),
]
_BIOGRID = "Official Symbol Interactor A"
_BIOGRID_ALIASES = "Systematic Name", "Entrez Gene", "Synonyms"
_MITAB = "ID Interactor A\tID Interactor B\tAlt IDs"


@dataclass(frozen=True)
class Interactions:
    """Attributes:

    edges: `source,target,weight`.
    aliases: `id,alias`, the other names that the file gives its proteins.
    """

    edges: pl.DataFrame
    checksums: dict[str, str]
    aliases: pl.DataFrame | None = None
    notes: list[str] = field(default_factory=list)


def read_interactions(
    path: Path, options: TableOptions, where: Mapping[str, object], seeds: Sequence[str] = ()
) -> Interactions | None:
    """None if the file is neither STRING's nor BioGRID's.

    Args:
        where: keep the rows that have these values.
        seeds: they settle which organism is meant, in a file of several.
    """
    is_text = path.is_file() and path.suffix.lower() not in (".parquet", ".xlsx")
    if not is_text or "source" in options.columns:
        return None
    top = _top_lines(path, options)
    if _has_header(top, _MITAB):
        raise InputError(f"{path} is in the MITAB format. Download BioGRID's .tab3.zip instead.")
    if _has_header(top, _BIOGRID):
        is_tab3 = _has_header(top, "Organism ID Interactor A")
        return _from_biogrid(path, options, where, is_tab3, seeds)
    for layout in _STRING_LAYOUTS:
        if _has_header(top, *layout):
            return _from_string(path, options, where, layout)
    return None


def matching_rows(table: Table, where: Mapping[str, object]) -> Table:
    for column, wanted in where.items():
        table = table.filter(table.frame[column].str.to_lowercase() == str(wanted).lower())
    return table


def read_string_names(path: Path, options: TableOptions) -> Table | None:
    """STRING's protein.info file as `id,name`; None for any other file."""
    if not _has_header(top := _top_lines(path, options), "preferred_name"):
        return None
    columns = {"id": "#string_protein_id", "name": "preferred_name"}
    if _has_header(top, "protein_external_id"):  # until version 11.0
        columns["id"] = "protein_external_id"
    parts = list(_parts(path, replace(options, columns=columns), list(columns), {}))
    frame = pl.concat(part.frame.select(list(columns)) for part in parts)
    return Table(frame, str(path), pl.concat(p.rows for p in parts), options, _checksums(path))


def string_names_beside(path: Path) -> Path | None:
    """9606.protein.info.v12.0.txt.gz, for 9606.protein.physical.links.v12.0.txt.gz."""
    species, _, rest = path.name.partition(".protein.")
    version = rest.partition(".v")[2].split(".")[:2]
    name = f"{species}.protein.info.v{'.'.join(version)}.txt"
    return next((p for p in map(path.with_name, (name, f"{name}.gz")) if p.is_file()), None)


def _blocks(path: Path, options: TableOptions) -> Iterator[str]:
    if path.suffix.lower() != ".zip":
        yield from text_blocks(path, options.encoding)
        return
    try:
        with zipfile.ZipFile(path) as archive:
            members = [n for n in archive.namelist() if not n.startswith("__MACOSX")]
            if len(members) != 1:
                raise InputError(
                    f"{path} holds {len(members):,} files. Unpack it, and give the one for your "
                    "organism."
                )
            with archive.open(members[0]) as stream:
                yield from decoded_blocks(stream, str(path), options.encoding)  # type: ignore[arg-type]
    except (zipfile.BadZipFile, zlib.error, OSError, RuntimeError) as error:
        raise InputError(f"Cannot unpack {path} ({error}). Get a fresh copy.") from error


def _top_lines(path: Path, options: TableOptions) -> list[str]:
    # Only ASCII is sought in them, and the file's own reader will report on its encoding.
    blocks = _blocks(path, replace(options, encoding=options.encoding or "latin-1"))
    return next(blocks, "")[:10_000].replace("\0", "").lower().split("\n")[:HEADER_WITHIN]


def _has_header(top: list[str], *columns: str) -> bool:
    return any(all(column.lower() in line for column in columns) for line in top)


def _checksums(path: Path) -> dict[str, str]:
    return {str(path): checksum(path)}


def _parts(
    path: Path, options: TableOptions, columns: list[str], where: Mapping[str, object]
) -> Iterator[Table]:
    """A block at a time, since these files run to gigabytes."""
    blocks = _blocks(path, options)
    top = next(blocks)
    first, blocks = top.partition("\n")[0], chain([top], blocks)
    if "protein1 protein2" in top[:10_000].lower():
        blocks = (block.replace(" ", "\t") for block in blocks)
    elif "\t" in first and '"' not in first:  # a quotation mark is then plain text
        blocks = (block.replace('"', "") for block in blocks)
    header = Header(str(path), list(dict.fromkeys([*columns, *where])), [], options)
    return (matching_rows(part, where) for part in Delimited(blocks, header).parts())


def _from_string(
    path: Path, options: TableOptions, where: Mapping[str, object], layout: tuple[str, str, str]
) -> Interactions:
    columns = dict(zip(["source", "target", "weight"], layout, strict=True))
    columns["weight"] = options.columns.get("weight", layout[2])  # one channel of evidence
    frames = []
    for part in _parts(path, replace(options, columns=columns), list(columns), where):
        scores = part.frame["weight"].cast(pl.Float32, strict=False)
        scores = scores if scores.is_finite().all(ignore_nulls=False) else part.numbers("weight")
        part.reject(~scores.is_between(0, 1000), "weight", "STRING's scores run from 0 to 1000.")
        ends = (part.text(end).cast(pl.Categorical) for end in ("source", "target"))
        frames.append(pl.DataFrame([*ends, scores.cast(pl.Float32)]))
    edges = pl.concat(frames)
    if (edges["weight"] > 1).any():  # the downloads give thousandths
        edges = edges.with_columns(pl.col("weight") / 1000)
    return Interactions(edges, _checksums(path))


def _from_biogrid(
    path: Path,
    options: TableOptions,
    where: Mapping[str, object],
    is_tab3: bool,
    seeds: Sequence[str],
) -> Interactions:
    organism = "Organism ID" if is_tab3 else "Organism"
    study = "Publication Source" if is_tab3 else "Pubmed ID"
    kinds = ["Official Symbol", organism, *_BIOGRID_ALIASES]
    columns = [*(f"{kind} Interactor {end}" for kind in kinds for end in "AB"), study, "Score"]
    ours, theirs = (pl.col(f"{organism} Interactor {end}") for end in "AB")
    frames, aliases = [], []
    for part in _parts(path, replace(options, columns={}), columns, where):
        ends = {"source": part.text(_BIOGRID), "target": part.text("Official Symbol Interactor B")}
        score = part.frame["Score"].cast(pl.Float64, strict=False)
        if part.frame["Score"].filter(score.is_null()).str.contains(r"\d").any():
            score = part.numbers_or_null("Score")  # a spreadsheet has saved it with decimal commas
        score = score.abs().fill_nan(None)
        within = pl.when(ours == theirs).then(ours)
        frames.append(part.frame.select(**ends, organism=within, study=study, score=score))
        for end in "AB":
            own = part.frame.select(
                pl.col(f"{kind} Interactor {end}").alias(kind) for kind in kinds
            )
            aliases.append(own.unique())
    records = pl.concat(frames)
    chosen = _organism(records, seeds)
    kept = records.filter(pl.col("organism").eq_missing(chosen) & (chosen is not None))
    notes = []
    if len(kept) < len(records):
        notes.append(
            f"Of {len(records):,} records in {path.name}, the {len(kept):,} within organism "
            f"{chosen} are used. For another, give --where '{organism} Interactor A=ID'."
        )
    names = (
        pl.concat(aliases)
        .filter(pl.col(organism).eq_missing(chosen))
        .unpivot(list(_BIOGRID_ALIASES), index="Official Symbol")
        .select(id="Official Symbol", alias=pl.col("value").str.split("|"))
        .explode("alias")
        .filter(pl.col("alias") != "-")
    )
    return Interactions(_by_evidence(kept), _checksums(path), names.unique(), notes)


def _organism(records: pl.DataFrame, seeds: Sequence[str]) -> str | None:
    """The one that has most of the seeds, spelt as they are; of those, the best studied."""
    genes = records.drop_nulls("organism").unpivot(["source", "target"], index="organism")
    found = pl.col("value").filter(pl.col("value").is_in(list(seeds))).n_unique()
    counts = genes.group_by("organism").agg(seeds=found, records=pl.len())
    organism: str | None = counts.sort("seeds", "records", "organism")["organism"].last()  # type: ignore[assignment]
    return organism


def _by_evidence(records: pl.DataFrame) -> pl.DataFrame:
    """Each study that reports a pair adds 1 to its weight, or 0.5 to 1.5 if it gives scores.

    Every study scores on a scale of its own, so only a score's rank within the study is used.
    """
    score, ends = pl.col("score"), ["source", "target"]
    weight = (0.5 + (score.rank() - 0.5) / score.count()).over("study").fill_null(1.0)
    pairs = records.select(
        "study", source=pl.min_horizontal(ends), target=pl.max_horizontal(ends), weight=weight
    )
    by_study = pairs.group_by(*ends, "study").agg(pl.max("weight")).sort("study")
    return by_study.group_by(ends).agg(pl.sum("weight"))
