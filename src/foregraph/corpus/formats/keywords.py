"""Lists of keywords as databases and people write them, and which spellings are one keyword."""

import re
from itertools import groupby
from operator import itemgetter

import polars as pl

from foregraph.corpus.formats.identifiers import MARKUP, joined, unescaped

# A separator inside brackets belongs to the keyword, as in t(9;22). So does a comma in 2,4-D.
_BETWEEN_MARKS = r"(?:\([^()|\n]*\)|[^;|\n])+"
_BETWEEN_COMMAS = r"(?:\([^()]*\)|\d(?:,\d)+|\bN,N|[^,])+"
_COMMAS_OF_ANY_LIST = 3  # a library gathers records from sources that separate differently
_PYTHON_LIST = r"""^\[\s*['"].*['"]\s*\]$|^\[\]$"""
# NLM's qualifiers, which follow a heading after a slash. HIV/AIDS and I/O have none.
_QUALIFIERS = """abnormalities; administration & dosage; adverse effects; agonists; analogs &
    derivatives; analysis; anatomy & histology; antagonists & inhibitors; biosynthesis; blood; blood
    supply; cerebrospinal fluid; chemical synthesis; chemically induced; chemistry; classification;
    complications; congenital; cytology; deficiency; diagnosis; diagnostic imaging; diagnostic use;
    diet therapy; drug effects; drug therapy; economics; education; embryology; enzymology;
    epidemiology; ethics; ethnology; etiology; genetics; growth & development; history; immunology;
    injuries; innervation; instrumentation; isolation & purification; legislation & jurisprudence;
    metabolism; methods; microbiology; mortality; nursing; organization & administration;
    parasitology; pathogenicity; pathology; pharmacokinetics; pharmacology; physiology;
    physiopathology; poisoning; prevention & control; psychology; radiation effects; radiography;
    radiotherapy; rehabilitation; secondary; secretion; standards; statistics & numerical data;
    supply & distribution; surgery; therapeutic use; therapy; toxicity; transmission;
    transplantation; trends; ultrasonography; ultrastructure; urine; utilization; veterinary;
    virology"""
_QUALIFIER = " ".join(_QUALIFIERS.split()).replace("; ", "|")
# Ovid closes a heading with a slash, or writes "/dt [Drug Therapy]".
_QUALIFIED = rf"\s*/\s*(\*.*|[a-z]{{2}}\b.*\[.*|({_QUALIFIER})\s*(/.*)?)?$"
_WORD = re.compile(r"[^\W_]+")
_SYMBOL_LETTERS = 5  # a longer word's capitals never tell it from another: MicroRNA, microRNA
_SHORT_WORDS = """age air and art bee cat cow dog ear egg eye fat fly for gas gut hip ice job law
    leg map men oil pig rat sea set sex sun tax tea the use war web"""
_PLURALS = {
    **{"children": "child", "women": "woman", "men": "man", "mice": "mouse", "teeth": "tooth"},
    **{"bacteria": "bacterium", "criteria": "criterion", "spectra": "spectrum", "fungi": "fungus"},
    **{"nuclei": "nucleus", "stimuli": "stimulus", "larvae": "larva", "phenomena": "phenomenon"},
    **{"indices": "index", "matrices": "matrix", "vertices": "vertex", "vortices": "vortex"},
    **{"biases": "bias", "gases": "gas", "lenses": "lens", "leaves": "leaf"},
    **{"metastases": "metastasis", "diagnoses": "diagnosis", "psychoses": "psychosis"},
}
# Common acronyms that are no word and no gene, and that databases and authors write in any case
_IN_ANY_CASE = (
    r"(?i)^(covid|[cr]?dna|(m|mi|si)?rna|hiv|hpv|ptsd|adhd|copd|f?mri|eeg|ecg|pcr|mrsa)[ \d]*$"
)
_NOT_PLURAL = ["aids", "news", "means", "goods", "arms", "rights", "species"]


