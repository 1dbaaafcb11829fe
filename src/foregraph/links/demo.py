"""A simulated literature, for the demo, the tests and the benchmarks. No paper in it is real."""

import numpy as np
import polars as pl

from foregraph.corpus.corpus import Corpus

# field: its diseases | drugs | genes | processes
_FIELDS = {
    "metabolic": "Type 2 diabetes, Obesity, Fatty liver, Gout, Dyslipidaemia | Metformin, Semaglutide, Empagliflozin, Allopurinol, Pioglitazone | AMPK, PPARG, GLP1R, LEP, FGF21 | Insulin resistance, Lipolysis, Glycolysis, Appetite, Ketosis",
    "cardiac": "Heart failure, Hypertension, Atrial fibrillation, Atherosclerosis, Myocarditis | Atorvastatin, Losartan, Apixaban, Bisoprolol, Colchicine | ACE2, PCSK9, NPPB, NOS3, APOB | Thrombosis, Vasodilation, Cardiac remodelling, Coagulation, Arterial stiffness",
    "renal": "Kidney disease, Nephritis, Kidney stones, Anaemia, Hyperkalaemia | Finerenone, Furosemide, Tolvaptan, Roxadustat, Spironolactone | UMOD, APOL1, EPO, REN, Klotho | Proteinuria, Filtration, Sodium balance, Hypoxia, Calcification",
    "lung": "Asthma, Emphysema, Lung fibrosis, Sleep apnoea, Bronchiectasis | Budesonide, Nintedanib, Dupilumab, Montelukast, Salbutamol | IL13, TGFB1, CFTR, MUC5B, TSLP | Airway remodelling, Mucus clearance, Eosinophilia, Fibrosis, Gas exchange",
    "infectious": "Influenza, Sepsis, Tuberculosis, Malaria, Hepatitis C | Oseltamivir, Rifampicin, Artemisinin, Doxycycline, Sofosbuvir | TLR4, IFNG, STING1, NLRP3, CCR5 | Viral entry, Phagocytosis, Drug resistance, Fever, Biofilm",
    "immune": "Rheumatoid arthritis, Lupus, Psoriasis, Vasculitis, Eczema | Methotrexate, Baricitinib, Adalimumab, Rituximab, Tocilizumab | TNF, IL6, JAK1, IL17A, FOXP3 | Autoimmunity, Inflammation, Complement, Immune tolerance, Cytokine release",
    "gut": "Crohn disease, Ulcerative colitis, Coeliac disease, Cirrhosis, Pancreatitis | Mesalazine, Vedolizumab, Rifaximin, Omeprazole, Ursodiol | NOD2, FXR, MUC2, IL23R, PNPLA3 | Gut microbiome, Gut barrier, Bile acids, Motility, Absorption",
    "cancer": "Breast cancer, Melanoma, Colon cancer, Leukaemia, Glioma | Pembrolizumab, Tamoxifen, Imatinib, Olaparib, Cisplatin | TP53, KRAS, BRCA1, EGFR, MYC | Metastasis, Angiogenesis, Apoptosis, DNA repair, Ferroptosis",
    "ageing": "Frailty, Osteoporosis, Sarcopenia, Osteoarthritis, Cataract | Rapamycin, Denosumab, Dasatinib, Vitamin D, Alendronate | MTOR, SIRT1, TERT, FOXO3, SOST | Senescence, Autophagy, Oxidative stress, Bone turnover, Mitophagy",
    "brain": "Alzheimer disease, Parkinson disease, Epilepsy, Migraine, Stroke | Levodopa, Donepezil, Lamotrigine, Lecanemab, Sumatriptan | APOE, SNCA, MAPT, TREM2, LRRK2 | Microglia, Protein aggregation, Myelination, Memory, Synapse loss",
    "mental": "Depression, Schizophrenia, Insomnia, Anxiety, Addiction | Ketamine, Lithium, Sertraline, Clozapine, Melatonin | BDNF, DRD2, SLC6A4, CLOCK, COMT | Neuroplasticity, Circadian rhythm, Reward, Stress response, Sleep",
    "hormonal": "Hypothyroidism, Infertility, Endometriosis, Acromegaly, Pre-eclampsia | Levothyroxine, Letrozole, Octreotide, Oestradiol, Hydrocortisone | ESR1, TSHR, IGF1, AMH, KISS1 | Ovulation, Puberty, Menopause, Thermogenesis, Lactation",
}  # fmt: skip
_TYPES = ("Disease", "Drug", "Gene", "Process")
_GENERIC = {"Humans": 0.8, "Female": 0.4, "Male": 0.4}  # with the share of papers tagged


