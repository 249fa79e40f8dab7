// The answers of mixtures.Model: `senses` and `most_similar`. The tests hold the two together.
// A cell is one Gaussian of one word. Cells that coincide have the same sense.

const SIZES = unpack(DATA.sizes), SENSE_OF = unpack(DATA.senses), WEIGHTS = unpack(DATA.weights);
const MEANS = unpackRows(DATA.means), LENGTHS = MEANS.map(norm), DIM = MEANS[0].length;
const LOG_VARIANCES = unpack(DATA.logVariances), SENSE_NAMES = new Map(DATA.senseNames);

// Where each word's rows start, in a table that has `sizes` rows for it.
function firstRows(sizes) {
  let total = 0;
  return Array.from(sizes, (size) => (total += size) - size);
}

const FIRST_CELL = firstRows(SIZES);
const cellsOf = (row) => range(SIZES[row]).map((index) => FIRST_CELL[row] + index);
const cosine = (a, b) => dot(MEANS[a], MEANS[b]) / (LENGTHS[a] * LENGTHS[b] || 1);

function variancesOf(cell) {
  const each = LOG_VARIANCES.length / MEANS.length;
  return range(DIM).map((d) => Math.exp(LOG_VARIANCES[cell * each + (d % each)]));
}

// Commonest first, each as {sense, cell, share}.
function sensesOf(row) {
  const cells = cellsOf(row), shareOf = (sense) => sum(cells.map((cell) => (SENSE_OF[cell] === sense) * WEIGHTS[cell]));
  return cells.filter((cell, index) => SENSE_OF[cell] === index).sort((a, b) => WEIGHTS[b] - WEIGHTS[a])
    .map((cell) => ({ sense: SENSE_OF[cell], cell, share: shareOf(SENSE_OF[cell]) }));
}

const isAmbiguous = (row) => sensesOf(row).length > 1;
const nameOf = (row, sense) => SENSE_NAMES.get(NAMES[row])?.[sense] ?? "";

function senseName(row, sense) {
  const name = nameOf(row, sense);
  return name ? `${NAMES[row]}:${sense} (${name})` : isAmbiguous(row) ? `${NAMES[row]}:${sense}` : NAMES[row];
}

// Each word counts once, in its nearest cell.
function neighboursOf(cell, row, count) {
  const cosines = MEANS.map((_, other) => cosine(cell, other));
  const nearest = NAMES.map((_, other) => {
    let found = FIRST_CELL[other];
    for (let each = found + 1; each < FIRST_CELL[other] + SIZES[other]; each++) if (cosines[each] > cosines[found]) found = each;
    return found;
  });
  return best(nearest.map((each) => cosines[each]), count, row).map((other) => (
    { row: other, cell: nearest[other], sense: SENSE_OF[nearest[other]], score: cosines[nearest[other]] }));
}

// A few neighbours, which say what a sense means.
const HINTS = 4, hints = new Map();
function hintFor(row, sense) {
  const cell = FIRST_CELL[row] + sense;
  if (!hints.has(cell)) hints.set(cell, neighboursOf(cell, row, HINTS).map((each) => NAMES[each.row]).join(", "));
  return `as in ${hints.get(cell)}`;
}
