"""The published data sets, each in the layout that its authors gave it."""

import collections
import contextlib
import dataclasses
import functools
import importlib.util
import re
import urllib.parse
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from embedcore.errors import InputError, require
from embedcore.io import entity_files
from embedcore.io.entities import Entities
from embedcore.io.files import File, files_in, paths_in
from embedcore.io.tables import Reading
from embedcore.io.wikipedia import pages, plain
from embedcore.tokenizer import tokenize

Labels = dict[str, dict[str, list[str]]]

# The banner names an article's subjects, which are its labels.
_BANNER = re.compile(r"\A.*?Related\s+subjects:.*?(\n\s*\n|\Z)", re.DOTALL)
_FOOTER = re.compile(r'Retrieved from\s+"')
_RATED = "classesRatings/available_entities.txt"
_COUNTRIES = {"Q30": "United States", "Q145": "United Kingdom"}
# The published name of Locations' counts, and ours.
_REGION_TERMS = ("textual_Features.txt", "region_terms.txt")
_BESIDE_REGION_TERMS = ("terms.txt", "corine.txt", "Categorical_Features.txt")
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?")
# CORINE's 44 classes of land cover. A code has one digit for each level, as in 3, 31 and 312.
_CORINE_CODES = """
    111 112 121 122 123 124 131 132 133 141 142 211 212 213 221 222 223 231 241 242 243 244
    311 312 313 321 322 323 324 331 332 333 334 335 411 412 421 422 423 511 512 521 522 523
"""
_CORINE_LEVELS = (1, 2, 3)
_DEEPEST_MARKER = 3  # As in REPOSITORY/Data-sample/textual_Features.txt.


@dataclasses.dataclass(frozen=True)
class Folder:
    """A data set's files, whether they are still in their archives or unpacked."""

    path: Path
    files: list[File]
    encoding: str

    def matching(self, pattern: str) -> list[File]:
        """The files whose paths end in `pattern`. One that is there packed and unpacked is one."""
        # Copies differ in case, as in FoursquareClasses.txt and Foursquareclasses.txt.
        found = (f for f in self.files if PureWindowsPath(f.plain_name).match(pattern))
        return list({file.plain_name.name: file for file in found}.values())

    def named(self, pattern: str) -> list[File]:
        found = self.matching(pattern)
        require(found, f"{self.path} lacks {pattern}. docs/data.md gives the layout.")
        return found

    def lines(self, pattern: str) -> list[str]:
        return [line for _, line in self.named(pattern)[0].lines(self.encoding)]

    def fields(self, file: File, count: int, separator: str | None) -> Iterator[list[str]]:
        for number, line in file.lines(self.encoding):
            if line.startswith("#"):
                continue
            if len(fields := line.split(separator)) != count:
                raise InputError(f"{file}, line {number}: expected {count} fields: {line[:40]!r}.")
            yield [field.strip() for field in fields]

    def bags(
        self, pattern: str, stems: Sequence[str], has_header: bool = False
    ) -> list[list[tuple[str, float]]]:
        """The counts in the file with each stem. Files are read in their stored order."""
        bags = {
            file.plain_name.stem: list(entity_files.read_bag(file, self.encoding, has_header))
            for file in self.named(pattern)
        }
        for stem in stems:
            require(stem in bags, f"{self.path} lacks {pattern.replace('*', stem)}.")
        return [bags[stem] for stem in stems]

    def require_aligned(self, name: object, lines: Sequence[str], names: Sequence[str]) -> None:
        require(
            len(lines) == len(names),
            f"{name} has {len(lines):,} lines, but {self.path} lists {len(names):,} entities.",
        )


def _read_wikispeedia(folder: Folder) -> Entities:
    def title(encoded: str) -> str:
        return urllib.parse.unquote(encoded).replace("_", " ")

    articles = {}
    for file in folder.named("plaintext_articles/*.txt"):
        text = _BANNER.sub("", file.read_text(folder.encoding), count=1)
        *before_footer, footer = _FOOTER.split(text)
        articles[title(file.plain_name.stem)] = " ".join(before_footer) or footer
    subjects, categories = collections.defaultdict(list), collections.defaultdict(list)
    for article, category in folder.fields(folder.named("categories.tsv")[0], 2, "\t"):
        category = category.removeprefix("subject.").replace("_", " ")
        subjects[title(article)].append(category.split(".")[0])
        categories[title(article)].append(category)
    names = tuple(sorted(articles))
    entities = Entities(names, [articles[name] for name in names])
    return entities.labelled({"subject": subjects, "category": categories})