def keyword_lists(
    fields: pl.DataFrame, text: pl.Series, *, min_commas: int | None, capitals: tuple[str, ...] = ()
) -> pl.Series:
    """Each record's keywords from all its fields, as one cell.

    Args:
        text: each record's title and abstract.
        min_commas: how many commas make a cell a list, in a field that mostly uses them. None for
            a database that never separates with commas.
        capitals: the fields that their database writes in capitals.
    """
    rows = pl.int_range(len(text), dtype=pl.UInt32, eager=True).to_frame("row")
    found = [rows.clear().with_columns(keyword=pl.lit("", pl.String), is_shouted=False)]
    for field in fields:
        keyword = pl.col("keyword")
        items = _split(field, min_commas)
        distinct = items.select(keyword.unique()).with_columns(clean=_cleaned(keyword))
        items = items.with_columns(keyword.replace(*distinct))
        in_capitals = ~keyword.str.contains(r"\p{Ll}")
        is_habit = (in_capitals & keyword.str.contains(r"\p{Lu}{7}")).any().over("row")
        items = items.filter(keyword.str.contains(r"\p{L}"), ~keyword.is_in(["N/A", "n/a", "nan"]))
        found.append(
            items.with_columns(is_shouted=in_capitals & (is_habit | (field.name in capitals)))
        )
    keywords = _recased(pl.concat(found), text).group_by("row").agg("keyword")
    listed = rows.join(keywords, on="row", how="left", maintain_order="left")
    return listed.select(source_keywords=joined(pl.col("keyword"))).to_series()


def _split(cells: pl.Series, min_commas: int | None) -> pl.DataFrame:
    """A `row` and `keyword` for each item of each cell."""
    cell = pl.col("keyword")
    quoted = cell.str.extract_all(r"""'[^']*'|"[^"]*\"""").list.join(";")  # a frame's list
    frame = unescaped(cells).to_frame("keyword").with_row_index("row").drop_nulls()
    is_split = cell.str.contains(_PYTHON_LIST)
    frame = frame.with_columns(
        keyword=pl.when(is_split).then(quoted).otherwise(cell), is_split=is_split
    )
    items = cell.str.extract_all(_BETWEEN_MARKS)
    if min_commas is not None:
        # Beside lists with semicolons, a lone "Diabetes Mellitus, Type 2" is one keyword.
        by_commas = cell.str.extract_all(_BETWEEN_COMMAS)
        is_marked = pl.col("is_split") | (items.list.len() > 1)
        commas = pl.when(is_marked).then(0).otherwise(by_commas.list.len().cast(int) - 1)
        is_usual = (commas >= min_commas).sum() > is_marked.sum()
        is_list = commas >= pl.when(is_usual).then(min_commas).otherwise(_COMMAS_OF_ANY_LIST)
        items = pl.when(is_list).then(by_commas).otherwise(items)
    return frame.select("row", keyword=items).explode("keyword").drop_nulls()


def _cleaned(keyword: pl.Expr) -> pl.Expr:
    """Without markup, a label, a closing full stop, or MEDLINE's stars and qualifiers."""
    return (
        keyword.str.normalize("NFC")
        .str.replace_all(MARKUP, "")
        .str.replace_all(r"[\s|]+", " ")
        .str.replace(r"(?i)^\s*(key ?words?|index terms)\s*[:—]", "")
        .str.replace(_QUALIFIED, "")
        .str.strip_chars(' *,;"“”')
        .str.replace(r"^'(.*)'$", "$1")
        .str.replace(r"^([^.]*)\.$", "$1")
    )


def _recased(keywords: pl.DataFrame, texts: pl.Series) -> pl.DataFrame:
    """Undo what a database did to capitals (RISK, Ptsd), going by the paper's own text."""
    may_be_acronym = pl.col("keyword").str.contains(r"^\p{L}{2,5}s?(-\d+)?$")
    is_open = pl.col("is_shouted") | may_be_acronym
    doubtful = keywords.filter(is_open).sort("row")
    mended: list[str] = []
    for row, group in groupby(doubtful.iter_rows(), key=itemgetter(0)):
        usage = _Usage(texts[row] or "")
        for _, keyword, is_shouted in group:
            mended.append(_WORD.sub(usage.unshouted if is_shouted else usage.as_acronym, keyword))
    settled = doubtful.with_columns(keyword=pl.Series(mended, dtype=pl.String))
    return pl.concat([keywords.filter(~is_open), settled])


def _has_inner_capital(word: str) -> bool:
    return word[1:] != word[1:].lower()


