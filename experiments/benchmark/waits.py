"""What a user waits for: whole commands and calls, with their imports and their compiling."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import jax
import joblib

import facets
import mixtures
from embedcore.errors import require
from experiments.benchmark import words
from experiments.benchmark.entities import read
from experiments.benchmark.isolation import Figures, best_of, timed
from mixtures import baselines

ROUNDS = 3  # Ours and the peer take turns, and each figure is a median.
_OTHER_DATA = 3  # The earlier run is on one row in so many.


def seconds_until(mark: str, arguments: Sequence[str], **environment: str) -> float:
    """From the launch of `python arguments` until it prints `mark`, or with "" until it ends."""
    start, printed = time.perf_counter(), b""
    with subprocess.Popen(
        [sys.executable, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={**os.environ, **environment},
    ) as process:
        assert process.stdout
        while more := os.read(process.stdout.fileno(), 4096):
            printed += more
            if mark and mark.encode() in printed:
                process.kill()
                return time.perf_counter() - start
    said = printed[-2000:].decode(errors="replace")
    require(not (mark or process.returncode), f"python {' '.join(arguments)} failed: {said}")
    return time.perf_counter() - start


def write_table(data: str, path: Path) -> list[str]:
    """Writes a data set's names, texts and labels as JSON lines, and returns the label columns."""
    import pandas as pd

    entities = read(data)
    table = pd.DataFrame({"name": entities.names, "text": entities.texts, **entities.labels})
    table.to_json(path, orient="records", lines=True)
    return list(entities.labels)


def moe_commands(table: Path, label_columns: Sequence[str]) -> dict[str, float]:
    """Seconds, by what is run. Each run finds only the code that one on other data compiled."""
    import pandas as pd

    with tempfile.TemporaryDirectory() as scratch:
        other, compiled = Path(scratch, "other.jsonl"), Path(scratch, "compiled")
        pd.read_json(table, lines=True)[::_OTHER_DATA].to_json(other, orient="records", lines=True)

        def moe(mark: str, path: Path, *flags: str) -> float:
            own = tempfile.mkdtemp(dir=scratch)
            cache = {"FACETMIX_CACHE": own, "JAX_COMPILATION_CACHE_DIR": str(compiled)}
            settings = [f"--config.data.path={path}", "--config.gate.vectors=corpus", *flags]
            arguments = ["-m", "experiments.moe", f"--workdir={own}/run", *settings]
            return seconds_until(mark, arguments, **cache)

        script = [str(Path(__file__).with_name("lsa_script.py")), str(table), f"{scratch}/lsa"]
        labels = f"--config.data.label_columns={','.join(label_columns)}"
        runs = {
            "The LSA script": lambda: seconds_until("", script),
            "moe, to the saved model": lambda: moe("Model saved", table),
            "moe, to the report": lambda: moe("", table),
            **(
                {"moe, with labels scored": lambda: moe("", table, labels)} if label_columns else {}
            ),
            "moe --help": lambda: moe("", table, "--help"),
            "moe, refusing a missing file": lambda: moe("Error", Path(scratch, "missing.csv")),
        }
        first = moe("", other)
        rounds = [{name: run() for name, run in runs.items()} for _ in range(ROUNDS)]
    medians = {name: statistics.median(each[name] for each in rounds) for name in runs}
    return medians | {"moe's first run, on a third of the rows": first}


def fits_from_texts(table: Path) -> Figures:
    """Each round has one text fewer, so that every fit is of a size that is new."""
    import pandas as pd

    from experiments.benchmark.lsa_script import lsa

    texts, key = pd.read_json(table, lines=True).text, jax.random.key(0)

    def fit(own: pd.Series) -> float:
        return timed(lambda: facets.fit(key, facets.Data.from_texts(own)))[0]

    first = fit(texts[::_OTHER_DATA])
    rounds = [(fit(texts[fewer:]), timed(lambda: lsa(texts))[0]) for fewer in range(ROUNDS)]
    ours, peer = map(statistics.median, zip(*rounds, strict=True))
    return {"first": first, "ours": ours, "peer": peer}


def text_to_model(data: str) -> dict[str, float]:
    """Seconds. Both start with empty caches, and read the text with our tokeniser."""
    peer = f"from {__name__} import save_skip_gram; import sys; save_skip_gram(*sys.argv[1:])"
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        flag = f"--config.data.{words.data_setting(data)}={data}"
        gmkl = ["-m", "experiments.gmkl", f"--workdir={ours}/run", flag]
        skip_gram = ["-c", peer, data, f"{theirs}/model.npz"]
        return {
            "skip-gram": seconds_until("", skip_gram, FACETMIX_CACHE=theirs),
            "gmkl": seconds_until("Model saved", gmkl, FACETMIX_CACHE=ours),
        }


def save_skip_gram(data: str, path: str) -> None:
    baselines.fit_skip_gram(words.load(data), joblib.cpu_count()).save(path)


def tokenising_seconds(data: str) -> Figures:
    """From texts in memory to a Corpus. Texts that come as lists of tokens take the plain loop."""
    texts, tokenizer = read(data).texts or (), mixtures.Tokenizer()
    require(texts, f"{data} has no texts to tokenise.")
    plain, corpus = timed(lambda: mixtures.Corpus.from_texts(map(tokenizer, texts)))
    ours = best_of(2, lambda: mixtures.Corpus.from_texts(texts))
    return {"tokens": len(corpus.tokens), "ours": ours, "plain": plain}
