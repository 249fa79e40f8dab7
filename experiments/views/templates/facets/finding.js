// The entities that have some words: in their names, their labels or their texts.

const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u;
const wordsIn = (text) => fold(text).match(/[\p{L}\p{N}\p{M}]+/gu) ?? [];
const STOP_WORDS = new Set(DATA.stopWords.flatMap(wordsIn));

const classesOf = ({ classes, of }, row) => of[row].map((each) => classes[typeof each === "number" ? each : -1] ?? each).join(", ");

// The page shows an entity's first lines. `DATA.index` has the words of the longer texts, and the
// facets' main words stand in for those where the page may quote nothing.
function gather() {
  const labels = (row) => DATA.attributes.map((each) => classesOf(each, row));
  const shown = ROWS.map((row) => ` ${wordsIn([NAMES[row], DATA.texts?.[row], ...labels(row)].join(" ")).join(" ")} `);
  const spaced = (words) => words.map((word) => ` ${/^[a-z\d]+$/.test(word) ? word : wordsIn(word).join(" ")} `);
  const index = DATA.index ? { words: spaced(DATA.index.words), ids: new Int32Array(unpack(DATA.index.ids)), ends: unpack(DATA.index.ends) } : null;
  return { shown, index, mainWords: spaced(DATA.words) };
}

let gathered;
const IS_SEARCH_WHOLE = !DATA.omitted && DATA.index?.isWhole;

// For each entity, whether one of `forms` is among its words.
function having(forms) {
  const { shown, index, mainWords } = gathered, has = (text) => forms.some((form) => text.includes(form));
  const isWanted = index?.words.map(has), main = range(mainWords.length).filter((word) => has(mainWords[word]));
  const isIndexed = (row) => {
    for (let at = index.ends[row - 1] ?? 0; at < index.ends[row]; at++) if (isWanted[index.ids[at]]) return true;
    return false;
  };
  return ROWS.map((row) => has(shown[row]) || (index && isIndexed(row)) || main.some((word) => mentions(row, word)));
}

// Stop words are not in the index, so they count only where there is nothing else.
function soughtWords(typed) {
  const all = [...new Set(wordsIn(typed))], telling = all.filter((word) => !STOP_WORDS.has(word));
  return telling.length ? telling : all;
}

// As they stand in the gathered texts, where each word is between spaces.
const formsOf = (word) => (UNSPACED.test(word) ? [word] : numberForms(word).map((form) => ` ${form} `));

// A word matches in the singular or the plural. With `isTyping`, the last may also be a word's start.
function rowsWith(typed, isTyping = false) {
  const words = soughtWords(typed), last = wordsIn(typed).at(-1);
  if (!words.length) return [];
  gathered ??= gather();
  const forms = words.map((word) => [...formsOf(word), ...(isTyping && word === last ? [` ${word}`] : [])]);
  const found = forms.map(having);
  return bestFirst(ROWS.filter((row) => found.every((each) => each[row])), typed, forms);
}

// First those that show the very punctuation of "C#", then the words side by side, then the words earliest.
function bestFirst(rows, typed, forms) {
  const NOWHERE = 1e4, literal = punctuationOf(typed) && typed.trim().toLowerCase();
  const phrase = new RegExp(` ${wordsIn(typed).map((word) => `(?:${numberForms(word).join("|")})`).join(" ")}`);
  const lateness = (row) => {
    const shown = gathered.shown[row], place = (form) => shown.indexOf(form) + 1 || NOWHERE;
    const lacksLiteral = Boolean(literal) && !`${NAMES[row]} ${DATA.texts?.[row] ?? ""}`.toLowerCase().includes(literal);
    const phrasePlace = shown.search(phrase) + 1 || NOWHERE, wordPlaces = forms.map((own) => Math.min(...own.map(place)));
    return (lacksLiteral ? 1000 * NOWHERE : 0) + 100 * phrasePlace + sum(wordPlaces);
  };
  const latenesses = new Map(rows.map((row) => [row, lateness(row)]));
  return rows.sort((a, b) => latenesses.get(a) - latenesses.get(b));
}

function wordsSought(typed) {
  const words = soughtWords(typed);
  return `the ${words.length === 1 ? "word" : "words"} ${inProse(words.map(quoted))}`;
}

// All that makes a match looser than what was typed.
function howMatched(typed) {
  const words = soughtWords(typed), skipped = [...new Set(wordsIn(typed))].filter((word) => !words.includes(word));
  const otherForms = words.flatMap((word) => numberForms(word).slice(1)).filter((form) => vocabulary().has(form));
  const ignored = [...skipped, ...new Set(punctuationOf(typed))];
  return [
    `In the name, the labels or the text${words.length > 1 ? ", and not always side by side" : ""}.`,
    otherForms.length && `Also matched: ${inProse(otherForms.map(quoted))}.`,
    ignored.length && `Ignored: ${inProse(ignored.map(quoted))}.`,
  ].filter(Boolean).join(" ");
}

// Each word that the search knows, and how often the page has it.
let wordCounts;
function vocabulary() {
  if (wordCounts) return wordCounts;
  const { shown, index, mainWords } = (gathered ??= gather());
  wordCounts = new Map();
  for (const text of [...shown, ...(index?.words ?? []), ...mainWords]) {
    for (const word of text.trim().split(" ")) wordCounts.set(word, (wordCounts.get(word) ?? 0) + 1);
  }
  return wordCounts;
}

// `typed`, with each unknown word replaced by the commonest that is one slip away.
function respelt(typed) {
  const mended = (word) => {
    if (!slipsAllowed(word) || numberForms(word).some((form) => vocabulary().has(form))) return word;
    const near = [...vocabulary().keys()].filter((known) => edits(word, known, 1) === 1);
    return near[best(near.map((known) => vocabulary().get(known)), 1)[0]] ?? word;
  };
  return wordsIn(typed).map(mended).join(" ");
}
