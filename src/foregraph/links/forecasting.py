"""`links forecast`: the pairs likeliest to link, with evidence and a backtest."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import polars as pl

from foregraph.arguments import as_list
from foregraph.arrays import Ints
from foregraph.corpus.corpus import Corpus
from foregraph.errors import InputError
from foregraph.files import PathLike
from foregraph.learn.model_file import MODEL_FILE
from foregraph.links.data.calendar import iso
from foregraph.links.data.concept_lists import ConceptList, read_concepts
from foregraph.links.data.concepts import Concepts
from foregraph.links.data.history import TRAINING_STEPS, DateLike, History
from foregraph.links.data.memo import LINKS_IN_MEMORY
from foregraph.links.data.pairs import Pairs
from foregraph.links.data.saved import CACHE_FILE
from foregraph.links.evaluation.backtest import Backtest, NoBacktestError, run_backtest
from foregraph.links.evaluation.bridges import EvidenceFinder
from foregraph.links.evaluation.cautions import cautions
from foregraph.links.evaluation.evidence import (
    Evidence,
    evidence_table,
    with_bridges,
)
from foregraph.links.inputs import Inputs, read_inputs
from foregraph.links.models.base import EARLIER, LinkModel
from foregraph.links.ranking.listing import link_table, oriented, rank_pairs, with_linked_since
from foregraph.links.ranking.query import Query, Scope, Selection, given_pairs, resolve
from foregraph.links.ranking.rate import Rate
from foregraph.links.ranking.survival import Predictor, Ranking
from foregraph.links.report import wording
from foregraph.links.report.network import NETWORK_FILE, network
from foregraph.parallel import job_map, thread_map
from foregraph.report.result import REPORT_FILE, Result
from foregraph.run import RunRecord
from foregraph.tables.dates import day_date
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource, read_table

if TYPE_CHECKING:
    import networkx as nx

    from foregraph.report.charts import Chart

EVIDENCE_ROWS = 1000
NOVELTY_ROWS = 100
KNOWN_FILE = "known_pairs.csv"
_SNAPSHOTS = TRAINING_STEPS + 2  # that a forecast and its backtest use


@dataclass(kw_only=True, repr=False)
class Forecast(Result):
    """`table` is links.csv.

    Attributes:
        horizons: each horizon as typed, with its length in the history's steps.
        ranking: None when the pairs were given.
        evidence: for the table's first 1,000 rows.
        generic: the names of the concepts left out as generic, by reason.
        left_out: how many pairs each filter removed.
        known: all the pairs given as known, for a review: the corpus may gain their concepts.
        backtest: None if there is none, and `without_backtest` then says why.
        cautions: why the list should not be taken at its word, if it should not.
        cache: whether `save` writes what makes a second question quick.
    """

    table_file = "links.csv"
    files = (
        *(table_file, "evidence.csv", "backtest.csv"),
        *(KNOWN_FILE, NETWORK_FILE, MODEL_FILE, CACHE_FILE, REPORT_FILE),
    )
    question: str
    inputs: Inputs
    model: LinkModel
    history: History
    horizons: dict[str, float]
    rate: Rate
    ranking: Ranking | None
    evidence: list[Evidence]
    generic: dict[str, list[str]]
    left_out: dict[str, int]
    known: pl.DataFrame | None
    backtest: Backtest | None
    without_backtest: str
    cautions: list[str]
    notes: list[str]
    cache: bool

    @cached_property
    def corpus(self) -> Corpus:
        return self.inputs.corpus or self.inputs.source.read()

    @property
    def origin(self) -> str:
        """The day from which the horizons count."""
        return iso(self.history.origin)

    @property
    def evidence_table(self) -> pl.DataFrame:
        return evidence_table(self.evidence)

    def to_networkx(self) -> "nx.Graph[str]":
        """The first 1,000 pairs and their bridges, as in network.graphml."""
        return network(self.evidence, self.table).to_networkx()

    def facts(self) -> dict[str, Any]:
        """The summary in run.json."""
        return {
            "question": self.question,
            "input": asdict(self.inputs.source),
            "origin": self.origin,
            "step": self.history.step.label(),
            **wording.counts(self.history),
            "share_of_mentions_from_text": wording.share_from_text(self.history),
            "dropped": self.history.corpus.dropped,
            "generic": self.generic,
            "left_out": self.left_out,
            "expected_new_links": {
                horizon: dict(
                    zip(("low", "expected", "high"), self.rate.within(steps), strict=True)
                )
                for horizon, steps in self.horizons.items()
            },
            "shortlist": self.ranking
            and {
                "scored": self.ranking.shortlisted,
                "estimated_missed": round(self.ranking.missed),
            },
            "backtest": self.backtest and self.backtest.to_plain(),
            "cautions": self.cautions,
            "notes": self.notes,
        }

    def summary(self) -> str:
        counted = ", ".join(f"{n:,} {name}" for name, n in wording.counts(self.history).items())
        lines = [
            f"{counted}. Forecast by {self.model.name} from {self.origin}.",
            self.caption,
            *(f"Caution: {caution[0].lower()}{caution[1:]}" for caution in self.cautions),
            wording.text_share(self.history),
            *self.notes,
            wording.left_out(self.generic, self.left_out),
            wording.expected_links(self.rate, self.horizons),
            self.backtest.summary() if self.backtest else self.without_backtest,
            self.question,
        ]
        return "\n".join(filter(None, lines))

    def check_novelty(self) -> None:
        """Count PubMed's records outside the corpus, up to the origin, for each leading pair."""
        from foregraph.corpus.services.novelty import count_elsewhere

        with self.run.stage("Asking PubMed"):
            counts = count_elsewhere(
                self.corpus, self.table.head(NOVELTY_ROWS), day_date(self.history.origin)
            )
        self.table = self.table.with_columns(
            pubmed_elsewhere=counts.extend_constant(None, len(self.table) - len(counts))
        )

    def plot(self) -> "Chart":
        from foregraph.links.report.charts import leading_links

        return leading_links(self.table.head(20), f"p_{next(iter(self.horizons))}")

    def report(self) -> str:
        from foregraph.links.report.pages import forecast_page

        return forecast_page(
            run=self.run,
            caption=self.caption,
            question=self.question,
            source=self.inputs.source.name,
            history=self.history,
            table=self.table,
            evidence=self.evidence,
            horizons=self.horizons,
            rate=self.rate,
            ranking=self.ranking,
            generic=self.generic,
            left_out=self.left_out,
            backtest=self.backtest or self.without_backtest,
            cautions=self.cautions,
            notes=self.notes,
        )

    def extra_tables(self) -> dict[str, pl.DataFrame | None]:
        return {
            "evidence.csv": self.evidence_table,
            "backtest.csv": self.backtest.table if self.backtest else None,
            KNOWN_FILE: self.known,
        }

    def write_extras(self, folder: Path) -> None:
        writers: list[Callable[[], object]] = [
            lambda: network(self.evidence, self.table).write(folder),
            lambda: self.model.save(folder / MODEL_FILE),
            lambda: self.inputs.write_cache(folder, self.model, self.backtest),
        ]
        list(thread_map(lambda write: write(), writers[: 2 + self.cache]))


