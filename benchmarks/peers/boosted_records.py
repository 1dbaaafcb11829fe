"""LightGBM on code counts, latest values, age and sex: one-year risks from MEDS.

The features are built and binned once, and each outcome only brings its labels.
Usage: ORIGIN OUTCOME...
"""

import os
import sys
from datetime import datetime, timedelta

import lightgbm
import numpy as np
import polars as pl
from scipy import sparse

YEAR = timedelta(365)
SETTINGS = {
    "objective": "binary",
    "learning_rate": 0.1,
    "num_leaves": 15,
    "min_data_in_leaf": 50,
    "feature_fraction": 0.5,
    "force_row_wise": True,
    "num_threads": len(os.sched_getaffinity(0)),
    "verbose": -1,
}
origin, outcomes = datetime.fromisoformat(sys.argv[1]), sys.argv[2:]
fitted, tested = (pl.read_parquet(f"{name}.parquet") for name in ("fitted", "tested"))
codes = fitted["code"].unique().sort()
column = pl.col("code").cast(pl.Enum(codes), strict=False).to_physical()
fitted, tested = (
    rows.with_columns(column=column).drop_nulls("column") for rows in (fitted, tested)
)


def features(records: pl.DataFrame, cutoff: datetime) -> tuple[pl.Series, sparse.csr_matrix]:
    known = records.filter(pl.col("time").is_null() | (pl.col("time") <= cutoff))
    seen = known.filter(pl.col("time").is_not_null(), pl.col("code") != "MEDS_BIRTH")
    dead = seen.filter(code="MEDS_DEATH")["subject_id"].implode()
    ids = seen.filter(~pl.col("subject_id").is_in(dead))["subject_id"].unique().sort()
    known = known.filter(pl.col("subject_id").is_in(ids.implode()))
    known = known.with_columns(row=ids.search_sorted(known["subject_id"]))

    def block(rows: pl.DataFrame, values: object = None) -> sparse.csr_array:
        values = np.ones(len(rows)) if values is None else values
        return sparse.csr_array((values, (rows["row"], rows["column"])), (len(ids), len(codes)))

    counts = [block(known), block(known.filter(pl.col("time") > cutoff - YEAR))]
    latest = known.drop_nulls("numeric_value").unique(["row", "column"], keep="last")
    age = (cutoff - known.filter(code="MEDS_BIRTH")["time"]).dt.total_days()
    totals = np.column_stack([age, *(each.sum(1) for each in counts)])
    blocks = [*counts, block(latest, latest["numeric_value"]), totals]
    return ids, sparse.csr_matrix(sparse.hstack(blocks, "csr", np.float32))


cutoffs = [origin - years * YEAR for years in range(5)]
ids, blocks = zip(*(features(fitted, cutoff) for cutoff in cutoffs), strict=True)
inputs, is_held = sparse.vstack(blocks, "csr"), (pl.concat(ids) % 10 == 0).to_numpy()
training = lightgbm.Dataset(inputs[~is_held], params=SETTINGS).construct()
validation = lightgbm.Dataset(inputs[is_held], reference=training, params=SETTINGS).construct()
asked, later = features(tested, origin)
risks = {"sequence": asked}
for name in outcomes:
    own = fitted.filter(code=name)
    windows = (own.filter(pl.col("time").is_between(c, c + YEAR, "right")) for c in cutoffs)
    labels = np.concatenate(
        [i.is_in(w["subject_id"].implode()) for i, w in zip(ids, windows, strict=True)]
    )
    training.set_label(labels[~is_held])
    validation.set_label(labels[is_held])
    stopping = [lightgbm.early_stopping(20, verbose=False)]
    model = lightgbm.train(SETTINGS, training, 2000, valid_sets=[validation], callbacks=stopping)
    risks[f"risk_of_{name}"] = model.predict(later)
pl.DataFrame(risks).write_csv("peer.csv")
