"""One-year risks of admission and death on a simulated record system, against LightGBM.

Both sides learn from one set of patients, in MEDS, and forecast another from a year before its
records end. The peer has code counts, whole and recent, at a cutoff in each year.
Usage: health_records.py [PATIENTS [CODES]]
"""

import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from harness import finish, measure, peer_python
from sklearn.metrics import roc_auc_score

CONDITIONS, MONTHS, MONTH = 60, 72, 30
FIRST_DAY = date(2015, 1, 1)
END = FIRST_DAY + timedelta(MONTHS * MONTH)
ORIGIN = END - timedelta(365)
OUTCOMES = ["HOSPITAL_ADMISSION", "MEDS_DEATH"]


def record_system(patients: int, codes: int, seed: int) -> pl.DataFrame:
    """Hidden chronic conditions accrue with age. They bring visits, codes, admission and death."""
    world, rng = np.random.default_rng(0), np.random.default_rng(seed)
    onset = 0.004 / np.arange(1, CONDITIONS + 1) ** 0.7
    admitting, fatal = world.exponential(0.45, (2, CONDITIONS)) * (world.random(CONDITIONS) < 0.6)
    fatal = (admitting + 2 * fatal) / 2
    usual = 1 / np.arange(5, codes + 5)
    # A row for each condition, which has a few codes of its own, and a last row for no condition.
    by_cause = np.vstack(
        [world.dirichlet(np.full(codes, 8 / codes), CONDITIONS), usual / usual.sum()]
    )
    by_cause = (np.arange(CONDITIONS + 1)[:, None] + by_cause.cumsum(1)).ravel()
    names = pl.Series(
        [f"{('DX', 'RX', 'PX')[k % 3]}//{k // 30}.{k % 30 // 3}" for k in range(codes)]
    )

    age, male = rng.uniform(30, 88, patients), rng.random(patients) < 0.5
    frailty, kidney = rng.normal(0, 0.4, patients), rng.normal(0, 1, patients)
    entry = rng.integers(0, MONTHS - 24, patients) * (rng.random(patients) < 0.5)
    ageing = np.exp((age - 60) / 25 + frailty)[:, None]
    has = rng.random((patients, CONDITIONS)) < 60 * onset * ageing
    alive, lately, parts = np.ones(patients, bool), np.zeros(patients), []

    def record(who: np.ndarray, day: np.ndarray, code: object, value: object = None) -> None:
        rows = pl.DataFrame({"subject_id": who, "day": day})
        parts.append(
            rows.with_columns(code=pl.lit(code), numeric_value=pl.lit(value).cast(pl.Float32))
        )

    for month in range(MONTHS):
        has |= rng.random(has.shape) < onset * ageing
        kidney += 0.02 * has[:, 2] + rng.normal(0, 0.06, patients)
        years, present = age + month / 12, alive & (entry <= month)
        shared = frailty + 0.3 * np.maximum(kidney, 0) + 0.6 * (has[:, 0] & has[:, 1]) + lately
        death = -7.9 + 0.03 * (years - 60) + 0.04 * np.maximum(years - 75, 0) + 0.3 * male
        dies = (
            present
            & (entry < month)
            & (rng.random(patients) < np.exp(death + shared + has @ fatal))
        )
        admission = np.exp(-5.5 + 0.01 * (years - 60) + shared + has @ admitting)
        admitted = np.flatnonzero(present & ~dies & (rng.random(patients) < admission))
        count = rng.poisson(np.exp(frailty) * (0.1 + 0.05 * has.sum(1))) + (entry == month)
        who = np.r_[admitted, np.arange(patients).repeat(count * (present & ~dies))]
        day = month * MONTH + rng.integers(0, MONTH, len(who))
        visit = np.arange(len(who)).repeat(1 + rng.poisson(2.5, len(who)))
        weights = np.c_[has, np.full(patients, 1.5)].cumsum(1)[who[visit]]
        cause = (weights < rng.random((len(visit), 1)) * weights[:, -1:]).sum(1)
        code = np.searchsorted(by_cause, cause + rng.random(len(visit))) % codes
        record(who[visit], day[visit], names.gather(code))
        record(admitted, day[: len(admitted)], OUTCOMES[0])
        tested = rng.random(len(who)) < 0.3
        creatinine = np.exp(0.25 * (kidney[who] + rng.normal(0, 0.3, len(who))))
        record(who[tested], day[tested], "LAB//2160-0", pl.Series(creatinine[tested]))
        record(
            np.flatnonzero(dies), month * MONTH + rng.integers(0, MONTH, dies.sum()), OUTCOMES[1]
        )
        alive, lately = alive & ~dies, 0.8 * lately
        lately[admitted] = 0.7
    record(np.arange(patients), (-365.25 * age).astype(int), "MEDS_BIRTH")
    record(
        np.arange(patients), np.zeros(patients, int), pl.Series(np.where(male, "SEX//M", "SEX//F"))
    )
    time = pl.lit(FIRST_DAY).cast(pl.Datetime("us")) + pl.duration(days="day")
    is_timed = ~pl.col("code").str.starts_with("SEX//")
    rows = pl.concat(parts).select(
        "subject_id", pl.when(is_timed).then(time).alias("time"), "code", "numeric_value"
    )
    return rows.unique(["subject_id", "time", "code"], keep="first").sort(
        "subject_id", "time", "code"
    )


def accuracy(records: pl.DataFrame, risks: pl.DataFrame) -> dict[str, float]:
    later, figures = records.filter(pl.col("time") > ORIGIN), {}
    for name in OUTCOMES:
        happened = risks["sequence"].is_in(later.filter(code=name)["subject_id"].implode())
        risk = risks[f"risk_of_{name}"]
        figures[f"auc_{name}"] = round(roc_auc_score(happened, risk), 4)
        figures[f"predicted_over_observed_{name}"] = round(risk.sum() / happened.sum(), 3)
    return figures


def main(patients: int = 20_000, codes: int = 1500) -> None:
    python, ours = (
        peer_python("lightgbm", ["lightgbm", "polars", "scipy"]),
        [sys.executable, "-m", "foregraph", "events"],
    )
    with tempfile.TemporaryDirectory() as name:
        work, tested = Path(name), record_system(patients, codes, seed=2)
        record_system(patients, codes, seed=1).write_parquet(work / "fitted.parquet")
        tested.write_parquet(work / "tested.parquet")
        script = Path(__file__).resolve().parent / "peers" / "boosted_records.py"
        peer = measure([python, script, ORIGIN, *OUTCOMES], folder=work)
        fit = measure([*ours, "fit", "fitted.parquet", "--end", END, "--out", "model"], folder=work)
        window = "--end", END, "--as-of", ORIGIN, "--within", "365d"
        ahead = measure(
            [*ours, "forecast", "model", "tested.parquet", *window, "--out", "ahead"], folder=work
        )
        theirs = pl.read_csv(work / "peer.csv")
        own = pl.read_csv(work / "ahead" / "forecast.csv", infer_schema_length=None).filter(
            status="at risk"
        )
    if set(own["sequence"]) != set(theirs["sequence"]):
        sys.exit("The two sides did not forecast the same patients.")
    finish(
        [peer.cpu_seconds],
        [fit.cpu_seconds + ahead.cpu_seconds],
        records=len(tested),
        our_fit_seconds=round(fit.cpu_seconds),
        our_peak_gb=round(max(fit.peak_gb, ahead.peak_gb), 1),
        ours=accuracy(tested, own),
        peer=accuracy(tested, theirs),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
