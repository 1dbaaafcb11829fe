"""Finding the concepts that a user means, and those too generic to be news."""

import difflib
from functools import cached_property

import numpy as np
import polars as pl

from foregraph.arrays import Bools, Ints
from foregraph.corpus.features.dated import count_until
from foregraph.errors import InputError
from foregraph.links.data.calendar import iso
from foregraph.links.data.history import Snapshot
from foregraph.tables.table import Table

# Headings that say who was studied, or how, and not what was found.
_CHECK_TAGS = (
    "humans; animals; male; female; pregnancy; infant; infant, newborn; child; child, preschool; "
    "adolescent; young adult; adult; middle aged; aged; aged, 80 and over; mice; rats; rabbits; "
    "dogs; cats; cattle; guinea pigs; cricetinae; chick embryo; patients; age factors; sex factors"
)
_STUDY_DESIGNS = (
    "treatment outcome; time factors; risk factors; prospective studies; retrospective studies; "
    "follow-up studies; cohort studies; case-control studies; cross-sectional studies; "
    "longitudinal studies; cross-over studies; double-blind method; single-blind method; pilot "
    "projects; clinical trials as topic; randomized controlled trials as topic; surveys and "
    "questionnaires; analysis of variance; reproducibility of results; methods; review; "
    "systematic review; meta-analysis; case reports; clinical trial; randomized controlled trial; "
    "observational study"
)
_GENERIC_NAMES = f"{_CHECK_TAGS}; {_STUDY_DESIGNS}".split("; ")
_SHARE_OF_CONCEPTS, _SHARE_OF_PAPERS, _TIMES_MEDIAN = 1 / 3, 0.2, 5


class Concepts:
    """The concepts known at a snapshot."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.frame = snapshot.corpus.concepts[: snapshot.size]

    @cached_property
    def generic(self) -> Bools:
        """Check tags, study designs, those the corpus marks, and hubs that go with anything."""
        snapshot, corpus = self.snapshot, self.snapshot.corpus
        papers = count_until(corpus.paper_day, snapshot.day)
        mentions = corpus.mentions[:papers].sum(axis=0)[: snapshot.size]
        widespread = (snapshot.degree > _SHARE_OF_CONCEPTS * snapshot.size) | (
            mentions > _SHARE_OF_PAPERS * papers
        )
        # In a small, dense graph everything is widespread and nothing stands out.
        stands_out = snapshot.degree > _TIMES_MEDIAN * np.median(
            snapshot.degree[snapshot.degree > 0]
        )
        listed = self.frame["name"].str.to_lowercase().is_in(_GENERIC_NAMES).to_numpy()
        generic: Bools = listed | self.frame["generic"].to_numpy() | (widespread & stands_out)
        return generic

    def generic_names(self) -> list[str]:
        """The most linked first."""
        order = np.argsort(-self.snapshot.degree, kind="stable")
        return self.frame["name"].gather(order[self.generic[order]]).to_list()

    def of_type(self, name: str) -> Bools:
        types = self.frame["type"]
        chosen = (types.str.to_lowercase() == name.strip().lower()).fill_null(False)
        if not chosen.any():
            known = ", ".join(types.drop_nulls().unique().sort().head(30))
            advice = (
                f"The types are: {known}."
                if known
                else "Types come from the concepts table's type column."
            )
            raise InputError(f"No concept has the type {name!r}. {advice}")
        return chosen.to_numpy()

    def find(self, text: str) -> int:
        """A concept's number, from its id or its name."""
        number = self._numbers(pl.Series([text.strip()]))[0]
        if number is None:
            raise InputError(self._not_found(text.strip()))
        return int(number)

    def find_column(self, table: Table, column: str) -> Ints:
        numbers = self._numbers(table.text(column))
        for row in numbers.is_null().arg_true().head(1):
            table.fail(row, column, self._not_found(table.frame[column][row]))
        return numbers.to_numpy()

    def _numbers(self, texts: pl.Series) -> pl.Series:
        """An exact id wins, then an exact name, then either in any letter case. Null if not one."""
        ids, names = self.frame["id"], self.frame["name"]
        bare_ids = ids.str.replace(r"^\w+:", "")
        tries = [(texts, ids), (texts, names)]
        tries += [
            (texts.str.to_lowercase(), keys.str.to_lowercase()) for keys in (ids, names, bare_ids)
        ]
        found = []
        for sought, keys in tries:
            rows = keys.is_unique().arg_true().cast(pl.Int32)
            found.append(
                sought.replace_strict(keys.gather(rows), rows, default=None, return_dtype=pl.Int32)
            )
        return pl.select(pl.coalesce(found)).to_series()

    def _not_found(self, text: str) -> str:
        ids, names = self.frame["id"], self.frame["name"]
        folded, sought = names.str.to_lowercase(), text.lower()
        if (folded == sought).any():
            choices = ", ".join(ids.filter(folded == sought))
            return f"Several concepts are named {text!r}. Give one of their ids: {choices}."
        spelling = dict(zip([*ids.str.to_lowercase(), *folded], [*ids, *names], strict=True))
        containing = sorted(folded.filter(folded.str.contains(sought, literal=True)), key=len)
        near = dict.fromkeys(
            [*difflib.get_close_matches(sought, spelling, 3, 0.7), *containing[:3]]
        )
        advice = f" Did you mean {' or '.join(repr(spelling[n]) for n in near)}?" if near else ""
        return f"No concept {text!r} was seen by {iso(self.snapshot.day)}.{advice}"
