import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge

from hepafed_shared.data.loading import from_frame
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.graph.counts import GroupCounts
from hepafed_shared.models.graph.embedding import fingerprints, node2vec, random_walks
from hepafed_shared.models.graph.graphs import Graphs
from hepafed_shared.models.graph.layout import Layout
from hepafed_shared.models.graph.settings import GraphSettings
from hepafed_shared.models.state import Encoding
from hepafed_shared.protocol.preprocessing import NumberSummary, Preprocessing
from hepafed_shared.protocol.query import Sum
from hepafed_shared.protocol.rows import Rows
from hepafed_simulation.pooled import pool
from tests.support.direct import run_study
from tests.support.graphs import DISEASES, TINY, graph_frame, graph_study
from tests.support.records import PRESET
from tests.support.studies import sites_of

ALL_ROWS = {"internal_share": 0.0, "tuning_share": 0.0}


def counts_of(rows):
    unused = Preprocessing(variables={"age": NumberSummary(missing=0, median=0, mean=0, sd=1)})
    return GroupCounts(encoding=Encoding(preprocessing=unused)).tally(rows)


def built(study, frame):
    return Graphs.build(study, Sum(counts_of(Rows(study, from_frame(study, frame))), ()))


def test_three_diseases_worked_by_hand():
    """For y, the first four patients give DᵀD = [[2,1,0],[1,2,0],[0,0,1]] and Dᵀy = (2,1,1), so
    IF = (1, 0, 1). For z, all five give [[3,1,1],[1,2,0],[1,0,2]] and (1,2,1), so
    IF = (−¼, 9/8, ⅝). a meets b in one of the five patients, and c in one. b never meets c."""
    table = [[1, 0, 0, 1, 0], [0, 1, 0, 0, 1], [1, 1, 0, 1, 1], [0, 0, 1, 1, 1], [1, 0, 1, None, 0]]
    frame = pd.DataFrame(table, columns=[*DISEASES, "y", "z"])
    frame = frame.assign(id=range(5), age=50, sex="F", a_years=0, death=0)
    study = graph_study(
        model={"groups": [], "influence_ridge": 1e-9}, validation=ALL_ROWS, privacy={"min_cell": 1}
    )
    graphs = built(study, frame)
    np.testing.assert_allclose(
        graphs.influence[0].T, [[1, 0, 1], [-1 / 4, 9 / 8, 5 / 8]], atol=1e-7
    )
    ab, ac = (1 * 0 + 1 / 4 * 9 / 8) / 5, (1 * 1 + 1 / 4 * 5 / 8) / 5
    np.testing.assert_allclose(graphs.edges[0], [[0, ab, ac], [ab, 0, 0], [ac, 0, 0]], atol=1e-7)


@pytest.mark.parametrize("min_cell", [1, 5])
def test_federated_graphs_equal_the_pooled_ones(min_cell):
    study = graph_study(privacy={"min_cell": min_cell})
    sites, layout = sites_of(study, graph_frame()), Layout.of(study)
    ours = Graphs.of(layout, run_study(study, sites).bundle.model.encoding.context)
    rows = pool(study, sites)
    together = Graphs.build(study, Sum(counts_of(rows), ()))
    for part in ("influence", "edges", "vectors", "fingerprints"):
        np.testing.assert_allclose(getattr(ours, part), getattr(together, part), atol=1e-9)
    if min_cell > 1:
        return
    fit, training = rows.of("fit"), rows.of("training").values
    groups = {2: "sex == 0 and age > 60", 4: "sex == 1 and 40 < age <= 60", 6: "a >= 0"}
    for group, query in groups.items():
        influence = []
        for name in layout.targets:
            known = fit.values.assign(label=fit.labels[name]).query(query).dropna(subset="label")
            influence.append(Ridge(1, fit_intercept=False).fit(known[DISEASES], known.label).coef_)
        d = training.query(query)[DISEASES].to_numpy()
        edges = sum(abs(np.outer(own, own)) for own in influence) * (d.T @ d) / len(d)
        np.testing.assert_allclose(ours.influence[group].T, influence, atol=1e-9)
        np.testing.assert_allclose(ours.edges[group], edges * (1 - np.eye(3)), atol=1e-9)


