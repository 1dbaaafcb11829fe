"""LightGBM on code counts, age and sex: one-year risks from MEDS. Usage: ORIGIN OUTCOME..."""

import sys
from datetime import datetime, timedelta

import lightgbm
import numpy as np
import polars as pl
from scipy import sparse

YEAR = timedelta(365)
origin, outcomes = datetime.fromisoformat(sys.argv[1]), sys.argv[2:]
fitted, tested = (pl.read_parquet(f"{name}.parquet") for name in ("fitted", "tested"))
codes = fitted["code"].unique().sort()


def features(records: pl.DataFrame, cutoff: datetime) -> tuple[pl.Series, sparse.csr_array]:
    known = records.filter(pl.col("time").is_null() | (pl.col("time") <= cutoff))
    seen = known.filter(pl.col("time").is_not_null(), pl.col("code") != "MEDS_BIRTH")
    dead = seen.filter(code="MEDS_DEATH")["subject_id"].implode()
    ids = seen.filter(~pl.col("subject_id").is_in(dead))["subject_id"].unique().sort()
    known = known.filter(
        pl.col("subject_id").is_in(ids.implode()), pl.col("code").is_in(codes.implode())
    )
    blocks = []
    for rows in known, known.filter(pl.col("time") > cutoff - YEAR):
        cells = ids.search_sorted(rows["subject_id"]), codes.search_sorted(rows["code"])
        blocks.append(sparse.csr_array((np.ones(len(rows)), cells), (len(ids), len(codes))))
    age = (cutoff - known.filter(code="MEDS_BIRTH")["time"]).dt.total_days()
    totals = np.column_stack([age, *(block.sum(1) for block in blocks)])
    return ids, sparse.hstack([*blocks, totals], "csr", np.float32)


cutoffs = [origin - years * YEAR for years in range(5)]
ids, blocks = zip(*(features(fitted, cutoff) for cutoff in cutoffs), strict=True)
inputs, is_held = sparse.vstack(blocks, "csr"), (pl.concat(ids) % 10 == 0).to_numpy()
asked, later = features(tested, origin)
risks = {"sequence": asked}
settings = {"objective": "binary", "learning_rate": 0.05, "num_leaves": 15, "min_data_in_leaf": 50}
settings |= {"feature_fraction": 0.5, "verbose": -1}
for name in outcomes:
    own = fitted.filter(code=name)
    windows = (own.filter(pl.col("time").is_between(c, c + YEAR, "right")) for c in cutoffs)
    labels = np.concatenate(
        [i.is_in(w["subject_id"].implode()) for i, w in zip(ids, windows, strict=True)]
    )
    parts = [
        lightgbm.Dataset(sparse.csr_matrix(inputs[rows]), labels[rows])
        for rows in (~is_held, is_held)
    ]
    stopping = [lightgbm.early_stopping(50, verbose=False)]
    model = lightgbm.train(settings, parts[0], 2000, valid_sets=parts[1:], callbacks=stopping)
    risks[f"risk_of_{name}"] = model.predict(sparse.csr_matrix(later))
pl.DataFrame(risks).write_csv("peer.csv")
