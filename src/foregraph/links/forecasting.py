"""`links forecast`: the pairs likeliest to link, with evidence and a backtest."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from foregraph.arrays import Floats, Ints
from foregraph.corpus.corpus import Corpus
from foregraph.corpus.store.folder import read_corpus
from foregraph.errors import InputError, check_range
from foregraph.files import PathLike
from foregraph.links.data.calendar import Step, iso
from foregraph.links.data.concepts import Concepts
from foregraph.links.data.history import DateLike, History, read_history
from foregraph.links.evaluation.backtest import Backtest, run_backtest
from foregraph.links.evaluation.evidence import Evidence, EvidenceFinder
from foregraph.links.models.base import LinkModel
from foregraph.links.models.heuristics import CommonNeighbours
from foregraph.links.models.registry import MODELS
from foregraph.links.ranking.candidates import Pairs
from foregraph.links.ranking.query import candidates, given_pairs
from foregraph.links.ranking.survival import Predictor, expected_wait, probability
from foregraph.links.report.forecast import Forecast
from foregraph.run import RunRecord
from foregraph.tables.durations import DAYS_PER_YEAR
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource, read_table

MAX_TOP = 5_000_000
EVIDENCE_ROWS = 100


def forecast(
    data: Corpus | TableSource,
    *,
    horizons: str | Sequence[str] = (),
    top: int = 1000,
    about: str | None = None,
    types: str | Sequence[str] = (),
    pairs: TableSource | None = None,
    as_of: DateLike | None = None,
    keep_generic: bool = False,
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
        about: list only this concept's pairs, by its name or id.
        types: one type for either end, or two for both; with `about`, its partners' types.
        pairs: a table (`source,target`) to score in place of the ranking.
        as_of: forecast from this date, knowing nothing later.
        model: a name, a model, or a saved model's path. A fitted model is used as it is.
        seed: for a model that has none of its own.
    """
    check_range("top", top, 1, MAX_TOP)
    types = [types] if isinstance(types, str) else list(types)
    if pairs is not None and (about is not None or types):
        raise InputError(
            "--pairs names the pairs to score, so it cannot go with --about or --type."
        )
    model = MODELS.resolve(model, seed=seed)
    run = RunRecord("links forecast", model.seed)
    with run.stage("Reading the data"):
        corpus = read_corpus(data, options)
        is_reused = model.is_fitted
        if is_reused and not links_from and len(corpus.tables[model.state["links_from"]]):
            links_from = model.state["links_from"]
        history = _as_fitted(
            read_history(corpus, as_of=as_of, links_from=links_from, options=options), model
        )
        steps = _horizon_steps(history, [horizons] if isinstance(horizons, str) else horizons)
        concepts, run.inputs = Concepts(history.present), dict(corpus.checksums)
        focus = None if about is None else concepts.find(str(about))
        if pairs is None:
            eligible = candidates(history, concepts, focus, types, keep_generic)
        else:
            asked = read_table(pairs, ["source", "target"], options=options, name="the pairs")
            source, target = given_pairs(asked, concepts)
            run.inputs |= asked.checksums
    first, longest = next(iter(steps.values())), max(steps.values())
    if not is_reused:
        with run.stage(f"Fitting {model.name}"):
            model = replace(model).fit(history)
        tested = None
        if backtest:
            with run.stage("Backtesting"):
                tested = run_backtest(model, history, first, keep_generic)
        model.state["backtest"] = tested and tested.to_plain()
    with run.stage("Scoring pairs"):
        predictor, ranking = Predictor(model, history, longest), None
        if pairs is None:
            ranking = predictor.rank(eligible, top, first)
            # The end that the user asked for comes first.
            u, v, hazards = ranking.pairs.u, ranking.pairs.v, ranking.hazards
            in_order = eligible.first[v] & eligible.second[u]
            source, target = np.where(in_order, v, u), np.where(in_order, u, v)
        else:
            hazards = predictor.hazards(Pairs.of(source, target))
        table = _table(history, source, target, hazards, steps)
    with run.stage("Collecting evidence"):
        find = EvidenceFinder(concepts)
        evidence = [find(*ends) for ends in table.select("u", "v").head(EVIDENCE_ROWS).iter_rows()]
    run.settings = {
        "model": model.name,
        **model.settings,
        "horizons": list(steps),
        "top": top,
        "about": about,
        "types": types,
        "as_of": as_of,
        "keep_generic": keep_generic,
        "backtest": backtest,
        "links_from": history.corpus.links_from,
    }
    then = history.at(model.state["origin"])
    is_own_past = model.state["graph_size"] == [then.size, len(then.links)]
    stored = model.state.get("backtest") if is_own_past else None
    result = Forecast(
        table=_with_evidence(table.drop("u", "v"), evidence),
        run=run,
        model=model,
        is_reused=is_reused,
        corpus=corpus,
        history=history,
        horizons=steps,
        rate=predictor.rate,
        ranking=ranking,
        evidence=evidence,
        generic=[] if keep_generic or pairs is not None else concepts.generic_names(),
        backtest=Backtest.from_plain(stored) if stored else None,
    )
    run.summary = result.facts()
    return result


def _as_fitted(history: History, model: LinkModel) -> History:
    """The history in the steps that a fitted model counts in, if the model may be used on it."""
    if not model.is_fitted:
        return history
    if model.state["origin"] > history.origin:
        raise InputError(
            f"The model was fitted on data up to {iso(model.state['origin'])}, so it has seen the "
            f"future of a forecast from {iso(history.origin)}. Fit a new model."
        )
    history = replace(history, step=Step(**model.state["step"]))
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


def _table(
    history: History, source: Ints, target: Ints, hazards: Floats, steps: dict[str, float]
) -> pl.DataFrame:
    """The result's rows, likeliest first. A pair that is already linked has no probability."""
    concepts, links, pairs = history.corpus.concepts, history.corpus.links, Pairs.of(source, target)
    wait = expected_wait(hazards, max(steps.values())) * history.step.length / DAYS_PER_YEAR
    table = pl.DataFrame(
        {
            "source": concepts["id"].gather(source),
            "target": concepts["id"].gather(target),
            "source_name": concepts["name"].gather(source),
            "target_name": concepts["name"].gather(target),
            **{f"p_{horizon}": probability(hazards, length) for horizon, length in steps.items()},
            "expected_wait_years": wait,
            "shared_neighbours": CommonNeighbours().values(history.present, pairs).astype(np.int64),
            "u": source,
            "v": target,
        }
    )
    forecasts = pl.col(pl.Float64)
    if pairs.isin(Pairs(links.source, links.target)).any():
        days = pl.Series(links.day).cast(pl.Date)
        since = pl.Series(pairs.keys).replace_strict(
            Pairs(links.source, links.target).keys, days, default=None
        )
        table = table.with_columns(pl.when(since.is_null()).then(forecasts), linked_since=since)
    ordered = table.sort(
        f"p_{next(iter(steps))}", descending=True, nulls_last=True, maintain_order=True
    )
    return ordered.with_columns(forecasts.round_sig_figs(6))


def _with_evidence(table: pl.DataFrame, evidence: list[Evidence]) -> pl.DataFrame:
    names = ["; ".join(bridge.name for bridge in pair.bridges) or None for pair in evidence]
    return table.with_columns(
        bridges=pl.Series(names, dtype=pl.String).extend_constant(None, len(table) - len(names))
    )
