"""`nodes rank`: its mathematics, its honesty, and the files that biologists bring."""

import gzip
import zipfile
from itertools import combinations

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.metrics import average_precision_score, roc_auc_score

from foregraph import InputError, TableOptions, nodes
from foregraph.graph.adjacency import symmetric_adjacency
from foregraph.nodes.data.network import read_network
from foregraph.nodes.data.seeds import read_seeds
from foregraph.nodes.evaluation.candidates import degree_bins, held_out_scores, p_values
from foregraph.nodes.models.diffusion import Diffusion, Graphs, tune

SIZE = 300
GENES = [f"G{number}" for number in range(SIZE)]


@pytest.fixture(scope="module")
def modules():
    """Six modules of 50, by the remainder of a node's number; the first nodes are hubs."""
    rng = np.random.default_rng(0)
    source, target = rng.integers(0, SIZE, 1500), (SIZE * rng.random(1500) ** 3).astype(int)
    target = (target + (rng.random(1500) < 0.7) * (source - target) % 6) % SIZE
    return symmetric_adjacency(source, target, SIZE)


@pytest.fixture(scope="module")
def edges(modules):
    ends = sp.triu(modules).nonzero()
    return pl.DataFrame({"source": np.take(GENES, ends[0]), "target": np.take(GENES, ends[1])})


def test_scores_match_the_dense_formula(modules):
    weighted = modules.multiply(np.add.outer(np.arange(SIZE), np.arange(SIZE)) / 600).tocsr()
    seeds, cubed = np.array([6, 12, 18, 25]), weighted.toarray() ** 3
    degree = np.where(cubed.any(axis=1), cubed.sum(axis=1), 1)
    kernel = 0.2 * np.linalg.inv(np.eye(SIZE) - 0.8 * cubed / np.sqrt(np.outer(degree, degree)))
    support = kernel[np.ix_(seeds, seeds)].sum(axis=1) - kernel[seeds, seeds]
    expected = degree**0.25 * (kernel[:, seeds] @ np.sqrt(0.1 + support / support.mean()))
    found = Diffusion(0.8, 0.25, 3).scores(Graphs(weighted.astype(np.float32)), seeds)
    np.testing.assert_allclose(found, expected, rtol=5e-3)


def test_a_held_out_seed_has_no_part_in_its_own_ranking(modules):
    graphs, seeds = Graphs(modules), np.arange(0, 120, 6)
    tuning = tune(graphs, seeds, None, np.random.default_rng(0))
    others, hidden = np.delete(np.arange(SIZE), seeds), tuning.folds == 3
    # Some one setting, given only the other folds' seeds, must put them where they were found.
    places = [
        (scores[others, None] > scores[seeds[hidden]]).sum(axis=0).tolist()
        for alpha in (0.3, 0.6, 0.8, 0.9, 0.97)
        for power in (-0.5, -0.25, 0, 0.25, 0.5)
        for scores in [Diffusion(alpha, power).scores(graphs, seeds[~hidden])]
    ]
    assert tuning.outranked[hidden].tolist() in places
    truth = np.r_[np.zeros(len(others)), np.ones(len(seeds))]
    pooled = -np.r_[np.arange(len(others)), tuning.outranked - 0.5 + 1e-3 * np.arange(len(seeds))]
    ours = held_out_scores(graphs, seeds, tuning).row(0, named=True)
    assert ours["auroc"] == pytest.approx(roc_auc_score(truth, pooled))
    assert ours["average_precision"] == pytest.approx(average_precision_score(truth, pooled))


def test_tuning_does_not_flatter_random_seeds(modules):
    graphs, rng = Graphs(modules), np.random.default_rng(1)
    draws = [tune(graphs, rng.choice(SIZE, 10, False), None, rng).outranked for _ in range(20)]
    assert 1 - np.mean(draws) / (SIZE - 10) == pytest.approx(0.5, abs=0.05)


