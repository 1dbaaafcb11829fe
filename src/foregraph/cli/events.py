"""`foregraph events`."""

from pathlib import Path
from typing import Annotated

import typer

from foregraph import events
from foregraph.cli.events_options import (
    By,
    CheckWindow,
    EventsFile,
    ModelFolder,
    Outcomes,
    Roles,
    SimulatedPaths,
    Subjects,
    Timing,
    Trial,
    Windows,
)
from foregraph.cli.groups import with_groups
from foregraph.cli.options import Out, Scheduler, Seed, Settings, assignments, listed
from foregraph.cli.results import show_result, writing
from foregraph.cli.terminal import progress, show
from foregraph.errors import InputError
from foregraph.events.models.registry import DEFAULT_MODEL, MODELS
from foregraph.parallel import cluster

app = typer.Typer(help="What happens to this patient next, and when?", no_args_is_help=True)

_RATIOS_SHOWN = 20


def _show_fit(result: "events.Fit", out: Path) -> None:
    from foregraph.events.evaluation.scores import for_reading

    tables = [] if result.verdict else [for_reading(result.table, result.source.histories.types)]
    if (coefficients := result.coefficients) is not None:
        columns = "term", "type", "rate_ratio", "ratio_lower", "ratio_upper", "p_value"
        tables.append(coefficients.drop_nulls("rate_ratio").select(columns).head(_RATIOS_SHOWN))
    show_result(result, out, *tables)


@app.command()
@with_groups
def fit(
    *,
    table: EventsFile,
    out: Out,
    subjects: Subjects = None,
    model: Annotated[
        str, typer.Option(metavar="NAME", help=f"One of: {', '.join(MODELS)}.")
    ] = DEFAULT_MODEL,
    roles: Roles,
    within: Annotated[
        list[str] | None,
        typer.Option(metavar="90d", help="A window whose risks are checked. May be repeated."),
    ] = None,
    by: By = None,
    trial: Trial,
    settings: Settings,
    seed: Seed = 0,
    timing: Timing,
) -> None:
    """Fit a model, and check it beside the baselines on held-out histories."""
    if trial and model != "andersen-gill":
        raise InputError("--strata, --interaction and --frailty need --model andersen-gill.")
    with progress(), writing(out, "events fit", events.Fit):
        result = events.fit(
            table,
            subjects,
            model=MODELS.create(model, **{"seed": seed} | trial | settings),
            within=within,
            by=listed(by),
            **roles,
            **timing,
        )
        result.save(out)
    _show_fit(result, out)


@app.command()
@with_groups
def validate(
    *,
    model: ModelFolder,
    table: EventsFile,
    within: Windows,
    out: Out,
    subjects: Subjects = None,
    outcome: Outcomes = None,
    as_of: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TIME",
            help="Check the risks forecast at this time. May be repeated.",
            show_default="entry, and one later time if more is learnt of patients",
        ),
    ] = None,
    by: By = None,
    paths: SimulatedPaths = 128,
    seed: Seed = 0,
    timing: Timing,
) -> None:
    """Check a saved model's risks on another cohort: discrimination, calibration, net benefit."""
    with progress(), writing(out, "events validate", events.Validated):
        result = events.validate(
            model,
            table,
            subjects,
            within=within,
            outcomes=outcome or [],
            as_of=as_of,
            by=listed(by),
            paths=paths,
            seed=seed,
            **timing,
        )
        result.save(out)
    show_result(result, out)


@app.command()
@with_groups
def score(
    *,
    model: ModelFolder,
    table: EventsFile,
    out: Out,
    subjects: Subjects = None,
    grid: Annotated[
        str | None, typer.Option(metavar="STEP", help="Also give the intensity at every step.")
    ] = None,
    seed: Seed = 0,
    timing: Timing,
) -> None:
    """Give each event's predicted type, log-intensity and compensator."""
    from foregraph.events.evaluation.scores import for_reading

    with progress(), writing(out, "events score", events.Scored):
        result = events.score(
            model,
            table,
            subjects,
            grid=grid,
            seed=seed,
            **timing,
        )
        result.save(out)
    show_result(result, out, for_reading(result.summary_scores, result.model.encoding.types))


