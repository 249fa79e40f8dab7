// From the address to the senses' page.

function choosing(name) {
  return { name, sense: "", at: "explorer" };
}

function choosingSense(row, sense) {
  return { ...choosing(NAMES[row]), sense: isAmbiguous(row) ? sense : "" };
}

// Side by side, the cards are all under the word. On a phone the one asked for may be far below.
function chosenElement() {
  const card = document.querySelector("#senses .asked");
  return card && card.offsetTop > byId("senses").firstChild.offsetTop ? card : byId("chosen");
}

const senseEntries = (row) => sensesOf(row).map(({ sense }) => (
  { row, sense, label: senseName(row, sense), changes: choosingSense(row, sense), lines: { labels: hintFor(row, sense) } }));

// For "bank:1", the row of "bank", what follows the colon and what precedes it. A name may have colons of its own.
function beforeColon(typed) {
  const parts = [...typed.matchAll(/:/g)].map(({ index }) => [certainRow(typed.slice(0, index)), typed.slice(index + 1), typed.slice(0, index)]);
  return parts.findLast(([row]) => row !== undefined) ?? [];
}

// A word, or a sense as the page writes it: by its number, its name or both.
function meaningOf(typed) {
  const [row, rest, spelling] = ROW_OF.has(typed) ? [] : beforeColon(typed);
  if (rest?.trim()) {
    const spellings = ({ sense }) => [`${sense}`, nameOf(row, sense), `${sense} ${nameOf(row, sense)}`].map(fold);
    const entry = senseEntries(row).find((each) => fold(rest) && spellings(each).includes(fold(rest)));
    return entry && { ...entry, spelling };
  }
  return certainRow(typed) === undefined ? undefined : named(certainRow(typed));
}

// The words that the model reads in "he'll" come before names that only look like it.
function offersFor(typed) {
  const [row] = beforeColon(typed), tokens = tokenize(typed);
  if (row !== undefined) return senseEntries(row);
  const parts = tokens.length > 1 ? tokens.map((token) => ROW_OF.get(token)) : [];
  const rows = [certainRow(typed), ...parts, ...suggestedRows(typed)].filter((each) => each !== undefined);
  return [...new Set(rows)].slice(0, SUGGESTIONS).map(named);
}

const search = () => false;

const noSuchName = (typed) => `“${typed}” is not in this model${DATA.omitted ? ", or is too rare for this page" : ""}.`;

function whyAbsent(typed) {
  const [row] = beforeColon(typed), tokens = tokenize(typed);
  if (row !== undefined) return `“${NAMES[row]}” has no such sense.`;
  if (tokens.length > 1) return `“${typed}” is not in this model, which reads it as ${tokens.length} words: ${tokens.join(", ")}.`;
  return noSuchName(typed);
}

function show(view) {
  const row = rowNamed(view.name);
  redraw(showName, view.name);
  redraw(showSenses, row);
  markSense(view.sense ?? meaningOf(view.name ?? "")?.sense);
  redraw(showPicture, row, innerWidth);
  if (byId("sentence")) redraw(showTags, view.text ?? DATA.sentence);
}

for (const chip of document.querySelectorAll("a.word")) lead(chip, choosing(chip.textContent));
onNewWidth(refresh);
start();
