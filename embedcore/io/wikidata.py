"""The MoE-GloVe paper's attributes of Wikipedia articles, from a Wikidata JSON dump."""

import collections
import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from embedcore.errors import InputError, require
from embedcore.io.described import Entities
from embedcore.io.files import File

_INSTANCE_OF = "P31"
_FILM, _HUMAN = {"Q11424"}, {"Q5"}
# business, enterprise, public company, company
_BUSINESS = {"Q4830453", "Q6881511", "Q891723", "Q783794"}
_MUSIC = {"Q482994", "Q134556", "Q215380"}  # album, single, musical group

# The types of item that have each attribute (None: all), its property, and its number of classes.
_ATTRIBUTES: dict[str, tuple[set[str] | None, str, int]] = {
    "semantic_type": (None, _INSTANCE_OF, 13),
    "film_language": (_FILM, "P364", 3),
    "film_colour": (_FILM, "P462", 2),
    "film_country": (_FILM, "P495", 8),
    "music_country": (_MUSIC, "P495", 9),
    "music_genre": (_MUSIC, "P136", 13),
    "business_country": (_BUSINESS, "P17", 3),
    "business_legal_form": (_BUSINESS, "P1454", 7),
    "gender": (_HUMAN, "P21", 2),
    "citizenship": (_HUMAN, "P27", 2),
}


def is_dump(file: File) -> bool:
    with file.open_bytes() as stream:
        return bool(
            re.match(
                rb'\[?\s*\{("id": ?"[QP]\d+", ?)?"type": ?"(item|property)", ?"', stream.read(100)
            )
        )


def _values(item: dict[str, Any], property_id: str) -> set[str]:
    claims = (item.get("claims") or {}).get(property_id, [])
    snaks = (claim["mainsnak"] for claim in claims if claim.get("rank") != "deprecated")
    values = (snak["datavalue"]["value"] for snak in snaks if "datavalue" in snak)
    return {value.get("id") or f"Q{value['numeric-id']}" for value in values}  # Older dumps.


def with_attributes(
    entities: Entities, file: File, site: str, progress: Callable[[Iterable], Iterable]
) -> Entities:
    """Labels the articles of `site`. Each attribute keeps its commonest classes, as item ids."""
    titles = set(entities.names)
    values: dict[str, dict[str, set[str]]] = collections.defaultdict(dict)
    for number, line in progress(file.lines("utf-8")):
        # Most items have no article, and parsing them would take most of the time.
        if f'"{site}"' not in line:
            continue
        try:
            item = json.loads(line.rstrip(","))
            title = (item.get("sitelinks") or {}).get(site, {}).get("title")
            if title not in titles:
                continue
            for attribute, (types, property_id, _) in _ATTRIBUTES.items():
                applies = types is None or types & _values(item, _INSTANCE_OF)
                if applies and (found := _values(item, property_id)):
                    values[attribute][title] = found
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{file}, line {number}: this is not a whole Wikidata item. Download it again."
            ) from error
    require(values, f"No item in {file} links to one of these articles on {site}.")
    labels = {}
    for attribute, (_, _, classes) in _ATTRIBUTES.items():
        if by_title := values.get(attribute):
            sizes = collections.Counter(each for own in by_title.values() for each in sorted(own))
            kept = {name for name, _ in sizes.most_common(classes)}
            labels[attribute] = {title: own & kept for title, own in by_title.items()}
    return entities.labelled(labels)
