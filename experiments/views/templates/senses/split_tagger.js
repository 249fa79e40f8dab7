// Which sense a context calls for, as mixtures/uses.py and the Tagger of mixtures/inventory.py.

const TAGGER = DATA.tagger, MODEL_ROWS = unpack(TAGGER.rows), CENTRES = unpackRows(TAGGER.centres);
const FIRST_CENTRE = firstRows(SIZES.map((size) => (size > 1 ? size : 0)));
const NETWORK = Object.fromEntries(Object.entries(TAGGER.matrices ?? {}).map(([name, each]) => [name, unpackRows(each)]));

const plus = (a, b, weight = 1) => a.map((value, d) => value + weight * b[d]);

// In a window, `undefined` is a blank.
function directionOf(row) {
  if (row === undefined) return new Array(DIM).fill(0);
  return unit(times(cellsOf(row).map((cell) => WEIGHTS[cell]), cellsOf(row).map((cell) => MEANS[cell])));
}

function frequentInputs(row) {
  return [...NETWORK.frequent[MODEL_ROWS[row] ?? TAGGER.frequentWords]];
}

function encodeUse(around) {
  const directions = around.map(directionOf);
  const topic = unit(times(around.map((row, at) => (WORD_WEIGHTS[row] ?? 0) * TAGGER.nearness[at]), directions));
  const inputs = [
    ...TAGGER.near.flatMap((at) => directions[at]), ...TAGGER.near.flatMap((at) => frequentInputs(around[at])), ...topic];
  const hidden = plus(times(inputs, NETWORK.hidden), NETWORK.bias[0]).map((value) => Math.max(value, 0));
  const slot = unit(plus(times(hidden, NETWORK.output), times(inputs, NETWORK.direct)));
  const projected = (vector, view) => unit(times(plus(vector, NETWORK[`${view}Centre`][0], -1), NETWORK[`${view}Matrix`]));
  return unit([...projected(topic, "topic").map((value) => TAGGER.topicWeight * value), ...projected(slot, "slot")]);
}

// The probability of each cell of the word at `place`. `rows` has `undefined` for unknown tokens.
function cellProbabilities(rows, place) {
  const isKnown = (each) => each !== undefined, row = rows[place];
  const known = rows.filter(isKnown), middle = rows.slice(0, place).filter(isKnown).length;
  const around = range(2 * TAGGER.reach + 1).map((at) => known[middle + at - TAGGER.reach])
    .map((each) => (each === row ? undefined : each));
  const count = around.filter(isKnown).length, trust = (TAGGER.concentration * count) / (count + TAGGER.halfTrusted);
  const use = encodeUse(around);
  return softmax(cellsOf(row).map((cell, sense) => Math.log(WEIGHTS[cell]) + trust * dot(use, CENTRES[FIRST_CENTRE[row] + sense])));
}