def test_p_values_match_every_possible_set_of_seeds():
    graphs = Graphs(symmetric_adjacency(np.arange(16), (np.arange(16) + 1) % 16, 16))
    kernel = Diffusion(0.6).from_each(graphs, np.arange(16))[2]
    null = [kernel[list(pair)].sum() for pair in combinations(np.delete(np.arange(16), 2), 2)]
    exact = np.mean(np.array(null) >= 0.9999 * kernel[[1, 3]].sum())
    found = p_values(graphs, Diffusion(0.6), np.array([1, 3]), np.random.default_rng(0))
    assert (exact, found[2]) == (1 / 105, pytest.approx(exact, rel=0.5))
    assert found[10] > 0.95


def test_seeds_chosen_only_for_their_degree_make_no_hub_significant(modules):
    graphs, rng, degree = Graphs(modules), np.random.default_rng(2), modules.sum(axis=1)
    assert np.bincount(degree_bins(degree)).min() >= 10
    each = []
    for _ in range(15):
        seeds = rng.choice(SIZE, 12, replace=False, p=degree / degree.sum())
        each.append(p_values(graphs, Diffusion(0.6), seeds, rng))
        each[-1][seeds] = np.nan
    for group in (np.array(each)[:, degree > 15], np.array(each)[:, degree <= 15]):
        assert np.mean(group[~np.isnan(group)] <= 0.05) == pytest.approx(0.05, abs=0.03)


def test_the_command_ranks_several_sets(tmp_path, edges, command):
    edges.write_csv(tmp_path / "edges.csv")
    rows = [f"<b>{n % 6},G{n}" for n in range(90) if n % 6 < 2]
    (tmp_path / "seeds.csv").write_text("\n".join(["Set,ID", *rows, "<b>0,nobody", "<b>0,g96"]))
    files = tmp_path / "edges.csv", "--seeds", tmp_path / "seeds.csv"
    done = command("nodes", "rank", *files, "--out", tmp_path / "out")
    assert done.status == 0, done.err
    ranking, page = pl.read_csv(tmp_path / "out/ranking.csv"), tmp_path / "out/report.html"
    for module, own in enumerate(ranking.partition_by("set")):
        assert own["score"].is_sorted(descending=True)
        assert f"G{module}" not in own["id"]
        assert (own["id"][:20].str.slice(1).cast(int) % 6 == module).mean() >= 0.8
        assert int(own["seeds_behind"][0].split()[0][1:]) % 6 == module
    assert "(nobody)" in page.read_text()
    assert "g96 as G96" in page.read_text()
    assert "<b>0" not in page.read_text()
    alone = nodes.rank(edges.reverse(), seeds=GENES[85::-6]).table
    assert alone["id"].equals(ranking.filter(set="<b>1")["id"])


def test_a_simple_rule_that_beats_the_diffusion_is_named(modules):
    """The seeds form a ring. Nodes that hang from one seed alone lead a walk astray."""
    ring, leaves = np.arange(280, SIZE), np.arange(SIZE, SIZE + 40)
    added = [np.tile(ring, 3), np.r_[np.roll(ring, 1), leaves]]
    graph = symmetric_adjacency(*np.hstack([sp.triu(modules).nonzero(), added]), SIZE + 40)
    result = nodes.rank(graph, seeds=ring, alpha=0.99)
    ours, theirs, _ = result.scores["average_precision"]
    assert f"seed neighbours (average precision {theirs:.3f} against {ours:.3f}" in result.notes[0]
    assert not nodes.rank(modules, seeds=np.arange(0, 200, 6), alpha=0.9).notes


