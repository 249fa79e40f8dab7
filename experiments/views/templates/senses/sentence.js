// The box that tags a typed sentence.

const HINTS = 4, PAUSE_MS = 250;
const hints = new Map();

// As Model.tag: each token's likeliest sense and its probability. An unknown token has no row.
function tag(text) {
  const tokens = tokenize(text), rows = tokens.map((token) => ROW_OF.get(token));
  return rows.map((row, place) => {
    const token = tokens[place];
    if (row === undefined) return { token, sense: null, probability: 0 };
    const senses = sensesOf(row).map(({ sense }) => sense);
    if (senses.length === 1) return { token, row, sense: senses[0], probability: 1 };
    const byCell = cellProbabilities(rows, place);
    const bySense = senses.map((sense) => sum(cellsOf(row).map((cell, index) => (SENSE_OF[cell] === sense) * byCell[index])));
    const [group] = best(bySense, 1);
    return { token, row, group, sense: senses[group], probability: bySense[group] };
  });
}

// A few neighbours, which say what a sense means.
function hintFor(row, sense) {
  const cell = FIRST_CELL[row] + sense;
  if (!hints.has(cell)) hints.set(cell, neighboursOf(cell, row, HINTS).map((each) => NAMES[each.row]).join(", "));
  return `as in ${hints.get(cell)}`;
}

function showTags(text) {
  if (byId("sentence").value.trim() !== text.trim()) byId("sentence").value = text;
  const tags = tag(text), ambiguous = tags.filter(({ group }) => group !== undefined);
  const marked = ({ token, row, sense, group }) => (row === undefined ? element("span", { className: "unknown" }, token)
    : group === undefined ? token
      : link(choosingSense(row, sense), { style: `--colour:${colourOf(group)}` }, senseName(row, sense)));
  byId("tags").replaceChildren(...tags.flatMap((each) => [marked(each), " "]));
  const readings = ranking(ambiguous.map(({ row, sense, probability }) => (
    { label: senseName(row, sense), changes: choosingSense(row, sense), score: `${probability > 0.99 ? "over 99%" : percent(probability)} sure`, reason: hintFor(row, sense) })));
  byId("readings").replaceChildren(ambiguous.length || !tags.length ? readings : note("No word here has several senses."));
}

// Browsers limit how often the address may change, so it waits for a pause in the typing.
// An emptied box is kept as a space, or else the example would come back.
let typing;
const submitSentence = () => (clearTimeout(typing), amend({ text: byId("sentence").value || " " }));
byId("sentence").oninput = () => (clearTimeout(typing), (typing = setTimeout(submitSentence, PAUSE_MS)));