def _vocabulary(size: int, rng: np.random.Generator) -> pl.DataFrame:
    """Concepts in the order of their places on a ring of fields; past 240, names are numbered."""
    named = [
        (name, kind, field)
        for field, groups in _FIELDS.items()
        for kind, names in zip(_TYPES, groups.split(" | "), strict=True)
        for name in names.split(", ")
    ]
    rows = []
    for number in rng.permutation(max(size, len(named)))[:size]:
        name, kind, field = named[number % len(named)]
        copy = number // len(named)
        rows.append((f"SIM:{number}", f"{name} {copy + 1}" if copy else name, kind, field))
    frame = pl.DataFrame(rows, ["id", "name", "type", "field"], orient="row")
    return frame.sort(pl.col("field").cast(pl.Enum(list(_FIELDS))), maintain_order=True)


def simulate_literature(
    *, papers: int = 3000, concepts: int = 240, concepts_a_paper: float = 4.0, citations_a_paper: int = 2,
    years: tuple[int, int] = (2014, 2024), seed: int = 0,
) -> Corpus:  # fmt: skip
    """Papers that draw their concepts from nearby places on a ring of research fields.

    Output grows by the year, concepts rise and fall in popularity, and each field increasingly
    borrows from one distant field. So both closeness and trend say which links come next.
    """
    rng = np.random.default_rng(seed)
    vocabulary, span = _vocabulary(concepts, rng), years[1] - years[0] + 1
    growth = np.exp(0.06 * np.arange(12 * span) / 12)
    month = np.sort(rng.choice(len(growth), papers, p=growth / growth.sum()))
    place = rng.random(papers)
    paper = np.repeat(np.arange(papers), 2 + rng.poisson(max(concepts_a_paper - 2, 0), papers))
    progress = month[paper] / len(growth)
    detour = rng.random(len(_FIELDS))[(place[paper] * len(_FIELDS)).astype(int)]
    borrowed = rng.random(len(paper)) < 0.25 * progress
    aim = (place[paper] + borrowed * detour + rng.laplace(0, 0.03, len(paper))) % 1
    fame, trend = rng.normal(0, 0.9, concepts), rng.normal(0, 1.5, concepts)
    concept = np.empty(len(paper), int)
    for year in range(span):
        popularity = np.exp(fame + trend * (year / span - 0.5))
        rows = np.flatnonzero(month[paper] // 12 == year)
        # Each mention takes a concept near its aim, in proportion to popularity (Gumbel's trick).
        near = (
            aim[rows, None] * concepts + rng.normal(0, 2 + concepts / 400, (len(rows), 8))
        ).astype(int) % concepts
        concept[rows] = near[
            np.arange(len(rows)),
            (np.log(popularity[near]) + rng.gumbel(size=near.shape)).argmax(axis=1),
        ]
    ids = pl.Series([f"sim-{number + 1}" for number in range(papers)])
    mentions = (
        vocabulary[concept]
        .with_columns(paper=ids.gather(paper))
        .unique(["paper", "id"], maintain_order=True)
    )
    name = pl.col("name")
    texts = mentions.group_by("paper", maintain_order=True).agg(
        title=pl.format(
            "{}: a simulated {} study", name.head(3).str.join(", "), pl.col("field").first()
        ),
        abstract=pl.format("Simulated findings on {}.", name.str.join(", ")),
    )
    dates = pl.Series([f"{years[0] + m // 12}-{m % 12 + 1:02}" for m in month])
    tags = [
        pl.DataFrame({"paper": ids.filter(rng.random(papers) < share), "concept": tag})
        for tag, share in _GENERIC.items()
    ]
    by_place = np.argsort(place)
    one = np.repeat(np.arange(papers), citations_a_paper)
    ends = by_place[one], by_place[(one + rng.integers(1, 30, len(one))) % papers]
    cited = pl.DataFrame(
        {"source": ids.gather(np.maximum(*ends)), "target": ids.gather(np.minimum(*ends))}
    )
    listed = pl.concat(
        [vocabulary.drop("field"), pl.DataFrame({"id": list(_GENERIC), "name": list(_GENERIC)})],
        how="diagonal",
    )
    mentioned = pl.concat([mentions.select("paper", concept="id"), *tags])
    return Corpus.from_tables(
        papers=texts.rename({"paper": "id"}).with_columns(date=dates),
        mentions=mentioned,
        concepts=listed.filter(pl.col("id").is_in(mentioned["concept"].implode())),
        citations=cited.unique(maintain_order=True).filter(pl.col("source") != pl.col("target")),
    )
