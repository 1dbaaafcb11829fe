"""`links forecast`: the pairs likeliest to link, with evidence and a backtest."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from foregraph.arguments import as_list
from foregraph.corpus.corpus import Corpus
from foregraph.corpus.store.folder import read_corpus
from foregraph.corpus.store.manifest import read_manifest
from foregraph.errors import InputError
from foregraph.files import PathLike
from foregraph.learn.model_file import MODEL_FILE
from foregraph.links.data.calendar import Step, iso
from foregraph.links.data.concept_lists import ConceptList, read_concepts
from foregraph.links.data.concepts import Concepts
from foregraph.links.data.history import DateLike, History, read_history
from foregraph.links.data.pairs import Pairs
from foregraph.links.evaluation.backtest import Backtest, NoBacktestError, run_backtest
from foregraph.links.evaluation.bridges import EvidenceFinder
from foregraph.links.evaluation.cautions import cautions
from foregraph.links.evaluation.evidence import (
    Evidence,
    evidence_table,
    with_bridges,
)
from foregraph.links.models.base import LinkModel
from foregraph.links.models.registry import MODELS
from foregraph.links.ranking.listing import link_table, oriented, rank_pairs, with_linked_since
from foregraph.links.ranking.query import Query, given_pairs, linked_so_far, resolve
from foregraph.links.ranking.rate import Rate
from foregraph.links.ranking.survival import Predictor, Ranking
from foregraph.links.report import wording
from foregraph.links.report.network import NETWORK_FILE, network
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


@dataclass(kw_only=True, repr=False)
class Forecast(Result):
    """`table` is links.csv.

    Attributes:
        source: the input's name, and the PubMed queries that it was fetched by.
        horizons: each horizon as typed, with its length in the history's steps.
        ranking: None when the pairs were given.
        evidence: for the table's first 1,000 rows.
        generic: the names of the concepts left out as generic, by reason.
        left_out: how many pairs each filter removed.
        known: all the pairs given as known, for a review: the corpus may gain their concepts.
        backtest: None if there is none, and `without_backtest` then says why.
        cautions: why the list should not be taken at its word, if it should not.
    """

    table_file = "links.csv"
    files = (
        *(table_file, "evidence.csv", "backtest.csv"),
        *(KNOWN_FILE, NETWORK_FILE, MODEL_FILE, REPORT_FILE),
    )
    question: str
    source: str
    model: LinkModel
    corpus: Corpus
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
            "origin": self.origin,
            "step": self.history.step.label(),
            **wording.counts(self.history),
            "share_of_mentions_from_text": self.history.corpus.text_share(self.history.origin),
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
            source=self.source,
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
        network(self.evidence, self.table).write(folder)
        self.model.save(folder / MODEL_FILE)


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
    model: LinkModel | PathLike = "hazard",
    links_from: str | None = None,
    backtest: bool = True,
    seed: int = 0,
    options: TableOptions | None = None,
) -> Forecast:
    """Rank the pairs that are not yet linked by their probability of linking.

    Args:
        data: a corpus, its folder, or an edge table (`source,target,time[,count]`).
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
        model: a name, a model, or a saved model's path. A fitted model is used as it is.
        seed: for a model that has none of its own.
    """
    model = MODELS.resolve(model, seed=seed)
    run, is_reused = RunRecord("links forecast", model.seed), model.is_fitted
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
        corpus = read_corpus(data, options)
        history = _history(corpus, model, as_of, links_from, min_papers, options)
        steps, concepts = _horizon_steps(history, as_list(horizons)), Concepts(history.present)
        run.inputs |= corpus.checksums
        given = None
        if pairs is not None or known is not None:
            listed = known if pairs is None else pairs
            given = read_table(listed, ["source", "target"], options=options, name="the pairs")
            run.inputs |= given.checksums
        if given and pairs is not None:
            scope, ends = given_pairs(query, given, concepts)
            selection = None
        else:
            scope = resolve(query, concepts, given)
            selection = scope.select(history.present, linked_so_far(history))
    horizon, first = next(iter(steps.items()))
    if not is_reused:
        with run.stage(f"Fitting {model.name}"):
            model = replace(model).fit(history)
    tested, without_backtest = None, "No backtest was asked for."
    if backtest:
        with run.stage("Backtesting"):
            try:
                tested = run_backtest(model, history, scope, horizon, first)
            except NoBacktestError as reason:
                without_backtest = f"No backtest: {reason}."
    with run.stage("Scoring pairs"):
        predictor, ranking = Predictor(model, history, max(steps.values())), None
        if selection:
            ranking = rank_pairs(predictor, selection.candidates, top, first, per_concept)
            ends = oriented(ranking.pairs, selection.candidates)
        hazards = ranking.hazards if ranking else predictor.hazards(Pairs.of(*ends))
        table = link_table(history, predictor, ends, hazards, steps, sort)
        table = table if ranking else with_linked_since(table, history)
    with run.stage("Collecting evidence"):
        find = EvidenceFinder(history.present)
        evidence = find(table.select("u", "v").head(EVIDENCE_ROWS).rows())
    run.settings = {
        "model": model.name,
        **model.settings,
        "horizons": list(steps),
        **asdict(query),
        "pairs_given": pairs is not None,
        "min_papers": history.min_papers,
        "as_of": as_of,
        "backtest": backtest,
        "links_from": history.corpus.links_from,
    }
    notes = [*history.all_notes(), *model.state.get("notes", []), *concepts.notes(), *scope.notes]
    if is_reused:
        notes.append(f"The model was fitted earlier, on data up to {iso(model.state['origin'])}.")
    result = Forecast(
        table=with_bridges(table.drop("u", "v"), evidence),
        run=run,
        question=scope.question if selection else "How likely is each of the given pairs to link?",
        source=_source(data),
        model=model,
        corpus=corpus,
        history=history,
        horizons=steps,
        rate=predictor.rate,
        ranking=ranking,
        evidence=evidence,
        generic=selection.generic if selection else {},
        left_out=selection.left_out if selection else {},
        known=given.frame["source", "target"] if given and selection else None,
        backtest=tested,
        without_backtest=without_backtest,
        cautions=cautions(history, tested),
        notes=notes + wording.list_notes(history, table, ranking, tested is not None),
    )
    run.summary = result.facts()
    return result


def _source(data: Corpus | TableSource) -> str:
    if not isinstance(data, str | os.PathLike):
        return ""
    manifest = read_manifest(Path(data)) if Path(data).is_dir() else None
    queries = " and ".join(f"“{query}”" for query in manifest.queries) if manifest else ""
    return Path(data).resolve().name + f", from PubMed for {queries}" * bool(queries)


def _history(
    corpus: Corpus,
    model: LinkModel,
    as_of: DateLike | None,
    links_from: str | None,
    min_papers: int | None,
    options: TableOptions | None,
) -> History:
    """A fitted model, if it may be used on these data, decides their steps and their links."""
    fitted = model.state if model.is_fitted else {}
    if fitted and not links_from and len(corpus.tables[fitted["links_from"]]):
        links_from = fitted["links_from"]
    least = fitted.get("min_papers", 1)
    if fitted and min_papers not in (None, least):
        raise InputError(
            f"The model was fitted for --min-papers {least}, not {min_papers}. Fit a new model."
        )
    least = least if min_papers is None else min_papers
    history = read_history(
        corpus, as_of=as_of, links_from=links_from, options=options, min_papers=least
    )
    if not fitted:
        return history
    if fitted["origin"] > history.origin:
        raise InputError(
            f"The model was fitted on data up to {iso(fitted['origin'])}, so it has seen the "
            f"future of a forecast from {iso(history.origin)}. Fit a new model."
        )
    history = replace(history, step=Step(**fitted["step"]), limits=model.limits)
    if history.step.length < history.unit.length or not history.span:
        raise InputError(
            f"The model counts in steps of {history.step.label()}, which these data's dates cannot "
            "support. Fit a new model."
        )
    return history


def _horizon_steps(history: History, horizons: Sequence[str]) -> dict[str, float]:
    """Each horizon as typed, with its length in steps."""
    defaults = [history.step.label(steps) for steps in range(1, min(history.span, 3) + 1)]
    return {horizon: history.horizon_steps(horizon) for horizon in horizons or defaults}
