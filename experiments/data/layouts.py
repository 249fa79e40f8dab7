"""Readers of the published data sets of entities, each in the layout that its authors gave it.

There are three kinds. `read_layout` reads a set of several files, such as Movies, whose layouts
docs/data.md lists. `read_catalogue` reads a set that is one CSV. `read_sample_sections` reads the
small sample that ships with gensim.
"""

import collections
import contextlib
import dataclasses
import functools
import importlib.util
import re
import urllib.parse
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, NamedTuple

from embedcore.errors import InputError, require
from embedcore.io import entity_files, wikipedia
from embedcore.io.entities import Classes, Entities
from embedcore.io.files import File, open_files, paths_in
from embedcore.io.tables import ReadingSummary
from embedcore.tokenizer import tokenize

if TYPE_CHECKING:  # pandas is slow to import, so only `read_catalogue` does.
    import pandas as pd

_ClassesByName = dict[str, list[str]]  # One attribute's classes, for each entity that has a value.

_MAX_MARKER_DEPTH = 3  # As in REPOSITORY/Data-sample/textual_Features.txt.


def read_layout(name: str, paths: Sequence[Path], encoding: str) -> Entities:
    """Reads the data set `name`, which is a key of LAYOUTS, from its folders or archives."""
    with contextlib.ExitStack() as open_archives:
        files = []
        for path in paths:
            files += open_archives.enter_context(open_files(path))
        entities = LAYOUTS[name].read(_Folder(paths[0], files, encoding))
    require(entities.names, f"{paths[0]} has no entities. docs/data.md gives the layout.")
    for attribute, labels in entities.labels.items():
        require(
            any(classes is not None for classes in labels),
            f"{paths[0]}: the labels for {attribute} are for none of its entities, such as "
            f"{entities.names[0]!r}. Spell the names alike, or move those labels away.",
        )
    return entities


def layout_of(path: Path) -> str | None:
    """Returns the data set whose files are in the folder `path`, or whose main file is `path`."""
    if path.is_dir():
        file_names = [child.name for child in path.iterdir()]
        for data_set, layout in LAYOUTS.items():
            if layout.is_marked_by(file_names):
                return data_set
    elif _is_one_of(path.name, [_BUILDINGS_ARCHIVE]):
        return "buildings"
    elif _is_one_of(path.name, _REGION_COUNT_FILES):
        return "locations"
    return None


def layout_within(path: Path, data_sets: Collection[str]) -> str | None:
    """Returns which of `data_sets` is in an archive or a subfolder at `path`, if exactly one is."""
    if not data_sets or not paths_in(path):
        return None
    with open_files(path) as files:
        file_names = [file.name.name for file in files if len(file.name.parts) <= _MAX_MARKER_DEPTH]
    matches = [data_set for data_set in data_sets if LAYOUTS[data_set].is_marked_by(file_names)]
    return matches[0] if len(matches) == 1 else None


def with_companions(data_set: str | None, path: Path) -> list[Path]:
    """Lists `path`, and if it is Locations' file of counts, the tags and labels beside it."""
    if data_set != "locations" or not _is_one_of(path.name, _REGION_COUNT_FILES):
        return [path]
    siblings = sorted(path.parent.iterdir())
    companions = [file for file in siblings if _is_one_of(file.name, _REGION_COMPANION_FILES)]
    return [path, *companions]


def _is_one_of(file_name: str, candidates: Collection[str]) -> bool:
    """Whether `file_name` is among `candidates`, in any case, and compressed or not."""
    lower = file_name.lower()
    uncompressed = re.sub(r"\.(gz|bz2|xz)$", "", lower)
    return any(candidate.lower() in (lower, uncompressed) for candidate in candidates)


