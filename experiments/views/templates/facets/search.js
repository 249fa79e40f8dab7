// The facets page's side of the search box. Beside names, it finds entities by the words of their names,
// labels and texts. shared/search.js describes the functions of the first section.

const IS_SEARCH_COMPLETE = DATA.omitted === 0 && DATA.index?.isWhole === true;

const withCommas = (count) => count.toLocaleString("en");
const inQuotes = (text) => `“${text}”`;

// Returns a list such as "a, b and c". With the type "disjunction", it ends in "or c".
const inProse = (phrases, type = "conjunction") => new Intl.ListFormat("en-GB", { type }).format(phrases);
const quotedList = (words, type) => inProse(words.map(inQuotes), type);

// What the search box calls

const changesForName = (name) => ({ name, find: "", most: "", centre: "", at: "explorer" });
const changesForQuery = (query) => ({ find: query, most: "", at: "explorer" });

function exactMatch(typed) {
  const row = exactRow(typed);
  return row === undefined ? undefined : nameItem(row);
}

function suggestionsFor(typed) {
  const textRows = typed.trim().length > 2 ? rowsWithWords(typed, { isTyping: true }) : [];
  const rows = unique([...similarRows(typed), ...textRows]);
  const items = rows.slice(0, MOST_SUGGESTIONS - 2).map(entityItem);

  // A word may be one entity's name and also be in the texts of others, so the list of all is offered too.
  const query = rows.length > 0 ? typed.trim() : withTyposMended(typed);
  const count = rowsWithWords(query).length;
  if (count > 1 || count > rows.length) {
    const entities = `${withCommas(count)} ${count === 1 ? "entity" : "entities"}`;
    const label = `List the ${entities} with ${describeWords(query)}`;
    items.push({ label, query, changes: changesForQuery(query) });
  }
  return items;
}

function searchTexts(typed) {
  const isFound = !isUndescribed(typed) && rowsWithWords(typed).length > 0;
  goToView(changesForQuery(isFound ? typed : ""));
  SEARCH_BOX.value = typed;
  return isFound;
}

const isUndescribed = (typed) => DATA.undescribed.some((name) => fold(name) === fold(typed));
const noSuchName = (typed) => `No entity ${DATA.omitted ? "on this page " : ""}is named “${typed}”.`;

function whyAbsent(typed) {
  if (isUndescribed(typed)) return `“${typed}” has no known word, so it has no neighbours.`;
  if (rowsWithWords(typed).length > 0) return noSuchName(typed);
  if (wordsIn(typed).length < 2) {
    const where = IS_SEARCH_COMPLETE ? "in this model" : "among the names and words on this page";
    return `“${typed}” is not ${where}.`;
  }
  const opening = `${noSuchName(typed)} ${IS_SEARCH_COMPLETE ? "None has" : "On this page, none has"}`;
  const words = queryWords(typed);
  const missingWords = words.filter((word) => rowsWithWords(word).length === 0);
  if (missingWords.length > 0) return `${opening} the word ${quotedList(missingWords, "disjunction")}.`;
  const withCounts = words.map((word) => `${inQuotes(word)} (in ${withCommas(rowsWithWords(word).length)})`);
  return `${opening} ${inProse(withCounts)} together.`;
}

// Finding entities by their words

const wordsIn = (text) => fold(text).match(/[\p{L}\p{N}\p{M}]+/gu) ?? [];
const STOP_WORDS = new Set(DATA.stopWords.flatMap(wordsIn));
const UNSPACED_SCRIPT =
  /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u;

// Returns the words to look for. Stop words are not indexed, so they count only if there are no others.
function queryWords(typed) {
  const words = unique(wordsIn(typed));
  const contentWords = words.filter((word) => !STOP_WORDS.has(word));
  return contentWords.length > 0 ? contentWords : words;
}

