"""Ontologies in the OBO flat-file format, such as HPO, GO, Mondo and ChEBI."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from foregraph.corpus.vocabulary.vocabulary import ancestors, entries, flat
from foregraph.errors import InputError
from foregraph.tables.content import damaged, record_lines

_Stanza = dict[str, list[str]]
_TAGS = {"id", "name", "is_a", "alt_id", "synonym", "exact_synonym", "is_obsolete", "replaced_by"}
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"\s*(\w*)')
_TRAILER = re.compile(r"(\s+\{[^{}]*=[^{}]*\})?(\s+!(\s.*)?)?$")  # modifiers, and a comment
_ESCAPE = re.compile(r"\\(.)")
_ROOTS_WITHOUT_MEANING = ["all", "thing", "entity"]


def read(path: Path, encoding: str | None = None) -> pl.DataFrame:
    """The terms in use, with their exact synonyms. A retired term's id leads to its successor."""
    rows: list[_Stanza] = []
    retired: dict[str, list[str]] = defaultdict(list)
    for term in _terms(path, encoding):
        if term["is_obsolete"] != ["true"]:
            rows.append(term)
        elif len(term["replaced_by"]) == 1:
            retired[term["replaced_by"][0]] += term["id"]
    if not rows:
        raise InputError(f"{path} has no [Term] in use, so it gives no vocabulary.")
    lists = {
        "synonyms": [term["synonym"] for term in rows],
        "parents": [term["is_a"] for term in rows],
        "aliases": [list({*term["alt_id"], *retired[term["id"][0]]}) for term in rows],
    }
    frame = pl.DataFrame(
        [
            pl.Series("id", [term["id"][0] for term in rows]),
            pl.Series("name", [next(iter(term["name"]), None) for term in rows], pl.String),
            *(pl.Series(name, values, pl.List(pl.String)) for name, values in lists.items()),
        ]
    ).with_columns(pl.col("aliases").list.sort())
    _check_whole(frame, path)
    typed = frame.join(_types(frame), on="id", how="left", maintain_order="left")
    return entries(frame.select(_prefix("id").mode().min()).item() or "OBO", typed)


def _terms(path: Path, encoding: str | None) -> Iterator[_Stanza]:
    term: _Stanza | None = None
    start = 0
    for number, line in enumerate([*record_lines(path, encoding), "[End]"], 1):
        tag, colon, value = (part.strip() for part in line.partition(":"))
        if tag.startswith("["):
            if term is not None:
                if len(term["id"]) != 1:
                    raise damaged(f"{path}, line {start}: a [Term] needs one id")
                yield term
            term, start = defaultdict(list) if tag == "[Term]" else None, number
        elif term is None or not tag or tag.startswith("!"):
            continue
        elif not colon:
            raise damaged(f"{path}, line {number}: a tag, a colon and a value are needed")
        elif tag in ("synonym", "exact_synonym"):
            if not (quoted := _QUOTED.match(value)):
                raise damaged(f"{path}, line {number}: a synonym needs quotation marks")
            if quoted[2] == "EXACT" or tag == "exact_synonym":
                term["synonym"].append(_ESCAPE.sub(r"\1", quoted[1]))
        elif tag in _TAGS:
            term[tag].append(_ESCAPE.sub(r"\1", _TRAILER.sub("", value)))


def _prefix(column: str) -> pl.Expr:
    return pl.col(column).str.extract(r"^([^:]+):")


def _check_whole(terms: pl.DataFrame, path: Path) -> None:
    """A file that was cut lacks some parents. Those of other ontologies may well be absent."""
    links = flat(terms, "parents", "id").filter(_prefix("id") == _prefix("parents"))
    for child, parent in links.filter(~pl.col("parents").is_in(terms["id"].implode())).iter_rows():
        raise damaged(f"{path}: {child} is a kind of {parent}, which is not there")


def _types(terms: pl.DataFrame) -> pl.DataFrame:
    """A term's types are the names of the top two levels above it, the higher first."""
    links = flat(terms, "parents", "id").filter(pl.col("parents").is_in(terms["id"].implode()))
    classes = terms.filter(pl.col("id").is_in(links["parents"].implode())).select("id", "name")
    roots = classes.join(links, on="id", how="anti", maintain_order="left")
    second = links.filter(pl.col("parents").is_in(roots["id"].implode()))
    tops = pl.concat([roots, classes.join(second, on="id", how="semi", maintain_order="left")])
    tops = tops.filter(~pl.col("name").str.to_lowercase().is_in(_ROOTS_WITHOUT_MEANING))
    above = pl.concat([tops.select("id", ancestors="id"), ancestors(links, links)])
    typed = tops.select(ancestors="id", types="name").join(
        above, on="ancestors", maintain_order="left"
    )
    return typed.group_by("id").agg(pl.col("types").unique(maintain_order=True))
