"""Sets of seeds: reading them, and finding them in a network."""

import re
from collections.abc import Iterable, Mapping, Set
from pathlib import Path
from typing import NamedTuple

import polars as pl

from foregraph.arguments import as_list
from foregraph.errors import InputError
from foregraph.files import checksum, is_path
from foregraph.nodes.data.layers import suffix_of
from foregraph.nodes.data.matching import without_zeros
from foregraph.nodes.data.network import Network
from foregraph.tables.content import decode, read_bytes
from foregraph.tables.header import MissingColumnError
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource, read_table
from foregraph.tables.spelling import lookalike_notes
from foregraph.tables.table import Table
from foregraph.wording import abridged, quoted

ONE_SET = "seeds"  # the name of a set that was given none
# In capitals, IDS and X are genes.
_HEADING = re.compile(
    r"x|ids|(?i:(hgnc|gene|protein)([ _.]?(symbol|name|id))?s?|(symbol|name|seed)s?)"
)


class Seeds(NamedTuple):
    """`table` is `set,seed`."""

    table: pl.DataFrame
    checksums: dict[str, str]
    notes: list[str]


def read_seeds(source: TableSource, options: TableOptions) -> Seeds:
    """From a table, a bare list, a GMT file, or Python's own lists and dictionaries."""
    if isinstance(source, Mapping):
        return _seeds([(str(name), _listed(ids)) for name, ids in source.items()], {})
    if isinstance(source, list | tuple | range | Set) or len(getattr(source, "shape", ())) == 1:
        return _seeds([(ONE_SET, _listed(source))], {})
    if suffix_of(source) == ".gmt":
        return _from_gmt(Path(source), options)
    try:
        table = read_table(source, ["id"], ["set"], options=options, name="the seeds")
    except MissingColumnError:
        if not is_path(source) or suffix_of(source) in (".xlsx", ".parquet"):
            raise
        lines, checksums = _lines(Path(source), options)
        rows = [re.split(r"[,;\t|]", line) for line in lines if not line.startswith("#")]
        if "id" in options.columns or (len(rows) > 1 and max(map(len, rows)) > 1):
            raise
        ids = [cell.strip(' "') for row in rows for cell in row]
        has_heading = bool(ids and _HEADING.fullmatch(ids[0]))
        return _seeds([(ONE_SET, ids[has_heading:])], checksums)
    return _from_table(table, options)


def _from_gmt(path: Path, options: TableOptions) -> Seeds:
    lines, checksums = _lines(path, options)
    rows = [line.split("\t") for line in lines]
    empty = [cells[0] for cells in rows if len(cells) < 3]
    layout = "A line needs a set's name, a description and its members, with tabs between them."
    if len(empty) == len(rows):
        raise InputError(f"{path} has no set with members. {layout}")
    notes = [f"Sets with no members are left out: {quoted(empty)}. {layout}"] if empty else []
    return _seeds([(cells[0], cells[2:]) for cells in rows], checksums)._replace(notes=notes)


def _from_table(table: Table, options: TableOptions) -> Seeds:
    if "set" in options.columns and "set" not in table:
        raise InputError(f"{table.name} has no column named {options.columns['set']}.")
    sets = table.text("set") if "set" in table else pl.lit(ONE_SET)
    seeds = table.frame.select(set=sets, seed=table.text("id")).unique(maintain_order=True)
    groups = [c.name for c in table.frame.drop("id") if 2 <= c.n_unique() <= len(table) / 2]
    notes = [
        f"Every row of {table.name} is a seed of one set, whatever its {column}. If that column "
        f"tells sets apart, give --column 'set={column}'."
        for column in groups[:1]
        if "set" not in table
    ]
    return Seeds(seeds, table.checksums, notes)


def _listed(ids: TableSource) -> list[str]:
    if not isinstance(ids, Iterable):
        raise InputError(f"A dictionary of seeds needs a list of ids for each set; got {ids!r}.")
    return [str(node) for node in as_list(ids)]


def _lines(path: Path, options: TableOptions) -> tuple[list[str], dict[str, str]]:
    content = read_bytes(path)
    lines = map(str.strip, decode(content, str(path), options.encoding).splitlines())
    return [line for line in lines if line], {str(path): checksum(content)}


