"""The senses' report: its caps, and in a browser its answers against the Python model's."""

import dataclasses
import json
import re

import numpy as np
import pytest

import mixtures
from embedcore import corpus as corpora
from embedcore.arrays import unit_rows
from embedcore.corpus import GAP, Corpus
from embedcore.tokenizer import Tokenizer
from experiments.views import page_data, senses_page
from mixtures.ellipses import sense_ellipses
from mixtures.senses.context_encoder import (
    NEAR,
    OFFSETS,
    Attention,
    ContextEncoder,
    Network,
    Projection,
    windows_at,
)
from mixtures.senses.inventory import Inventory, pad_components
from tests.experiments.views.browsing import (
    ENTER,
    MARKUP,
    PHONE,
    assert_ranks_as,
    data_of,
    html_of,
    prose_of,
    report_of,
)


@pytest.fixture(scope="module")
def split_model():
    """Random, and with senses so alike that every part of the network moves their odds."""
    random = np.random.default_rng(0)

    def normal(*shape, scale=1.0):
        return scale * random.standard_normal(shape, np.float32)

    words = ("rock", "café", "new_york", "<b>", *(f"w{n}" for n in range(34)), "he", "hell")
    sizes = np.array([3, 2, 2, 1] + [1, 2] * 18)
    shares = np.concatenate([np.sort(random.dirichlet([9] * size))[::-1] for size in sizes])
    senses = mixtures.Mixture(np.log(shares), normal(len(shares), 8), normal(len(shares), 1) - 4)
    inputs = len(NEAR) * (8 + 3) + 8
    network = Network(normal(13, 3), normal(inputs, 9), normal(9), normal(9, 8), normal(inputs, 8))
    views = (Projection(normal(8, scale=0.2), normal(8, 8)) for _ in "12")
    attention = Attention(*map(np.float32, [1 / (1 + abs(OFFSETS)), 0.3, 1.5]))
    encoder = ContextEncoder(network, *views, attention)
    centres = unit_rows(normal(16) + normal(sizes[sizes > 1].sum(), 16, scale=0.2))
    examples = random.integers(0, len(words), (len(shares), 2, 21))
    examples[:, 0, 7] = GAP
    return mixtures.Model(
        words,
        random.integers(50, 5000, len(words)) * np.where(np.arange(len(words)) == 9, 9000, 1),
        pad_components(senses, sizes, 5),
        tokenizer=Tokenizer(phrases=frozenset({("new", "york")})),
        inventory=Inventory(sizes, examples, centres, sizes > 1, np.float32(0.03), encoder),
    )


@pytest.fixture(scope="module")
def split_report(split_model, tmp_path_factory):
    return report_of(split_model, tmp_path_factory.mktemp("split"))


def wait_for_readings(page):
    """Those of a long text are completed one by one."""
    page.wait_for(lambda: len(page.texts("#readings a")) == len(page.texts("#tags a")))
    page.wait_for(lambda: "…" not in page.texts("#readings")[0])


def test_a_words_senses_are_drawn_as_python_draws_them(open_page, planted_senses, planted_report):
    page = open_page(planted_report)
    assert page.texts("#senses h4") == ["rock:169% of its uses", "rock:031% of its uses"]
    expected = sense_ellipses(planted_senses, "rock")
    # These neighbours have one sense each, so none is named by a component that it hides.
    assert page.texts("#senses li bdi") == [each.word for each in expected[2:]]

    drawn = np.array(page.each("ellipse", "[e.cx, e.cy, e.rx, e.ry].map((v) => v.baseVal.value)"))
    centres = np.array([each.centre for each in expected])
    radii = 2 * np.sqrt([np.linalg.eigvalsh(each.covariance)[::-1] for each in expected])
    scale = np.ptp(centres[:, 0]) / np.ptp(drawn[:, 0])
    # A principal axis has no sign.
    from_middle = np.abs(drawn[:, :2] - drawn[:, :2].mean(axis=0))
    np.testing.assert_allclose(scale * from_middle, np.abs(centres), atol=0.04)
    np.testing.assert_allclose(scale * drawn[:, 2:], radii, atol=0.04)


