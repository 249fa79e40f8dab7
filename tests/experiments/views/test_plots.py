import itertools

import numpy as np
import pytest
from matplotlib.colors import to_hex
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.manifold import smacof

import facets
from embedcore.errors import InputError
from embedcore.plotting import GREY, PALETTE
from experiments.views import plots
from facets import maps
from mixtures.ellipses import sense_ellipses


def rendered(figure):
    """Drawing is where matplotlib would fail on a name such as $x_$."""
    assert figure._repr_png_().startswith(b"\x89PNG")
    return figure


def test_a_map_keeps_clusters_apart_beyond_its_sample(monkeypatch):
    monkeypatch.setattr(maps, "_LANDMARKS", 60)
    cluster = np.arange(300) % 5
    vectors = np.eye(8)[cluster] + 0.1 * np.random.default_rng(0).normal(size=(300, 8))
    positions = maps.layout(np.vstack([vectors, np.zeros(8)]))
    assert np.isnan(positions[-1]).all()
    nearest = cdist(positions[:-1], positions[:-1]).argsort(axis=1)[:, :10]
    assert (cluster[nearest] == cluster[:, None]).all()


def test_an_entity_takes_its_rarest_class():
    classes, codes = maps.colouring([("a", "b"), ("a",), None, ("a", "b", "c"), ()])
    assert (classes, codes.tolist()) == (["a", "b", "c"], [1, 0, 3, 2, 3])


def test_ellipses_keep_distances_and_are_marginals_in_the_principal_plane(planted_senses):
    model = planted_senses
    ellipses = sense_ellipses(model, "Rock", topn=4)
    assert [(each.word[:5], each.group) for each in ellipses] == [
        *[("rock", 0), ("rock", 1)],
        *[("stone", 0)] * 4,
        *[("music", 1)] * 4,
    ]
    cells = [model.index(each.word) for each in ellipses], [each.sense for each in ellipses]
    plane = PCA(2).fit(model.params.means[cells])
    means = model.params.means[cells].astype(float)
    scaled, _ = smacof(cdist(means, means), init=plane.transform(means), n_init=1, eps=1e-9)
    centres = [each.centre for each in ellipses]
    np.testing.assert_allclose(cdist(centres, centres), cdist(scaled, scaled), atol=0.03)
    noise = np.random.default_rng(0).normal(size=(20_000, 6))
    for each, *cell in zip(ellipses, *cells, strict=True):
        mean, log_variance = (field[tuple(cell)] for field in model.params[1:])
        sample = plane.transform(mean + noise * np.exp(log_variance / 2))
        np.testing.assert_allclose(np.abs(each.covariance), np.abs(np.cov(sample.T)), atol=0.01)


def test_senses_are_drawn_with_labels_that_do_not_collide(planted_senses):
    rock, _ = rendered(plots.plot_senses(planted_senses, ["rock", "$x_$"])).axes
    ellipses = sense_ellipses(planted_senses, "rock")
    for patch, each in zip(rock.patches, ellipses, strict=True):
        outline = patch.get_patch_transform().transform([[1, 0], [0, 1], [0.6, 0.8]]) - each.centre
        np.testing.assert_allclose(np.diag(outline @ np.linalg.inv(each.covariance) @ outline.T), 4)
    rock.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in rock.texts]
    assert len(boxes) == 22
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    (bars,) = rendered(plots.plot_ambiguous(planted_senses)).axes
    assert [label.get_text() for label in bars.get_yticklabels()] == ["rock"]


def test_maps_by_label_and_by_similarity(shop_run):
    model = facets.load(shop_run / "model.npz")
    labels = ["$a_$", "_b"] * 36 + [None]
    figure = rendered(plots.plot_maps(model, labels))
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["$a_$", "_b"]
    colours = {to_hex(each) for each in figure.axes[2].collections[0].get_facecolors()}
    assert colours == {*PALETTE[:2], GREY}

    coordinates = np.arange(146.0).reshape(73, 2)
    figure = rendered(plots.plot_maps(model, similar_to="$x_$", coordinates=coordinates))
    dots = figure.axes[2].collections[0]
    name, cosine = model.most_similar("$x_$", facet=1)[0]
    assert dots.get_array()[-2] == pytest.approx(cosine, abs=1e-5)
    assert dots.get_offsets()[-2].tolist() == coordinates[model.entities.index(name)].tolist()
    with pytest.raises(InputError, match="Close matches: 'Café'"):
        plots.plot_maps(model, similar_to="cafe")
    with pytest.raises(InputError, match="73 entities"):
        plots.plot_maps(model, labels[:5])


def test_words_and_curves(shop_run):
    model = facets.load(shop_run / "model.npz")
    _, second = rendered(plots.plot_facet_words(model, topn=5)).axes
    assert [label.get_text() for label in second.get_yticklabels()] == [
        *dict(model.top_words(1, 5))
    ]
    history = [{"done": n, "total": 2, "loss": 1 / n, "work": 10, "seconds": n} for n in [1, 2]]
    losses, speeds = plots.plot_history(history).axes
    assert losses.lines[0].get_xydata().tolist() == [[1, 1], [2, 0.5]]
    assert speeds.lines[0].get_xydata().tolist() == [[1, 10], [2, 5]]
    config = {"train": {"start_epochs": 1, "expert_epochs": 1}}
    start, rounds = plots.plot_history(history, config=config).axes
    assert (start.get_xlabel(), rounds.get_xlabel()) == ("epoch", "round")
    assert rounds.lines[0].get_xydata().tolist() == [[1, 0.5]]