def forecast(
    data: Corpus | TableSource,
    *,
    horizons: str | Sequence[str] = (),
    top: int = 1000,
    about: ConceptList = None,
    about_under: str | Sequence[str] = (),
    partners: ConceptList = None,
    partners_under: str | Sequence[str] = (),
    types: str | Sequence[str] = (),
    skip_unknown: bool = False,
    exclude: ConceptList = None,
    known: TableSource | None = None,
    pairs: TableSource | None = None,
    keep_generic: bool = False,
    unfiltered: bool = False,
    per_concept: int | None = None,
    sort: str = "probability",
    min_papers: int | None = None,
    as_of: DateLike | None = None,
    model: LinkModel | PathLike | None = None,
    links_from: str | None = None,
    backtest: bool | None = None,
    cache: bool = True,
    seed: int = 0,
    options: TableOptions | None = None,
) -> Forecast:
    """Rank the pairs that are not yet linked by their probability of linking.

    Args:
        data: a corpus, its folder, or an edge table (`source,target,time[,count]`). Or a saved
            forecast's folder, to put another question to its model and its data.
        horizons: such as "1y" or "6m"; by default 1, 2 and 3 years, as far as the data allow.
        about: list only these concepts' pairs. Give an id, a name or a synonym; a `Path` or a data
            frame that lists some; or a list of any of these. So too for `partners` and `exclude`.
        about_under: add all concepts under these headings of the vocabulary to `about`.
        partners: with `about`, the concepts for the other end. `partners_under` adds headings.
        types: one type for either end, or two for both; with `about`, its partners' types.
        skip_unknown: pass over those of `about` and `partners` that the corpus lacks.
        known: a table (`source,target`) of pairs that are established elsewhere, to leave out.
        pairs: a table (`source,target`) to score in place of the ranking.
        unfiltered: also list generic concepts, ancestors, spellings and pairs named together.
        per_concept: the most rows that one concept may have.
        sort: "lift" orders the `top` likeliest by their lift over what activity alone predicts.
        min_papers: forecast links that so many papers will make; by default 1.
        as_of: forecast from this date, knowing nothing later.
        model: a name, a model, or a saved model's path; by default "hazard". A fitted model is
            used as it is.
        backtest: whether to test the query on the data's own past. By default it is tested, unless
            the saved forecast that is asked was not.
        cache: whether `save` writes cache.bin, which makes a second question quick.
        seed: for a model that has none of its own.
    """
    run = RunRecord("links forecast")
    with run.stage("Reading the data"):
        query = Query(
            top=top,
            about=read_concepts(about, options, run.inputs),
            about_under=as_list(about_under),
            partners=read_concepts(partners, options, run.inputs),
            partners_under=as_list(partners_under),
            types=as_list(types),
            exclude=read_concepts(exclude, options, run.inputs),
            skip_unknown=skip_unknown,
            keep_generic=keep_generic,
            unfiltered=unfiltered,
            per_concept=per_concept,
            sort=sort,
        )
        chooses = query.has_focus or query.types or query.exclude or per_concept
        if pairs is not None and (chooses or known is not None):
            raise InputError(
                "--pairs names the pairs to score, so it cannot go with options that choose "
                "pairs, such as --about, --type, --exclude, --known or --per-concept."
            )
        inputs = read_inputs(
            data,
            model,
            horizons=as_list(horizons),
            backtest=backtest,
            as_of=as_of,
            links_from=links_from,
            min_papers=min_papers,
            seed=seed,
            options=options,
        )
        history, concepts = inputs.history, Concepts(inputs.history.present)
        run.inputs |= inputs.checksums
        given, ends = None, None
        if pairs is not None or known is not None:
            listed = known if pairs is None else pairs
            given = read_table(listed, ["source", "target"], options=options, name="the pairs")
            run.inputs |= given.checksums
        if given and pairs is not None:
            scope, ends = given_pairs(query, given, concepts)
        else:
            scope = resolve(query, concepts, given)
    answer, outcome = _answer_and_test(inputs, scope, ends, run)
    model, selection, rate, ranking, table, evidence = answer
    tested, run.seed = outcome if isinstance(outcome, Backtest) else None, model.seed
    if tested and tested.model is not model:
        model.state[EARLIER] = tested.model.state
    run.settings = {
        "model": model.name,
        **model.settings,
        "horizons": list(inputs.horizons),
        **asdict(query),
        "pairs_given": pairs is not None,
        "min_papers": history.min_papers,
        "as_of": as_of or inputs.source.as_of,
        "backtest": inputs.without_backtest is None,
        "links_from": history.corpus.links_from,
    }
    notes = [*history.all_notes(), *model.state.get("notes", []), *concepts.notes(), *scope.notes]
    result = Forecast(
        table=with_bridges(table.drop("u", "v"), evidence),
        run=run,
        question=scope.question if selection else "How likely is each of the given pairs to link?",
        inputs=inputs,
        model=model,
        history=history,
        horizons=inputs.horizons,
        rate=rate,
        ranking=ranking,
        evidence=evidence,
        generic=selection.generic if selection else {},
        left_out=selection.left_out if selection else {},
        known=given.frame["source", "target"] if given and selection else None,
        backtest=tested,
        without_backtest="" if tested else str(outcome),
        cautions=cautions(history, tested),
        notes=notes + inputs.notes + wording.list_notes(history, table, ranking, bool(tested)),
        cache=cache,
    )
    run.summary = result.facts()
    return result


