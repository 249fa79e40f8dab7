// The little linear algebra that the pages need. A matrix is a list of rows.

const sum = (values) => values.reduce((total, value) => total + value, 0);

function dot(a, b) {
  let total = 0;
  for (let d = 0; d < a.length; d++) total += a[d] * b[d];
  return total;
}

const norm = (vector) => Math.sqrt(dot(vector, vector));

function unit(vector) {
  const length = norm(vector) || 1;
  return vector.map((value) => value / length);
}

// A vector times a matrix: the sum of the rows, each by its weight.
function times(weights, rows) {
  const total = new Array(rows[0].length).fill(0);
  rows.forEach((row, n) => {
    for (let d = 0; d < total.length; d++) total[d] += weights[n] * row[d];
  });
  return total;
}

function softmax(scores) {
  const most = Math.max(...scores), powers = scores.map((score) => Math.exp(score - most));
  return powers.map((power) => power / sum(powers));
}

// The indices of the highest scores, best first.
function best(scores, count, without) {
  const found = [];
  scores.forEach((score, row) => {
    if (row === without || (found.length === count && score <= scores[found[count - 1]])) return;
    const place = found.findIndex((other) => score > scores[other]);
    found.splice(place < 0 ? found.length : place, 0, row);
    found.length = Math.min(found.length, count);
  });
  return found;
}
