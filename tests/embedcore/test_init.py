"""Importing the package's modules is quick."""

import subprocess
import sys


def test_the_readers_and_the_colours_import_no_slow_library():
    program = (
        "import sys, facets, mixtures, embedcore.plotting;"
        "facets.read_entities, mixtures.read_corpus;"
        "print({'pandas', 'gensim', 'matplotlib', 'pyarrow', 'lxml'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
