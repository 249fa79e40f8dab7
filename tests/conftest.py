"""Every test, and every command that one starts, runs offline with empty caches.

They run on four CPU devices, unless FACETMIX_TEST_PLATFORM names another platform, such as cuda.
"""

import os
import shutil
import tempfile
from importlib import metadata
from pathlib import Path

import pytest

CLOSED_PORT = "http://127.0.0.1:9"
SCRATCH = Path(tempfile.mkdtemp(prefix="facetmix-tests-"))
# The workers of pytest-xdist inherit one cache, and so parse the sample and compile a program once.
IS_WORKER = "PYTEST_XDIST_WORKER" in os.environ
CACHE = Path(os.environ["FACETMIX_CACHE"]) if IS_WORKER else SCRATCH / "cache"
# On data this small, compiling is most of the time, and these take most of that away.
QUICK_COMPILING = ["--xla_backend_optimization_level=0", "--xla_llvm_disable_expensive_passes=true"]
if int(metadata.version("jaxlib").split(".")[1]) <= 10:  # XLA aborts on a flag that it has dropped.
    QUICK_COMPILING += ["--xla_cpu_use_fusion_emitters=false"]
    QUICK_COMPILING += ["--xla_cpu_parallel_codegen_split_count=1"]

# Set at import, because JAX reads its settings once, when a test module first imports it.
os.environ.update(
    dict.fromkeys(["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"], CLOSED_PORT),
    no_proxy="127.0.0.1,localhost",
    NO_PROXY="127.0.0.1,localhost",
    JAX_PLATFORMS=os.environ.get("FACETMIX_TEST_PLATFORM", "cpu"),
    XLA_PYTHON_CLIENT_PREALLOCATE="false",  # Several processes share a GPU.
    JAX_NUM_CPU_DEVICES="4",
    XLA_FLAGS=" ".join(QUICK_COMPILING),
    FACETMIX_DATA=str(SCRATCH / "data"),
    FACETMIX_CACHE=str(CACHE),
    JAX_COMPILATION_CACHE_DIR=str(CACHE / "compiled"),
    JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0.05",
    MPLBACKEND="agg",
    PYTHONPATH=str(Path(__file__).parent.parent),
)


def pytest_unconfigure():
    shutil.rmtree(SCRATCH, ignore_errors=True)


@pytest.fixture
def data_folder(tmp_path, monkeypatch):
    """An empty $FACETMIX_DATA of the test's own."""
    folder = tmp_path / "data"
    folder.mkdir()
    monkeypatch.setenv("FACETMIX_DATA", str(folder))
    return folder
