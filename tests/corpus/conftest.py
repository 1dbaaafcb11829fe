"""Made-up PubMed records, and a server on 127.0.0.1 that stands in for the services."""

import json
import os
import re
import threading
from dataclasses import dataclass, field
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit
from xml.sax.saxutils import escape

import pytest

from foregraph.corpus.services import service

HEADINGS = {
    "Fatigue": "D005221",
    "Metformin": "D008687",
    "Obesity": "D009765",
    "Humans": "D006801",
    "Diabetes Mellitus, Type 2": "D003924",
}


def _day(text):
    tags = zip(["Year", "Month", "Day"], str(text).split("-"), strict=False)
    return "".join(f"<{tag}>{part}</{tag}>" for tag, part in tags)


@dataclass
class Record:
    pmid: int
    headings: tuple = ("Fatigue", "Metformin")
    title: str = "A made-up study."
    abstract: str = ""
    issue: str = "2021-03"
    entered: date = date(2021, 4, 2)
    revised: date = date(2021, 5, 1)
    references: tuple = ()
    kind: str = "Journal Article"
    doi: str = ""

    @property
    def xml(self):
        headings = "".join(
            f'<MeshHeading><DescriptorName UI="{HEADINGS[name]}">{name}</DescriptorName>'
            '<QualifierName UI="Q000188">drug therapy</QualifierName></MeshHeading>'
            for name in self.headings
        )
        references = "".join(
            f'<Reference><ArticleIdList><ArticleId IdType="pubmed">{pmid}</ArticleId>'
            "</ArticleIdList></Reference>"
            for pmid in self.references
        )
        abstract = f"<Abstract><AbstractText>{escape(self.abstract)}</AbstractText></Abstract>"
        return f"""<PubmedArticle><MedlineCitation><PMID Version="1">{self.pmid}</PMID>
<DateRevised>{_day(self.revised)}</DateRevised><Article>
<Journal><JournalIssue><PubDate>{_day(self.issue)}</PubDate></JournalIssue></Journal>
<ArticleTitle>{escape(self.title)}</ArticleTitle>{abstract if self.abstract else ""}
<PublicationTypeList><PublicationType>{self.kind}</PublicationType></PublicationTypeList>
</Article><MeshHeadingList>{headings}</MeshHeadingList></MedlineCitation><PubmedData><History>
<PubMedPubDate PubStatus="entrez">{_day(self.entered)}</PubMedPubDate></History>
<ArticleIdList><ArticleId IdType="doi">{self.doi}</ArticleId></ArticleIdList>
<ReferenceList>{references}</ReferenceList></PubmedData></PubmedArticle>
"""


def article_set(records, deleted=()):
    body = "".join(getattr(record, "xml", record) for record in records)
    if deleted:
        body += f"<DeleteCitation>{''.join(f'<PMID>{p}</PMID>' for p in deleted)}</DeleteCitation>"
    return f'<?xml version="1.0"?>\n<PubmedArticleSet>\n{body}</PubmedArticleSet>\n'


@pytest.fixture
def record():
    return Record


@pytest.fixture
def write(tmp_path):
    """Write a file of text or bytes."""

    def write_file(name, content):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write_file


@pytest.fixture
def write_xml(write):
    return lambda name, records, deleted=(): write(name, article_set(records, deleted))


def _terms(name, synonyms):
    terms = "".join(f"<Term><String>{term}</String></Term>" for term in (name, *synonyms))
    return f"<ConceptList><Concept><TermList>{terms}</TermList></Concept></ConceptList>"


def _referring(tag, key):
    other = f"<DescriptorUI>{key}</DescriptorUI><DescriptorName><String>X</String></DescriptorName>"
    inner = f"<DescriptorReferredTo>{other}</DescriptorReferredTo>"
    return f"<{tag}List><{tag}>{inner}</{tag}></{tag}List>" if key else ""


def _descriptor(key, name, numbers, *synonyms, action=None):
    tree = "".join(f"<TreeNumber>{number}</TreeNumber>" for number in numbers.split())
    return (
        f"<DescriptorRecord>{_referring('SeeRelated', 'D999999')}<DescriptorUI>{key}</DescriptorUI>"
        f"<DescriptorName><String>{name}</String></DescriptorName>"
        f"{_referring('PharmacologicalAction', action)}<TreeNumberList>{tree}</TreeNumberList>"
        f"{_terms(name, synonyms)}</DescriptorRecord>\n"
    )