def _seeds(sets: list[tuple[str, list[str]]], checksums: dict[str, str]) -> Seeds:
    rows = [(name, seed.strip()) for name, seeds in sets for seed in seeds if seed.strip()]
    if not rows:
        raise InputError("There are no seeds. List their ids under a column named id.")
    table = pl.DataFrame(rows, ["set", "seed"], orient="row").unique(maintain_order=True)
    return Seeds(table, checksums, [])


def match_seeds(seeds: pl.DataFrame, network: Network) -> tuple[pl.DataFrame, list[str]]:
    """Add each seed's `row` in the network, null if it has none, and its `status`; with notes.

    The first kind of name that fits decides. If it fits two nodes, the seed is left out.
    """
    rows = network.ids.to_frame().with_row_index("row")
    named = pl.concat([rows, rows.with_columns(id=network.labels)]).rename({"id": "key"})
    # 9606.ENSP00000269305 is STRING's id for Ensembl's ENSP00000269305.
    loose = named.with_columns(_loose(named["key"].str.replace(r"^\d+\.([A-Za-z])", "$1")))
    kinds = [("used", named, False), ("used, spelt otherwise", loose, True)]
    if network.aliases is not None:
        aliases = network.aliases.join(rows, "id")
        kinds.append(
            ("used, as an alias", aliases.select("row", key=_loose(aliases["alias"])), True)
        )
    found = seeds.with_columns(row=pl.lit(None, pl.UInt32), status=pl.lit(None, pl.String))
    for status, keys, is_loose in kinds:
        is_one = pl.col("row").n_unique() == 1
        nodes = keys.group_by("key").agg(
            node=pl.when(is_one).then(pl.col("row").first()),
            how=pl.when(is_one).then(pl.lit(status)).otherwise(pl.lit("names several nodes")),
        )
        keyed = found.with_columns(key=_loose(found["seed"]) if is_loose else "seed")
        found = keyed.join(nodes, "key", "left", maintain_order="left").select(
            "set",
            "seed",
            row=pl.when(pl.col("status").is_null()).then("node").otherwise("row"),
            status=pl.coalesce("status", "how"),
        )
    found = found.with_columns(pl.col("status").fill_null("not in the graph"))
    _refuse_strangers(found, network)
    return found, _notes(found, network) + lookalike_notes(seeds["set"], "set")


def _loose(names: pl.Series) -> pl.Series:
    return without_zeros(names).str.to_lowercase()


def _refuse_strangers(seeds: pl.DataFrame, network: Network) -> None:
    distinct = seeds.unique("seed", maintain_order=True)
    absent = distinct.filter(pl.col("row").is_null())["seed"]
    if len(absent) < len(distinct):
        return
    advice = "Use the same kind of id in both, or give --names FILE, a table id,name."
    if network.names is None and network.ids.str.contains(r"^\d+\.[A-Za-z]").all():
        species = network.ids[0].partition(".")[0]
        advice = (
            f"To use gene symbols, download STRING's {species}.protein.info file too, and put it "
            "in the same folder or name it with --names."
        )
    raise InputError(
        "None of the seeds is in the graph. They include "
        f"{quoted(absent[:3])}, and the graph's nodes {quoted(network.labels[:3])}. {advice}"
    )


def _notes(seeds: pl.DataFrame, network: Network) -> list[str]:
    distinct, notes = seeds.unique("seed", maintain_order=True), []
    for status, words in [
        ("not in the graph", "are not in the graph"),
        ("names several nodes", "could each be several nodes"),
    ]:
        if absent := distinct.filter(status=status)["seed"].to_list():
            notes.append(
                f"Seeds that {words} are left out: {len(absent):,} of {len(distinct):,} "
                f"({abridged(absent)})."
            )
    others = distinct.filter(pl.col("status").str.starts_with("used, "))
    if len(others):
        pairs = zip(others["seed"], network.labels.gather(others["row"]), strict=True)
        taken = abridged([f"{seed} as {node}" for seed, node in pairs])
        notes.append(
            f"Seeds found under another name or spelling: {len(others):,} ({taken}). "
            "Check them in seeds.csv."
        )
    return notes