def test_a_matrix_gives_integer_ids_and_few_seeds_are_not_scored(modules):
    result = nodes.rank(modules, seeds=np.array([6]))
    assert result.table["id"].dtype == pl.Int64
    assert result.table["id"][0] in modules[[6]].indices
    assert result.scores is None
    assert "fewer than 5 seeds" in result.notes[0]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "G6\r\nG12\r\n\r\n"),
        ("a.csv", "Gene symbol\nG6\nG12"),
        ("a.txt", "G6, G12,\n"),
        ("a.gmt", "x\t\tG6\tG12\n"),
        ("a.gmt", "x\t\tG6\nx\t\tG12\n"),
    ],
)
def test_seeds_as_people_list_them(tmp_path, edges, name, text):
    (tmp_path / name).write_text(text)
    assert nodes.rank(edges, seeds=tmp_path / name).seeds["seed"].to_list() == ["G6", "G12"]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"seeds": ["TP53"]}, "None of the seeds is in the graph.*'TP53'.*'G0'"),
        ({"seeds": []}, "no seeds"),
        ({"seeds": {"G1": 0.5}}, "a list of ids for each set"),
        ({"seeds": GENES}, "Every node is a seed"),
        ({"seeds": ["G1"], "min_weight": 700}, "--min-weight needs weights"),
        ({"seeds": ["G1"], "alpha": 1}, "alpha must be"),
    ],
)
def test_refusals(edges, keywords, message):
    with pytest.raises(InputError, match=message):
        nodes.rank(edges, **keywords)


def test_a_gene_that_is_spelt_like_a_heading_stays_a_seed(tmp_path):
    (tmp_path / "a.txt").write_text("IDS\nIDUA\n")
    assert read_seeds(tmp_path / "a.txt", TableOptions()).table["seed"].to_list() == ["IDS", "IDUA"]


def test_columns_that_look_like_sets_or_weights_are_not_dropped_in_silence(edges):
    seeds = pl.DataFrame({"id": GENES[:4], "disease": list("aabb")})
    notes = " ".join(nodes.rank(edges.with_columns(score=2), seeds=seeds).notes)
    assert "--column 'set=disease'" in notes
    assert "--column 'weight=score'" in notes


def test_weak_edges_are_left_out_even_if_the_rest_count_alike():
    edges = pl.DataFrame({"source": ["A"] * 3, "target": list("BCD"), "weight": [0.9, 0.7, 0.2]})
    network = read_network(edges, TableOptions(), weights="none", min_weight=0.7)
    assert network.adjacency[0].toarray().tolist() == [0, 1, 1, 0]
    with pytest.raises(InputError, match=r"run from 0\.2 to 0\.9"):
        read_network(edges, TableOptions(), min_weight=700)


def test_the_seeds_column_need_not_be_in_the_table_of_names(edges):
    names = pl.DataFrame({"id": GENES[:2], "name": ["TP53", "ATM"]})
    seeds, options = pl.DataFrame({"symbol": ["ATM"]}), TableOptions({"id": "symbol"})
    assert nodes.rank(edges, seeds=seeds, names=names, options=options).seeds["id"][0] == "G1"


def test_string_download_with_gene_symbols(tmp_path):
    rows = [(1, 2, 999), (1, 3, 700), (3, 4, 150)]
    lines = [f"9606.ENSP{a} 9606.ENSP{b} 0 {s}" for x, y, s in rows for a, b in ((x, y), (y, x))]
    path = tmp_path / "9606.protein.links.detailed.v12.0.txt.gz"
    text = "\n".join(["protein1 protein2 fusion combined_score", *lines, ""])
    path.write_bytes(gzip.compress(text.encode()))
    with pytest.raises(InputError, match=r"9606\.protein\.info"):
        nodes.rank(path, seeds=["TP53"])
    symbols = enumerate(["TP53", "MDM2", "ATM", "NA"], 1)
    (tmp_path / "9606.protein.info.v12.0.txt").write_text(
        "#string_protein_id\tpreferred_name\tprotein_size\tannotation\n"
        + "".join(f'9606.ENSP{n}\t{symbol}\t393\t"Guardian" of 5"\n' for n, symbol in symbols)
    )
    result = nodes.rank(path, seeds=["TP53"], min_weight=0.7)
    assert result.table.select("name", "degree").rows() == [("MDM2", 1), ("ATM", 1), ("NA", 0)]
    assert result.network.adjacency[0, 2] == pytest.approx(700 / 999)
    assert nodes.rank(path, seeds=["ENSP1"]).seeds["name"][0] == "TP53"
    table = pl.DataFrame({"id": [f"9606.ENSP{n}" for n in range(1, 5)], "y": 1})
    assert nodes.read_nodes(table, path, "y").data.adjacency.nnz == 6