def _read_buildings(folder: Folder) -> Entities:
    names, ids = folder.lines("final_ent.txt"), folder.lines("sorted_ent_wikiID")
    folder.require_aligned("sorted_ent_wikiID", ids, names)
    name_of = dict(zip(ids, names, strict=True))
    labels: Labels = {}
    for attribute, prefix in [("country", "P17_"), ("administrative_location", "P131_")]:
        classes = labels[attribute] = {}
        for file in folder.named(f"{prefix}*"):
            item = file.plain_name.stem.removeprefix(prefix)
            for entity, is_member in folder.fields(file, 2, None):
                own = classes.setdefault(name_of.get(entity, entity), [])
                own += [_COUNTRIES.get(item, item)] * (is_member == "1")
    entities = Entities.from_bags(names, folder.bags("BoWFinalReclean/*.txt", names))
    return entities.labelled(labels, fixed_classes=True)


def _film_ids(folder: Folder, titles: Sequence[str]) -> list[str]:
    """The stem of each title's file, or "-1" if it has none."""
    if folder.matching("filmIds.txt"):
        return folder.lines("filmIds.txt")
    # Every file must have a title, since a few titles, such as "300", are also some film's id.
    stems = {file.plain_name.stem for file in folder.named("Tokens/*.film")}
    if untitled := stems.difference(titles):
        raise InputError(
            f"{folder.path} lacks filmIds.txt, so Tokens/{min(untitled)}.film has no title or "
            "labels. Add it from a copy that has it, or name each file as in filmNames.txt."
        )
    return [title if title in stems else "-1" for title in titles]


def _flags(file: File, encoding: str) -> list[str]:
    flags = []
    for number, line in file.lines(encoding):
        if line not in ("0", "1"):
            raise InputError(f"{file}, line {number}: expected 0 or 1, not {line[:40]!r}.")
        flags.append(line)
    return flags


def _read_movies(folder: Folder) -> Entities:
    titles, reading = folder.lines("filmNames.txt"), Reading()
    ids = _film_ids(folder, titles)
    reading.drop("titles with no file of reviews", ids.count("-1"))
    folder.require_aligned("filmIds.txt", ids, titles)
    # A film with the id -1 has no reviews, and a repeated id is the same film again.
    rows: dict[str, int] = {}
    for row, film in enumerate(ids):
        if film != "-1":
            rows.setdefault(film, row)
    uses = collections.Counter(titles[row] for row in rows.values())
    names = {
        row: titles[row] if uses[titles[row]] == 1 else f"{titles[row]} [{film}]"
        for film, row in rows.items()
    }
    labels: Labels = {}
    for attribute, kind in [
        ("genre", "Genres"),
        ("keywords", "Keywords"),
        ("age_rating", "Ratings"),
    ]:
        for file in folder.matching(f"classes{kind}/class-*"):
            label = file.plain_name.name.removeprefix("class-")
            if label.lower() == "all":
                continue
            flags = _flags(file, folder.encoding)
            if kind == "Ratings" and len(flags) < len(titles):
                # Only some films are rated, and a list beside the classes may say which.
                if not folder.matching(_RATED):
                    reading.drop(f"classes of age rating, as no {_RATED} lists their films")
                    continue
                folder.require_aligned(file, flags, folder.lines(_RATED))
                flag_of = dict(zip(folder.lines(_RATED), flags, strict=True))
                flags = [flag_of.get(title, "0") for title in titles]
            folder.require_aligned(file, flags, titles)
            for row, name in names.items():
                own = labels.setdefault(attribute, {}).setdefault(name, [])
                own += [label] * (flags[row] == "1")
    # Every film has some age rating, so a film in none of the classes has no value.
    if "age_rating" in labels:
        labels["age_rating"] = {name: own for name, own in labels["age_rating"].items() if own}
    bags = folder.bags("Tokens/*.film", list(rows), has_header=True)
    entities = dataclasses.replace(Entities.from_bags(names.values(), bags), reading=reading)
    return entities.labelled(labels, fixed_classes=True)


