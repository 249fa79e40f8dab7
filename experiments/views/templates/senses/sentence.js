// The box that tags a typed sentence.

const PAUSE_MS = 250, SURE = 0.8, REASONS = 3, SUSPECTS = 12, AT_ONCE = 8;
const LEAST_PULL = 0.2, LEAST_SHARE_OF_PULL = 0.25; // In log odds, and of the strongest word's.

// In the order of `sensesOf`.
function senseProbabilities(rows, place) {
  const byCell = cellProbabilities(rows, place), cells = cellsOf(rows[place]);
  return sensesOf(rows[place]).map(({ sense }) => sum(cells.map((cell, index) => (SENSE_OF[cell] === sense) * byCell[index])));
}

// The words without which the odds of the chosen sense would fall most. Only the rarest and nearest are tried.
function decidingRows(rows, place, group) {
  const logOdds = (own) => Math.log(own[group] / sum(own.filter((_, other) => other !== group)));
  const say = rows.map((row, at) => (row === undefined || row === rows[place] ? 0 : WORD_WEIGHTS[row] / Math.abs(at - place)));
  const suspects = [...new Set(best(say, SUSPECTS).filter((at) => say[at]).map((at) => rows[at]))];
  const whole = logOdds(senseProbabilities(rows, place));
  const pulls = suspects.map((row) => whole - logOdds(senseProbabilities(rows.map((each) => (each === row ? undefined : each)), place)));
  const least = Math.max(LEAST_PULL, LEAST_SHARE_OF_PULL * Math.max(...pulls));
  return best(pulls, REASONS).filter((index) => pulls[index] >= least).map((index) => suspects[index]);
}

// As Model.tag: each token's likeliest sense and its probability. An unknown token has no row.
function tag(text) {
  const tokens = tokenize(text), rows = tokens.map((token) => ROW_OF.get(token));
  return rows.map((row, place) => {
    const token = tokens[place];
    if (row === undefined) return { token, sense: null, probability: 0 };
    const senses = sensesOf(row).map(({ sense }) => sense);
    if (senses.length === 1) return { token, row, sense: senses[0], probability: 1 };
    if (needsEncoder(row)) return { token, row, sense: null, probability: 0 };
    const bySense = senseProbabilities(rows, place), [group, second] = best(bySense, 2);
    return {
      token, row, rows, place, group, sense: senses[group], probability: bySense[group],
      rival: { sense: senses[second], probability: bySense[second] },
    };
  });
}

function reading({ row, rows, place, group, sense, probability, rival }) {
  const reasons = decidingRows(rows, place, group).map((each) => NAMES[each]);
  const doubt = probability < SURE && `Unsure: it may be ${senseName(row, rival.sense)} (${percent(rival.probability)}), ${hintFor(row, rival.sense)}`;
  return {
    label: senseName(row, sense), changes: choosingSense(row, sense), score: probability > 0.99 ? "over 99%" : percent(probability),
    lines: { labels: hintFor(row, sense), reason: reasons.length ? `Decided by: ${reasons.join(", ")}` : "No single word decided it", doubt },
  };
}

function taggedToken({ token, row, sense, group, probability }) {
  if (sense === null) return element("span", { className: row === undefined ? "unknown" : "untagged" }, token);
  if (group === undefined) return token;
  const isUnsure = probability < SURE;
  return link(choosingSense(row, sense), { className: isUnsure ? "unsure" : "", style: `--colour:${colourOf(group)}` },
    senseName(row, sense), isUnsure ? "?" : "");
}

// Reasons take time, so a long text's come one by one, until another text takes their place.
function readings(tags) {
  const list = ranking(tags.slice(0, AT_ONCE).map(reading));
  const extend = () => {
    if (!list.isConnected || list.children.length === tags.length) return;
    list.append(ranking([reading(tags[list.children.length])]).firstChild);
    setTimeout(extend);
  };
  setTimeout(extend);
  return list;
}

function showTags(text) {
  if (!typing && byId("sentence").value.trim() !== text.trim()) byId("sentence").value = text;
  const tags = tag(text), ambiguous = tags.filter(({ group }) => group !== undefined);
  const untagged = (isKnown) => [...new Set(tags.filter(({ row, sense }) => sense === null && isKnown === (row !== undefined)).map(({ token }) => token))].join(", ");
  const remarks = [
    untagged(true) && `Not tagged: ${untagged(true)}. A pre-trained encoder reads these, and this page lacks it. In Python, model.tag has it.`,
    untagged(false) && (DATA.omitted ? `Skipped: ${untagged(false)}. The model may know these rare words, and then tag otherwise than this page.`
      : `Skipped, as the model does not know them: ${untagged(false)}.`),
    tags.length > 0 && !ambiguous.length && !untagged(true) && "No word here has several senses.",
  ];
  byId("tags").replaceChildren(...tags.flatMap((each) => [taggedToken(each), " "]));
  byId("readings").replaceChildren(...remarks.filter(Boolean).map((each) => element("p", { className: "note" }, each)), readings(ambiguous));
}

// Browsers limit how often the address may change, so it waits for a pause in the typing.
// An emptied box is kept as a space, or else the example would come back.
let typing;
function submitSentence() {
  typing = undefined;
  amend({ text: byId("sentence").value || " ", ...(document.activeElement === byId("sentence") && { at: "tagging" }) });
}
byId("sentence").oninput = () => (clearTimeout(typing), (typing = setTimeout(() => whenReleased(submitSentence), PAUSE_MS)));
