import polars as pl
import pytest

from foregraph.corpus.formats.keywords import keyword_key, keyword_lists, without_acronym

# Each line is one concept.
SPELLINGS = """
    neural network; Neural Networks; NEURAL-NETWORKS; neural‐network
    posttraumatic stress; Post-traumatic stress
    Alzheimer's disease; Alzheimer disease; alzheimers-disease
    Sjögren syndrome; Sjogren’s Syndrome
    case study; Case studies
    virus; viruses
    headache; headaches
    meta-analysis; Meta-analyses
    mouse; Mice
    T cell; T-Cells
    COVID-19; Covid-19; covid19
    PTSD; Ptsd
    microRNA; MicroRNAs
    p53; P53
    CNN; CNNs
    IL-6; IL6; IL 6
    Il6
    BRCA1
    Brca1; brca1
    AIDS
    aids
    aid
    cAMP
    camp; Camps
    AChE
    ache
    CD4+
    CD4-
    CD4
    cyclin E; Cyclin-E
    cycline
    protein S
    protein; proteins
    grade 1-2
    grade 12
    C++
    C#
    basis
    base; bases
"""


def test_spellings_are_one_concept_only_if_they_should_be():
    groups = [line.strip().split("; ") for line in SPELLINGS.strip().splitlines()]
    frame = pl.DataFrame({"keyword": [keyword for group in groups for keyword in group]})
    found = frame.group_by(key=keyword_key(pl.col("keyword")), maintain_order=True).agg("keyword")
    assert found["keyword"].to_list() == groups


def split(*cells, text="", min_commas=1, capitals=()):
    texts = pl.Series([text] * len(cells))
    lists = keyword_lists(
        pl.DataFrame({"a": cells}), texts, min_commas=min_commas, capitals=capitals
    )
    return [cell and cell.split(" | ") for cell in lists]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("gout; t(9;22);; Diabetes, Type 2.", ["Diabetes, Type 2", "gout", "t(9;22)"]),
        ("2,4-D,gout, zinc (oral, nasal)", ["2,4-D", "gout", "zinc (oral, nasal)"]),
        ("gout|zinc\nR&amp;D", ["R&D", "gout", "zinc"]),
        ("Keywords: CO<inf>2</inf>; E. coli", ["CO2", "E. coli"]),
        (
            "*Gout/*etiology; Zinc/dt [Drug Therapy]; Sleep/; HIV/AIDS",
            ["Gout", "HIV/AIDS", "Sleep", "Zinc"],
        ),
        (
            "sex/gender; growth/development; alcohol/drug use",
            ["alcohol/drug use", "growth/development", "sex/gender"],
        ),
        (" ; - ", None),
    ],
)
def test_lists_are_split_as_they_were_meant(cell, expected):
    assert split(cell) == [expected]


def test_a_comma_is_no_separator_in_a_column_of_semicolons():
    assert split("Diabetes, Type 2", "gout; zinc")[0] == ["Diabetes, Type 2"]


def test_a_databases_capitals_give_way_to_the_papers_own():
    text = "The risk of PTSD with AIDS in rats, by fMRI."
    shouted = split("RISK; RAT; AIDS; FMRI; BRCA1; DNA; COHORT; AGE", text=text, capitals=("a",))
    assert shouted == [["AIDS", "BRCA1", "DNA", "age", "cohort", "fMRI", "rat", "risk"]]
    assert split("Ptsd; Risk; RAT", text=text) == [["PTSD", "RAT", "Risk"]]


def test_only_a_keywords_own_acronym_is_taken_off():
    assert without_acronym("convolutional networks (CNs)") == "convolutional networks"
    for keyword in ("Iron (II)", "Georgia (US)", "Mercury (metal)"):
        assert without_acronym(keyword) == keyword


def test_a_long_list_is_split_at_commas_beside_lists_with_semicolons():
    found = split("a; b", "c; d", "e, f, g, h", "Lymphoma, B-Cell, Diffuse")
    assert found[2:] == [["e", "f", "g", "h"], ["Lymphoma, B-Cell, Diffuse"]]


def test_the_items_of_a_frames_list_are_not_split_again():
    assert split("['Diabetes, Type 2']") == [["Diabetes, Type 2"]]