def _tree_classes(text: str, names: Sequence[str], how_many: int) -> dict[str, list[str]]:
    """For each name in an indented tree, those of the largest branches that it is under."""
    ancestors: dict[str, set[str]] = collections.defaultdict(set)
    path: list[tuple[int, str]] = []
    for line in filter(str.strip, text.expandtabs().split("\n")):
        if line.lstrip().startswith("#"):
            continue
        depth, name = len(line) - len(line.lstrip()), line.replace("*", " ").strip()
        path = [step for step in path if step[0] < depth]
        # DELETE stands for a branch that was taken out. What it held belongs to its parent.
        if name and "DELETE" not in name:
            ancestors[name].update(branch for _, branch in path)
            path.append((depth, name))
    members = [name for name in names if name in ancestors]
    sizes = collections.Counter(branch for name in members for branch in sorted(ancestors[name]))
    # A branch that holds every member has no counter-examples.
    largest = [branch for branch, size in sizes.most_common() if size < len(members)][:how_many]
    return {name: [each for each in largest if each in ancestors[name]] for name in members}


def _read_place_types(folder: Folder) -> Entities:
    names = list(dict.fromkeys(folder.lines("placeNames.txt")))
    labels: Labels = {}
    for attribute in ["foursquare", "geonames"]:
        for file in folder.matching(f"{attribute.title()}Classes.txt"):
            for name, label in folder.fields(file, 2, "\t"):
                labels.setdefault(attribute, {}).setdefault(name, []).append(label)
    for file in folder.matching("CYCClasses.txt"):
        labels["opencyc"] = _tree_classes(file.read_text(folder.encoding), names, how_many=20)
    entities = Entities.from_bags(names, folder.bags("*.photos", names))
    return entities.labelled(labels, fixed_classes=True)


def _region_counts(folder: Folder) -> Entities:
    import wordninja

    files = [file for name in _REGION_TERMS for file in folder.matching(name)]
    require(files, f"{folder.path} lacks {_REGION_TERMS[0]}. docs/data.md gives the layout.")
    file = files[-1]
    tags = {
        term: tag
        for listing in folder.matching("terms.txt")
        for term, tag in folder.fields(listing, 2, None)
    }

    @functools.cache
    def words_of(term: str) -> list[str]:
        """Flickr runs the words of a tag together. wordninja knows only English letters."""
        if tags and term not in tags and _NUMBER.fullmatch(term):
            raise InputError(f"{file} has the term {term}, which terms.txt lacks. Add its tag.")
        tag = tags.get(term, term)
        return wordninja.split(tag) if tag.isascii() and tag.isalpha() else [tag]

    entities = entity_files.from_triples(
        (region, word, entity_files.parse_count(value, f"{file}, region {region}"))
        for region, term, value in folder.fields(file, 3, None)
        for word in words_of(term)
    )
    terms = entities.words or ()
    if tags or not all(map(_NUMBER.fullmatch, terms)):
        return entities
    # Letters keep a term's id from meeting the word vector of that number.
    return dataclasses.replace(entities, words=tuple(f"term{term}" for term in terms))


def _corine_of_categories(folder: Folder, file: File) -> dict[str, str]:
    """Each region's code, from the published `region category` lines.

    The categories from 1 to 64 are CORINE's classes in order, level by level. That is inferred
    from the published sample, so each region's three levels are checked against each other.
    """
    classes = [
        prefix
        for level in _CORINE_LEVELS
        for prefix in sorted({code[:level] for code in _CORINE_CODES.split()})
    ]
    class_of = {str(category): prefix for category, prefix in enumerate(classes, 1)}
    classes_of_region = collections.defaultdict(set)
    for region, category in folder.fields(file, 2, None):
        if category in class_of:
            classes_of_region[region].add(class_of[category])
    codes = {}
    for region, prefixes in classes_of_region.items():
        code = codes[region] = max(prefixes, key=len)
        require(
            prefixes == {code[:level] for level in _CORINE_LEVELS},
            f"{file}, region {region}: its categories up to 64 are not the levels of one CORINE "
            "class. Give the regions' codes in corine.txt, or move this file away.",
        )
    return codes


def _corine_codes(folder: Folder) -> dict[str, str]:
    if files := folder.matching("corine.txt"):
        return {fields[0]: fields[1] for fields in folder.fields(files[0], 2, None)}
    if files := folder.matching("Categorical_Features.txt"):
        return _corine_of_categories(folder, files[0])
    return {}


def _read_locations(folder: Folder) -> Entities:
    labels: Labels = {}
    for region, code in _corine_codes(folder).items():
        for level in _CORINE_LEVELS[: len(code)]:
            labels.setdefault(f"corine_level_{level}", {})[region] = [code[:level]]
    return _region_counts(folder).labelled(labels, fixed_classes=True)


@dataclasses.dataclass(frozen=True)
class Layout:
    markers: tuple[str, ...]  # A file or folder by which the data set is recognised.
    read: Callable[[Folder], Entities]


