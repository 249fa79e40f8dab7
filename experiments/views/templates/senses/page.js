// Draws the senses page from its view: a card for each sense of the chosen word, and a tagged sentence.
// The view has these keys:
//   name    the chosen word, or one of its senses, as in "bank:1"
//   sense   the number of the sense whose card is highlighted
//   text    the sentence to tag

const percent = (share) => `${Math.round(100 * share)}%`;

function showView(view) {
  const row = rowToShow(view.name);
  drawIfChanged(showName, view.name);
  drawIfChanged(showSenses, row);
  const sense = view.sense ?? exactMatch(view.name ?? "")?.sense;
  for (const card of byId("senses").children) card.classList.toggle("asked", card.id === `sense-${sense}`);
  drawIfChanged(showEllipses, row, innerWidth); // Also at a new width.
  if (TAGGER) drawIfChanged(showTags, view.text ?? DATA.sentence);
}

// Side by side, the cards are all just under the word. On a phone the highlighted one may be far below.
function chosenElement() {
  const card = document.querySelector("#senses .asked");
  const isBelowFirstRow = card && card.offsetTop > byId("senses").firstChild.offsetTop;
  return isBelowFirstRow ? card : byId("chosen");
}

// What the search box calls. shared/search.js describes these functions.

const changesForName = (name) => ({ name, sense: "", at: "explorer" });

function changesForSense(row, sense) {
  return { name: NAMES[row], sense: isAmbiguous(row) ? sense : "", at: "explorer" };
}

function senseItem(row, sense) {
  return { row, sense, label: senseLabel(row, sense), changes: changesForSense(row, sense) };
}

// Splits "bank:1" into {row, typedName: "bank", typedSense: "1"}, or returns undefined. A word may have
// colons of its own, so the longest known word is taken.
function splitAtColon(typed) {
  for (const { index } of [...typed.matchAll(/:/g)].reverse()) {
    const typedName = typed.slice(0, index);
    const row = exactRow(typedName);
    if (row !== undefined) return { row, typedName, typedSense: typed.slice(index + 1) };
  }
  return undefined;
}

// Matches a word, or a sense as the page writes it: by its number, its name or both.
function exactMatch(typed) {
  const split = ROW_OF.has(typed) ? undefined : splitAtColon(typed);
  if (!split?.typedSense.trim()) {
    const wordRow = exactRow(typed);
    return wordRow === undefined ? undefined : nameItem(wordRow);
  }
  const { row, typedName } = split;
  const key = fold(split.typedSense);
  for (const { sense } of sensesOf(row)) {
    const spellings = [`${sense}`, givenName(row, sense), `${sense} ${givenName(row, sense)}`];
    if (key && spellings.map(fold).includes(key)) return { ...senseItem(row, sense), typedName };
  }
  return undefined;
}

function suggestionsFor(typed) {
  const split = splitAtColon(typed);
  if (split) {
    return sensesOf(split.row).map(
      ({ sense }) => ({ ...senseItem(split.row, sense), lines: { labels: glossOf(split.row, sense) } }));
  }
  // The words into which the model splits "he'll" come before words that only look like it.
  const tokens = tokenize(typed);
  const tokenRows = tokens.length > 1 ? tokens.map((token) => ROW_OF.get(token)) : [];
  const rows = unique([exactRow(typed), ...tokenRows, ...similarRows(typed)]).filter(isKnown);
  return rows.slice(0, MOST_SUGGESTIONS).map(nameItem);
}

const searchTexts = () => false; // Only the words themselves can be searched.

function noSuchName(typed) {
  return `“${typed}” is not in this model${DATA.omitted ? ", or is too rare for this page" : ""}.`;
}

function whyAbsent(typed) {
  const split = splitAtColon(typed);
  if (split) return `“${NAMES[split.row]}” has no such sense.`;
  const tokens = tokenize(typed);
  if (tokens.length < 2) return noSuchName(typed);
  return `“${typed}” is not in this model, which reads it as ${tokens.length} words: ${tokens.join(", ")}.`;
}

// The senses' cards

const GAP = "[…]";

function showSenses(row) {
  byId("chosen").textContent = NAMES[row];
  byId("senses").replaceChildren(...sensesOf(row).map((sense, rank) => senseCard(row, sense, rank)));
}

function senseCard(row, { sense, entry, share }, rank) {
  const style = `--colour:${colourOfRank(rank)}`;
  const shareNote = note(isAmbiguous(row) ? `${percent(share)} of its uses` : "one sense");
  const card = element("div", { className: "card", id: `sense-${sense}`, tabIndex: -1, style },
    element("h4", {}, isolated(senseLabel(row, sense)), shareNote));

  const substitutes = DATA.substitutes[row]?.[sense] ?? [];
  if (substitutes.length > 0) {
    card.append(element("p", { className: "substitutes" }, note("In its place: "), isolated(substitutes.join(", "))));
  }

  const examples = DATA.examples[row]?.[sense] ?? [];
  if (DATA.examples.length > 0 && examples.length === 0) {
    card.append(element("p", { className: "note" }, "The model kept no example of this sense."));
  }
  card.append(element("ul", { className: "quotes" }, ...examples.map((text) => quotation(text, NAMES[row]))));

  const neighbours = neighboursOf(row, entry, DATA.neighbours).map(
    (neighbour) => ({ ...senseItem(neighbour.row, neighbour.sense), score: neighbour.score.toFixed(2) }));
  card.append(note("Neighbours"), rankedList(neighbours));
  return card;
}