def test_any_word_can_be_searched(open_page, planted_report, awkward_names):
    page = open_page(planted_report)
    assert [page.search(word) for word in awkward_names] == list(awkward_names)
    assert page.texts("#senses h4") == [f"{awkward_names[-1]}one sense"]
    page.find("#ambiguous a").click()
    assert page.chosen == "rock" and page.is_in_view("#chosen")
    assert [page.search("music1"), page.search("Rock.")] == ["music1", "rock"]


def test_a_contraction_opens_no_other_word(open_page, split_report):
    page = open_page(split_report)
    for typed in ["he'll", "He’ll"]:
        assert page.search(typed) == "rock" and "is not in this model" in page.message
        assert page.texts("#message a")[0] == "he"
    assert page.search("New York") == "new_york"


def test_a_sense_is_found_as_the_page_writes_it(open_page, split_model, tmp_path):
    report = report_of(split_model.name("café", {1: "a bar", 0: MARKUP}), tmp_path)
    page = open_page(report, address="#name=Rock:2")
    assert page.texts(".asked h4 bdi") == ["rock:2"]
    spellings = {"rock:1": "rock:1", "café:1": "café:1 (a bar)", "Café:A bar": "café:1 (a bar)"}
    for typed, label in (
        spellings | {own: own for own in ["café:1 (a bar)", f"café:0 ({MARKUP})"]}
    ).items():
        page.search(typed)
        assert (page.texts(".asked h4 bdi"), page.message) == ([label], "")
    assert page.search("rock:7") == "café" and "no such sense" in page.message
    assert page.texts("#message a") == ["rock:0", "rock:1", "rock:2"]


def test_the_page_opens_with_what_was_learned_and_each_verdict(open_page, split_model, tmp_path):
    rows = [["ARI", 40, "k-means", 45, 2, "loss"], ["SCWS", 60, "LSA", 50, 3, "win"]]
    columns = ["Task", "This model", "Baseline", "Its score", "Noise", "Verdict"]
    tables = [{"title": "In short", "columns": columns, "rows": rows, "note": ""}]
    page = open_page(report_of(split_model, tmp_path, tables=tables))
    assert "several senses for 21 of its 40 words" in page.find(".lead").text
    for sense, line in enumerate(page.texts("#example li")):
        nearest = ", ".join(word for word, *_ in split_model.most_similar("rock", sense, 3))
        assert (
            line == f"In {split_model.senses('rock')[sense]:.0%} of its uses it is like {nearest}."
        )
    assert sense == 2 and page.texts("#summary .verdict") == ["loss", "win"]


def test_senses_have_the_models_shares_quotes_and_neighbours(open_page, split_model, split_report):
    model, page = split_model, open_page(split_report)

    def label(word, sense):
        return f"{word}:{sense}" if len(model.senses(word)) > 1 else word

    for sense, share in model.senses("rock").items():
        card = f"#sense-{sense}"
        assert page.texts(f"{card} h4") == [f"rock:{sense}{share:.0%} of its uses"]
        quotes = [f"… {text} …" for text in model.examples("rock")[sense]]
        assert page.texts(f"{card} .quotes li") == quotes
        assert page.texts(f"{card} .gap") == ["[…]"]
        matches = model.most_similar("rock", sense, 40)
        assert_ranks_as(page, card, {label(word, its): score for word, its, score in matches})
    second = next(name for name in page.texts("#senses li bdi") if name.endswith(":1"))
    page.each("#senses li a", "e")[page.texts("#senses li bdi").index(second)].click()
    assert page.texts("#senses .asked h4 bdi") == [second]
    page.browser.back()
    assert page.chosen == "rock"


