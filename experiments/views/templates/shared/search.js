// The search box: matching typed text to names, the list of suggestions, and the message under the box.
//
// "Items" are as in `rankedList`. Each page defines:
//   changesForName(name)    the changes to the view that choose a name
//   exactMatch(typed)       the item that `typed` certainly means, with its `row`, or else undefined
//   suggestionsFor(typed)   the items that it may mean
//   searchTexts(typed)      searches beyond the names, and returns whether it found anything
//   noSuchName(typed)       a sentence which says that there is no such name
//   whyAbsent(typed)        the same, with any further explanation

const MOST_SUGGESTIONS = 8;

// Matching names

// Unicode has no rule that decomposes these letters.
const PLAIN_LETTERS = {
  ø: "o", đ: "d", ð: "d", ł: "l", ħ: "h", ı: "i", ß: "ss", æ: "ae", œ: "oe", þ: "th", ς: "σ",
};

// "Folds" text for comparing: removes case and accents, and turns punctuation into spaces, so that "he'll"
// is not "hell". Signs are kept, so that "C#" is not "C".
function fold(text) {
  return text.normalize("NFKD").toLowerCase()
    .replace(/[\u0300-\u036f\xad]/g, "")
    .replace(/[øđðłħıßæœþς]/g, (letter) => PLAIN_LETTERS[letter])
    .replace(/(?:(?![#%&@*])[\p{P}\sʼ`])+/gu, " ")
    .trim();
}

let cachedFoldedNames;

function foldedNames() {
  cachedFoldedNames ??= NAMES.map(fold);
  return cachedFoldedNames;
}

function rowsFoldedLike(typed) {
  const key = fold(typed);
  return ROWS.filter((row) => foldedNames()[row] === key);
}

// Returns the punctuation, which sets ".NET" apart from "net". All dashes are alike, as are apostrophes.
function punctuationOf(text) {
  return text.normalize("NFKC")
    .replace(/[’ʼ`]/g, "'")
    .replace(/\p{Pd}/gu, "-")
    .replace(/[\p{L}\p{N}\p{M}\s_\xad]/gu, "");
}

// Returns the row that `typed` names, or undefined if there is none or several fit equally.
function exactRow(typed) {
  const row = ROW_OF.get(typed) ?? ROW_OF.get(typed.trim().normalize("NFC"));
  if (row !== undefined || !fold(typed)) return row;
  let rows = rowsFoldedLike(typed);
  if (rows.length > 1) {
    rows = rows.filter((other) => NAMES[other].toLowerCase() === typed.trim().toLowerCase());
  }
  return rows.length === 1 ? rows[0] : undefined;
}

// Returns the rows of the names that are most like `typed`, best first.
function similarRows(typed) {
  const key = fold(typed);
  if (!key) return [];
  const keyWords = key.split(" ");

  function matchQuality(name) {
    if (name === key) return 6;
    if (name.startsWith(key)) return 5;
    const nameWords = name.split(" ");
    const startsAWord = (word) => nameWords.some((nameWord) => nameWord.startsWith(word));
    if (keyWords.every(startsAWord)) return 4;
    const typos = editDistance(key, name, typosAllowed(key));
    if (typos < Infinity) return 4 - typos / 2;
    const isNearAWord = (word) => nameWords.some(
      (nameWord) => editDistance(word, nameWord, typosAllowed(word)) < Infinity);
    if (keyWords.every(isNearAWord)) return 2;
    return name.includes(key) ? 1 : 0;
  }

  const qualities = foldedNames().map(matchQuality);
  return topIndices(qualities, MOST_SUGGESTIONS).filter((row) => qualities[row] > 0);
}

function typosAllowed(text) {
  if (text.length < 3) return 0;
  return text.length < 7 ? 1 : 2;
}

// Returns the number of edits from a to b, or Infinity if it is over `limit`. A swap is one edit.
function editDistance(a, b, limit) {
  if (Math.abs(a.length - b.length) > limit) return Infinity;
  // These are rows of the usual table, whose cell (i, j) compares a's first i letters with b's first j.
  let beforePrevious;
  let previous = range(b.length + 1);
  for (let i = 1; i <= a.length; i++) {
    const current = [i];
    for (let j = 1; j <= b.length; j++) {
      const substitution = a[i - 1] === b[j - 1] ? 0 : 1;
      current[j] = Math.min(previous[j] + 1, current[j - 1] + 1, previous[j - 1] + substitution);
      const isSwap = i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1];
      if (isSwap) current[j] = Math.min(current[j], beforePrevious[j - 2] + 1);
    }
    if (Math.min(...current) > limit) return Infinity;
    beforePrevious = previous;
    previous = current;
  }
  return previous[b.length] > limit ? Infinity : previous[b.length];
}

const nameItem = (row) => ({ row, label: NAMES[row], changes: changesForName(NAMES[row]) });

// Returns the row of the view's name. If there is none, or the page lacks it, that is the opening row.
function rowToShow(name) {
  if (name === undefined) return DATA.first;
  return exactMatch(name)?.row ?? DATA.first;
}

// The box and its suggestions

const SEARCH_BOX = byId("query");
const SUGGESTION_LIST = byId("suggestions");
const MESSAGE = byId("message");
let suggestions = [];
let highlightedIndex = -1;
let hasUnsubmittedText = false;

SEARCH_BOX.oninput = () => {
  hasUnsubmittedText = true;
  showSuggestions(suggestionsFor(SEARCH_BOX.value));
};
SEARCH_BOX.onfocus = () => SEARCH_BOX.select();
SEARCH_BOX.onblur = () => {
  showSuggestions([]);
  whenMouseIsUp(explainUnsubmittedText);
};
SEARCH_BOX.onkeydown = (event) => {
  if (event.isComposing || !["Enter", "Escape", "ArrowDown", "ArrowUp"].includes(event.key)) return;
  event.preventDefault();
  if (event.key === "Enter") submitSearch();
  else if (event.key === "Escape") showSuggestions([]);
  else moveHighlight(event.key === "ArrowDown");
};
SUGGESTION_LIST.onmousedown = (event) => event.preventDefault(); // Or the blur would precede the click.

// Fills the box and its message from the view. `query` is the text whose matches are listed, if any.
function showName(name, query) {
  resetSearch(query ?? NAMES[rowToShow(name)]);
  if (query !== undefined) {
    const match = exactMatch(query);
    const isAName = match && punctuationOf(query) === punctuationOf(match.label);
    if (!isAName) explainAbsence(query, similarRows(query).map(nameItem), "Similar names:");
  } else if (name !== undefined) {
    const match = exactMatch(name);
    if (match) explainRespelling(name, match);
    else explainAbsence(name);
  }
}

function resetSearch(text) {
  SEARCH_BOX.value = text;
  hasUnsubmittedText = false;
  MESSAGE.replaceChildren();
  showSuggestions([]);
}

function submitSearch() {
  const typed = SEARCH_BOX.value;
  const match = exactMatch(typed);
  if (highlightedIndex >= 0) {
    openItem(suggestions[highlightedIndex]);
  } else if (match) {
    openItem(match);
    explainRespelling(typed, match);
  } else {
    resetSearch(typed);
    if (!typed.trim()) return;
    const isFound = searchTexts(typed.trim());
    SEARCH_BOX.select();
    if (!isFound) {
      explainAbsence(typed.trim());
      bringIntoView(MESSAGE);
      return;
    }
  }
  scrollToAnswer();
}

function openItem(item) {
  goToView(item.changes);
  SEARCH_BOX.value = item.query ?? item.label;
  SEARCH_BOX.select(); // What is typed next starts a new search.
}

// Scrolls to the box's message, and to what was chosen or found.
function scrollToAnswer() {
  const answer = chosenElement();
  if (answer.matches(".card")) { // A sense's card, which is far below the box.
    focusAndShow(answer);
    return;
  }
  if (bottomOf(answer) > 0.6 * innerHeight || topOf(SEARCH_BOX) < 0) SEARCH_BOX.parentNode.scrollIntoView();
  bringIntoView(answer, MESSAGE);
}

function showSuggestions(items) {
  suggestions = items;
  SUGGESTION_LIST.replaceChildren(...items.map(suggestionElement));
  SUGGESTION_LIST.hidden = items.length === 0;
  SEARCH_BOX.ariaExpanded = items.length > 0;
  highlightSuggestion(-1);
}

function suggestionElement(item, index) {
  const onclick = () => {
    openItem(item);
    scrollToAnswer();
  };
  const properties = { id: `option-${index}`, role: "option", onclick };
  return element("li", properties, isolated(item.label), ...lineElements(item.lines));
}

// Highlights the next or the previous suggestion, wrapping around at the ends.
function moveHighlight(isDown) {
  if (suggestions.length === 0) showSuggestions(suggestionsFor(SEARCH_BOX.value));
  if (suggestions.length === 0) return;
  const last = suggestions.length - 1;
  if (isDown) highlightSuggestion(highlightedIndex < last ? highlightedIndex + 1 : 0);
  else highlightSuggestion(highlightedIndex > 0 ? highlightedIndex - 1 : last);
}

// An index of -1 highlights none.
function highlightSuggestion(index) {
  highlightedIndex = index;
  const highlighted = SUGGESTION_LIST.children[index];
  for (const option of SUGGESTION_LIST.children) option.ariaSelected = option === highlighted;
  SEARCH_BOX.setAttribute("aria-activedescendant", highlighted?.id ?? "");
  if (highlighted) bringIntoView(highlighted);
  else if (suggestions.length > 0) bringIntoView(SUGGESTION_LIST, SEARCH_BOX);
}

// The message, which stays until something else is shown

function showMessage(text, items = []) {
  const links = items.map((item) => viewLink(item.changes, { className: "chip" }, isolated(item.label)));
  MESSAGE.replaceChildren(element("span", {}, text), ...links);
}

// Says why `typed` opened no name, and offers `items` instead.
function explainAbsence(typed, items = suggestionsFor(typed), invitation = "Did you mean:") {
  const rows = rowsFoldedLike(typed);
  const hasSamePunctuation = (row) => punctuationOf(NAMES[row]) === punctuationOf(typed);
  const isAmbiguous = rows.length > 1 && rows.some(hasSamePunctuation);
  const reason = isAmbiguous ? `“${typed}” fits several names.` : whyAbsent(typed);
  showMessage(items.length > 0 ? `${reason} ${invitation}` : reason, items);
}

// "résumé" may open "resume", and ".NET" may open "net", but the page always says so.
function explainRespelling(typed, match) {
  const name = NAMES[match.row];
  const typedName = match.typedName ?? typed; // In "bank:1", only "bank" is the name.
  const plain = (text) => text.trim().normalize("NFC").toLowerCase();
  if (plain(typedName) === plain(name)) return;
  if (punctuationOf(typedName) === punctuationOf(name)) {
    showMessage(`Showing “${name}” for “${typed.trim()}”.`);
  } else {
    showMessage(`${noSuchName(typedName.trim())} Showing “${name}” instead.`);
  }
}

// Tells a reader who left the box without pressing Enter that the page does not show what was typed.
function explainUnsubmittedText() {
  const typed = SEARCH_BOX.value.trim();
  if (!hasUnsubmittedText || !typed) return;
  hasUnsubmittedText = false;
  const match = exactMatch(typed);
  const items = match ? [match] : suggestionsFor(typed);
  if (items.length === 0) {
    explainAbsence(typed);
  } else if (match?.row !== rowToShow(currentView().name)) {
    showMessage(`Still showing “${byId("chosen").textContent}”. Go to:`, items);
  }
  // A reader who has gone to another part of the page is not scrolled back.
  if (isInWindow(SEARCH_BOX)) bringIntoView(MESSAGE);
}
