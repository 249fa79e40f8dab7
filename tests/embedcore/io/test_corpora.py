"""Running text, in every form that it may come in."""

import pytest

from embedcore.errors import InputError
from embedcore.io import documents, read_corpus, read_entities
from embedcore.markup import visible_text
from tests.embedcore.io.conftest import read_all_words, tokens_of

TEXT = "The café opens.\nПривет, the мир!\n"
DOCUMENTS = [["the", "café", "opens"], ["привет", "the", "мир"]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.txt", TEXT),
        ("bom.txt", "\ufeff" + TEXT),
        ("crlf.txt", TEXT.replace("\n", "\r\n")),
        ("blank.txt", "\n" + TEXT.replace("\n", "\n \n\n")),
        ("unended", TEXT.rstrip()),
        ("a.txt.gz", TEXT),
        ("a.bz2", TEXT),
        ("a.xz", TEXT),
        ("a.zip", {"a.txt": TEXT, "__MACOSX/._a.txt": b"\xff"}),
        ("a.tar.gz", {"./in/a.txt": TEXT}),
        ("folder", {"b/c.gz": "Привет the мир", "a.txt": "the café opens", ".DS_Store": b"\xff"}),
        ("a.jsonl", '{"id": 1, "text": "the café\\nopens"}\n{"text": "привет the мир"}'),
        ("a.csv", 'id,Text\n1,"the café\nopens"\n2,привет the мир\n'),
        ("one-column.csv", "text\nthe café opens\n\nпривет the мир\n"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_every_form_gives_the_clean_result(name, content, write):
    assert tokens_of(read_all_words(write(name, content))) == DOCUMENTS


def test_a_file_can_be_one_document(write):
    corpus = read_all_words(write("books", {"a.txt": TEXT, "b.txt": "the end"}), document="file")
    assert tokens_of(corpus) == [DOCUMENTS[0] + DOCUMENTS[1], ["the", "end"]]


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        ("empty.txt", "", {}, "empty.txt has no words"),
        ("nothing", {}, {}, "nothing has no files"),
        ("rare.txt", TEXT, {"min_count": 3}, "rare.txt has no word that occurs min_count=3"),
        ("a.txt", TEXT, {"encoding": "utf9"}, "'utf9' is not an encoding"),
        ("a.txt", TEXT, {"document": "page"}, "one of line, file"),
        ("a.docx", b"PK", {}, "a.docx is not a text file"),
        ("a.jsonl", '{"body": "a"}', {}, "no column 'text'. Its columns are: body"),
    ],
)
def test_refusals_name_the_cause(name, content, settings, message, write):
    with pytest.raises(InputError, match=message):
        read_all_words(write(name, content), **settings)


@pytest.mark.parametrize(
    ("text", "seen"),
    [
        ('<p class="item">steel&nbsp;&amp; <b>t</b>in</p><br/>pot', "steel & tin pot"),
        ("<style>p {color: red}</style>a<li>b<!-- c --><li>1 < 2", "a b 1 < 2"),
        ("<font>" * 500 + "deep</font>", "deep"),
        ("R&amp;amp;D caf&eacute; it&#39;s", "R&D café it's"),
        *((prose, prose) for prose in ["a < b and c > d", "a<b and c>d", "List<String> <unk>"]),
    ],
    ids=lambda text: text[:20],
)
def test_html_becomes_the_text_that_a_reader_sees(text, seen):
    assert visible_text(text) == seen


def test_every_reader_strips_html_unless_told_not_to(write):
    path = write("a.csv", "name,text\nA,<p>steel</p>\n")
    assert read_entities(path).texts == list(documents(path)) == ["steel"]
    assert read_entities(path, strip_markup=False).texts == ["<p>steel</p>"]
    path = write("a.txt", "<p>steel</p>\n<p>pot</p>\n")
    assert read_corpus(path, min_count=1, document="file").words == ("steel", "pot")
    assert next(documents(path, document="file")).split() == ["steel", "pot"]


def test_tokenised_text_keeps_its_tokens(write):
    path = write("a.txt", "c++ C# new_york e-mail")
    corpus = read_corpus(path, min_count=1, tokenizer="whitespace")
    assert corpus.words == ("c++", "C#", "new_york", "e-mail")