@pytest.mark.parametrize("kind", ["split", "cut", "trained"])
def test_a_sentence_is_tagged_as_the_library_tags_it(
    open_page, kind, split_model, planted_senses, tmp_path, monkeypatch
):
    model = planted_senses if kind == "trained" else split_model
    if kind == "cut":  # Too small for all the words, so the vectors are also rounded more.
        network = page_data.page_bytes(senses_page._split_tagger(model.inventory))
        monkeypatch.setattr(page_data, "MOST_BYTES", network + 8000)
        monkeypatch.setattr(senses_page, "_NUMBER_BYTES_AT_12_BITS", 0)
    page = open_page(report_of(model, tmp_path))
    words, tolerance = page.value("NAMES"), 0.08 if kind == "cut" else 0.005
    if kind == "cut":
        assert 10 < len(words) < len(model.words)
        quoted = page.value("DATA.examples.flat().filter((own) => own.length).length")
        assert quoted == sum(len(model.senses(word)) for word in words)
    random = np.random.default_rng(0)
    spelt = [*(word for word in words if word.isalnum()), *["rock"] * 4 * ("rock" in words), "zzz"]
    texts = [" ".join(random.choice(spelt, size)) for size in (1, 3, 12, 70)]
    if kind != "cut":
        texts += ["ROCK, in New York: ｗ５ (cafe\u0301) music1’s ro\xadck!", "rock", ""]

    expected = [tag for text in texts for tag in model.tag(text)]
    tags = page.value(f"{json.dumps(texts)}.flatMap(tagText)")
    assert sum(0.1 < probability < 0.9 for *_, probability in expected) >= 5
    errors = []
    for tag, (token, sense, probability) in zip(tags, expected, strict=True):
        assert tag["token"] == token and (tag["sense"] == sense or probability < 0.5 + tolerance)
        errors.append(abs(tag["probability"] - probability))
    assert max(errors) < tolerance and np.mean(errors) < tolerance / 8


def test_a_tag_names_the_words_that_decided_it_and_its_doubt(open_page, split_model, split_report):
    tokens = ["w3", "w11", "rock", "w7", "w22", "café", "w1", "w5", "w12", "w9", "w13", "w15"]
    tags = [(place, *tag) for place, tag in enumerate(split_model.tag(tokens)) if tag[2] < 1]
    page = open_page(split_report, address="#text=" + "+".join(tokens))
    wait_for_readings(page)
    assert len(page.texts("#readings a")) == len(tags) > 8
    unsure = [probability < 0.8 for *_, probability in tags]
    assert any(unsure) and not all(unsure)
    assert page.texts("#tags a") == [
        f"{t[1]}:{t[2]}" + "?" * u for t, u in zip(tags, unsure, strict=True)
    ]
    assert page.each("#readings a", "e.textContent.includes('Unsure')") == unsure

    def log_odds(word, sense, left_out):
        odds = split_model.disambiguate(word, [token for token in tokens if token != left_out])
        return np.log(odds[sense] / np.delete(odds, sense).sum())

    for (_, word, sense, _), reason in zip(tags, page.texts("#readings .reason"), strict=True):
        pulls = {
            t: log_odds(word, sense, None) - log_odds(word, sense, t) for t in tokens if t != word
        }
        named = reason.removeprefix("Decided by: ").split(", ") if ":" in reason else []
        strongest = sorted(pulls.values(), reverse=True)
        np.testing.assert_allclose([pulls[t] for t in named], strongest[: len(named)], atol=0.02)
        assert named or strongest[0] < 0.22


def test_a_word_that_needs_an_encoder_is_not_tagged(open_page, split_model, tmp_path):
    inventory = split_model.inventory._replace(is_external=np.arange(40) == 0)
    model = dataclasses.replace(split_model, inventory=inventory)
    page = open_page(report_of(model, tmp_path), address="#text=rock+café+w2")
    assert [label[:5] for label in page.texts("#tags a")] == ["café:"]
    assert "Not tagged: rock. A pre-trained encoder" in page.texts("#readings")[0]


