// Which sense a context calls for, as mixtures/uses.py and mixtures/tagging.py.

const TAGGER = DATA.tagger, ATTENTION = TAGGER.attention, WORD_WEIGHTS = unpack(TAGGER.wordWeights);
const MODEL_ROWS = unpack(TAGGER.rows), IS_EXTERNAL = unpack(TAGGER.isExternal);
const NETWORK = Object.fromEntries(Object.entries(TAGGER.matrices ?? {}).map(([name, each]) => [name, unpackRows(each)]));
// For each sense but a word's first: the line that gives its log density over the first's.
const SLOPES = unpackRows(TAGGER.slopes), INTERCEPTS = unpack(TAGGER.intercepts), FIRST_LINE = firstRows(SIZES.map((size) => size - 1));

const plus = (a, b, weight = 1) => a.map((value, d) => value + weight * b[d]);
const isKnown = (row) => row !== undefined;
const needsEncoder = (row) => IS_EXTERNAL[row] > 0;

// In a window, `undefined` is a blank.
function directionOf(row) {
  if (!isKnown(row)) return new Array(DIM).fill(0);
  return unit(times(cellsOf(row).map((cell) => WEIGHTS[cell]), cellsOf(row).map((cell) => MEANS[cell])));
}

const withoutTheWord = (window) => window.map((row) => (row === window[TAGGER.reach] ? undefined : row));

// uses.token_weights
function tokenWeights(window) {
  const repeats = range(window.length).filter((at) => window[at] === window[TAGGER.reach]);
  const isOwn = (at) => repeats.every((other) => Math.abs(at - other) >= Math.abs(at - TAGGER.reach));
  return withoutTheWord(window).map((row, at) => (WORD_WEIGHTS[row] ?? 0) * ATTENTION.nearness[at] * (isOwn(at) ? 1 : ATTENTION.beyond));
}

// uses.slots
function slotOf(around, topic) {
  const near = TAGGER.near.map((at) => around[at]);
  const extra = near.flatMap((row) => [...NETWORK.frequent[MODEL_ROWS[row] ?? TAGGER.frequentWords]]);
  const inputs = [...near.flatMap(directionOf), ...extra, ...topic];
  const hidden = plus(times(inputs, NETWORK.hidden), NETWORK.bias[0]).map((value) => Math.max(value, 0));
  return plus(times(hidden, NETWORK.output), times(inputs, NETWORK.direct));
}

// uses.encode
function encodeUse(window) {
  const around = withoutTheWord(window), known = around.filter(isKnown).length;
  const topic = unit(times(tokenWeights(window), around.map(directionOf))), slot = unit(slotOf(around, topic));
  const projected = (vector, view) => unit(times(plus(vector, NETWORK[`${view}Centre`][0], -1), NETWORK[`${view}Matrix`]));
  const joined = unit([...projected(topic, "topic").map((value) => TAGGER.topicWeight * value), ...projected(slot, "slot")]);
  return joined.map((value) => (value * known) / (known + ATTENTION.half_trusted));
}

// The probability of each cell of the word at `place`. `rows` has `undefined` for unknown tokens.
function cellProbabilities(rows, place) {
  const row = rows[place], known = rows.filter(isKnown), middle = rows.slice(0, place).filter(isKnown).length;
  const window = range(2 * TAGGER.reach + 1).map((at) => known[middle + at - TAGGER.reach]);
  const use = withoutTheWord(window).some(isKnown) && encodeUse(window);
  const evidence = (line) => dot(use, SLOPES[line]) + INTERCEPTS[line];
  return softmax(cellsOf(row).map((cell, sense) => Math.log(WEIGHTS[cell]) + (use && sense ? evidence(FIRST_LINE[row] + sense - 1) : 0)));
}
