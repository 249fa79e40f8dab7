"""Published tables of texts with two independent attributes, on which facets are scored."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from embedcore.errors import InputError
from embedcore.io.described import Entities

_GITHUB = "https://raw.githubusercontent.com"
# Myntra's catalogue has no column for a product's kind, so it is model-labelled: it is the first of
# these that is a word of the title.
_KINDS = (
    *("t-shirt", "sweatshirt", "shirt", "jeans", "kurta", "dress", "trousers", "sneakers"),
    *("jacket", "watch", "saree", "sandals", "bra", "shorts", "top"),
)


class Catalogue(NamedTuple):
    file: str
    url: str
    sha256: str
    text_columns: tuple[str, ...]
    labels: Callable[[Any], dict[str, Any]]  # From the DataFrame to a column for each attribute.


def _clothes(table: Any) -> dict[str, Any]:
    def kind(title: str) -> str:
        words = re.findall(r"[\w-]+", title.lower())
        return next((kind for kind in _KINDS if kind in words), "")

    return {"colour": table["Primary_Color"], "kind": table["Product_Name"].map(kind)}


def _heritage(table: Any) -> dict[str, Any]:
    """A site in several regions has no region, and a mixed site has no category."""
    region, category = table["region_en"], table["category"]
    return {
        "region": region.mask(region.str.contains(","), ""),
        "category": category.mask(category == "Mixed", ""),
    }


def _wines(table: Any) -> dict[str, Any]:
    return {"variety": table["variety"], "country": table["country"]}


def _indonesian(table: Any) -> dict[str, Any]:
    return {"category": table["Category"], "sentiment": table["Sentiment"]}


CATALOGUES = {
    "clothes": Catalogue(
        file="myntra_products_catalog.csv",
        url=f"{_GITHUB}/KrishnakantDas/Myntra-content-based-recommendation-system/"
        "31e7e731a6a49d5b412372ae997c3def0a8dc07d/myntra_products_catalog.csv",
        sha256="bc010b539d1c45f73033fe4d94ba5a92d1ede448b739ffe004c9fa8eabdd8d72",
        text_columns=("Product_Name", "Description"),
        labels=_clothes,
    ),
    "heritage": Catalogue(
        file="whc-sites-2019.csv",
        url=f"{_GITHUB}/Pranami-1994/UNESCO-Heritage-Site-analysis/"
        "9910479a7b19056898554352471c6675bbb01039/whc-sites-2019.csv",
        sha256="85d247cdc0a19fabc3095b10d2e57db0437ff8d01846f5589da52ddb7266e93b",
        text_columns=("name_en", "short_description_en"),
        labels=_heritage,
    ),
    "wines": Catalogue(
        file="winemag-data-130k-v2.csv",
        url=f"{_GITHUB}/mugon-jeong/langchain_wine_pairing/"
        "fefb6870dc6d697b0ac9856d9a0277cc0f7bd9eb/winemag-data-130k-v2.csv",
        sha256="7885061f156e5ab3256527e5e39d780e45bc0a6f6d702b3388ff9e96093c3b84",
        text_columns=("description",),  # The title would give both attributes away.
        labels=_wines,
    ),
    "indonesian": Catalogue(
        file="PRDECT-ID.csv",
        url=f"{_GITHUB}/rhiosutoyo/PRDECT-ID-Indonesian-Product-Reviews-Dataset/"
        "5d4941b8e033cb59cd401690a5b166bb04ed0859/Dataset/PRDECT-ID%20Dataset.csv",
        sha256="73d0d5b11beb312ed286a30f5e972d574606227cc98b41a0324140bba5c7e348",
        text_columns=("Product Name", "Customer Review"),
        labels=_indonesian,
    ),
}


def read_catalogue(name: str, path: Path) -> Entities:
    """A row's number is its name. A repeated text is dropped, or it would score twice."""
    import pandas as pd

    catalogue = CATALOGUES[name]
    try:
        table = pd.read_csv(path, dtype=str, keep_default_na=False).map(str.strip)
        texts = table[list(catalogue.text_columns)].agg(". ".join, axis=1).drop_duplicates()
        columns = catalogue.labels(table.loc[texts.index])
    except (KeyError, ValueError) as error:
        raise InputError(f"{path} is not the published {name} ({error}). Delete it.") from error
    names = tuple(str(row + 1) for row in texts.index)
    labels: dict[str, Any] = {
        attribute: [(value,) if value else None for value in column]
        for attribute, column in columns.items()
    }
    return Entities(names, texts.tolist(), labels=labels)