// Returns the rows that have all the typed words, best first. A word matches in the singular or the
// plural. With `isTyping`, the last word may also be the start of a longer one.
function rowsWithWords(typed, { isTyping = false } = {}) {
  const words = queryWords(typed);
  if (words.length === 0) return [];
  const patternsByWord = [];
  let rows = ROWS;
  for (const word of words) {
    // A "pattern" is a substring to look for in `searchableText`.
    const patterns = UNSPACED_SCRIPT.test(word) ? [word] : numberForms(word).map((form) => ` ${form} `);
    if (isTyping && word === wordsIn(typed).at(-1)) patterns.push(` ${word}`);
    patternsByWord.push(patterns);
    rows = rowsWithPattern(rows, patterns);
  }
  return sortByRelevance(rows, typed, patternsByWord);
}

let cachedSearchableText;

// Returns all that can be searched, folded and with a space on either side of each word:
//   shown        for each entity, its name, its excerpt and its labels
//   indexWords   the vocabulary of DATA.index, which lists the words of texts too long to be shown whole
//   keyWords     the facets' top words, which can be searched even if the page may quote no text
function searchableText() {
  if (cachedSearchableText) return cachedSearchableText;
  const isPlainWord = (text) => /^[a-z\d]+$/.test(text); // Most are, and folding them would be slow.
  const spaced = (text) => ` ${isPlainWord(text) ? text : wordsIn(text).join(" ")} `;
  const shown = ROWS.map((row) => {
    const labels = ATTRIBUTES.map((attribute) => labelText(attribute, row));
    return spaced([NAMES[row], DATA.texts?.[row] ?? "", ...labels].join(" "));
  });
  cachedSearchableText = {
    shown,
    keyWords: DATA.keyWords.map(spaced),
    indexWords: DATA.index ? DATA.index.words.map(spaced) : [],
    indexWordIds: new Int32Array(DATA.index ? unpack(DATA.index.wordIds) : []),
    indexRowEnds: DATA.index ? unpack(DATA.index.rowEnds) : [],
  };
  return cachedSearchableText;
}

// Returns those of `rows` that have any of the `patterns`.
function rowsWithPattern(rows, patterns) {
  const { shown, keyWords, indexWords, indexWordIds, indexRowEnds } = searchableText();
  const matches = (text) => patterns.some((pattern) => text.includes(pattern));
  const matchingKeyWords = range(keyWords.length).filter((word) => matches(keyWords[word]));
  const indexWordMatches = indexWords.map(matches);

  function hasMatch(row) {
    if (matches(shown[row]) || matchingKeyWords.some((word) => hasKeyWord(row, word))) return true;
    if (!DATA.index) return false;
    const wordIds = indexWordIds.subarray(row > 0 ? indexRowEnds[row - 1] : 0, indexRowEnds[row]);
    return wordIds.some((id) => indexWordMatches[id]);
  }

  return rows.filter(hasMatch);
}

// Puts first the rows that show the very punctuation of a query such as "C#", then those that show the
// words side by side, and then those that show them earliest.
function sortByRelevance(rows, typed, patternsByWord) {
  const NOWHERE = 1e4; // It is beyond any position in a shown text.
  const positionOrNowhere = (index) => (index >= 0 ? index + 1 : NOWHERE);
  const literal = punctuationOf(typed) ? typed.trim().toLowerCase() : "";
  const alternatives = wordsIn(typed).map((word) => `(?:${numberForms(word).join("|")})`);
  const phrase = new RegExp(` ${alternatives.join(" ")}`);

  const penalties = new Map();
  for (const row of rows) {
    const shown = searchableText().shown[row];
    let penalty = 100 * positionOrNowhere(shown.search(phrase));
    for (const patterns of patternsByWord) {
      penalty += Math.min(...patterns.map((pattern) => positionOrNowhere(shown.indexOf(pattern))));
    }
    if (literal && !`${NAMES[row]} ${DATA.texts?.[row] ?? ""}`.toLowerCase().includes(literal)) {
      penalty += 1000 * NOWHERE;
    }
    penalties.set(row, penalty);
  }
  return rows.sort((a, b) => penalties.get(a) - penalties.get(b));
}

// Returns a phrase such as: the words “barrier” and “reef”.
function describeWords(typed) {
  const words = queryWords(typed);
  return `the ${words.length === 1 ? "word" : "words"} ${quotedList(words)}`;
}

