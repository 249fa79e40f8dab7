// The page's data, and the reader of the numbers that packing.py wrote.

const DATA = JSON.parse(byId("data").textContent);
const NAMES = DATA.names, ROW_OF = new Map(NAMES.map((name, row) => [name, row]));

const DIGIT = new Uint8Array(128);
[..."abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+/"].forEach(
  (letter, value) => (DIGIT[letter.charCodeAt(0)] = value));

function unpack({ text, digits, low, step, missing }) {
  const values = new Float32Array(text.length / digits);
  for (let i = 0; i < values.length; i++) {
    let code = 0;
    for (let place = 0; place < digits; place++) code |= DIGIT[text.charCodeAt(digits * i + place)] << (6 * place);
    values[i] = code === missing ? NaN : low + step * code;
  }
  return values;
}

// A matrix, as a list of its rows.
function unpackRows(packed) {
  const values = unpack(packed), scales = unpack(packed.scales), width = values.length / scales.length;
  return Array.from(scales, (scale, row) => {
    const own = values.subarray(row * width, (row + 1) * width);
    for (let d = 0; d < width; d++) own[d] *= scale;
    return own;
  });
}
