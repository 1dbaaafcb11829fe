"""The tagging figures of docs/vocabulary.md. The argument is MeSH's file, or "mesh".

The last papers of each corpus lose their headings and are tagged; NLM's headings are the truth.
"""

import sys
import tempfile
from dataclasses import replace

import polars as pl
from harness import public_data

from foregraph import corpus

# The first date of the papers that are held out
HELD_OUT = {"drug-reviews": "2003", "medline-1970s": "1979"}
CHECK_TAGS = """Humans; Animals; Male; Female; Pregnancy; Infant; Infant, Newborn; Child; Child,
    Preschool; Adolescent; Young Adult; Adult; Middle Aged; Aged; Aged, 80 and over; Mice; Rats"""


def tags(papers, **settings):
    with tempfile.TemporaryDirectory() as folder:
        source = corpus.write_corpus(papers, f"{folder}/source")
        built = corpus.import_files(source, f"{folder}/tagged", **settings)
        return built.read().mentions.filter(origin="tagged")


def scores(found, truth):
    right = len(found.join(truth, on=["paper", "concept"]))
    return f"precision {right / len(found):.2f}, recall {right / len(truth):.2f}"


def measure(name, mesh):
    with tempfile.TemporaryDirectory() as folder:
        source = public_data("links", name)
        whole = corpus.import_files(source, folder, vocabulary=mesh, tag=False).read()
    whole = corpus.Corpus(whole.papers.drop_nulls("abstract"), whole.mentions, whole.concepts)
    later = whole.papers.filter(pl.col("date") >= HELD_OUT[name])
    is_later = pl.col("paper").is_in(later["id"].implode())
    truth = whole.mentions.filter(is_later)
    names = [" ".join(tag.split()) for tag in CHECK_TAGS.split(";")]
    check_tags = whole.concepts.filter(pl.col("name").is_in(names))["id"]
    is_topic = ~pl.col("concept").is_in(check_tags.implode())
    earlier = replace(whole, mentions=whole.mentions.filter(~is_later))
    print(f"{name}: {truth['paper'].n_unique():,} papers held out")
    for label, found in {
        "MeSH": tags(earlier, vocabulary=mesh),
        "the corpus's own names": tags(earlier),
        "MeSH, with no indexed paper": tags(corpus.Corpus(later), vocabulary=mesh),
    }.items():
        found = found.join(truth, on="paper", how="semi")
        topics = scores(found.filter(is_topic), truth.filter(is_topic))
        print(f"  {label}: {scores(found, truth)}; without check tags, {topics}", flush=True)


if __name__ == "__main__":
    for name in HELD_OUT:
        measure(name, sys.argv[1])
