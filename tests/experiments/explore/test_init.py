"""The command line: its parsing, its help, its output and its errors."""

import inspect
import json
import subprocess
import sys

import pytest

from experiments import explore
from experiments.explore import facet_commands, sense_commands


def test_a_query_of_facets_prints_a_table_and_imports_nothing_heavy(shop_folder, shop):
    command = [sys.executable, "-Ximporttime", "-m", "experiments.explore", shop_folder]
    process = subprocess.run(
        [*command, "neighbours", "NA"], capture_output=True, text=True, check=True
    )
    title, headings, _, first_row = process.stdout.splitlines()[:4]
    assert title == "Neighbours of NA"
    assert headings.split() == ["facet", "entity", "cosine"]
    assert first_row.endswith(f"{shop.most_similar('NA')[0][1]:.3f}")
    imported = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"jax", "gensim", "sklearn", "pandas", "matplotlib"}


def test_options_go_anywhere_and_a_name_may_start_with_a_hyphen(ask, shop_folder, capsys):
    explore.main(["--json", str(shop_folder), "neighbours", "--topn", "2", "--", "-5"])
    printed = capsys.readouterr().out
    expected = ask(shop_folder, "neighbours", "-5", "--topn=2")
    assert json.loads(printed) == expected
    assert ask(shop_folder, "search", "- wine") == ask(shop_folder, "search", "wine")


def test_the_help_lists_and_explains_every_command(capsys):
    def help_of(*arguments):
        with pytest.raises(SystemExit, match="^0$"):
            explore.main([*arguments, "--help"])
        return capsys.readouterr().out

    _, facet_list, sense_list = help_of().split("commands for a model of")
    for listing, module in [(facet_list, facet_commands), (sense_list, sense_commands)]:
        assert [line.split()[0] for line in listing.strip().splitlines()[1:]] == [*module.COMMANDS]
        for name, command in module.COMMANDS.items():
            assert inspect.getdoc(command) in help_of(name)
    assert help_of("any/workdir", "export") == help_of("export")


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        ("shop", "neighbours cafe", "Close matches: 'Café'.*case"),
        ("shop", "neighbours Blank", "no known word"),
        ("shop", "neighbours NA --facet=9", "The facets are 0"),
        ("shop", "neighbours NA --sense=0", "--sense does not apply"),
        ("shop", "neighbours NA --topn=0", "--topn must be"),
        ("shop", "entails a b", "commands are: words, neighbours"),
        ("shop", "export out.npz", "must name a format"),
        ("senses", "neighbours rokc", "Close matches: 'rock'.*min_count"),
        ("senses", "neighbours rock --sense=2", "from 0 to 1"),
        ("senses", "sense rock rock on", "no other word"),
        ("nowhere", "words", "There is no model at"),
        ("unfinished", "words", "has not finished"),
        ("truncated", "words", "cut short"),
    ],
)
def test_a_mistake_is_one_line(model, arguments, message, ask, shop_folder, senses_file, tmp_path):
    (tmp_path / "unfinished/checkpoints").mkdir(parents=True)
    (tmp_path / "truncated").write_bytes(senses_file.read_bytes()[:-100])
    path = {"shop": shop_folder, "senses": senses_file}.get(model, tmp_path / model)
    with pytest.raises(SystemExit, match=f"^Error: .*{message}.*$"):
        ask(path, *arguments.split())