@pytest.fixture(scope="session")
def mesh_xml():
    """A few of MeSH's descriptors and a supplementary concept, with shortened tree numbers."""
    descriptors = [
        _descriptor("D008659", "Metabolic Diseases", "C18.452"),
        _descriptor("D003924", "Diabetes Mellitus, Type 2", "C18.452.394.750", "NIDDM"),
        _descriptor("D009765", "Obesity", "C18.654 C23.888.144"),
        _descriptor("D005221", "Fatigue", "C23.888.369", "Lassitude"),
        _descriptor("D015673", "Fatigue Syndrome, Chronic", "C10.668"),
        _descriptor("D010146", "Pain", "C23.888.592", "Ache"),
        _descriptor("D045505", "Physiological Effects of Drugs", "D27.505.696"),
        _descriptor("D007004", "Hypoglycemic Agents", "D27.505.696.422"),
        _descriptor("D001645", "Biguanides", "D02.078.370.141"),
        _descriptor("D008687", "Metformin", "D02.078.370.141.450", "Glucophage", action="D007004"),
        _descriptor("D012380", "Role", "F01.829"),
        _descriptor("D006801", "Humans", "B01.050"),
    ]
    supplement = (
        '<SupplementalRecord SCRClass="1"><SupplementalRecordUI>C575881</SupplementalRecordUI>'
        "<SupplementalRecordName><String>imeglimin</String></SupplementalRecordName>"
        f"{_referring('HeadingMappedTo', '*D001645')}{_terms('imeglimin', ['EMD 387008'])}"
        "</SupplementalRecord>"
    )
    return {
        "desc": f"<DescriptorRecordSet>\n{''.join(descriptors)}</DescriptorRecordSet>",
        "supp": f"<SupplementalRecordSet>{supplement}</SupplementalRecordSet>",
    }


@pytest.fixture
def mesh(write, mesh_xml):
    return [write(f"{kind}.xml", text) for kind, text in mesh_xml.items()]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "corpus"