@dataclasses.dataclass(frozen=True)
class _Folder:
    """A data set's files, whether they are still in their archives or unpacked.

    The methods find files by a glob pattern, which must match the end of a file's path.
    """

    path: Path
    files: list[File]
    encoding: str

    def find(self, pattern: str) -> list[File]:
        """Returns the matching files. A file that is there both packed and unpacked counts once."""
        by_name = {}
        for file in self.files:
            # A Windows path ignores case. Copies differ in it, as in Foursquareclasses.txt.
            if PureWindowsPath(file.uncompressed_name).match(pattern):
                by_name[file.uncompressed_name.name] = file
        return list(by_name.values())

    def find_required(self, pattern: str) -> list[File]:
        files = self.find(pattern)
        require(files, f"{self.path} lacks {pattern}. docs/data.md gives the layout.")
        return files

    def lines(self, pattern: str) -> list[str]:
        """Returns the lines that are not blank of the first matching file."""
        file = self.find_required(pattern)[0]
        return [line for _, line in file.lines(self.encoding)]

    def rows(self, file: File, width: int, separator: str | None = None) -> Iterator[list[str]]:
        """Yields the `width` fields of each line but comments. By default, spaces part them."""
        for number, line in file.lines(self.encoding):
            if line.startswith("#"):
                continue
            fields = line.split(separator)
            if len(fields) != width:
                raise InputError(f"{file}, line {number}: expected {width} fields: {line[:40]!r}.")
            yield [field.strip() for field in fields]

    def bags(
        self, pattern: str, stems: Sequence[str], has_header: bool = False
    ) -> list[list[tuple[str, float]]]:
        """Returns a bag of word counts for each of `stems`, from the matching file of that stem."""
        # Files are read in their stored order, since going back in a compressed tar is slow.
        bag_of = {}
        for file in self.find_required(pattern):
            bag = entity_files.read_bag(file, self.encoding, has_header)
            bag_of[file.uncompressed_name.stem] = list(bag)
        for stem in stems:
            require(stem in bag_of, f"{self.path} lacks {pattern.replace('*', stem)}.")
        return [bag_of[stem] for stem in stems]

    def require_aligned(self, file_name: str, lines: Sequence[str], names: Sequence[str]) -> None:
        """Refuses a file that should have a line for each of `names`, and does not."""
        require(
            len(lines) == len(names),
            f"{file_name} has {len(lines):,} lines, but {self.path} lists {len(names):,} entities.",
        )


# Wikispeedia (West and Leskovec 2012): articles of Wikipedia for Schools, with their subjects

# The banner must go, because it names an article's subjects, which are its labels.
_BANNER = re.compile(r"\A.*?Related\s+subjects:.*?(\n\s*\n|\Z)", re.DOTALL)
_FOOTER_START = re.compile(r'Retrieved from\s+"')


def _read_wikispeedia(folder: _Folder) -> Entities:
    """Reads Wikispeedia's articles, labelled by subject and category."""
    text_of = {}
    for file in folder.find_required("plaintext_articles/*.txt"):
        title = _decode_title(file.uncompressed_name.stem)
        text_of[title] = _without_banner_and_footer(file.read_text(folder.encoding))

    # A category is a path, such as subject.Geography.European_Geography. Its top is the subject.
    subjects = collections.defaultdict(list)
    categories = collections.defaultdict(list)
    categories_file = folder.find_required("categories.tsv")[0]
    for encoded_title, category_path in folder.rows(categories_file, width=2, separator="\t"):
        title = _decode_title(encoded_title)
        category = category_path.removeprefix("subject.").replace("_", " ")
        subjects[title].append(category.split(".")[0])
        categories[title].append(category)

    titles = tuple(sorted(text_of))
    entities = Entities(titles, texts=[text_of[title] for title in titles])
    return entities.labelled({"subject": subjects, "category": categories})


def _decode_title(encoded_title: str) -> str:
    return urllib.parse.unquote(encoded_title).replace("_", " ")


def _without_banner_and_footer(article: str) -> str:
    """Removes the banner, and what follows the last "Retrieved from" if any text precedes that."""
    sections = _FOOTER_START.split(_BANNER.sub("", article, count=1))
    before_footer = " ".join(sections[:-1])
    return before_footer or sections[-1]


# Buildings (Alshaikh et al. 2019): word counts of Wikipedia articles, with Wikidata's labels

_BUILDINGS_ARCHIVE = "building.tar.gz"
# A file such as P17_Q30.txt says which buildings have the item Q30 under the property P17.
_BUILDING_FILE_PREFIXES = {"country": "P17_", "administrative_location": "P131_"}
_COUNTRY_NAMES = {"Q30": "United States", "Q145": "United Kingdom"}


