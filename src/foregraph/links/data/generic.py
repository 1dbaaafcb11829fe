"""Which concepts are too vague, or too much about method, to be one end of a hypothesis."""

import numpy as np
import polars as pl

from foregraph.arrays import Bools, Ints
from foregraph.corpus.features.dated import count_until
from foregraph.corpus.formats.batch import MESH
from foregraph.links.data.history import Snapshot

# The reasons, in the order in which they are tried.
MARKED = "marked generic in the corpus"
LISTED = "check tags, study designs and vague words"
CONTEXT = "methods, people, places and other context"
BROAD = "broad headings"
FAMILIES = "chemical families"
HUBS = "linked to nearly everything"

_CHECK_TAGS = (
    "humans; animals; male; female; pregnancy; infant; infant, newborn; child; child, preschool; "
    "adolescent; young adult; adult; middle aged; aged; aged, 80 and over; mice; rats; rabbits; "
    "dogs; cats; cattle; guinea pigs; cricetinae; chick embryo; patients; men; women; age factors; "
    "sex factors; children"
)
_STUDY_DESIGNS = (
    "treatment outcome; time factors; risk factors; prospective studies; retrospective studies; "
    "follow-up studies; cohort studies; case-control studies; cross-sectional studies; "
    "longitudinal studies; cross-over studies; double-blind method; single-blind method; pilot "
    "projects; clinical trials as topic; randomized controlled trials as topic; surveys and "
    "questionnaires; analysis of variance; reproducibility of results; review; literature review; "
    "systematic review; meta-analysis; case reports; case study; clinical trial; randomized "
    "controlled trial; observational study; survey; questionnaire; follow-up; placebos"
)
# Words that a paper in any field may use.
_VAGUE_WORDS = (
    "analysis; application; approach; assessment; association; biomarkers; comparison; data; "
    "design; development; disease; effect; evaluation; experiment; factor; framework; impact; "
    "management; measurement; mechanism; method; methodology; model; outcome; performance; "
    "population; prevalence; research; result; risk; role; science; study; syndrome; system; "
    "technique; technology; theory; therapy; time; treatment; exposure; symptom"
)
_NAMES = pl.Series(f"{_CHECK_TAGS}; {_STUDY_DESIGNS}; {_VAGUE_WORDS}".split("; "))

# MeSH's branches for what is studied: anatomy, organisms, diseases, chemicals, treatments, mental
# disorders and symptoms, and biological processes.
_TOPICS = r"A|B|C|D|E0[24]|F03|F01\.145\.126|F01\.470\.132|G0[3-9]|G1[0-4]"
# The parts of those branches that say how, where or in what form a thing was studied.
_QUALIFIERS = {
    "A01": "Body Regions",
    "A11.251": "Cells, Cultured",
    "A12.207": "Body Fluids",
    "A15.145": "Blood",
    "B01.050.050": "Animal Population Groups",
    "B01.050.150.900.649": "Mammals",
    "C22.232": "Disease Models, Animal",
    "C23.550.291": "Disease Attributes",
    "D26": "Pharmaceutical Preparations",
    "E02.183": "Clinical Protocols",
    "E02.186": "Combined Modality Therapy",
    "E02.319.267": "Drug Administration Routes",
    "E02.319.283": "Drug Administration Schedule",
    "E02.319.300": "Drug Delivery Systems",
    "E02.319.307": "Drug Prescriptions",
    "E02.319.310": "Drug Therapy, Combination",
    "E02.760": "Patient Care",
    "G03.787": "Pharmacokinetics",
    "G05.297": "Gene Expression",
    "G05.380": "Genotype",
    "G05.695": "Phenotype",
    "G07.100": "Body Constitution",
    "G07.690": "Pharmacological and Toxicological Phenomena",
}
# The Human Phenotype Ontology's modes of inheritance, clinical modifiers and frequencies.
_CONTEXT_ROOTS = ["HP:0000005", "HP:0012823", "HP:0040279"]
# A drug class has only other classes below it, and none of its drugs, so few make it broad.
_MOST_NARROWER, _MOST_NARROWER_CLASSES = 60, 5
_SUBJECT_SHARE, _TITLE_SHARE = 0.2, 1 / 3
_MOST_TITLES = 50_000  # enough to tell a share
_HUB_SHARE, _HUB_TIMES_MEDIAN, _HUB_TITLE_SHARE = 1 / 3, 5, 0.01


def generic_reasons(snapshot: Snapshot) -> pl.Series:
    """For each of a snapshot's concepts, why it is generic; null if it is not."""
    return snapshot.memo.get(("generic", snapshot.day), lambda: _reasons(snapshot))


def _record_counts(snapshot: Snapshot) -> Ints:
    """How many papers, or edges, have each concept."""
    records = snapshot.corpus.records
    members = records.concepts.indices[: records.concepts.indptr[_known(snapshot)]]
    return np.bincount(members, minlength=snapshot.size)


def subjects(snapshot: Snapshot) -> Bools:
    """What the corpus is about: the concepts in a fifth of its records."""
    return _record_counts(snapshot) >= _SUBJECT_SHARE * _known(snapshot)


