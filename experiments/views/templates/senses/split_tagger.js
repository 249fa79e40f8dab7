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

function encodeUse(around, attention) {
  const directions = around.map(directionOf);
  const topic = unit(times(around.map((row, at) => (WORD_WEIGHTS[row] ?? 0) * attention[at]), directions));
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
  const offsets = range(2 * TAGGER.reach + 1).map((at) => at - TAGGER.reach);
  const repeats = offsets.filter((offset) => known[middle + offset] === row);
  const isOwn = (offset) => repeats.every((other) => Math.abs(offset - other) >= Math.abs(offset));
  const attention = offsets.map((offset, at) => TAGGER.nearness[at] * (isOwn(offset) ? 1 : TAGGER.beyond));
  const around = offsets.map((offset) => (repeats.includes(offset) ? undefined : known[middle + offset]));
  const count = around.filter(isKnown).length;
  if (!count) return cellsOf(row).map((cell) => WEIGHTS[cell]);
  const use = encodeUse(around, attention).map((value) => (value * count) / (count + TAGGER.halfTrusted));
  const gap = (sense) => norm(plus(use, CENTRES[FIRST_CENTRE[row] + sense], -1));
  return softmax(cellsOf(row).map((cell, sense) => Math.log(WEIGHTS[cell]) - gap(sense) ** 2 / (2 * TAGGER.variance)));
}
