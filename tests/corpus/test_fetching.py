import json
import logging
import traceback
from datetime import date, timedelta
from itertools import pairwise

import pytest

from foregraph import InputError
from foregraph.corpus import ServiceError, fetch, import_files, read_corpus
from foregraph.corpus.services import pubmed
from foregraph.corpus.services.pubmed import PubMed

RATE_LIMITED = (429, '{"error": "API rate limit exceeded"}')
BACKEND_FAILED = (200, "<eSearchResult><ERROR>Search Backend failed</ERROR></eSearchResult>")
TRY_LATER = (400, f"<!-- {200 * '.'} --><eFetchResult><ERROR>Try later.</ERROR></eFetchResult>")


def ids(corpus):
    return corpus.papers["id"].cast(int).to_list()


def gaps(requests):
    return [later.time - earlier.time for earlier, later in pairwise(requests)]


def test_the_command_fetches_every_page(services, record, command, out):
    services.records = [record(n, references=(1,)) for n in range(1, 451)]
    services.records.append(record(999, title="Unrelated."))
    finished = command("corpus", "fetch", "study", "--out", out)
    assert finished.status == 0
    assert "450 records match" in finished.out
    assert "read the query as: study[All Fields]" in finished.out
    assert '"translation": "study[All Fields]"' in (out / "corpus.json").read_text()
    assert "Downloading from PubMed" in finished.err
    corpus = read_corpus(out)
    assert ids(corpus) == list(range(1, 451))
    assert (len(corpus.mentions), len(corpus.citations)) == (900, 450)
    assert [len(r.form["id"].split(",")) for r in services.asked("efetch")] == [200, 200, 50]
    assert not list(out.glob(".*"))


def test_a_query_past_the_cap_is_split_by_date_and_a_full_day_by_pmid(services, record):
    spread = [record(n, entered=date(2020, 1, 1) + timedelta(n % 400)) for n in range(1, 2_001)]
    one_day = [record(3_001 * n) for n in range(1, 10_101)]
    services.records = spread + one_day
    with PubMed() as client:
        assert client.search_all("study").ids == [str(r.pmid) for r in services.records]
    assert any("[uid]" in request.form["term"] for request in services.requests)


def test_parts_that_do_not_add_up_to_the_count_are_an_error(services, record, monkeypatch, out):
    monkeypatch.setattr(pubmed, "CAP", 3)
    services.cap = 3
    services.records = [record(n, entered=date(2000 + n, 1, 5)) for n in range(1, 6)]
    services.records.append(record(6, entered=date(1600, 1, 5)))
    with pytest.raises(ServiceError, match="counted 6 records for the query and listed 5"):
        fetch("study", out)


def test_a_record_that_arrives_during_a_split_search_is_taken(services, record, monkeypatch, out):
    monkeypatch.setattr(pubmed, "CAP", 3)
    services.cap = 3
    services.records = [record(n, entered=date(2000 + n, 1, 5)) for n in range(1, 6)]
    services.arriving = [record(6, entered=date.today())]
    assert ids(fetch("study", out).read()) == [1, 2, 3, 4, 5, 6]


def test_a_short_list_of_ids_is_an_error(services, record, out):
    services.records, services.cap = [record(1), record(2)], 1
    with pytest.raises(ServiceError, match="counted 2 records and listed 1"):
        fetch("study", out)


def test_a_short_download_is_an_error_and_no_corpus(services, record, out):
    services.records, services.withheld = [record(n) for n in range(1, 6)], {4}
    with pytest.raises(ServiceError, match=r"download is short.*\(4\)"):
        fetch("study", out)
    assert not (out / "papers.csv").exists()


@pytest.mark.parametrize(("has_key", "limit"), [(False, 3), (True, 10)])
def test_requests_keep_to_the_rate_limit(services, record, monkeypatch, out, has_key, limit):
    if has_key:
        monkeypatch.setenv("NCBI_API_KEY", services.key)
    services.records = [record(n) for n in range(1, 402)]
    fetch("study", out)
    assert len(services.requests) == 4
    assert all(1 / limit < gap < 1.5 / limit for gap in gaps(services.requests))
    assert all(("api_key" in request.form) == has_key for request in services.requests)