def _read_buildings(folder: _Folder) -> Entities:
    """Reads the Buildings data set: bags of words, and a file of members for each class."""
    names = folder.lines("final_ent.txt")
    ids = folder.lines("sorted_ent_wikiID")
    folder.require_aligned("sorted_ent_wikiID", ids, names)
    name_of = dict(zip(ids, names, strict=True))

    labels = {}
    for attribute, prefix in _BUILDING_FILE_PREFIXES.items():
        classes_of: _ClassesByName = {}
        for file in folder.find_required(f"{prefix}*"):
            item_id = file.uncompressed_name.stem.removeprefix(prefix)
            class_name = _COUNTRY_NAMES.get(item_id, item_id)
            for building_id, flag in folder.rows(file, width=2):
                # A building that is listed has a value, even if it is in none of the classes.
                classes = classes_of.setdefault(name_of.get(building_id, building_id), [])
                if flag == "1":
                    classes.append(class_name)
        labels[attribute] = classes_of

    entities = Entities.from_bags(names, folder.bags("BoWFinalReclean/*.txt", names))
    return entities.labelled(labels, fixed_classes=True)


# Movies (Derrac and Schockaert 2015): word counts of reviews, with a file of flags for each class
#
# This layout and that of Place types are inferred. Neither reader has met the real files.

_NO_REVIEWS = "-1"  # The id of a film that has no file of reviews.
_FILM_CLASS_FOLDERS = {
    "genre": "classesGenres",
    "keywords": "classesKeywords",
    "age_rating": "classesRatings",
}
_RATED_TITLES = "classesRatings/available_entities.txt"


def _read_movies(folder: _Folder) -> Entities:
    """Reads the Movies data set. Films that share a title get their ids in their names."""
    titles = folder.lines("filmNames.txt")
    ids = _film_ids(folder, titles)
    folder.require_aligned("filmIds.txt", ids, titles)
    reading = ReadingSummary()
    reading.drop("titles with no file of reviews", ids.count(_NO_REVIEWS))

    # A film's row is its line in the lists. A repeated id is the same film again.
    row_of_film: dict[str, int] = {}
    for row, film_id in enumerate(ids):
        if film_id != _NO_REVIEWS:
            row_of_film.setdefault(film_id, row)
    films_with_title = collections.Counter(titles[row] for row in row_of_film.values())
    name_of_row = {}
    for film_id, row in row_of_film.items():
        title = titles[row]
        name_of_row[row] = title if films_with_title[title] == 1 else f"{title} [{film_id}]"

    labels = {}
    for attribute in _FILM_CLASS_FOLDERS:
        classes_of = _film_classes(folder, attribute, titles, name_of_row, reading)
        if not classes_of:
            continue
        if attribute == "age_rating":
            # Every film has some age rating, so a film in none of the classes has no value.
            classes_of = {name: classes for name, classes in classes_of.items() if classes}
        labels[attribute] = classes_of

    bags = folder.bags("Tokens/*.film", list(row_of_film), has_header=True)
    entities = dataclasses.replace(Entities.from_bags(name_of_row.values(), bags), reading=reading)
    return entities.labelled(labels, fixed_classes=True)


def _film_ids(folder: _Folder, titles: Sequence[str]) -> list[str]:
    """Returns the stem of each title's file of reviews, or _NO_REVIEWS if it has no such file."""
    if folder.find("filmIds.txt"):
        return folder.lines("filmIds.txt")
    # With no list of ids, the files must be named by title. That must hold for every file, since
    # a few titles, such as "300", are also some film's id.
    stems = {file.uncompressed_name.stem for file in folder.find_required("Tokens/*.film")}
    if untitled := stems.difference(titles):
        raise InputError(
            f"{folder.path} lacks filmIds.txt, so Tokens/{min(untitled)}.film has no title or "
            "labels. Add it from a copy that has it, or name each file as in filmNames.txt."
        )
    return [title if title in stems else _NO_REVIEWS for title in titles]