def test_each_senses_substitutes_are_on_its_card(open_page, split_model, tmp_path):
    substitutes = np.full((split_model.inventory.sizes.sum(), 8), -1)
    substitutes[:2, :2] = [[5, 6], [7, -1]]
    inventory = split_model.inventory._replace(substitutes=substitutes)
    model = dataclasses.replace(split_model, inventory=inventory)
    page = open_page(report_of(model, tmp_path), address="#name=rock")
    words = model.words
    assert page.texts("#senses .substitutes bdi") == [f"{words[5]}, {words[6]}", words[7]]


def test_a_tagger_that_is_too_large_is_left_out(open_page, split_model, tmp_path, monkeypatch):
    monkeypatch.setattr(senses_page, "_MOST_TAGGER_BYTES", 1000)
    page = open_page(report_of(split_model, tmp_path))
    assert "too large" in page.find("#tagging").text and len(page.texts("#senses .card")) == 3


def test_a_typed_sentence_is_tagged_by_a_trained_model(open_page, prose_run):
    model, page = mixtures.load(prose_run / "model.npz"), open_page(prose_run / "report.html")
    text = "stone1 камень rock stone2 unheard"
    example = page.find("#sentence").get_property("value")
    assert any(example in own for examples in model.examples("rock").values() for own in examples)
    assert "rock" in example.split()
    page.find("#sentence").clear()
    page.find("#sentence").send_keys(text)
    page.wait_for(lambda: page.texts("#tags .unknown") == ["unheard"])
    assert f"rock:{model.tag(text)[2][1]}" in page.texts("#tags a")
    assert "stone" in page.texts("#readings .labels")[0]


def test_a_phone_shows_the_sense_that_was_asked_for(open_page, split_report):
    for address, label in [("#name=rock:2", "rock:2"), ("#name=w1&sense=1&at=explorer", "w1:1")]:
        page = open_page(split_report, PHONE, address)
        assert page.texts(".asked h4 bdi") == [label] and page.box(".asked")["top"] < 100
    for label in ["café:1", "rock:1", "rock:1", "rock:0"]:
        page.type(label, ENTER)
        assert page.texts(".asked h4 bdi") == [label] and page.is_wholly_in_view(".asked h4")
    page.type("rock:")
    page.find("#suggestions li:last-child").click()
    assert page.texts(".asked h4 bdi") == ["rock:2"] and page.box(".asked")["top"] < 100


def test_a_reload_stays_in_a_tagged_paragraph(open_page, split_report):
    text = "+".join(f"w{n % 34}" for n in range(80))
    page = open_page(split_report, PHONE, f"#at=tagging&text={text}")
    wait_for_readings(page)
    page.wheel(page.box("#tagging")["bottom"] - PHONE[1])
    page.browser.refresh()
    wait_for_readings(page)
    assert "at=tagging" in page.address
    assert page.box("#tagging")["top"] < 0 and page.box("#tagging")["bottom"] > PHONE[1] / 2


def test_the_taggers_remark_is_scrolled_into_view(open_page, split_report):
    page = open_page(split_report, PHONE, "#text=w0")
    page.put_at_bottom("#sentence")
    page.point("#sentence", 200, 50, click=True)
    page.keys(" unheard")
    page.wait_for(lambda: "unheard" in page.texts("#readings")[0])
    assert page.is_wholly_in_view("#readings p") and page.is_wholly_in_view("#sentence")


def with_words(model, words):
    """`model`, with its last words spelt as `words`."""
    return dataclasses.replace(model, words=(*model.words[: -len(words)], *words))


def test_the_tagger_opens_on_a_sentence_and_gives_content_words(open_page, split_model, tmp_path):
    sentence = "The band played rock music at a concert in the city."
    content, function = {"band", "played", "music", "concert", "city"}, {"the", "at", "a", "in"}
    model = with_words(split_model, sorted({*content, *function, "we", "s"}))
    page = open_page(report_of(model, tmp_path))
    assert page.find("#sentence").get_property("value") == sentence
    assert page.texts("#tags .unknown") == [] and "rock:" in page.texts("#tags")[0]
    page.find("#sentence").send_keys(" We's the rock we")
    page.wait_for(lambda: "text=" in page.address)
    wait_for_readings(page)
    lines = [line for line in page.texts("#readings .reason") if line.startswith("Decided")]
    reasons = {word for line in lines for word in line.removeprefix("Decided by: ").split(", ")}
    assert len(reasons) > 2 and reasons <= {*content, "rock"}