class _Answer(NamedTuple):
    """Given pairs have no `selection` and no `ranking`."""

    model: LinkModel
    selection: Selection | None
    rate: Rate
    ranking: Ranking | None
    table: pl.DataFrame
    evidence: list[Evidence]


def _answer_and_test(
    inputs: Inputs, scope: Scope, ends: tuple[Ints, Ints] | None, run: RunRecord
) -> tuple[_Answer, Backtest | str]:
    """The list, and its backtest or the reason that it has none."""
    history, (horizon, first) = inputs.history, next(iter(inputs.horizons.items()))

    def fit() -> LinkModel:
        if inputs.model.is_fitted:
            return inputs.model
        with run.stage(f"Fitting {inputs.model.name}"):
            return replace(inputs.model).fit(history)

    def test() -> Backtest | str:
        if inputs.without_backtest:
            return inputs.without_backtest
        with run.stage("Backtesting"):
            try:
                return run_backtest(inputs.model, history, scope, horizon, first)
            except NoBacktestError as reason:
                return f"No backtest: {reason}."

    if inputs.model.is_cached and _SNAPSHOTS * len(history.present.links) <= LINKS_IN_MEMORY:
        # The two share most of their snapshots, and the memory holds them all.
        jobs = [lambda: _answer(fit(), inputs, scope, ends, run), test]
        return cast(tuple[_Answer, Backtest | str], job_map(lambda job: job(), jobs))
    # In this order, each step finds in the memory the snapshot that the last one left there.
    model, tested = fit(), test()
    return _answer(model, inputs, scope, ends, run), tested


def _answer(
    model: LinkModel, inputs: Inputs, scope: Scope, ends: tuple[Ints, Ints] | None, run: RunRecord
) -> _Answer:
    history, steps, query = inputs.history, inputs.horizons, scope.query
    with run.stage("Scoring pairs"):
        predictor, selection, ranking = Predictor(model, history, max(steps.values())), None, None
        if ends is None:
            later = history.corpus.links.between(history.origin, np.inf)
            selection, first = scope.select(history.present, later), next(iter(steps.values()))
            among = selection.candidates
            ranking = rank_pairs(predictor, among, query.top, first, query.per_concept)
            ends = oriented(ranking.pairs, among)
        hazards = ranking.hazards if ranking else predictor.hazards(Pairs.of(*ends))
        table = link_table(history, predictor, ends, hazards, steps, query.sort)
        table = table if ranking else with_linked_since(table, history)
    with run.stage("Collecting evidence"):
        leading = table.select("u", "v").head(EVIDENCE_ROWS).rows()
        evidence = EvidenceFinder(history.present)(leading)
    return _Answer(model, selection, predictor.rate, ranking, table, evidence)