def test_tiny_and_empty_groups_use_the_overall_graph():
    frame = graph_frame()
    graphs = built(graph_study(), frame[(frame.sex == "F") | (frame.age > 40)])
    assert graphs.own.tolist() == [0, 1, 1, 0, 1, 1, 1]
    for part in (graphs.influence, graphs.edges, graphs.vectors, graphs.fingerprints):
        np.testing.assert_array_equal(part[[0, 3]], part[[-1, -1]])
        assert not np.array_equal(part[1], part[-1])


def test_a_rare_condition_leaves_no_trace_of_its_count():
    """Everyone's counts but c's stay the same, and c's are from 0 to 4."""
    study, frame = graph_study(validation=ALL_ROWS), graph_frame()
    published = [built(study, frame.assign(c=(frame.index < count) * 1)) for count in range(5)]
    for other in published[1:]:
        for name, array in vars(other).items():
            np.testing.assert_array_equal(array, getattr(published[0], name))


def test_under_privacy_noise_the_common_conditions_keep_their_influence():
    study = graph_study(privacy={"epsilon": 3.0})
    exact = counts_of(Rows(study, from_frame(study, graph_frame(20_000))))
    noised = exact + np.random.default_rng(0).normal(0, 30, len(exact))
    truth, ours = (Graphs.build(study, Sum(v, (), n)) for v, n in ((exact, 0), (noised, 30)))
    np.testing.assert_allclose(ours.influence[-1], truth.influence[-1], atol=0.08)
    assert abs(truth.influence[-1]).max() > 0.3
    assert (ours.edges >= 0).all()


def test_the_preset_has_the_papers_twelve_groups():
    layout = Layout.of(PRESET)
    values = pd.DataFrame({"sex": [0, 0, 1, 1], "age": [40, 41, 61, np.nan], "prior_liver": 1})
    assert layout.group_of(values).tolist() == [1, 3, 11, 12]
    assert layout.group_label(3) == "Female, Age >40 to 60, Prior liver condition: yes"


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ({"nodes": None}, "needs 2 to 32 conditions"),
        ({"nodes": ["a", "age"]}, "neither a condition"),
        ({"groups": ["sx"]}, "Did you mean 'sex'"),
        ({"groups": ["a_years"]}, "needs bands"),
        ({"positive_weights": {"deth": 10}}, "Did you mean 'death'"),
        ({"attention_heads": 3}, "must divide"),
    ],
)
def test_a_study_that_cannot_have_graphs_is_told_why(model, cause):
    with pytest.raises(HepafedError, match=cause):
        graph_study(model=model)


def test_walks_take_edges_in_proportion_to_their_weight():
    edges = np.array([[0, 1, 3, 0], [1, 0, 0, 0], [3, 0, 0, 0], [0, 0, 0, 0.0]])
    walks = random_walks(edges, 200, 30, np.random.default_rng(0))
    steps = pd.crosstab(walks[:, :-1].ravel(), walks[:, 1:].ravel(), normalize="index")
    expected = [[0, 0.25, 0.75, 0], [1, 0, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1]]
    np.testing.assert_allclose(steps, expected, atol=0.02)


def test_node2vec_puts_a_cliques_nodes_together():
    same = np.kron(np.eye(2), np.ones((4, 4))).astype(bool)
    vectors = node2vec((same + 0.01) * (1 - np.eye(8)), GraphSettings(), seed=1)
    distances = np.linalg.norm(vectors[:, None] - vectors, axis=2)
    assert distances[same].max() < distances[~same].min()


@pytest.mark.slow
def test_node2vec_gives_the_same_bits_in_another_process():
    script = (
        "import sys, numpy as np; from hepafed_shared.models.graph.embedding import *;"
        f"sys.stdout.buffer.write(node2vec(1 - np.eye(9), GraphSettings(**{TINY}), 3).tobytes())"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONHASHSEED", "12345")
        other = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert other.stdout == node2vec(1 - np.eye(9), GraphSettings(**TINY), 3).tobytes()


def test_fingerprints_are_group_means_on_one_pca_of_all_nodes():
    vectors = np.random.default_rng(0).normal(size=(5, 10, 32))
    expected = PCA(8, svd_solver="full").fit(vectors.reshape(-1, 32)).transform(vectors.mean(1))
    np.testing.assert_allclose(abs(fingerprints(vectors, 8)), abs(expected), atol=1e-9)
