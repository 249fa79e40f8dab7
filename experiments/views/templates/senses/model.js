// Repeats `senses` and `most_similar` of mixtures.Model, and the tests check that the two agree.
// As in its SenseTable, an "entry" is one Gaussian of one word. Entries that coincide have the same sense.

const ENTRY_COUNTS = unpack(DATA.sizes);
const FIRST_ENTRIES = startsOf(ENTRY_COUNTS);
const SENSE_NAMES = new Map(DATA.senseNames);

// These tables have a row for each entry.
const SENSE_OF = unpack(DATA.senses);
const WEIGHTS = unpack(DATA.weights);
const MEANS = unpackRows(DATA.means);
const LENGTHS = MEANS.map(norm);
const LOG_VARIANCES = unpack(DATA.logVariances);
const DIM = MEANS[0].length;

// Returns where each word starts, in a flat table that has `sizes[row]` rows for it.
function startsOf(sizes) {
  const starts = [];
  let total = 0;
  for (const size of sizes) {
    starts.push(total);
    total += size;
  }
  return starts;
}

const entriesOf = (row) => range(ENTRY_COUNTS[row]).map((index) => FIRST_ENTRIES[row] + index);
const cosine = (entry, other) => dot(MEANS[entry], MEANS[other]) / (LENGTHS[entry] * LENGTHS[other] || 1);

function variancesOf(entry) {
  const width = LOG_VARIANCES.length / MEANS.length; // It is 1 for spherical Gaussians, or else DIM.
  return range(DIM).map((d) => Math.exp(LOG_VARIANCES[entry * width + (d % width)]));
}

// Returns a word's senses, each as {sense, entry, share}. A sense's place in this list is its "rank".
function sensesOf(row) {
  const entries = entriesOf(row);
  const senses = [];
  for (const [sense, entry] of entries.entries()) {
    if (SENSE_OF[entry] !== sense) continue; // It coincides with a heavier entry.
    const coinciding = entries.filter((other) => SENSE_OF[other] === sense);
    senses.push({ sense, entry, share: sum(coinciding.map((other) => WEIGHTS[other])) });
  }
  return senses.sort((a, b) => WEIGHTS[b.entry] - WEIGHTS[a.entry]);
}

const isAmbiguous = (row) => sensesOf(row).length > 1;
const givenName = (row, sense) => SENSE_NAMES.get(NAMES[row])?.[sense] ?? "";

// Returns a label such as "bank:1 (money)" or "bank:1", or just the word if it has one sense.
function senseLabel(row, sense) {
  if (givenName(row, sense)) return `${NAMES[row]}:${sense} (${givenName(row, sense)})`;
  return isAmbiguous(row) ? `${NAMES[row]}:${sense}` : NAMES[row];
}

// Returns the other words that are nearest to one of a word's entries, each as {row, entry, sense, score}.
// A word counts once, by its nearest entry.
function neighboursOf(row, entry, count) {
  const nearestEntries = [...FIRST_ENTRIES];
  const scores = ROWS.map(() => -Infinity);
  for (const other of ROWS) {
    for (let index = 0; index < ENTRY_COUNTS[other]; index++) {
      const score = cosine(entry, FIRST_ENTRIES[other] + index);
      if (score > scores[other]) {
        scores[other] = score;
        nearestEntries[other] = FIRST_ENTRIES[other] + index;
      }
    }
  }
  return topIndices(scores, count, row).map((other) => {
    const nearest = nearestEntries[other];
    return { row: other, entry: nearest, sense: SENSE_OF[nearest], score: scores[other] };
  });
}

const GLOSS_WORDS = 4;
const GLOSSES = new Map();

// Returns a phrase such as "as in river, shore", whose neighbours show what a sense means.
function glossOf(row, sense) {
  const entry = FIRST_ENTRIES[row] + sense;
  if (!GLOSSES.has(entry)) {
    const words = neighboursOf(row, entry, GLOSS_WORDS).map((neighbour) => NAMES[neighbour.row]);
    GLOSSES.set(entry, `as in ${words.join(", ")}`);
  }
  return GLOSSES.get(entry);
}

// The linear algebra that only this page needs

const sum = (values) => values.reduce((total, value) => total + value, 0);
const scaled = (vector, factor) => vector.map((value) => factor * value);
const plus = (a, b) => a.map((value, d) => value + b[d]);
const unit = (vector) => scaled(vector, 1 / (norm(vector) || 1));

// Multiplies a vector by a matrix, which gives the sum of the matrix's rows, weighted by the vector.
function times(vector, matrix) {
  const total = new Array(matrix[0].length).fill(0);
  for (const [index, matrixRow] of matrix.entries()) {
    for (let d = 0; d < total.length; d++) total[d] += vector[index] * matrixRow[d];
  }
  return total;
}

function softmax(logits) {
  const highest = Math.max(...logits);
  const powers = logits.map((logit) => Math.exp(logit - highest));
  return scaled(powers, 1 / sum(powers));
}