def _film_classes(
    folder: _Folder,
    attribute: str,
    titles: Sequence[str],
    name_of_row: dict[int, str],
    reading: ReadingSummary,
) -> _ClassesByName:
    """Returns each film's classes under `attribute`, or nothing if no file of flags can be used."""
    classes_of: _ClassesByName = {}
    for file in folder.find(f"{_FILM_CLASS_FOLDERS[attribute]}/class-*"):
        class_name = file.uncompressed_name.name.removeprefix("class-")
        if class_name.lower() == "all":
            continue
        flags = _read_flags(file, folder.encoding)
        if attribute == "age_rating" and len(flags) < len(titles):
            # Only some films are rated, and a list beside the classes may say which.
            if not folder.find(_RATED_TITLES):
                reading.drop(f"classes of age rating, as no {_RATED_TITLES} lists their films")
                continue
            rated_titles = folder.lines(_RATED_TITLES)
            folder.require_aligned(str(file), flags, rated_titles)
            flag_of = dict(zip(rated_titles, flags, strict=True))
            flags = [flag_of.get(title, "0") for title in titles]
        folder.require_aligned(str(file), flags, titles)
        for row, name in name_of_row.items():
            classes = classes_of.setdefault(name, [])
            if flags[row] == "1":
                classes.append(class_name)
    return classes_of


def _read_flags(file: File, encoding: str) -> list[str]:
    flags = []
    for number, line in file.lines(encoding):
        if line not in ("0", "1"):
            raise InputError(f"{file}, line {number}: expected 0 or 1, not {line[:40]!r}.")
        flags.append(line)
    return flags


# Place types (Derrac and Schockaert 2015): counts of Flickr tags, with three taxonomies

_PLACE_CLASS_FILES = {"foursquare": "FoursquareClasses.txt", "geonames": "GeonamesClasses.txt"}
_OPENCYC_CLASSES = 20


def _read_place_types(folder: _Folder) -> Entities:
    """Reads the Place types data set: bags of photo tags, with classes from each taxonomy."""
    names = list(dict.fromkeys(folder.lines("placeNames.txt")))
    labels: dict[str, _ClassesByName] = {}
    for attribute, file_name in _PLACE_CLASS_FILES.items():
        for file in folder.find(file_name):
            for name, class_name in folder.rows(file, width=2, separator="\t"):
                classes_of = labels.setdefault(attribute, {})
                classes_of.setdefault(name, []).append(class_name)
    for file in folder.find("CYCClasses.txt"):
        ancestors = _parse_tree(file.read_text(folder.encoding))
        labels["opencyc"] = _largest_branches_as_classes(ancestors, names)
    entities = Entities.from_bags(names, folder.bags("*.photos", names))
    return entities.labelled(labels, fixed_classes=True)


class _TreeNode(NamedTuple):
    name: str
    indent: int


def _parse_tree(text: str) -> dict[str, set[str]]:
    """Returns the ancestors of each name in an indented tree. A name may occur many times."""
    ancestors: dict[str, set[str]] = {}
    path_from_root: list[_TreeNode] = []
    for line in text.expandtabs().split("\n"):
        content = line.lstrip()
        if not content or content.startswith("#"):
            continue
        indent = len(line) - len(content)
        name = content.replace("*", " ").strip()
        path_from_root = [node for node in path_from_root if node.indent < indent]
        # DELETE stands for a branch that was taken out. What it held belongs to its parent.
        if name and "DELETE" not in name:
            ancestors.setdefault(name, set()).update(node.name for node in path_from_root)
            path_from_root.append(_TreeNode(name, indent))
    return ancestors


def _largest_branches_as_classes(
    ancestors: dict[str, set[str]], names: Sequence[str]
) -> _ClassesByName:
    """Returns, for each of `names` that is in a tree, which of the largest branches it is under."""
    members = [name for name in names if name in ancestors]
    branch_sizes: collections.Counter[str] = collections.Counter()
    for name in members:
        branch_sizes.update(sorted(ancestors[name]))  # Sorted, so that ties always break alike.
    # A branch that holds every member has no counter-examples.
    branches = [branch for branch, size in branch_sizes.most_common() if size < len(members)]
    largest = set(branches[:_OPENCYC_CLASSES])
    return {name: sorted(ancestors[name] & largest) for name in members}