@pytest.mark.parametrize(
    ("utility", "fault"),
    [
        ("esearch", RATE_LIMITED),
        ("esearch", BACKEND_FAILED),
        ("esearch", (200, '{"error": "busy"}')),
        ("esearch", (200, "<eSearchResult><Count>0</Count><ERROR>Down</ERROR></eSearchResult>")),
        ("esearch", (400, "Bad Request")),
        ("efetch", TRY_LATER),
        ("efetch", "drop"),
        ("efetch", (502, "<html><body>Bad gateway")),
        ("efetch", (200, "<html><body>Down for maintenance</body></html>")),
        ("efetch", (200, "<eFetchResult><ERROR>Cannot retrieve</ERROR></eFetchResult>")),
        ("efetch", (200, "<PubmedArticleSet><PubmedArticle>")),
        ("efetch", (200, "<PubmedArticleSet></PubmedArticleSet>")),
    ],
)
def test_a_passing_fault_is_retried(services, record, utility, fault):
    services.records, services.faults = [record(1), record(2)], {utility: [fault, fault]}
    with PubMed() as client:
        pages = list(client.pages(client.search_all("study").ids))
    assert set().union(*(page.ids for page in pages)) == {"1", "2"}
    assert len(services.asked(utility)) == 3


def test_waits_double_and_obey_retry_after(services, record, out):
    services.records = [record(1)]
    services.faults = {"esearch": [RATE_LIMITED, (500, ""), (500, ""), (500, "")]}
    fetch("study", out)
    assert gaps(services.asked("esearch")) == pytest.approx([7, 2, 4, 8])


def test_an_error_under_200_is_not_taken_for_no_results(services, out):
    services.faults = {"esearch": [BACKEND_FAILED] * 6}
    with pytest.raises(ServiceError, match="Search Backend failed"):
        fetch("study", out)


def test_a_lasting_fault_is_reported_with_its_reason(services, record, out):
    services.records, services.faults = [record(1)], {"efetch": [TRY_LATER] * 6}
    with pytest.raises(ServiceError, match=r"HTTP 400, Try later\."):
        fetch("study", out)


def test_an_unknown_quoted_phrase_is_not_said_to_be_left_out(services, record, out, caplog):
    answer = (
        "<eSearchResult><Count>1</Count><IdList><Id>1</Id></IdList><QueryTranslation>rare AND "
        'study</QueryTranslation><WarningList><QuotedPhraseNotFound>"rare study"'
        "</QuotedPhraseNotFound></WarningList></eSearchResult>"
    )
    services.records, services.faults = [record(1)], {"esearch": [(200, answer)]}
    fetch('"rare study"', out)
    assert '"rare study", and searched for its words separately' in caplog.text
    assert "left out" not in caplog.text
    assert json.loads((out / "run.json").read_text())["summary"]["translation"] == "rare AND study"


def test_no_results_make_no_corpus(services, record, command, out):
    services.records = [record(1)]
    finished = command("corpus", "fetch", "nothing like it", "--out", out)
    assert finished.status == 1
    assert "no records for nothing like it" in finished.err
    assert not out.exists()


def test_an_ignored_phrase_is_reported(services, record, out, caplog):
    services.records = [record(1)]
    fetch("study AND stduy", out)
    assert "left out of the query: stduy" in caplog.text


def test_too_large_a_query_is_refused_before_any_download(services, record, monkeypatch, out):
    monkeypatch.setattr(pubmed, "MAX_RECORDS", 1)
    services.records = [record(1), record(2)]
    with pytest.raises(InputError, match="matches 2 records"):
        fetch("study", out)
    assert not services.downloaded


def test_an_interrupted_download_resumes(services, record, out):
    services.records = [record(n) for n in range(1, 451)]
    services.faults = {"efetch": [None, *["drop"] * 6]}
    with pytest.raises(ServiceError, match="Run the same command again"):
        fetch("study", out)
    assert not (out / "papers.csv").exists()
    services.requests.clear()
    assert ids(fetch("study", out).read()) == list(range(1, 451))
    assert services.downloaded == list(range(201, 451))


def test_pages_left_from_another_query_bring_no_papers(services, record, out):
    services.records = [record(1, title="Mice."), record(2, title="Mice and rats."), record(3)]
    services.withheld = {3}
    with pytest.raises(ServiceError):
        fetch(".", out)
    assert ids(fetch("rats", out).read()) == [2]


