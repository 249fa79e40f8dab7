"""No word is lost or invented."""

from pathlib import Path

import jax
import numpy as np
import pytest

import facets
import mixtures
from embedcore.corpus import PASSAGE_TOKENS, without_repeats
from embedcore.markup import visible_text
from embedcore.tokenizer import token_offsets


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Fits if width<height here. Oak.<br>", "fits if width height here oak"),
        ("Put a <script> tag in the <div>, then go.</div>", "put a script tag in the then go"),
        ("<p>a<b and c>d, <ann@mail.org> <3</p>", "a b and c d ann mail org 3"),
        (
            "<p>open <!-- comment, <title> and List<String></p>",
            "open comment title and list string",
        ),
        ("<p>seen<script>a<b</script><!-- no --><o:p></o:p></p>", "seen"),
        ("&lt;div class=&quot;a&quot;&gt;&lt;b&gt;bread&lt;/b&gt;&amp;nbsp;daily", "bread daily"),
        ("<p>Centre a &lt;div&gt;?</p>", "centre a div"),
        (r"Kettle.\nBoils fast\r\nand\tquietly", "kettle boils fast and quietly"),
        (r"C:\new\table", "c new table"),
        (r"$\nu \times \alpha$", "nu times alpha"),
        ("كتاب كتــــاب \u200fكتاب", "كتاب كتاب كتاب"),
    ],
)
def test_the_visible_words_are_read(text, words):
    assert facets.Tokenizer()(text) == words.split()
    assert visible_text(visible_text(text)) == visible_text(text)
    corpus = mixtures.Corpus.from_texts([text], min_count=1)
    assert [corpus.words[token] for token in corpus.tokens] == words.split()


def test_the_default_stop_list_drops_no_content_word():
    words = "top back front fire bill system thin side bottom empty mill two won shirt t"
    text = f"the {words} and it won't, we'll"
    assert set(facets.Data.from_texts([text, text]).words) == set(words.split())


@pytest.mark.parametrize(
    ("text", "settings", "kept"),
    [
        ("el vino de la casa", ["spanish"], "vino casa"),
        ("el vino de la casa", ["stop.txt"], "vino casa"),
        ("the vino and la casa", ["english,la"], "vino casa"),
        ("don’t like Don", ["don't"], "like don"),
        ("The red hat", ["The", "data.tokenizer=whitespace"], "red hat"),
        ("in new york a new hat", ["new york,in,a"], "new hat"),
    ],
)
def test_stop_words_work(text, settings, kept, train_facets):
    Path("stop.txt").write_text("el\nla\nde\n")
    Path("a.csv").write_text(f"name,text\na,{text} x1\nb,{text} x1\nc,{text}\n")
    model = train_facets("data.path=a.csv", f"data.stop_words={settings[0]}", *settings[1:])
    assert set(model.words) == {*kept.split(), "x1"}
    np.testing.assert_allclose(model.transform([text])[0], model.vectors[2], atol=1e-3)


def test_a_mistyped_language_is_refused(train_facets, shop):
    with pytest.raises(SystemExit, match="'spansih', which is neither a word in the data"):
        train_facets(shop, "data.stop_words=spansih")


def test_a_phrase_is_a_seed_only_if_all_of_it_is_known(catalogue):
    data = facets.Data.from_texts(["new hat", "new bank england", "hat bank england"])
    options = catalogue.options(seeds={"place": ["new_zealand", "bank of england"]})
    with pytest.warns(UserWarning, match="Unknown seed word 'new_zealand'"):
        assert catalogue.fit(data, options).seeds[0] == ("bank of england",)


@pytest.mark.parametrize("values", [range(180), [f"${n % 30}.99" for n in range(180)]])
def test_amounts_do_not_teach_as_classes(values):
    data = facets.Data.from_texts(["red hat"] * 180)
    with pytest.raises(ValueError, match="are not classes"):
        data.with_taught({"price": dict(enumerate(values))})
    assert data.with_taught({"code": {row: row % 30 for row in range(180)}}).taught


