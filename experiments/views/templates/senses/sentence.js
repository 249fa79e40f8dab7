// The box that tags a typed sentence.

const PAUSE_MS = 250, SURE = 0.8, REASONS = 3, SUSPECTS = 12, AT_ONCE = 8;
const LEAST_PULL = 0.2, LEAST_SHARE_OF_PULL = 0.25; // In log odds, and of the strongest word's.

// In the order of `sensesOf`.
function senseProbabilities(rows, place) {
  const byCell = cellProbabilities(rows, place), cells = cellsOf(rows[place]);
  return sensesOf(rows[place]).map(({ sense }) => sum(cells.map((cell, index) => (SENSE_OF[cell] === sense) * byCell[index])));
}

const FUNCTION_WORDS = new Set(DATA.functionWords);

// The content words without which the odds of the chosen sense would fall most. Only the rarest and nearest are tried.
function decidingRows(rows, place, group) {
  const logOdds = (own) => Math.log(own[group] / sum(own.filter((_, other) => other !== group)));
  const canDecide = (row) => row !== undefined && row !== rows[place] && !FUNCTION_WORDS.has(NAMES[row]);
  const say = rows.map((row, at) => (canDecide(row) ? WORD_WEIGHTS[row] / Math.abs(at - place) : 0));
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

const PENDING = "…";

// The hints and the reasons take time, so a reading can first be shown without them.
function reading({ row, rows, place, group, sense, probability, rival }, isPending = false) {
  const hint = (own) => (isPending ? PENDING : hintFor(row, own));
  const doubt = probability < SURE && `Unsure: it may be ${senseName(row, rival.sense)} (${percent(rival.probability)}), ${hint(rival.sense)}`;
  return {
    label: senseName(row, sense), changes: choosingSense(row, sense), score: probability > 0.99 ? "over 99%" : percent(probability),
    lines: { labels: hint(sense), reason: isPending ? PENDING : reasonLine(rows, place, group), doubt },
  };
}

function reasonLine(rows, place, group) {
  const reasons = decidingRows(rows, place, group).map((each) => NAMES[each]);
  return reasons.length ? `Decided by: ${reasons.join(", ")}` : "No single content word decided it";
}

function taggedToken({ token, row, sense, group, probability }) {
  if (sense === null) return element("span", { className: row === undefined ? "unknown" : "untagged" }, token);
  if (group === undefined) return token;
  const isUnsure = probability < SURE;
  return link(choosingSense(row, sense), { className: isUnsure ? "unsure" : "", style: `--colour:${colourOf(group)}` },
    senseName(row, sense), isUnsure ? "?" : "");
}

// The list has all its entries at once, so that a reload can return to a place in it or below it.
// A long text's are then completed one by one, until another text takes their place.
function readings(tags) {
  const list = ranking(tags.map((each, index) => reading(each, index >= AT_ONCE)));
  const complete = (index) => {
    if (!list.isConnected || index >= tags.length) return;
    const texts = Object.values(reading(tags[index]).lines);
    list.children[index].querySelectorAll(".line").forEach((line, at) => (line.textContent = texts[at]));
    setTimeout(complete, 0, index + 1);
  };
  setTimeout(complete, 0, AT_ONCE);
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
  const isInBox = document.activeElement === byId("sentence");
  typing = undefined;
  amend({ text: byId("sentence").value || " ", ...(isInBox && { at: "tagging" }) });
  if (!isInBox || !isInWindow(byId("sentence"))) return;
  const lastRemark = byId("readings").querySelector("p:last-of-type");
  bringIntoView(lastRemark ?? byId("tags"), byId("sentence"));
  rememberPlace();
}
byId("sentence").oninput = () => (clearTimeout(typing), (typing = setTimeout(() => whenReleased(submitSentence), PAUSE_MS)));
