// From what was typed to names: the one that is meant for certain, or those that may be.

// Unicode has no rule that takes these apart.
const PLAIN_LETTERS = { ø: "o", đ: "d", ð: "d", ł: "l", ħ: "h", ı: "i", ß: "ss", æ: "ae", œ: "oe", þ: "th", ς: "σ" };
const SUGGESTIONS = 8;

// Without case or accents, and with spaces for punctuation, since "he'll" is not "hell".
// Signs stay, since "C#" is not "C".
const fold = (text) => text.normalize("NFKD").toLowerCase()
  .replace(/[\u0300-\u036f\xad]/g, "")
  .replace(/[øđðłħıßæœþς]/g, (letter) => PLAIN_LETTERS[letter])
  .replace(/(?:(?![#%&@*])[\p{P}\sʼ`])+/gu, " ").trim();

let foldedNames;
const folded = () => (foldedNames ??= NAMES.map(fold));

const rowsFoldedAs = (typed) => {
  const key = fold(typed);
  return range(NAMES.length).filter((row) => folded()[row] === key);
};

// What sets ".NET" apart from "net". Dashes are all alike, and so are apostrophes.
const punctuationOf = (text) => text.normalize("NFKC")
  .replace(/[’ʼ`]/g, "'").replace(/\p{Pd}/gu, "-").replace(/[\p{L}\p{N}\p{M}\s_\xad]/gu, "");

// The row that `typed` names, unless there is none or several fit equally.
function certainRow(typed) {
  const exact = ROW_OF.get(typed) ?? ROW_OF.get(typed.trim().normalize("NFC"));
  const key = fold(typed), lower = typed.trim().toLowerCase();
  if (exact !== undefined || !key) return exact;
  const alike = rowsFoldedAs(typed);
  const closest = alike.length > 1 ? alike.filter((row) => NAMES[row].toLowerCase() === lower) : alike;
  return closest.length === 1 ? closest[0] : undefined;
}

// The edits from a to b, with a swap of two letters as one. Past `most` it gives up.
function edits(a, b, most) {
  if (Math.abs(a.length - b.length) > most) return Infinity;
  let older, old = range(b.length + 1);
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    for (let j = 1; j <= b.length; j++) {
      row[j] = Math.min(old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] !== b[j - 1]));
      if (i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1]) row[j] = Math.min(row[j], older[j - 2] + 1);
    }
    if (Math.min(...row) > most) return Infinity;
    [older, old] = [old, row];
  }
  return old[b.length] > most ? Infinity : old[b.length];
}

const slipsAllowed = (text) => (text.length < 3 ? 0 : text.length < 7 ? 1 : 2);

// Best first: the same, its start, its words in any order, a slip of the hand, and any part.
function suggestedRows(typed) {
  const key = fold(typed), words = key.split(" ");
  if (!key) return [];
  const fit = (name) => {
    if (name.startsWith(key)) return name === key ? 6 : 5;
    const parts = name.split(" ");
    if (words.every((word) => parts.some((part) => part.startsWith(word)))) return 4;
    const slips = edits(key, name, slipsAllowed(key));
    if (slips < Infinity) return 4 - slips / 2;
    const isNear = (word) => parts.some((part) => edits(word, part, slipsAllowed(word)) < Infinity);
    return words.every(isNear) ? 2 : name.includes(key) ? 1 : 0;
  };
  const fits = folded().map(fit);
  return best(fits, SUGGESTIONS).filter((row) => fits[row]);
}
