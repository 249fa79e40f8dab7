"""The published data sets, each in the layout that its authors gave it."""

import collections
import contextlib
import dataclasses
import functools
import re
import urllib.parse
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PureWindowsPath

from embedcore.errors import InputError, require
from embedcore.io import counts
from embedcore.io.described import Entities
from embedcore.io.files import File, files_in
from embedcore.io.records import Reading

Labels = dict[str, dict[str, list[str]]]

# The banner names an article's subjects, which are its labels.
_BANNER = re.compile(r"\A.*?Related\s+subjects:.*?(\n\s*\n|\Z)", re.DOTALL)
_FOOTER = re.compile(r'Retrieved from\s+"')
_RATED = "classesRatings/available_entities.txt"
_COUNTRIES = {"Q30": "United States", "Q145": "United Kingdom"}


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
            file.plain_name.stem: list(counts.read_bag(file, self.encoding, has_header))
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


def _read_movies(folder: Folder) -> Entities:
    titles, reading = folder.lines("filmNames.txt"), Reading()
    stems = [file.plain_name.stem for file in folder.named("Tokens/*.film")]
    if folder.matching("filmIds.txt"):
        ids = folder.lines("filmIds.txt")
    elif not set(titles).isdisjoint(stems):
        known = set(stems)
        ids = [title if title in known else "-1" for title in titles]
    else:
        reading.drop("titles with their labels, as no filmIds.txt ties them to files", len(titles))
        bags = folder.bags("Tokens/*.film", stems, has_header=True)
        return dataclasses.replace(Entities.from_bags(stems, bags), reading=reading)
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
            flags = [line for _, line in file.lines(folder.encoding)]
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


def _read_locations(folder: Folder) -> Entities:
    import wordninja

    tags = {
        term: tag
        for file in folder.matching("terms.txt")
        for term, tag in folder.fields(file, 2, None)
    }

    @functools.cache
    def words_of(term: str) -> list[str]:
        """Flickr runs the words of a tag together. wordninja knows only English letters."""
        tag = tags.get(term, term)
        return wordninja.split(tag) if tag.isascii() and tag.isalpha() else [tag]

    file = folder.named("region_terms.txt")[0]
    entities = counts.from_triples(
        (region, word, counts.parse_count(value, f"{file}, region {region}"))
        for region, term, value in folder.fields(file, 3, None)
        for word in words_of(term)
    )
    labels: Labels = {}
    for file in folder.matching("corine.txt"):
        # A CORINE code has one digit for each level, as in 3, 31 and 312.
        for region, code in folder.fields(file, 2, None):
            for level in (1, 2, 3):
                labels.setdefault(f"corine_level_{level}", {})[region] = [code[:level]]
    return entities.labelled(labels, fixed_classes=True)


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
    "locations": Layout(("region_terms.txt", "region_terms.txt.gz"), _read_locations),
}


def layout_of(path: Path) -> str | None:
    """The data set whose files are at `path`, if any."""
    for name, layout in LAYOUTS.items():
        for marker in layout.markers:
            if (path / marker).exists() or (path.name == marker and name == "buildings"):
                return name
    return None


def read_layout(name: str, paths: Sequence[Path], encoding: str) -> Entities:
    with contextlib.ExitStack() as stack:
        files = [file for path in paths for file in stack.enter_context(files_in(path))]
        return LAYOUTS[name].read(Folder(paths[0], files, encoding))