@app.command()
@with_groups
def forecast(
    *,
    model: ModelFolder,
    table: EventsFile,
    within: Windows,
    out: Out,
    subjects: Subjects = None,
    outcome: Outcomes = None,
    what_if: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE",
            help="Also give the risks with this covariate changed; join several with ';'. "
            "May be repeated.",
        ),
    ] = None,
    explain: Annotated[int, typer.Option(help="How many of the highest risks get drivers.")] = 1000,
    as_of: Annotated[
        str | None, typer.Option(metavar="TIME", help="Forecast from here, ignoring what follows.")
    ] = None,
    paths: SimulatedPaths = 128,
    seed: Seed = 0,
    timing: Timing,
) -> None:
    """Give each patient's risks within some windows, what drives them, and the next event."""
    with progress(), writing(out, "events forecast", events.Forecast):
        result = events.forecast(
            model,
            table,
            subjects,
            within=within,
            outcomes=outcome or [],
            what_if=[assignments("--what-if", change.split(";")) for change in what_if or []],
            explain=explain,
            as_of=as_of,
            paths=paths,
            seed=seed,
            **timing,
        )
        result.save(out)
    from foregraph.events.evaluation.questions import risk_column

    risks = [risk_column(result.outcomes[0], window) for window in result.windows[:2]]
    shown = ["sequence", *(risks or ["wait_median"]), "next_type"]
    show_result(result, out, result.at_risk[:5, shown])


@app.command()
@with_groups
def simulate(
    *,
    model: Annotated[
        str,
        typer.Argument(
            help="The results of a fit, or one of poisson, hawkes, power-law and self-correcting."
        ),
    ],
    out: Out,
    subjects: Subjects = None,
    sequences: Annotated[int, typer.Option(help="How many, without --subjects.")] = 100,
    parameters: Settings,
    seed: Seed = 0,
    timing: Timing,
) -> None:
    """Draw new histories from a fitted model, or from parameters such as --set rate=0.2,0.1."""
    with progress(), writing(out, "events simulate", events.Simulation):
        result = events.simulate(
            model,
            subjects,
            parameters=parameters,
            sequences=sequences,
            seed=seed,
            **timing,
        )
        result.save(out)
    show_result(result, out)


@app.command()
@with_groups
def compare(
    *,
    table: EventsFile,
    out: Out,
    subjects: Subjects = None,
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="NAME",
            help="May be repeated.",
            show_default="auto, hawkes, andersen-gill, poisson",
        ),
    ] = None,
    folds: Annotated[int, typer.Option(help="Groups of sequences, held out in turn.")] = 5,
    fold_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="A column that gives each sequence's fold.")
    ] = None,
    split_at: Annotated[
        str | None, typer.Option(metavar="TIME", help="Fit up to here, and test on what follows.")
    ] = None,
    roles: Roles,
    within: CheckWindow = None,
    settings: Settings,
    scheduler: Scheduler = None,
    seed: Seed = 0,
    timing: Timing,
) -> None:
    """Set models beside the simple rules, by folds of sequences or by a split in time."""
    from foregraph.events.evaluation.scores import for_reading

    with progress(), writing(out, "events compare", events.Comparison), cluster(scheduler):
        result = events.compare(
            table,
            subjects,
            models=listed(models),
            settings=settings,
            folds=folds,
            fold_column=fold_column,
            split_at=split_at,
            **roles,
            within=within,
            seed=seed,
            **timing,
        )
        result.save(out)
    show_result(result, out, for_reading(result.table, result.source.histories.types))


def run_demo(out: Path, seed: int) -> None:
    """Fit a simulated clinic and forecast its patients' next 90 days."""
    from foregraph.events.demo import COVARIATES, save_clinic

    show("A simulated clinic: a drug prevents infections, and illness leads to admission.")
    with progress(), writing(out, "events fit", events.Fit):
        tables = save_clinic(out / "data", seed)
        fitted = events.fit(
            *tables,
            covariates=COVARIATES,
            terminal=["death"],
            time_unit="d",
            outcomes=["admission"],
            within="1y",
            by="treatment",
            seed=seed,
        )
        ahead = events.forecast(fitted.model, *tables, within="90d", explain=100, seed=seed)
        note = "This clinic is simulated: every patient and visit is made up."
        fitted.caption = ahead.caption = note
        fitted.save(out)
        ahead.save(out / "forecast")
    _show_fit(fitted, out)
    show_result(ahead, out / "forecast")