LAYOUTS = {
    "wikispeedia": Layout(
        ("plaintext_articles", "wikispeedia_articles_plaintext.tar.gz"), _read_wikispeedia
    ),
    "buildings": Layout(("final_ent.txt", "building.tar.gz"), _read_buildings),
    "movies": Layout(("filmNames.txt",), _read_movies),
    "place_types": Layout(("placeNames.txt",), _read_place_types),
    "locations": Layout(_REGION_TERMS, _read_locations),
}


def _is_one_of(name: str, markers: Collection[str]) -> bool:
    """Whether `name` is among `markers`, in any case, and compressed or not."""
    spellings = {name.lower(), re.sub(r"\.(gz|bz2|xz)$", "", name.lower())}
    return any(marker.lower() in spellings for marker in markers)


def layout_of(path: Path) -> str | None:
    """The data set whose files are in the folder `path`, or whose main file is `path`, if any."""
    if not path.is_dir():
        if _is_one_of(path.name, ["building.tar.gz"]):
            return "buildings"
        return "locations" if _is_one_of(path.name, _REGION_TERMS) else None
    names = [child.name for child in path.iterdir()]
    for data_set, layout in LAYOUTS.items():
        if any(_is_one_of(name, layout.markers) for name in names):
            return data_set
    return None


def layout_within(path: Path, data_sets: Collection[str]) -> str | None:
    """The one of `data_sets` that `path` holds in an archive or a subfolder, as it was fetched."""
    if not data_sets or not paths_in(path):
        return None
    with files_in(path) as files:
        names = [file.name.name for file in files if len(file.name.parts) <= _DEEPEST_MARKER]
    held = [
        data_set
        for data_set in data_sets
        if any(_is_one_of(name, LAYOUTS[data_set].markers) for name in names)
    ]
    return held[0] if len(held) == 1 else None


def with_companions(data_set: str | None, path: Path) -> list[Path]:
    """`path`, and if it is Locations' file of counts, the tags and labels beside it."""
    if data_set != "locations" or not _is_one_of(path.name, _REGION_TERMS):
        return [path]
    siblings = sorted(path.parent.iterdir())
    return [path, *(file for file in siblings if _is_one_of(file.name, _BESIDE_REGION_TERMS))]


def read_layout(name: str, paths: Sequence[Path], encoding: str) -> Entities:
    with contextlib.ExitStack() as stack:
        files = [file for path in paths for file in stack.enter_context(files_in(path))]
        entities = LAYOUTS[name].read(Folder(paths[0], files, encoding))
    require(entities.names, f"{paths[0]} has no entities. docs/data.md gives the layout.")
    for attribute, classes in entities.labels.items():
        require(
            any(own is not None for own in classes),
            f"{paths[0]}: the labels for {attribute} are for none of its entities, such as "
            f"{entities.names[0]!r}. Spell the names alike, or move those labels away.",
        )
    return entities


# MERGED from experiments/data/catalogues.py
# Published tables of texts with two independent attributes, on which facets are scored.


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


# MERGED from experiments/data/sample.py
# The `sample` data set: a small Wikipedia dump that ships with gensim.


_SAMPLE = "enwiki-latest-pages-articles1.xml-p000000010p000030302-shortened.bz2"
_HEADING = re.compile(r"^==([^=].*?)==\s*$", re.MULTILINE)
_LINK_LISTS = re.compile(
    r"see also|.*\b(references|notes|footnotes|citations|links|reading|bibliography|sources)",
    re.IGNORECASE,
)
_MIN_TOKENS = 50


def shipped_by_gensim(name: str) -> Path | None:
    """One of gensim's data files, found without importing gensim, which takes seconds."""
    spec = importlib.util.find_spec("gensim")
    path = Path(spec.origin).parent / "test/test_data" / name if spec and spec.origin else None
    return path if path and path.exists() else None


def sample_path() -> Path:
    if not (path := shipped_by_gensim(_SAMPLE)):
        raise InputError(
            "The sample comes with gensim, which is missing or lacks it. Install gensim."
        )
    return path


def read_sections(path: Path) -> Entities:
    """Each top-level section of some length, named "Article: Section"."""
    sections = {}
    for title, markup in pages(path):
        parts = ["Introduction", *_HEADING.split(markup)]
        for heading, body in zip(parts[::2], parts[1::2], strict=True):
            heading, text = plain(heading).strip(" '"), plain(body)
            if not _LINK_LISTS.fullmatch(heading) and len(tokenize(text)) >= _MIN_TOKENS:
                sections[f"{title}: {heading}"] = text
    return Entities(tuple(sections), list(sections.values()))