def _known(snapshot: Snapshot) -> int:
    return count_until(snapshot.corpus.records.day, snapshot.day)


def _reasons(snapshot: Snapshot) -> pl.Series:
    frame, is_subject = snapshot.corpus.concepts[: snapshot.size], subjects(snapshot)
    narrower = snapshot.corpus.vocabulary.narrower
    below = pl.col("vocabulary_id").replace_strict(narrower["id"], narrower["count"], default=0)
    in_hierarchy = _has_place(".") | (pl.col("ancestors").list.len() > 0)
    listed = _listed(snapshot, frame["name"], is_subject)
    reason = (
        pl.when("generic").then(pl.lit(MARKED))
        .when(pl.Series(listed)).then(pl.lit(LISTED))
        .when(pl.Series(is_subject)).then(None)
        .when(_is_context()).then(pl.lit(CONTEXT))
        .when(_is_broad(below, snapshot.corpus.vocabulary.has_mesh)).then(pl.lit(BROAD))
        .when(_is_family(below)).then(pl.lit(FAMILIES))
        .when(~in_hierarchy & pl.Series(_hubs(snapshot, listed))).then(pl.lit(HUBS))
    )  # fmt: skip
    return frame.select(reason=reason).to_series()


def _singular(names: pl.Series) -> pl.Series:
    lower = names.str.to_lowercase().str.replace_all("-", " ")
    return lower.str.replace("ies$", "y").str.strip_suffix("s")


def _in_titles(snapshot: Snapshot, among: Bools, share: float) -> Bools:
    """Those of some concepts whose name is in this share of the titles."""
    corpus, found = snapshot.corpus, np.zeros_like(among)
    titles = corpus.papers["title"][: count_until(corpus.paper_day, snapshot.day)]
    titles = titles.gather_every(1 + len(titles) // _MOST_TITLES).drop_nulls()
    for concept in np.flatnonzero(among).tolist():
        name = pl.escape_regex(corpus.concepts["name"][concept])
        found[concept] = titles.str.contains(rf"(?i)\b{name}s?\b").sum() > share * len(titles)
    return found


def _listed(snapshot: Snapshot, names: pl.Series, is_subject: Bools) -> Bools:
    """A check tag is the subject all the same if the titles say so, as in a corpus on pregnancy."""
    # A short name in capitals is a gene, such as CAT or MEN.
    is_symbol = names.str.contains(r"^[A-Z]{1,4}$")
    listed: Bools = (_singular(names).is_in(_singular(_NAMES).implode()) & ~is_symbol).to_numpy()
    return listed & ~_in_titles(snapshot, listed & is_subject, _TITLE_SHARE)


def _has_place(branches: str, but: str = "$^") -> pl.Expr:
    """Whether a tree number starts with one pattern and not with the other."""
    number = pl.element()
    fits = number.str.contains(f"^({branches})") & ~number.str.contains(f"^({but})")
    return pl.col("tree_numbers").list.eval(fits).list.any()


def _is_context() -> pl.Expr:
    """One place among the topics is enough, but not for a process or operation used to measure."""
    qualifiers = "|".join(map(pl.escape_regex, _QUALIFIERS))
    is_measure = _has_place("E05") & ~_has_place(_TOPICS, but=f"G|E04|{qualifiers}")
    in_mesh = _has_place(".") & (~_has_place(_TOPICS, but=qualifiers) | is_measure)
    line = pl.concat_list("vocabulary_id", "ancestors")
    return in_mesh | line.list.eval(pl.element().is_in(_CONTEXT_ROOTS)).list.any()


def _is_broad(below: pl.Expr, has_mesh: bool) -> pl.Expr:
    """A heading with many below it, or one that opens a branch of MeSH."""
    is_descriptor = pl.col("vocabulary_id").str.starts_with(f"{MESH}D") & has_mesh
    most = pl.when(_has_place("D27")).then(_MOST_NARROWER_CLASSES).otherwise(_MOST_NARROWER)
    return (below > most) | (is_descriptor & ~_has_place(r"\w+\."))


def _is_family(below: pl.Expr) -> pl.Expr:
    """Indexers give Pyrazoles or Sulfones to any drug of that structure that has no heading."""
    by_structure = _has_place("D0[1-4]") & ~_has_place("D06|D2")
    return by_structure & (below > 0) & pl.col("name").str.contains(r"^[^,]*s(,|$)")


def _hubs(snapshot: Snapshot, listed: Bools) -> Bools:
    """Where no vocabulary says, a concept that goes with anything and titles ignore is a tag."""
    degree = snapshot.degree
    median = float(np.median(degree[degree > 0]))
    # In a small, dense graph everything is widespread and nothing stands out.
    least = max(_HUB_SHARE * snapshot.size, _HUB_TIMES_MEDIAN * median)
    hubs: Bools = degree > least
    if len(snapshot.corpus.papers):  # the commonest concept is the subject, whatever its share
        hubs[np.argmax(_record_counts(snapshot) * ~listed)] = False
    return hubs & ~_in_titles(snapshot, hubs, _HUB_TITLE_SHARE)
