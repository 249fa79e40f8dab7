from pathlib import Path

import pytest

import configs
import facets
from configs.common.facet_settings import config_for, options_of, parse_seeds, seeds_setting
from embedcore.errors import InputError
from experiments.runs import cli
from experiments.scoring import facet_run


def test_seeds_are_read_as_people_type_them():
    expected = {"my place": ["japan", "brazil"], "topic": ["oil", "1987"]}
    assert parse_seeds(["my place: japan brazil", "topic: oil", 1987]) == expected
    assert parse_seeds(["my place:japan", "brazil; topic : oil 1987"]) == expected
    for bad in (["a: x", "a: y"], ["a:"], ["a: x b: y"]):
        with pytest.raises(InputError, match="model.seeds"):
            parse_seeds(bad)


def test_phrases_survive_the_command_line():
    typed = 'place: "new zealand" japan "costa rica", "sri lanka" peru, topic: crude_oil'
    config = cli.parse(["moe", f"--config.model.seeds={typed}"], "configs/wiki.py")[0]
    places = ["new zealand", "japan", "costa rica", "sri lanka", "peru"]
    expected = {"place": places, "topic": ["crude_oil"]}
    assert parse_seeds(config.model.seeds) == parse_seeds(seeds_setting(expected)) == expected


def test_options_survive_a_config():
    for options in (facets.Options(seeds={"place": ["japan", "peru"]}), facets.Options.paper()):
        assert options_of(config_for(options)) == options


def test_every_config_has_valid_settings():
    files = Path(configs.__file__).parent.glob("*.py")
    loaded = (
        cli.load_config(str(path)) for path in files if "\ndef get_config" in path.read_text()
    )
    ours = [config for config in loaded if "gate" in config]
    assert len(ours) >= 10
    for config in ours:
        facet_run.check_facet_config(config)
