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

// A word matches with or without a final s. With `isTyping`, the last may also be a word's start.
// Those come first that show the words side by side, and then those that show them earliest.
function rowsWith(typed, isTyping = false) {
  const all = wordsIn(typed), telling = all.filter((word) => !STOP_WORDS.has(word));
  if (!all.length) return [];
  gathered ??= gather();
  const words = telling.length ? telling : all;
  const forms = (word) => (UNSPACED.test(word) ? [word] : isTyping && word === all.at(-1) ? [` ${word}`]
    : [word, ...(word.length > 2 ? [`${word}s`] : []), word.replace(/(?<=..[^s])s$/, "")].map((form) => ` ${form} `));
  const found = words.map(forms).map(having), rows = ROWS.filter((row) => found.every((each) => each[row]));
  const place = (row, text) => gathered.shown[row].indexOf(` ${text}`) + 1 || 1e4;
  const lateness = new Map(rows.map((row) => [row, 100 * place(row, all.join(" ")) + sum(words.map((word) => place(row, word)))]));
  return rows.sort((a, b) => lateness.get(a) - lateness.get(b));
}
