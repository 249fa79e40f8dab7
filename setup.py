from pathlib import Path

from setuptools import find_namespace_packages, setup

PACKAGES = ["embedcore", "facets", "mixtures", "experiments", "configs"]
COMMANDS = ["moe", "gmkl", "explore", "score", "benchmark", "check_device"]
ENCODERS = ["huggingface_hub>=0.25", "safetensors>=0.4", "tokenizers>=0.20"]
README = Path(__file__).with_name("README.md")

setup(
    name="facetmix",
    version="0.3.0",
    description="Multi-facet entity embeddings and multi-sense word distributions in JAX",
    long_description=README.read_text(encoding="utf-8") if README.exists() else "",
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    packages=find_namespace_packages(
        include=[*PACKAGES, *(f"{name}.*" for name in PACKAGES)], exclude=["*.__pycache__"]
    ),
    package_data={"": ["*.html", "*.css", "*.js", "*.tsv", "*.json", "*.ipynb", "*.pyi", "*.txt"]},
    # No lower bound is above the version on Colab, so installing there replaces nothing.
    install_requires=[
        "absl-py>=1.4",
        "etils[epy]>=1.7",
        "flax>=0.11.2",
        "gensim>=4.4; python_version < '3.14'",  # It has no wheel for 3.14.
        "jax>=0.7.2",
        "jaxtyping>=0.2.36",
        "jinja2>=3.1",
        "joblib>=1.4",
        "lazy_loader>=0.4",
        "lxml>=5.3",
        "matplotlib>=3.9",
        "ml_collections>=1.0",
        "numpy>=2.0",
        "openpyxl>=3.1",
        "optax>=0.2.4",
        "orbax-checkpoint>=0.11.20",
        "pandas>=2.2",
        "platformdirs>=4.0",
        "pooch>=1.8",
        "psutil>=5.9",
        "pyarrow>=18",
        "regex>=2024.4.16",
        "requests>=2.31",
        "scikit-learn>=1.6",
        "scipy>=1.14",
        "snowballstemmer>=2.2",
        "stop-words>=2025.11.4",
        "tensorboardX>=2.6.2",
        "threadpoolctl>=3.1",
        "tqdm>=4.66",
        "wordninja>=2.0",
        "wrapt>=1.16",
    ],
    extras_require={
        "benchmark": ["implicit>=0.7.2"],
        "encoders": ENCODERS,
        "dev": [
            *ENCODERS,
            "build",
            "faiss-cpu",
            "hypothesis",
            "mypy",
            "pytest>=8",
            "pytest-xdist",
            "ruff",
            "selenium>=4.40",
        ],
    },
    entry_points={
        "console_scripts": [
            f"facetmix-{name.replace('_', '-')} = experiments.{name}:main" for name in COMMANDS
        ]
    },
)