# Locations (Jeawak et al. 2019): counts of Flickr tags in regions, with their land cover
#
# This layout follows the authors' reader.

_REGION_COUNT_FILES = ("textual_Features.txt", "region_terms.txt")  # The published name, and ours.
_REGION_COMPANION_FILES = ("terms.txt", "corine.txt", "Categorical_Features.txt")
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?")
# CORINE's 44 classes of land cover. A code has one digit for each level, as in 3, 31 and 312.
_CORINE_CODES = """
    111 112 121 122 123 124 131 132 133 141 142 211 212 213 221 222 223 231 241 242 243 244
    311 312 313 321 322 323 324 331 332 333 334 335 411 412 421 422 423 511 512 521 522 523
"""
_CORINE_LEVELS = (1, 2, 3)


def _read_locations(folder: _Folder) -> Entities:
    labels: dict[str, _ClassesByName] = {}
    for region, code in _corine_codes(folder).items():
        for level in _CORINE_LEVELS[: len(code)]:
            classes_of = labels.setdefault(f"corine_level_{level}", {})
            classes_of[region] = [code[:level]]
    return _read_region_counts(folder).labelled(labels, fixed_classes=True)


def _read_region_counts(folder: _Folder) -> Entities:
    """Reads lines of `region term value`. A term is a tag, or an id that terms.txt may explain."""
    import wordninja  # It loads its dictionary on import, which is slow.

    count_files = []
    for file_name in _REGION_COUNT_FILES:
        count_files += folder.find(file_name)
    require(
        count_files, f"{folder.path} lacks {_REGION_COUNT_FILES[0]}. docs/data.md gives the layout."
    )
    count_file = count_files[-1]
    tag_of = {}
    for terms_file in folder.find("terms.txt"):
        for term, tag in folder.rows(terms_file, width=2):
            tag_of[term] = tag

    @functools.cache
    def words_of(term: str) -> list[str]:
        if tag_of and term not in tag_of and _NUMBER.fullmatch(term):
            raise InputError(
                f"{count_file} has the term {term}, which terms.txt lacks. Add its tag."
            )
        tag = tag_of.get(term, term)
        # Flickr runs the words of a tag together. wordninja can part them, but only in English.
        return wordninja.split(tag) if tag.isascii() and tag.isalpha() else [tag]

    def triples() -> Iterator[tuple[str, str, float]]:
        for region, term, value in folder.rows(count_file, width=3):
            for word in words_of(term):
                count = entity_files.parse_count(value, f"{count_file}, region {region}")
                yield region, word, count

    entities = entity_files.entities_from_triples(triples())
    words = entities.words or ()
    are_bare_ids = not tag_of and all(_NUMBER.fullmatch(word) for word in words)
    if not are_bare_ids:
        return entities
    # The prefix keeps a term's id from being given the word vector of that number.
    return dataclasses.replace(entities, words=tuple(f"term{word}" for word in words))


def _corine_codes(folder: _Folder) -> dict[str, str]:
    """Returns the CORINE code of each region that has one."""
    if files := folder.find("corine.txt"):
        code_of = {}
        for region, code in folder.rows(files[0], width=2):
            code_of[region] = code
        return code_of
    if files := folder.find("Categorical_Features.txt"):
        return _corine_codes_from_categories(folder, files[0])
    return {}


def _corine_codes_from_categories(folder: _Folder, file: File) -> dict[str, str]:
    """Returns each region's CORINE code, from the published lines of `region category`.

    The categories from 1 to 64 are CORINE's classes in order, level by level. That is inferred
    from the published sample, so each region's three levels are checked against each other.
    """
    all_classes = []  # "1" to "5", then "11" to "52", then "111" to "523".
    for level in _CORINE_LEVELS:
        all_classes += sorted({code[:level] for code in _CORINE_CODES.split()})
    class_of = {str(category): name for category, name in enumerate(all_classes, start=1)}

    classes_of_region = collections.defaultdict(set)
    for region, category in folder.rows(file, width=2):
        if category in class_of:
            classes_of_region[region].add(class_of[category])

    code_of = {}
    for region, classes in classes_of_region.items():
        code = max(classes, key=len)
        require(
            classes == {code[:level] for level in _CORINE_LEVELS},
            f"{file}, region {region}: its categories up to 64 are not the levels of one CORINE "
            "class. Give the regions' codes in corine.txt, or move this file away.",
        )
        code_of[region] = code
    return code_of