def test_an_update_downloads_only_what_is_new_or_changed(services, record, out):
    unindexed = record(2, headings=(), title="A study of fatigue.")
    services.records = [record(1), unindexed, record(3)]
    assert fetch("study", out).counts["papers tagged"] == 1
    services.records[1:] = [
        record(2, headings=("Obesity",), revised=date.today()),
        record(3, kind="Retracted Publication", revised=date.today()),
        record(4),
    ]
    services.requests.clear()
    mentions = fetch("study", out).read().mentions
    assert services.downloaded == [2, 3, 4]
    assert mentions.filter(paper="2")["concept"].to_list() == ["MESH:D009765"]
    assert set(mentions["paper"]) == {"1", "2", "4"}


def test_a_failed_update_leaves_the_corpus_whole(services, record, out, contents):
    services.records = [record(1)]
    fetch("study", out)
    before = contents(out)
    services.records.append(record(2))
    services.faults = {"efetch": [(500, "")] * 6}
    with pytest.raises(ServiceError, match="HTTP 500"):
        fetch("study", out)
    assert contents(out) == before


def document(pmid):
    gene = {"identifier": "3569", "type": "Gene", "name": "IL6"}
    drug = {"identifier": "MESH:D008687", "type": "Chemical", "name": "metformin"}
    species = {"identifier": "9606", "type": "Species", "name": "9606"}
    marked = [{"infons": facts, "text": "words"} for facts in (gene, drug, species)]
    return {
        "id": str(pmid),
        "pmid": pmid,
        "passages": [{"infons": {"type": "title"}, "text": "Theirs", "annotations": marked}],
        "relations": [{"infons": {"type": "Negative_Correlation", "role1": drug, "role2": gene}}],
    }


def test_pubtator_adds_concepts_and_relations_now_and_in_updates(services, record, out):
    services.records = [record(n) for n in range(1, 151)]
    services.annotations = {1: document(1)}
    services.faults = {"biocjson": [RATE_LIMITED, (200, '{"PubTator3": [')]}
    built = fetch("study", out, concepts="pubtator")
    corpus = built.read()
    assert corpus.relations.select("source", "target", "paper", "relation").rows() == [
        ("MESH:D008687", "Gene:3569", "1", "negative_correlation")
    ]
    assert set(corpus.concepts["name"]) == {"Fatigue", "Metformin", "IL6"}
    assert set(corpus.papers["title"]) == {"A made-up study."}
    assert corpus.links_from == "mentions"
    assert built.dropped["papers that PubTator3 does not have"] == 149
    services.annotations[2] = document(2)
    assert fetch("study", out).read().relations["paper"].to_list() == ["1", "2"]


def test_the_key_is_written_nowhere(services, record, monkeypatch, out, caplog, contents):
    monkeypatch.setenv("NCBI_API_KEY", services.key)
    caplog.set_level(logging.DEBUG)
    services.records = [record(n) for n in range(1, 202)]
    quoting = (429, json.dumps({"error": "API rate limit exceeded", "api-key": services.key}))
    services.faults = {"efetch": [None, *[quoting] * 6]}
    with pytest.raises(ServiceError) as failure:
        fetch("study", out)
    written = contents(out)
    fetch("study", out)
    texts = [caplog.text, *traceback.format_exception(failure.value), str(written | contents(out))]
    assert not any(services.key in text for text in texts)


def test_a_bad_key_is_refused_at_once(services, monkeypatch, command, out):
    monkeypatch.setenv("NCBI_API_KEY", "mistyped")
    finished = command("corpus", "fetch", "study", "--out", out)
    assert "Check NCBI_API_KEY" in finished.err
    assert "mistyped" not in finished.err
    assert len(services.requests) == 1


def test_a_new_query_refreshes_the_records_already_held(services, record, write_xml, out):
    import_files(write_xml("old.xml", [record(1)]), out)
    services.records = [record(1, kind="Retracted Publication"), record(2)]
    assert fetch("study", out).counts["retracted papers"] == 1


def test_an_imported_corpus_brings_its_queries(services, record, out, tmp_path):
    services.records = [record(1)]
    fetch("study", out)
    import_files(out, tmp_path / "copy")
    services.records.append(record(2))
    fetch("study", tmp_path / "copy")
    assert services.downloaded == [1, 2]