// Returns sentences on all the ways in which the matches are looser than what was typed.
function describeMatching(typed) {
  const words = queryWords(typed);
  let text = `In the name, the labels or the text${words.length > 1 ? ", and not always side by side" : ""}.`;
  const otherForms = words.flatMap((word) => numberForms(word).slice(1));
  const matchedForms = otherForms.filter((form) => wordCounts().has(form));
  if (matchedForms.length > 0) text += ` Also matched: ${quotedList(matchedForms)}.`;
  const stopWords = unique(wordsIn(typed)).filter((word) => !words.includes(word));
  const ignored = [...stopWords, ...unique(punctuationOf(typed))];
  if (ignored.length > 0) text += ` Ignored: ${quotedList(ignored)}.`;
  return text;
}

// Typos

let cachedWordCounts;

// Returns how often each word occurs in `searchableText`.
function wordCounts() {
  if (cachedWordCounts) return cachedWordCounts;
  const { shown, indexWords, keyWords } = searchableText();
  const counts = new Map();
  for (const text of [...shown, ...indexWords, ...keyWords]) {
    for (const word of text.trim().split(" ")) counts.set(word, (counts.get(word) ?? 0) + 1);
  }
  cachedWordCounts = counts;
  return counts;
}

// Replaces each unknown word by the commonest known word that is one edit away.
function withTyposMended(typed) {
  function mend(word) {
    if (typosAllowed(word) === 0 || numberForms(word).some((form) => wordCounts().has(form))) return word;
    let bestWord = word;
    let bestCount = 0;
    for (const [knownWord, count] of wordCounts()) {
      if (count > bestCount && editDistance(word, knownWord, 1) === 1) {
        bestWord = knownWord;
        bestCount = count;
      }
    }
    return bestWord;
  }
  return wordsIn(typed).map(mend).join(" ");
}

// English singulars and plurals

// Each pair is a singular ending and its plural. Only some words change an f: "cafe" is not "caves".
const ENDINGS = [
  ["", "s"], ["s", "ses"], ["x", "xes"], ["z", "zes"], ["z", "zzes"], ["ch", "ches"], ["sh", "shes"],
  ["o", "oes"], ["y", "ies"], ["lf", "lves"], ["arf", "arves"], ["eaf", "eaves"], ["oaf", "oaves"],
  ["hoof", "hooves"], ["thief", "thieves"], ["ife", "ives"], ["man", "men"], ["child", "children"],
  ["person", "people"], ["foot", "feet"], ["tooth", "teeth"], ["goose", "geese"], ["mouse", "mice"],
  ["ysis", "yses"], ["esis", "eses"], ["osis", "oses"], ["crisis", "crises"], ["eau", "eaux"],
  ["index", "indices"], ["vertex", "vertices"], ["matrix", "matrices"], ["appendix", "appendices"],
  ["cactus", "cacti"], ["fungus", "fungi"], ["nucleus", "nuclei"], ["radius", "radii"],
  ["stimulus", "stimuli"], ["bacterium", "bacteria"], ["criterion", "criteria"],
  ["phenomenon", "phenomena"], ["larva", "larvae"], ["formula", "formulae"],
];

// Returns the word itself, and then all that may be its singular or its plural.
function numberForms(word) {
  const replaceEnding = (ending, replacement) => word.slice(0, word.length - ending.length) + replacement;
  const singulars = [];
  const plurals = [];
  for (const [singularEnding, pluralEnding] of ENDINGS) {
    const singular = replaceEnding(pluralEnding, singularEnding);
    const plural = replaceEnding(singularEnding, pluralEnding);
    if (word.endsWith(pluralEnding) && canInflect(singular, word)) singulars.push(singular);
    if (word.endsWith(singularEnding) && canInflect(word, plural)) plurals.push(plural);
  }
  return unique([word, ...singulars, ...plurals]);
}

// "gas" is not the plural of "ga", nor "princess" of "princes", but "TVs" is the plural of "TV".
function canInflect(singular, plural) {
  const isLongEnough = singular.length > 2 || /^[^aeiou]{2}$/.test(singular);
  return isLongEnough && !plural.endsWith("ss");
}