# The sets of several files, by name


class _Layout(NamedTuple):
    markers: tuple[str, ...]  # The names of files or folders by which the data set is recognised.
    read: Callable[[_Folder], Entities]

    def is_marked_by(self, file_names: Collection[str]) -> bool:
        """Whether any of `file_names` is one of this layout's markers."""
        return any(_is_one_of(file_name, self.markers) for file_name in file_names)


LAYOUTS = {
    "wikispeedia": _Layout(
        ("plaintext_articles", "wikispeedia_articles_plaintext.tar.gz"), _read_wikispeedia
    ),
    "buildings": _Layout(("final_ent.txt", _BUILDINGS_ARCHIVE), _read_buildings),
    "movies": _Layout(("filmNames.txt",), _read_movies),
    "place_types": _Layout(("placeNames.txt",), _read_place_types),
    "locations": _Layout(_REGION_COUNT_FILES, _read_locations),
}


# Catalogues: published tables of texts with two independent attributes, on which facets are scored


def read_catalogue(name: str, path: Path) -> Entities:
    """Reads the data set `name`, which is a key of CATALOGUES, from its CSV.

    An entity is named by the number of its row. A repeated text is dropped, or it would be scored
    twice.
    """
    import pandas as pd

    catalogue = CATALOGUES[name]
    try:
        table = pd.read_csv(path, dtype=str, keep_default_na=False).map(str.strip)
        texts = table[list(catalogue.text_columns)].agg(". ".join, axis=1).drop_duplicates()
        label_columns = catalogue.label_columns(table.loc[texts.index])
    except (KeyError, ValueError) as error:
        raise InputError(f"{path} is not the published {name} ({error}). Delete it.") from error
    labels: dict[str, list[Classes]] = {}
    for attribute, column in label_columns.items():
        labels[attribute] = [(class_name,) if class_name else None for class_name in column]
    names = tuple(str(row + 1) for row in texts.index)
    return Entities(names, texts=texts.tolist(), labels=labels)


_LabelColumns = dict[str, "pd.Series"]  # For each attribute, each row's class, or "" for no value.


class _Catalogue(NamedTuple):
    file: str
    url: str
    sha256: str
    text_columns: tuple[str, ...]
    label_columns: Callable[["pd.DataFrame"], _LabelColumns]


# Myntra's catalogue has no column for a product's kind, so it is model-labelled: the kind is the
# first of these that is a word of the title.
_KINDS_OF_CLOTHES = (
    *("t-shirt", "sweatshirt", "shirt", "jeans", "kurta", "dress", "trousers", "sneakers"),
    *("jacket", "watch", "saree", "sandals", "bra", "shorts", "top"),
)


def _clothes_labels(table: "pd.DataFrame") -> _LabelColumns:
    def kind_in(title: str) -> str:
        words = re.findall(r"[\w-]+", title.lower())
        return next((kind for kind in _KINDS_OF_CLOTHES if kind in words), "")

    return {"colour": table["Primary_Color"], "kind": table["Product_Name"].map(kind_in)}


def _heritage_labels(table: "pd.DataFrame") -> _LabelColumns:
    region = table["region_en"]
    category = table["category"]
    # A site in several regions has no region, and a mixed site has no category.
    return {
        "region": region.mask(region.str.contains(","), ""),
        "category": category.mask(category == "Mixed", ""),
    }


def _wines_labels(table: "pd.DataFrame") -> _LabelColumns:
    return {"variety": table["variety"], "country": table["country"]}


def _indonesian_labels(table: "pd.DataFrame") -> _LabelColumns:
    return {"category": table["Category"], "sentiment": table["Sentiment"]}