@pytest.mark.parametrize(
    "prose", ["we saw the w1 on a rock by the w2", "wir sind auf dem rock und nicht in der w2"]
)
def test_the_taggers_example_from_the_corpus_is_prose_of_known_words(split_model, prose):
    model = with_words(split_model, sorted(set(prose.split()) - {"rock", "w1", "w2"}))
    listing, dangling = "w0 w1 w2 w3 w4 rock w5 w6 w7 w8 w9 w10", prose.split()[0]
    examples = [[listing, f"w7 […] {prose} {dangling} unheard w3"], [listing]]
    function_words = senses_page._function_words(model)
    chosen = senses_page._opening_sentence(
        model, set(model.words), {"rock": examples}, function_words
    )
    assert chosen == prose


# What the page holds


def test_a_large_vocabulary_keeps_its_commonest_words_under_10_mb(tmp_path):
    count = 9000
    means = np.random.default_rng(0).standard_normal((count, 2, 300), np.float32)
    params = mixtures.Mixture(np.zeros((count, 2)), means, means / 10)
    model = mixtures.Model(tuple(f"<{n}>" for n in range(count)), np.arange(count) + 1, params)
    page = html_of(tmp_path, model)
    assert 9e6 < len(page.encode()) < 10e6
    assert "commonest words" in prose_of(page)
    assert "<8999>" in data_of(page)["names"] and "<0>" not in data_of(page)["names"]


def test_long_words_in_many_examples_stay_under_10_mb(tmp_path):
    count = 6000
    random = np.random.default_rng(0)
    means = random.standard_normal((count, 1, 300), np.float32)
    params = mixtures.Mixture(np.zeros((count, 1)), means, np.zeros((count, 1, 1)))
    inventory = Inventory(
        sizes=np.ones(count, int),
        examples=random.integers(0, count, (count, 3, 21)),
        centres=np.zeros((0, 600)),
        is_fitted=np.zeros(count, bool),
        variance=np.float32(1),
    )
    words = tuple(f"{'слово' * 5}{number}" for number in range(count))
    page = html_of(tmp_path, mixtures.Model(words, np.ones(count), params, inventory=inventory))
    assert 9e6 < len(page.encode()) < 10e6 and "commonest words" in prose_of(page)
    assert all(senses[0] for senses in data_of(page)["examples"])


def test_every_gap_in_a_quotation_is_marked_and_nothing_else_is(monkeypatch):
    monkeypatch.setattr(corpora, "_BLOCK", 97)
    monkeypatch.setattr(corpora, "_POSITION_BITS", 9)
    random, footer = np.random.default_rng(0), [f"f{n}" for n in range(9)]

    def words(count):
        ids = random.integers(0, 60, count)
        return [f"w{n}" if n < 50 else f"rare{random.integers(10**9)}" for n in ids]

    texts = [" ".join([*words(12), *footer, *words(9)]) for _ in range(60)]
    whole = Corpus.from_texts(texts, min_count=2)
    corpus = corpora.without_repeats(whole, 3)
    assert len(corpus.tokens) < len(whole.tokens)

    positions = np.arange(len(corpus.tokens))
    quotes = corpus.mark_gaps(windows_at(corpus.tokens, corpus.ends, positions), positions)
    np.testing.assert_array_equal(quotes[:, quotes.shape[1] // 2], corpus.tokens)
    for quote, document in zip(quotes, corpus.ends.searchsorted(positions, "right"), strict=True):
        parts = [
            r"((rare|f)\d+ )+" if t == GAP else f"{corpus.words[t]} " for t in quote[quote != -1]
        ]
        assert re.search("".join(parts), f"{texts[document]} ")