class _Usage:
    """How a paper's title and abstract write their words."""

    def __init__(self, text: str) -> None:
        self._text = "" if text.isupper() else text
        self._lower = self._text.replace("İ", "I").lower()  # whose own lower case is two letters

    def _spellings(self, lower: str) -> tuple[set[str], str | None, bool]:
        """The words that begin with one, its spelling as an acronym, and whether it is ordinary."""
        words, at = set(), -1
        while (at := self._lower.find(lower, at + 1)) >= 0:
            if not self._text[at - 1 : at].isalnum() and (word := _WORD.match(self._text, at)):
                words.add(word[0])
        acronyms = (word for word in words if word.lower() == lower and _has_inner_capital(word))
        is_ordinary = not words.isdisjoint((lower, lower + "s", lower.capitalize()))
        return words, max(acronyms, default=None), is_ordinary

    def as_acronym(self, found: re.Match[str]) -> str:
        """PTSD for Ptsd and fMRI for FMRI, if the text has only those. cAMP is left as it is."""
        word = found[0]
        words, acronym, is_ordinary = self._spellings(word.lower())
        if acronym is None or word in words or is_ordinary:
            return word
        is_deliberate = _has_inner_capital(word) and not word.isupper()
        return word if is_deliberate and word[1:] != acronym[1:] else acronym

    def unshouted(self, found: re.Match[str]) -> str:
        """A word that the text lacks keeps its capitals unless it looks like an ordinary one."""
        word = found[0]
        lower = word.lower()
        _, acronym, is_ordinary = self._spellings(lower)
        if acronym or not word.isalpha():
            return acronym or word
        has_vowel = not set("aeiouy").isdisjoint(lower)
        is_spoken = has_vowel if len(word) > 3 else lower in _SHORT_WORDS.split()
        return lower if is_spoken or is_ordinary else word


def without_acronym(keyword: str) -> str:
    """The long form in "analytic hierarchy process (AHP)". "Iron (III)" stays as it is."""
    found = re.fullmatch(r"(.+?) ?\((?![IVX]+\))([\w-]{2,10}?)s?\)", keyword)
    if found is None or not _has_inner_capital(found[2]):
        return keyword
    letters = (re.escape(letter) for letter in found[2] if letter.isalpha())
    return found[1] if re.match(".*?".join(letters), found[1], re.IGNORECASE) else keyword


def keyword_key(keyword: pl.Expr) -> pl.Expr:
    """What is left of a keyword without its case, plurals, accents, hyphens and spaces.

    It depends on nothing but the spelling, so no other paper can change a keyword's concept.
    Corpora store these keys as ids. A short word with a capital after its first letter is a symbol
    or an acronym, and keeps its case: AIDS, BRCA1 and cAMP are not aids, Brca1 and camp.
    """
    spaced = (
        keyword.str.normalize("NFKD")
        .str.replace_all(r"[\u0300-\u036f]|\b['’]\b", "")
        .str.replace_all(r"(\d)[-‐‑–](\d)", "$1~$2")  # 1-2 is not 12
        .str.replace_all(r"\b[-‐‑–_]+\b|[\s_]+", " ")
        .str.replace(r"(\p{Lu}[\p{Lu}\d])s$", "$1")
    )
    letters = spaced.str.count_matches(r"\p{L}")
    is_symbol = (
        letters.is_between(2, _SYMBOL_LETTERS)
        & spaced.str.contains(r".\p{Lu}")
        & ~spaced.str.contains(r"\p{L} \p{L}")
        & ~spaced.str.contains(_IN_ANY_CASE)
    )
    lower = spaced.str.to_lowercase()
    singular = (
        lower.str.split(" ")
        .list.eval(pl.element().replace(_PLURALS))
        .list.join(" ")
        .str.replace_all(r"(ly|the)ses\b", "${1}sis")
        .str.replace_all(r"(\w\w[^\Wsui]|menu|taxi)s\b", "$1")
        # Both numbers lose what only one may have: virus(es), headache(s), calorie(s), stud(ies)
        .str.replace_all(r"(\w\w(?:ss|us|x|ch|sh|o))e\b", "$1")
        .str.replace_all(r"(\w\w)ie\b", "${1}y")
    )
    kept = pl.when(is_symbol).then(spaced).when(lower.is_in(_NOT_PLURAL)).then(lower)
    # A last letter stays apart: cyclin E is not cycline.
    key = kept.otherwise(singular).str.replace(r"([a-z]) ([a-z])$", "${1}_$2")
    return key.str.replace_all(" ", "", literal=True)