@pytest.fixture
def contents():
    """Every file under a folder, for comparing it before and after."""
    return lambda folder: {p: p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@dataclass
class Request:
    utility: str
    form: dict
    time: float


@dataclass
class Services:
    """E-utilities, PubTator3, the UMLS and MeSH, as their documents and users describe them.

    Attributes:
        faults: for each utility, what to do to its next requests: None to answer, "drop" to close
            the connection part-way, or the status and the body to send instead.
        withheld: records that a search lists and EFetch does not send.
        arriving: records that enter PubMed just after the first search.
        retired: the last release of the UMLS that has each of these concepts.
        mesh: the text of each file on the MeSH server.
    """

    url: str
    clock: "Clock"
    records: list = field(default_factory=list)
    annotations: dict = field(default_factory=dict)
    concepts: dict = field(default_factory=dict)
    faults: dict = field(default_factory=dict)
    withheld: set = field(default_factory=set)
    arriving: list = field(default_factory=list)
    retired: dict = field(default_factory=dict)
    mesh: dict = field(default_factory=dict)
    requests: list = field(default_factory=list)
    cap: int = 9_999
    key: str = "k3y-0f-th1s-t3st"

    def asked(self, utility):
        return [request for request in self.requests if request.utility == utility]

    @property
    def downloaded(self):
        return [int(pmid) for r in self.asked("efetch") for pmid in r.form["id"].split(",")]

    def esearch(self, form):
        term, found, unknown = form["term"], self.records, []
        if span := re.fullmatch(r"\((.*)\) AND (\d+):(\d+)\[uid\]", term):
            term, found = span[1], [r for r in found if int(span[2]) <= r.pmid <= int(span[3])]
        for clause in term.split(" AND "):
            phrases = re.findall(r'"([^"]*)"\[([\w:~]+)\]', clause) or [(clause, "tiab")]
            having = {r.pmid for r in self.records if any(_has(r, *p) for p in phrases)}
            if having or clause == term:
                found = [r for r in found if r.pmid in having]
            if not having:  # PubMed goes on without a phrase that it does not know
                unknown.append(phrases[0][0])
        if "datetype" in form:
            kind = {"edat": "entered", "mdat": "revised", "pdat": "issue"}[form["datetype"]]
            first, last = (form[end].replace("/", "-") for end in ("mindate", "maxdate"))
            found = [r for r in found if first <= str(getattr(r, kind)) <= last]
        start = int(form.get("retstart", 0))
        listed = found[::-1][: self.cap][start : start + int(form.get("retmax", 20))]
        ids = "".join(f"<Id>{r.pmid}</Id>" for r in listed)
        errors = "".join(f"<PhraseNotFound>{escape(text)}</PhraseNotFound>" for text in unknown)
        self.records, self.arriving = self.records + self.arriving, []
        return 200, (
            f"<eSearchResult><Count>{len(found)}</Count><IdList>{ids}</IdList>"
            f"<QueryTranslation>{escape(term)}[All Fields]</QueryTranslation>"
            f"<ErrorList>{errors}</ErrorList></eSearchResult>"
        )

    def efetch(self, form):
        ids = set(map(int, form["id"].split(","))) - self.withheld
        return 200, article_set(r for r in self.records if r.pmid in ids)

    def biocjson(self, form):
        ids = form["pmids"].split(",")
        assert len(ids) <= 100
        if documents := [self.annotations[int(p)] for p in ids if int(p) in self.annotations]:
            return 200, json.dumps({"PubTator3": documents})
        return 400, '{"detail": "Could not retrieve publications"}'

    def umls(self, form):
        is_there = form["release"] == self.retired.get(form["cui"], "current")
        if form["cui"] not in self.concepts or not is_there:
            return 404, '{"name": "NotFoundError", "status": 404}'
        name, kind = self.concepts[form["cui"]]
        result = {"name": name, "semanticTypes": [{"name": kind}] if kind else "NONE"}
        return 200, json.dumps({"result": result})

    def mesh_file(self, form):
        return (200, self.mesh[form["file"]]) if form["file"] in self.mesh else (404, "Not Found")

    def answer(self, path, form):
        utility = path.rpartition("/")[2].removesuffix(".fcgi")
        if release := re.search(r"/content/(\w+)/CUI/", path):
            utility, form = "umls", form | {"cui": utility, "release": release[1]}
        if utility.endswith(".gz"):
            utility, form = "mesh_file", {"file": utility}
        self.requests.append(Request(utility, form, self.clock.now))
        fault = self.faults[utility].pop(0) if self.faults.get(utility) else None
        if (given := form.get("api_key", form.get("apiKey", self.key))) != self.key:
            refusal = json.dumps({"error": "API key invalid", "api-key": given})
            return 401 if utility == "umls" else 400, refusal, False
        status, body = fault if isinstance(fault, tuple) else getattr(self, utility)(form)
        return status, body, fault == "drop"


def _has(record, phrase, where):
    if where.startswith("tiab"):
        return phrase.lower() in f"{record.title} {record.abstract}".lower()
    return phrase in record.headings


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        form = dict(parse_qsl(address.query or sent))
        status, text, is_dropped = self.server.services.answer(address.path, form)
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if "rate limit" in text:
            self.send_header("Retry-After", "7")
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if is_dropped else body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Clock:
    """Time for the clients, which passes at once."""

    def __init__(self):
        self.now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture(scope="session")
def _server():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def services(_server, monkeypatch):
    """Point every client at the local server. Request times are on the clients' own clock."""
    _server.services = Services(url=f"http://127.0.0.1:{_server.server_port}", clock=Clock())
    for name in ("PUBMED", "PUBTATOR", "UMLS"):
        monkeypatch.setenv(f"FOREGRAPH_{name}_URL", _server.services.url)
    for name in ("NCBI_API_KEY", "UMLS_API_KEY", "NCBI_EMAIL", "SSL_CERT_FILE"):
        monkeypatch.delenv(name, raising=False)
    # The server needs no certificates, and loading them takes longer than most requests.
    monkeypatch.setenv("SSL_CERT_DIR", os.devnull)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(service, "time", _server.services.clock)
    return _server.services
