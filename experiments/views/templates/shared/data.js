// The page's data, as Python wrote it, and the little linear algebra that the pages need.
// A "row" is the number of an entity or a word on this page. A matrix is a list of vectors.

const DATA = JSON.parse(byId("data").textContent);
const NAMES = DATA.names;
const ROWS = range(NAMES.length);
const ROW_OF = new Map(NAMES.map((name, row) => [name, row]));

const ALPHABET = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+/";
const DIGIT_OF_CHARACTER = new Uint8Array(128);
for (const digit of range(ALPHABET.length)) DIGIT_OF_CHARACTER[ALPHABET.charCodeAt(digit)] = digit;

// Reads the numbers that `page_data.pack` wrote.
function unpack({ text, digits, low, step, nanCode }) {
  const values = new Float32Array(text.length / digits);
  for (let i = 0; i < values.length; i++) {
    let code = 0;
    for (let place = 0; place < digits; place++) {
      code |= DIGIT_OF_CHARACTER[text.charCodeAt(digits * i + place)] << (6 * place);
    }
    values[i] = code === nanCode ? NaN : low + step * code;
  }
  return values;
}

// Reads the matrix that `page_data.pack_rows` wrote.
function unpackRows(packed) {
  const values = unpack(packed);
  const scales = unpack(packed.scales);
  const width = values.length / scales.length;
  return Array.from(scales, (scale, row) => {
    const vector = values.subarray(row * width, (row + 1) * width);
    for (let d = 0; d < width; d++) vector[d] *= scale;
    return vector;
  });
}

// Lists and vectors

function range(count) {
  return Array.from({ length: count }, (_, index) => index);
}

const unique = (values) => [...new Set(values)];
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const minus = (a, b) => a.map((value, d) => value - b[d]);
const norm = (vector) => Math.sqrt(dot(vector, vector));

function dot(a, b) {
  let total = 0;
  for (let d = 0; d < a.length; d++) total += a[d] * b[d];
  return total;
}

// Returns the indices of the `count` highest scores, best first, other than `excludedIndex`.
function topIndices(scores, count, excludedIndex) {
  const indices = [];
  for (let index = 0; index < scores.length; index++) {
    if (index === excludedIndex) continue;
    if (indices.length === count && scores[index] <= scores[indices[count - 1]]) continue;
    const rank = indices.findIndex((other) => scores[index] > scores[other]);
    indices.splice(rank >= 0 ? rank : indices.length, 0, index);
    if (indices.length > count) indices.pop();
  }
  return indices;
}