def test_a_word_a_line_is_refused_despite_a_few_hyphens():
    lines = ["money", "bank", "river"] * 500 + ["well-known"] * 5
    with pytest.raises(ValueError, match="one word a line"):
        mixtures.fit(jax.random.key(0), lines)


def test_a_footer_teaches_little():
    rng = np.random.default_rng(0)
    topics = [["music", *(f"song{n}" for n in range(15))], [f"stone{n}" for n in range(16)]]
    footer = " ".join(["music", *(f"footer{n}" for n in range(17))])
    texts = [f"{' '.join(rng.choice(topics[n % 2], 8))} {footer}" for n in range(1000)]
    model = mixtures.fit(jax.random.key(0), texts, mixtures.Options(dim=8))
    assert {word[:4] for word, *_ in model.most_similar("music", 0, 5)} == {"song"}
    assert model.counts[model.index("footer3")] == 1000


@pytest.mark.parametrize("copies", [1, 7])
def test_repeats_are_dropped_as_a_plain_count_would(copies):
    rng = np.random.default_rng(0)
    footer = [f"f{n}" for n in range(9)]
    bodies = [[f"w{n}" for n in rng.integers(500, size=rng.integers(1, 30))] for _ in range(60)]
    texts = [text[:3] + footer * (n % 2) + text[3:] for n, text in enumerate(bodies)] * copies
    seen, expected = {}, []
    for text in texts:
        dropped = set()
        for start in range(len(text) - PASSAGE_TOKENS + 1):
            passage = tuple(text[start : start + PASSAGE_TOKENS])
            seen[passage] = seen.get(passage, 0) + 1
            if seen[passage] > 3 * copies:
                dropped.update(range(start, start + PASSAGE_TOKENS))
        expected.append([word for place, word in enumerate(text) if place not in dropped])
    corpus = without_repeats(mixtures.Corpus.from_texts(texts, 1), 3)
    found = np.split(np.array(corpus.words)[corpus.tokens], corpus.ends[:-1])
    assert [text.tolist() for text in found] == expected
    assert corpus.counts[corpus.words.index("f4")] == 3 * copies


def test_too_many_examples_are_refused():
    with pytest.raises(ValueError, match="examples must be at most"):
        mixtures.Options(examples=1_000_000)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Warm coat https://www.example.org/a.html?utm_source=feed&id=9 now", "warm coat now"),
        ("(see HTTP://a.org/Rock_(band)), or WWW.shop.de/x.", "see or"),
        ("[the map](https://a.org/b)here, t.co/Ab1 pic.twitter.com/x", "the map here"),
        (
            "at amazon.com and/or node.js/react, awww. So",
            "at amazon com and or node js react awww so",
        ),
        ("com-\nmittee, infor- \r\n  mation, COM-\nMITTEE", "committee information committee"),
        ("Verwal-\ntung, Kom-\nmission, long\xad\ning", "verwaltung kommission longing"),
        (
            "well-\nknown Anglo-\nSaxon x-\nray 1990-\n91 pre- war",
            "well known anglo saxon x ray 1990 91 pre war",
        ),
        ("state-of-the-\nart at example.ch/page?x=1 AMAZON.COM/dp", "state of the art at"),
    ],
)
def test_an_address_gives_no_words_and_a_broken_word_is_whole(text, words):
    tokenizer = facets.Tokenizer()
    assert tokenizer(text) == words.split()
    corpus = mixtures.Corpus.from_texts([text], min_count=1)
    assert [corpus.words[token] for token in corpus.tokens] == words.split()
    found = [tokenizer(text[start:end]) for start, end in token_offsets(tokenizer, text)]
    assert all(word in within for word, within in zip(words.split(), found, strict=True))


def test_a_file_that_was_typeset_has_whole_words(inputs):
    def counts(**how):
        corpus = mixtures.read_corpus(
            inputs / "hyphenated.txt", document="file", min_count=1, **how
        )
        return dict(zip(corpus.words, corpus.counts.tolist(), strict=True))

    joined = counts()
    assert joined["committee"] == joined["information"] == joined["department"] == 2
    assert joined["known"] == 1
    assert not {"com", "mittee", "ment"} & joined.keys()
    assert counts(tokenizer="words_v2")["mittee"] == 1
