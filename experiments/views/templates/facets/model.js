// The answers of facets.Model: `most_similar` and `explain`. The tests hold the two together.

const FACETS = range(DATA.facets.length), ROWS = range(NAMES.length);
const BLOCKS = unpackRows(DATA.vectors), LENGTHS = BLOCKS.map(norm);
const MENTIONS = unpack(DATA.mentions), DIGITS_AN_ENTITY = Math.ceil(DATA.words.length / 6);
const WORD_DIRECTIONS = unpackRows(DATA.wordDirections);
const WORDS_OF = FACETS.map((facet) => range(DATA.words.length).filter((word) => DATA.wordFacets[word] === facet));

// The cosines of every entity with one: in the full space, then in each facet.
function cosinesWith(row) {
  const cell = (each, facet) => each * FACETS.length + facet;
  const length = (each) => norm(FACETS.map((facet) => LENGTHS[cell(each, facet)])), own = length(row);
  const products = FACETS.map((facet) => ROWS.map((other) => dot(BLOCKS[cell(row, facet)], BLOCKS[cell(other, facet)])));
  return [
    ROWS.map((other) => sum(products.map((each) => each[other])) / (own * length(other) || 1)),
    ...products.map((each, facet) => each.map(
      (product, other) => product / (LENGTHS[cell(row, facet)] * LENGTHS[cell(other, facet)] || 1))),
  ];
}

// Being opposite in an unwanted facet is no better than being unrelated.
function mixedScores(byFacet, weights) {
  const part = (cosine, weight) => weight * (weight < 0 ? Math.max(cosine, 0) : cosine);
  return ROWS.map((row) => sum(weights.map((weight, facet) => part(byFacet[facet][row], weight))));
}

const mentions = (row, word) => (MENTIONS[row * DIGITS_AN_ENTITY + Math.floor(word / 6)] >> word % 6) & 1;

// The facet's words that all of `rows` have. A long text has most of them, so those come first
// that point most nearly the way of every one of `rows`.
function sharedWords(rows, facet, count) {
  const words = WORDS_OF[facet].filter((word) => rows.every((row) => mentions(row, word)));
  const directions = rows.map((row) => unit(BLOCKS[row * FACETS.length + facet]));
  const fits = words.map((word) => Math.min(...directions.map((own) => dot(own, WORD_DIRECTIONS[word]))));
  return best(fits, count).map((index) => DATA.words[words[index]]);
}
