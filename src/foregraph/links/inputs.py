"""What a forecast starts from, data or an earlier forecast, and what it leaves for the next."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from foregraph.corpus.corpus import Corpus
from foregraph.corpus.store.folder import read_corpus
from foregraph.errors import InputError
from foregraph.files import PathLike
from foregraph.links.data.calendar import Step, iso
from foregraph.links.data.history import DateLike, History, parse_as_of, read_history
from foregraph.links.data.memo import LINKS_IN_MEMORY
from foregraph.links.data.pairs import Pairs
from foregraph.links.data.saved import CACHE_FILE, Cache, SavedForecast, Source
from foregraph.links.evaluation.backtest import Backtest, steps_back
from foregraph.links.evaluation.bridges import EvidenceFinder, latest_snapshot
from foregraph.links.models.base import LinkModel
from foregraph.links.models.registry import MODELS
from foregraph.links.ranking import filters
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource

_NOT_ASKED = "No backtest was asked for."


@dataclass(frozen=True)
class Inputs:
    """A history and a model, which may not be fitted yet.

    Attributes:
        corpus: None if the history came from the cache of the forecast in the folder `cached`.
        horizons: each horizon as typed, with its length in the history's steps.
        without_backtest: why there is to be none, if so.
    """

    history: History
    model: LinkModel
    source: Source
    checksums: dict[str, str]
    horizons: dict[str, float]
    without_backtest: str | None
    notes: list[str]
    corpus: Corpus | None = None
    cached: Path | None = None

    def write_cache(self, folder: Path, model: LinkModel, backtest: Backtest | None) -> None:
        """Work out what any other question would need and this one did not, and write it all."""
        if self.cached:
            # One copy is enough, but a result that replaces the first must not lose it.
            # `folder` is a scratch folder, two levels inside the result's.
            if self.cached.exists() and self.cached.samefile(folder.parent.parent):
                shutil.copyfile(self.cached / CACHE_FILE, folder / CACHE_FILE)
            return
        history = self.history
        latest = latest_snapshot(history.corpus, history.memo, parse_as_of(self.source.as_of, None))
        EvidenceFinder(latest)
        fits = {history.origin: model} if model.is_cached else {}
        earlier = history.day(steps_back(history, next(iter(self.horizons.values()))))
        if fits and backtest and not _is_too_large(history):
            fits = {earlier: backtest.model} | fits
        for day, fit in fits.items():
            snapshot = history.at(day)
            filters.prepare(snapshot)
            fit.log_odds(snapshot, Pairs.from_keys(np.empty(0, np.int64)))
        kept = model.fingerprint if fits else None, earlier if len(fits) > 1 else None
        Cache(history, self.source, self.checksums, *kept).write(folder, latest.day)


def _is_too_large(history: History) -> bool:
    """Whether the memory cannot hold the features of both a forecast and its backtest."""
    return 2 * len(history.present.links) > LINKS_IN_MEMORY


def read_inputs(
    data: Corpus | TableSource,
    model: LinkModel | PathLike | None,
    *,
    horizons: Sequence[str],
    backtest: bool | None,
    as_of: DateLike | None,
    links_from: str | None,
    min_papers: int | None,
    seed: int,
    options: TableOptions | None,
) -> Inputs:
    """The arguments are `forecast`'s. A cache serves wherever it gives what the data would."""
    settings = {"links_from": links_from, "min_papers": min_papers}
    if asked := SavedForecast.as_input(data, as_of, options, model=model, **settings):
        source, model = asked.source, asked.folder
        horizons = horizons or asked.settings["horizons"]
        backtest = asked.settings["backtest"] if backtest is None else backtest
    else:
        source = Source.of(data, as_of, options)
    saved = asked or _made_from(source, model, settings)
    model = MODELS.resolve("hazard" if model is None else model, seed=seed)
    without, notes = _NOT_ASKED if backtest is False else None, []
    if model.is_fitted and not asked:
        notes.append(f"The model was fitted earlier, on data up to {iso(model.state['origin'])}.")
    if saved and (cache := saved.cache) and cache.model == model.fingerprint:
        history, steps = cache.history, _horizon_steps(cache.history, horizons)
        if asked and not without and _is_too_large(history):
            without = (
                "No backtest: a forecast this large does not keep what one needs. For that, give "
                f"the data as the input, with --model {saved.folder}."
            )
        back = steps_back(history, next(iter(steps.values())))
        if without or not back or history.day(back) == cache.tested:
            notes += [asked.note(is_cached=True)] if asked else []
            found = source, cache.checksums, steps, without, notes
            return Inputs(history, model, *found, cached=saved.folder)
    if asked:
        corpus, as_of, options = source.read(), source.as_of, TableOptions(**source.options)
        links_from = asked.settings["links_from"]
        notes.append(asked.note(is_cached=False))
    else:
        corpus = read_corpus(data, options)
    history = _history(corpus, model, as_of, links_from, min_papers, options)
    steps = _horizon_steps(history, horizons)
    return Inputs(history, model, source, corpus.checksums, steps, without, notes, corpus)


def _made_from(
    source: Source, model: LinkModel | PathLike | None, settings: dict[str, str | int | None]
) -> SavedForecast | None:
    """The forecast that is given as the model, if it was made from these very data."""
    is_path = isinstance(model, os.PathLike) or (isinstance(model, str) and model not in MODELS)
    if not (is_path and source.path and (saved := SavedForecast.at(model))):
        return None
    is_same = all(value in (None, saved.settings[name]) for name, value in settings.items())
    return saved if is_same and saved.source == source else None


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
    if fitted and not links_from and corpus.rows(fitted["links_from"]):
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
