"""BERT against its equations in NumPy, and as the encoder of a model."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import erf, softmax

import mixtures
from mixtures import InputError, bert
from mixtures.senses import clusters, context_encoder, external
from tests.mixtures.rock import MUSICAL, STONY
from tests.mixtures.tiny_bert import HEADS, PIECES, TOPICS, WHOLE_WORDS, WIDTH, write_bert


def dense(parts, key, x):
    return x @ parts[key][0].T + parts[key][1]


def norm(parts, key, x, epsilon=0):
    scale, bias = parts[key]
    deviation = np.sqrt(x.var(1, keepdims=True) + epsilon)
    return (x - x.mean(1, keepdims=True)) / deviation * scale + bias


def gelu(x):
    return x * (1 + erf(x / np.sqrt(2))) / 2


def hidden_states(parts, ids, epsilon=0):
    x = np.float64(parts["word"][ids] + parts["position"][: len(ids)])
    x = norm(parts, "norm", x + parts.get("token_type", [0])[0], epsilon)
    q, k, v = (np.split(dense(parts, key, x), HEADS, axis=1) for key in ("query", "key", "value"))
    heads = [softmax(q[h] @ k[h].T / np.sqrt(WIDTH / HEADS), axis=1) @ v[h] for h in range(HEADS)]
    x = x + dense(parts, "attention_output", np.hstack(heads))
    x = norm(parts, "attention_norm", x, epsilon)
    x = x + dense(parts, "mlp_output", gelu(dense(parts, "mlp_hidden", x)))
    return norm(parts, "mlp_norm", x, epsilon)


def head_logits(parts, states):
    hidden = norm(parts, "head_norm", gelu(dense(parts, "head_hidden", states)))
    return hidden @ parts["word"].T + parts["head_bias"]


@pytest.mark.parametrize("kind", ["bert", "distilbert"])
def test_bert_gives_the_mean_state_of_a_words_pieces(tmp_path, kind):
    parts = write_bert(tmp_path / "tiny", kind)
    found = bert.Encoder(str(tmp_path / "tiny"))([["rock", "food3", "xyzzy"], ["rock"]], [1, 0])
    pieces = ["[CLS]", "rock", "food", "##3", "[UNK]", "[SEP]"]
    first = hidden_states(parts, [*map(PIECES.index, pieces)])[2:4].mean(axis=0)
    np.testing.assert_allclose(found, [first, hidden_states(parts, [1, 3, 2])[1]], atol=1e-4)


@pytest.mark.parametrize(
    ("position", "kept"), [(0, slice(0, 5)), (4, slice(2, 7)), (8, slice(4, 9))]
)
def test_a_long_use_keeps_the_pieces_nearest_to_its_word(tmp_path, position, kept):
    write_bert(tmp_path / "tiny", "distilbert")
    encoder = bert.load_encoder(f"{tmp_path / 'tiny'}#0,10,7", reads_passages=False)
    tokens = [*TOPICS, "rock", *TOPICS]
    whole, cut = encoder([tokens, tokens[kept]], [position, position - kept.start])
    np.testing.assert_allclose(whole, cut, atol=1e-6)


@pytest.mark.usefixtures("train_on_one_device")
def test_a_model_finds_its_bert_again_or_names_it(finish_again, small, tmp_path):
    folder = tmp_path / "tiny"
    path = tmp_path / "model.npz"
    write_bert(folder, "distilbert")
    model = finish_again(small, use_encoder=bert.Encoder(str(folder)), encoded_words=["rock"])
    model.save(path)
    assert mixtures.load(path).novelty("rock", "food1 rock") == model.novelty("rock", "food1 rock")
    later = mixtures.fit(jax.random.key(0), ["food1 rock"] * 9, start=mixtures.load(path))
    assert later.substitutes("rock") == model.substitutes("rock")
    assert later.tag(f"{STONY} rock")[-1][1] == model.tag(f"{STONY} rock")[-1][1]
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="damaged"):
        bert.Encoder(str(folder))
    folder.rename(tmp_path / "moved")
    with pytest.raises(InputError, match="tiny is missing"):
        mixtures.load(path).novelty("rock", "food1 rock")


@pytest.mark.parametrize("kind", ["bert", "distilbert"])
@pytest.mark.parametrize(("kernel_type", "error"), [(jnp.float32, 1e-3), (jnp.bfloat16, 0.05)])
def test_one_pass_gives_every_uses_state_and_substitutes(
    tmp_path, monkeypatch, kind, kernel_type, error
):
    monkeypatch.setattr(bert, "_quickest_kernel_type", lambda: kernel_type)
    parts = write_bert(tmp_path / "tiny", kind)
    rng = np.random.default_rng(0)
    passages = []
    for length in rng.integers(2, 60, 30):
        positions = np.flatnonzero(rng.random(length) < 0.3).tolist() or [0]
        passages.append(bert.Passage(rng.choice(["rock", *TOPICS], length).tolist(), positions))
    is_candidate = np.arange(len(PIECES)) >= 3
    reading = bert.Encoder(str(tmp_path / "tiny")).read(passages, is_candidate)

    expected = []
    for tokens, positions in passages:
        ids = [*map(PIECES.index, ["[CLS]", *tokens, "[SEP]"])]
        expected.extend(hidden_states(parts, ids)[np.add(positions, 1)])
    np.testing.assert_allclose(reading.states, expected, atol=error)
    logits = np.where(is_candidate, head_logits(parts, np.array(expected)), -np.inf)
    found_logits = np.take_along_axis(logits, reading.substitutes, axis=1)
    np.testing.assert_allclose(reading.logits, found_logits, atol=4 * error)
    np.testing.assert_allclose(reading.logits[:, 0], logits.max(axis=1), atol=4 * error)


def test_a_passage_of_too_many_pieces_loses_the_ends_of_its_tokens(tmp_path):
    write_bert(tmp_path / "tiny", "bert")
    encoder = bert.Encoder(str(tmp_path / "tiny"))
    long, cut = (bert.Passage([token] * 31, [0, 30]) for token in ("food1234", "food1"))
    states = encoder.read([long, cut], np.ones(len(PIECES), bool)).states
    np.testing.assert_allclose(states[:2], states[2:], atol=1e-5)


def test_near_uses_share_a_passage_within_their_document():
    words = [str(number) for number in range(400)]
    positions = np.array([2, 5, 24, 60, 95, 101, *range(200, 400, 5)])
    windows = context_encoder.windows_at(np.arange(400), np.array([100, 400]), positions)
    passages = list(external._passages(windows, positions, words, longest=128))
    spans = [(int(tokens[0]), int(tokens[-1])) for tokens, _ in passages]
    assert spans == [(0, 34), (50, 70), (85, 99), (100, 111), (190, 315), (300, 399)]
    assert all(tokens == words[int(tokens[0]) : int(tokens[-1]) + 1] for tokens, _ in passages)
    uses = [int(tokens[place]) for tokens, places in passages for place in places]
    assert uses == positions.tolist()
    assert len(list(external._passages(windows, None, words, longest=128))) == len(positions)


def test_a_words_own_forms_are_not_its_substitutes(tmp_path):
    parts = write_bert(tmp_path / "tiny", "bert")
    words = ["rock", "rocks", *TOPICS, "xyzzy"]
    rng = np.random.default_rng(0)
    lexicon = context_encoder.Lexicon.of(rng.normal(size=(7, 5)), np.arange(1, 8) ** 4)
    reader = external.ExternalReader(bert.Encoder(str(tmp_path / "tiny")), words, lexicon)
    views = reader.read(
        context_encoder.windows_at(np.array([2, 0, 3]), np.array([3]), np.array([1]))
    )

    ids = [*map(PIECES.index, ["[CLS]", "music", "rock", "stone", "[SEP]"])]
    logits = head_logits(parts, hidden_states(parts, ids))[2, [*map(PIECES.index, TOPICS)]]
    weights = softmax(logits / 2) * lexicon.weights[2:6]
    mean = weights @ lexicon.directions[2:6]
    np.testing.assert_allclose(views.substitute_vectors[0], mean / np.linalg.norm(mean), atol=0.03)
    assert views.substitutes[0].tolist() == [*(2 + np.argsort(-weights)), -1, -1, -1, -1]


@pytest.mark.parametrize(
    "setting",
    [
        {"hidden_act": "relu"},
        {"hidden_act": "gelu_new"},
        {"activation": "relu"},
        {"position_embedding_type": "relative_key"},
        {"is_decoder": True},
    ],
)
def test_a_variant_that_would_run_wrongly_is_refused(tmp_path, setting):
    write_bert(tmp_path / "tiny", "bert", **setting)
    with pytest.raises(InputError, match=f"tiny has {next(iter(setting))}="):
        bert.Encoder(str(tmp_path / "tiny"))


def test_the_epsilon_and_a_lone_vocab_txt_are_read(tmp_path):
    parts = write_bert(tmp_path / "tiny", "bert", layer_norm_eps=0.5)
    (tmp_path / "tiny/tokenizer.json").unlink()
    (tmp_path / "tiny/vocab.txt").write_bytes("\r\n".join(PIECES).encode())
    found = bert.Encoder(str(tmp_path / "tiny"))([["Rock", "food3"]], [0])
    ids = [*map(PIECES.index, ["[CLS]", "rock", "food", "##3", "[SEP]"])]
    np.testing.assert_allclose(found[0], hidden_states(parts, ids, epsilon=0.5)[1], atol=1e-4)


def test_a_cased_encoder_is_refused_only_for_text_in_lower_case(tmp_path, finish_again, small):
    write_bert(tmp_path / "cased", "bert")
    description = (tmp_path / "cased/tokenizer.json").read_text()
    (tmp_path / "cased/tokenizer.json").write_text(description.replace("rocks", "Rock"))
    encoder = bert.Encoder(str(tmp_path / "cased"))
    with pytest.raises(InputError, match="cased is cased, but the corpus is in lower case"):
        finish_again(small, use_encoder=encoder)
    encoder.require_suited_to(["Rock", "rock", "stone"])
    encoder.require_suited_to(["岩", "音楽", "ok"])


@pytest.fixture(scope="module")
def bert_model(finish_again, small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert") / "tiny"
    write_bert(folder, "bert")
    options = dataclasses.replace(small, sense_likeness=0.8)
    return finish_again(options, use_encoder=bert.Encoder(str(folder)), encoded_words=["rock"])


def test_one_warning_says_why_each_listed_word_is_left_out(finish_again, small, bert_model):
    rarest = bert_model.words[-1]
    options = dataclasses.replace(small, min_uses=int(bert_model.counts[-1]) + 1)
    words = ["rock", "xyzzy", rarest]
    with pytest.warns(UserWarning, match="leaves out") as warned:
        finish_again(
            options, use_encoder=bert.Encoder(bert_model.encoder_name), encoded_words=words
        )
    (message,) = [str(warning.message) for warning in warned]
    assert "Not in the vocabulary: xyzzy." in message and f"so not split: {rarest}." in message


def test_substitutes_last_through_saving_and_edits(bert_model, tmp_path):
    substitutes = bert_model.substitutes("Rock")
    assert substitutes.keys() == bert_model.senses("rock").keys() and len(substitutes) > 1
    assert all(words and set(words) <= set(WHOLE_WORDS) for words in substitutes.values())
    bert_model.with_guesses(["rocks"]).save(tmp_path / "model.npz")
    assert mixtures.load(tmp_path / "model.npz").substitutes("rock") == substitutes
    merged = bert_model.merge("rock", list(substitutes)).substitutes("rock")
    assert list(merged) == [0] and merged[0][0] == substitutes[0][0]
    with pytest.raises(InputError, match="No masked language model read 'food1'"):
        bert_model.substitutes("food1")


def test_texts_are_tagged_in_one_pass_for_each_passage(bert_model, monkeypatch):
    read = bert.Encoder.read
    passage_counts = []

    def counting_read(self, passages, is_candidate):
        passage_counts.append(len(passages))
        return read(self, passages, is_candidate)

    monkeypatch.setattr(bert.Encoder, "read", counting_read)
    texts = [f"rock {MUSICAL} rock", f"rock {STONY} rock"] * 20
    tags = list(bert_model.tag_all(texts))
    assert passage_counts == [40]
    assert tags[0][0][1] != tags[1][0][1]


def test_reading_resumes_where_it_stopped(finishing, trained, topics, small, tmp_path, monkeypatch):
    write_bert(tmp_path / "tiny", "bert")
    monkeypatch.setattr(clusters, "_READ_USES", 50)
    stages = {name: arrays for name, arrays in finishing[1].items() if "senses" not in name}
    computed = []

    def keep(name, compute):
        if name not in stages:
            if name == "uses-100" and "stopped" not in computed:
                computed.append("stopped")
                raise KeyboardInterrupt
            computed.append(name)
            stages[name] = [np.asarray(array) for array in compute()]
        return stages[name]

    encoding = {"use_encoder": bert.Encoder(str(tmp_path / "tiny")), "encoded_words": ["rock"]}
    with pytest.raises(KeyboardInterrupt):
        mixtures.finish(trained, topics, small, keep=keep, **encoding)
    model = mixtures.finish(trained, topics, small, keep=keep, **encoding)
    assert computed[:5] == ["encoder", "uses-0", "uses-50", "stopped", "uses-100"]
    assert model.substitutes("rock")


def test_an_encoder_with_no_head_gives_senses_but_no_substitutes(finish_again, small, tmp_path):
    write_bert(tmp_path / "tiny", "bert", has_head=False)
    encoder = bert.Encoder(str(tmp_path / "tiny"))
    model = finish_again(small, use_encoder=encoder, encoded_words=["rock"])
    assert model.novelty("rock", MUSICAL) < model.novelty("rock", "food1 food2 rock food3")
    with pytest.raises(InputError, match="no substitutes"):
        model.substitutes("rock")


@pytest.mark.parametrize("is_given", [False, True])
def test_a_model_of_format_3_projects_each_uses_own_state(split_model, tmp_path, is_given):
    parts = write_bert(tmp_path / "tiny", "bert")
    rng = np.random.default_rng(0)
    centre, matrix = rng.normal(size=WIDTH), rng.normal(size=(WIDTH, 16))
    inventory = split_model.inventory._replace(
        is_external=np.ones(len(split_model.words), bool),
        external=context_encoder.Projection(centre, matrix),
        external_spread=np.float32(0.3),
    )
    name = str(tmp_path / "tiny")
    dataclasses.replace(split_model, inventory=inventory, encoder_name=name).save(
        tmp_path / "m.npz"
    )
    model = mixtures.load(tmp_path / "m.npz", bert.Encoder(name) if is_given else None)

    ids = [*map(PIECES.index, ["[CLS]", "food", "##1", "rock", "[SEP]"])]
    expected = (hidden_states(parts, ids)[3] - centre) @ matrix
    found = model.use_vector("rock", "food1 rock")[:-1]
    np.testing.assert_allclose(found, expected / np.linalg.norm(expected), atol=1e-4)