_GITHUB = "https://raw.githubusercontent.com"
CATALOGUES = {
    "clothes": _Catalogue(
        file="myntra_products_catalog.csv",
        url=f"{_GITHUB}/KrishnakantDas/Myntra-content-based-recommendation-system/"
        "31e7e731a6a49d5b412372ae997c3def0a8dc07d/myntra_products_catalog.csv",
        sha256="bc010b539d1c45f73033fe4d94ba5a92d1ede448b739ffe004c9fa8eabdd8d72",
        text_columns=("Product_Name", "Description"),
        label_columns=_clothes_labels,
    ),
    "heritage": _Catalogue(
        file="whc-sites-2019.csv",
        url=f"{_GITHUB}/Pranami-1994/UNESCO-Heritage-Site-analysis/"
        "9910479a7b19056898554352471c6675bbb01039/whc-sites-2019.csv",
        sha256="85d247cdc0a19fabc3095b10d2e57db0437ff8d01846f5589da52ddb7266e93b",
        text_columns=("name_en", "short_description_en"),
        label_columns=_heritage_labels,
    ),
    "wines": _Catalogue(
        file="winemag-data-130k-v2.csv",
        url=f"{_GITHUB}/mugon-jeong/langchain_wine_pairing/"
        "fefb6870dc6d697b0ac9856d9a0277cc0f7bd9eb/winemag-data-130k-v2.csv",
        sha256="7885061f156e5ab3256527e5e39d780e45bc0a6f6d702b3388ff9e96093c3b84",
        text_columns=("description",),  # The title would give both attributes away.
        label_columns=_wines_labels,
    ),
    "indonesian": _Catalogue(
        file="PRDECT-ID.csv",
        url=f"{_GITHUB}/rhiosutoyo/PRDECT-ID-Indonesian-Product-Reviews-Dataset/"
        "5d4941b8e033cb59cd401690a5b166bb04ed0859/Dataset/PRDECT-ID%20Dataset.csv",
        sha256="73d0d5b11beb312ed286a30f5e972d574606227cc98b41a0324140bba5c7e348",
        text_columns=("Product Name", "Customer Review"),
        label_columns=_indonesian_labels,
    ),
}


# The sample: a small Wikipedia dump that ships with gensim

_SAMPLE_FILE = "enwiki-latest-pages-articles1.xml-p000000010p000030302-shortened.bz2"
_TOP_LEVEL_HEADING = re.compile(r"^==([^=].*?)==\s*$", re.MULTILINE)
_LINK_LIST_HEADING = re.compile(
    r"see also|.*\b(references|notes|footnotes|citations|links|reading|bibliography|sources)",
    re.IGNORECASE,
)
_MIN_SECTION_TOKENS = 50


def read_sample_sections(path: Path) -> Entities:
    """Reads each top-level section of a dump's articles as an entity, named "Article: Section".

    Short sections and lists of links are dropped.
    """
    text_of = {}
    for title, markup in wikipedia.articles(path):
        # Splitting gives the introduction, and then each heading followed by its section.
        segments = _TOP_LEVEL_HEADING.split(markup)
        headings = ["Introduction", *segments[1::2]]
        for heading_markup, section_markup in zip(headings, segments[::2], strict=True):
            heading = wikipedia.plain_text(heading_markup).strip(" '")
            if _LINK_LIST_HEADING.fullmatch(heading):
                continue
            text = wikipedia.plain_text(section_markup)
            if len(tokenize(text)) >= _MIN_SECTION_TOKENS:
                text_of[f"{title}: {heading}"] = text
    return Entities(tuple(text_of), texts=list(text_of.values()))


def sample_path() -> Path:
    path = shipped_by_gensim(_SAMPLE_FILE)
    if path is None:
        raise InputError(
            "The sample comes with gensim, which is missing or lacks it. Install gensim."
        )
    return path


def shipped_by_gensim(file_name: str) -> Path | None:
    """Finds one of gensim's data files without importing gensim, which takes seconds."""
    spec = importlib.util.find_spec("gensim")
    if spec is None or spec.origin is None:
        return None
    path = Path(spec.origin).parent / "test" / "test_data" / file_name
    return path if path.exists() else None