def test_string_web_export(tmp_path):
    (path := tmp_path / "string_interactions.tsv").write_text(
        "#node1\tnode2\tnode1_string_id\tcombined_score\nA\tB\t9606.x\t0.9\nB\tC\t9606.y\t0.45\n"
    )
    assert read_network(path, TableOptions()).adjacency[1].toarray().tolist() == [1, 0, 0.5]


def test_biogrid_archive(tmp_path):
    kinds = "Entrez Gene", "Systematic Name", "Official Symbol", "Synonyms", "Organism ID"
    header = ["#BioGRID Interaction ID", *(f"{k} Interactor {end}" for k in kinds for end in "AB")]
    header += ["Experimental System Type", "Publication Source", "Score"]
    genes = {
        "TP53": ["7157", "-", "TP53", "P53|X", "9606"],
        "MDM2": ["4193", "-", "MDM2", "HDM2|X", "9606"],
        "ATM": ["472", "-", "ATM", "-", "9606"],
        "Mdm2": ["17246", "-", "Mdm2", "-", "10090"],
        "Trp53": ["22059", "-", "Trp53", "p53", "10090"],
    }
    records = [
        "TP53 MDM2 physical 1 -",
        "MDM2 TP53 physical 1 -",  # the same study again
        "TP53 MDM2 genetic 2 -8.5",
        "TP53 ATM genetic 2 0.3",
        "TP53 Mdm2 physical 3 -",
        "Trp53 Mdm2 physical 3 -",
    ]
    rows = [
        ["1", *np.ravel([genes[a], genes[b]], order="F"), *rest]
        for a, b, *rest in map(str.split, records)
    ]
    with zipfile.ZipFile(path := tmp_path / "BIOGRID-ALL.tab3.zip", "w") as archive:
        archive.writestr("all.tab3.txt", "".join("\t".join(row) + "\n" for row in [header, *rows]))
    result = nodes.rank(path, seeds=["p53", "X", "472"])
    assert result.network.ids.to_list() == ["ATM", "MDM2", "TP53"]
    assert result.network.adjacency[2].toarray() == pytest.approx([0.75 / 2.25, 1, 0])
    assert result.seeds["id"].to_list() == ["TP53", None, "ATM"]
    assert result.seeds["status"][1] == "names several nodes"
    assert nodes.rank(path, seeds=["Trp53"]).table["id"].to_list() == ["Mdm2"]
    physical = nodes.rank(path, seeds=["TP53"], where={"Experimental System Type": "physical"})
    assert physical.table["id"].to_list() == ["MDM2"]

    # As a spreadsheet saves it: under a title, in capitals, and with decimal commas.
    saved = "".join(";".join(row) + "\n" for row in [["My download"], header, *rows])
    (path := tmp_path / "saved.csv").write_text(saved.replace(".", ",").upper())
    network = read_network(path, TableOptions(), seeds=["TP53"])
    assert (network.adjacency != result.network.adjacency).nnz == 0


def test_a_gmt_line_without_members_is_named(tmp_path):
    (path := tmp_path / "a.gmt").write_text("x\t\tG6\ny na G12\n")
    seeds = read_seeds(path, TableOptions())
    assert seeds.table.rows() == [("x", "G6")]
    assert "left out: 'y na G12'" in seeds.notes[0]
    path.write_text("x,na,G6\n")
    with pytest.raises(InputError, match="with tabs between them"):
        read_seeds(path, TableOptions())
