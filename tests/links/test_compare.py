import numpy as np
import polars as pl
import pytest

from foregraph import InputError
from foregraph.links import MultiTaskGcn, compare, forecast, simulate_literature
from foregraph.links.data.calendar import iso
from foregraph.links.data.examples import PAPER_LEADS, Schedule, backtest_protocol, paper_protocol
from foregraph.links.data.history import read_history


@pytest.fixture(scope="module")
def history(literature):
    return read_history(literature)


def months_made(history, examples, first_links):
    ids = history.corpus.concepts["id"]
    ends = zip(ids.gather(examples.pairs.u), ids.gather(examples.pairs.v), strict=True)
    return np.array([first_links.get(frozenset(pair), "2200-01") for pair in ends], "datetime64[M]")


def months_ahead(history, examples, first_links):
    snapshots = examples.day.astype("datetime64[D]").astype("datetime64[M]")
    return (months_made(history, examples, first_links) - snapshots).astype(int)


def test_the_backtest_protocol_labels_truly_and_keeps_the_future_out(history, first_links):
    study, test = backtest_protocol(history, PAPER_LEADS, "12m", 4000, seed=0)
    assert iso(study.cutoff) == "2020-12-31"
    for examples in (study.training, study.validation, test):
        ahead = months_ahead(history, examples, first_links)
        assert (ahead > 0).all()
        np.testing.assert_array_equal(examples.lead, np.searchsorted([1, 12, 24, 36], ahead))
    assert iso(max(study.training.day.max(), study.validation.day.max())) == "2017-12-31"
    assert not study.training.pairs.isin(study.validation.pairs).any()
    assert (set(test.day), test.linked.mean()) == ({study.cutoff}, 0.5)


def test_the_paper_protocol_follows_section_4_5(history, first_links):
    study, test = paper_protocol(history, PAPER_LEADS, "12m", 4000, seed=0)
    spans = [("2021-08", "2023-02"), ("2023-03", "2023-03"), ("2023-04", "2023-12")]
    for examples, span in zip((study.training, study.validation, test), spans, strict=True):
        positives, negatives = examples[examples.linked], examples[~examples.linked]
        made = months_made(history, positives, first_links)
        assert (str(made.min()), str(made.max())) == span
        np.testing.assert_array_equal(
            months_ahead(history, positives, first_links), np.take([1, 12, 24, 36], positives.lead)
        )
        assert len(negatives) == len(positives)
        assert (months_ahead(history, negatives, first_links) > 1000).all()


def test_the_date_alone_shows_the_papers_leak(literature):
    table = compare(literature, models=["jaccard"], protocol="paper").table
    assert table.filter(model="date-only")["auc"].item() > 0.75


def test_lead_times_adapt_to_the_data(history, literature):
    def schedule(corpus):
        return Schedule.fitted(read_history(corpus), PAPER_LEADS, "12m", repeats=2).describe()

    def by_year(corpus):
        corpus.papers.replace_column(1, corpus.papers["date"].str.slice(0, 4))
        return corpus

    assert schedule(literature) == "Lead times 1m, 1y, 2y, 3y; snapshots 1y apart."
    assert (
        schedule(simulate_literature(years=(2020, 2023)))
        == "Lead times 1m, 6m, 1y, 18m; snapshots 6m apart."
    )
    assert schedule(by_year(simulate_literature())) == "Lead times 1y, 2y, 3y; snapshots 1y apart."
    with pytest.raises(InputError, match="too short for a sequence of snapshots"):
        forecast(by_year(simulate_literature(years=(2020, 2021))), model="mtl-rgcn")


def test_beta_is_chosen_on_validation_data(literature):
    def fitted(*betas):
        return MultiTaskGcn(beta=betas, epochs=1, samples=1000).fit(literature).state

    alone, searched = (
        {beta: fitted(beta)["validation_auc"] for beta in (0.05, 0.9)},
        fitted(0.05, 0.9),
    )
    assert (searched["beta"], searched["validation_auc"]) == max(
        alone.items(), key=lambda item: item[1]
    )


@pytest.mark.parametrize("protocol", ["backtest", "paper"])
def test_the_command_writes_the_table(command, folder, tmp_path, open_report, protocol):
    models = ["hazard", "mtl-rgcn", "node2vec", "adamic-adar"]
    options = [f"--model={name}" for name in models]
    options += [
        f"--set={text}"
        for text in ("epochs=1", "updates=40", "samples=1000", "walks=1", "leads=1m,3m")
    ]
    assert (
        command(
            "links", "compare", folder, "--protocol", protocol, *options, "--out", tmp_path
        ).status
        == 0
    )
    table = pl.read_csv(tmp_path / "comparison.csv")
    assert table["model"].to_list() == [*models, *["date-only"] * (protocol == "paper")]
    for score in ("accuracy", "auc", "precision", "recall", "f1", "lead_auc", "lead_accuracy"):
        assert table[score].is_between(table[f"{score}_low"], table[f"{score}_high"]).all()
    if protocol == "backtest":
        assert pl.read_csv(tmp_path / "lead_time.csv")["model"].to_list() == [
            "hazard",
            "mtl-rgcn",
            "constant",
        ]
        assert table["average_precision"].count() == len(models)
    auc = dict(table["model", "auc"].rows())
    for row in pl.read_csv(tmp_path / "differences.csv").filter(score="auc").iter_rows(named=True):
        assert row["difference"] == pytest.approx(auc[row["model"]] - auc[row["against"]], abs=2e-4)
    assert "more than chance" in open_report(tmp_path / "report.html").inner_text("main")