// Returns an example as a list item, with `word` highlighted in it.
function quotation(text, word) {
  const item = element("li", { dir: "auto" }, "… ");
  for (const token of text.split(" ")) {
    if (token === word) {
      item.append(element("mark", {}, token));
    } else if (token === GAP) {
      item.append(element("span", { className: "gap", title: "Words that training left out" }, token));
    } else {
      item.append(token);
    }
    item.append(" ");
  }
  item.append("…");
  return item;
}

// The tagged sentence

const SENTENCE_BOX = byId("sentence");
const TYPING_PAUSE_MS = 250;
const LEAST_SURE_PROBABILITY = 0.8;
const TAGS_EXPLAINED_AT_ONCE = 8;
let typingTimer; // It is set while the box has text that is not yet in the address.

const hasChoice = (tag) => tag.rank !== undefined; // Whether the tagger chose among several senses.

function showTags(text) {
  if (!typingTimer && SENTENCE_BOX.value.trim() !== text.trim()) SENTENCE_BOX.value = text;
  const tags = tagText(text);
  byId("tags").replaceChildren(...tags.flatMap((tag) => [taggedToken(tag), " "]));
  const remarks = remarksOn(tags).map((remark) => element("p", { className: "note" }, remark));
  byId("readings").replaceChildren(...remarks, explanationList(tags.filter(hasChoice)));
}

function taggedToken(tag) {
  const { token, row, sense } = tag;
  if (sense === null) return element("span", { className: isKnown(row) ? "untagged" : "unknown" }, token);
  if (!hasChoice(tag)) return token;
  const isUnsure = tag.probability < LEAST_SURE_PROBABILITY;
  const properties = { className: isUnsure ? "unsure" : "", style: `--colour:${colourOfRank(tag.rank)}` };
  return viewLink(changesForSense(row, sense), properties, senseLabel(row, sense), isUnsure ? "?" : "");
}

// Returns sentences about the tokens that were not tagged.
function remarksOn(tags) {
  const tokensOf = (someTags) => unique(someTags.map((tag) => tag.token)).join(", ");
  const external = tokensOf(tags.filter((tag) => isKnown(tag.row) && tag.sense === null));
  const unknown = tokensOf(tags.filter((tag) => !isKnown(tag.row)));
  const remarks = [];
  if (external) {
    remarks.push(`Not tagged: ${external}. A pre-trained encoder reads these, and this page lacks it. ` +
      "In Python, model.tag has it.");
  }
  if (unknown && DATA.omitted) {
    remarks.push(`Skipped: ${unknown}. The model may know these rare words, ` +
      "and then its tags may differ from this page's.");
  } else if (unknown) {
    remarks.push(`Skipped, as the model does not know them: ${unknown}.`);
  }
  if (tags.length > 0 && !tags.some(hasChoice) && !external) remarks.push("No word here has several senses.");
  return remarks;
}

// Lists the tags with their explanations, which take time to find. Every item is there at once, so that a
// reload can return to a position in or below the list. The later items are then completed one by one.
function explanationList(tags) {
  const list = rankedList(tags.map((tag, index) => ({
    ...senseItem(tag.row, tag.sense),
    score: tag.probability > 0.99 ? "over 99%" : percent(tag.probability),
    lines: explanationLines(tag, { isPlaceholder: index >= TAGS_EXPLAINED_AT_ONCE }),
  })));

  function completeItem(index) {
    if (!list.isConnected || index >= tags.length) return; // Another text may have replaced the list.
    for (const [className, text] of Object.entries(explanationLines(tags[index]))) {
      list.children[index].querySelector(`.line.${className}`).textContent = text;
    }
    setTimeout(() => completeItem(index + 1));
  }

  setTimeout(() => completeItem(TAGS_EXPLAINED_AT_ONCE));
  return list;
}

// Returns the lines under a tag: what its sense means, which words decided it, and any doubt.
function explanationLines(tag, { isPlaceholder = false } = {}) {
  const gloss = (sense) => (isPlaceholder ? "…" : glossOf(tag.row, sense));
  const lines = { labels: gloss(tag.sense), reason: "…" };
  if (!isPlaceholder) {
    const words = decidingWords(tag);
    lines.reason = words.length > 0 ? `Decided by: ${words.join(", ")}` : "No single content word decided it";
  }
  if (tag.probability < LEAST_SURE_PROBABILITY) {
    const { sense, probability } = tag.runnerUp;
    const runnerUp = `${senseLabel(tag.row, sense)} (${percent(probability)})`;
    lines.doubt = `Unsure: it may be ${runnerUp}, ${gloss(sense)}`;
  }
  return lines;
}

// Browsers limit how often the address may change, so the text is submitted at a pause in the typing.
function onSentenceInput() {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => whenMouseIsUp(submitSentence), TYPING_PAUSE_MS);
}

function submitSentence() {
  typingTimer = undefined;
  const hasFocus = document.activeElement === SENTENCE_BOX;
  // An emptied box is kept as a space, or else the opening sentence would come back.
  const changes = { text: SENTENCE_BOX.value || " " };
  if (hasFocus) changes.at = "tagging";
  amendView(changes);
  if (hasFocus && isInWindow(SENTENCE_BOX)) {
    const lastRemark = byId("readings").querySelector("p:last-of-type");
    bringIntoView(lastRemark ?? byId("tags"), SENTENCE_BOX);
    rememberScroll();
  }
}

if (TAGGER) SENTENCE_BOX.oninput = onSentenceInput;
for (const link of document.querySelectorAll("a.word")) linkToView(link, changesForName(link.textContent));
startPage();
