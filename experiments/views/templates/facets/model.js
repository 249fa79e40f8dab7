// The answers of facets.Model: `most_similar` and `explain`. The tests hold the two together.

const FACETS = range(DATA.facets.length), ROWS = range(NAMES.length);
const BLOCKS = unpackRows(DATA.vectors), LENGTHS = BLOCKS.map(norm), TRUST = unpack(DATA.trust);
const MENTIONS = unpack(DATA.mentions), DIGITS_AN_ENTITY = Math.ceil(DATA.words.length / 6);
const cellOf = (row, facet) => row * FACETS.length + facet;

// The cosines of every entity with one: in the full space, then in each facet.
function cosinesWith(row) {
  const length = (each) => norm(FACETS.map((facet) => LENGTHS[cellOf(each, facet)])), own = length(row);
  const products = FACETS.map((facet) => ROWS.map((other) => dot(BLOCKS[cellOf(row, facet)], BLOCKS[cellOf(other, facet)])));
  return [
    ROWS.map((other) => sum(products.map((each) => each[other])) / (own * length(other) || 1)),
    ...products.map((each, facet) => each.map(
      (product, other) => product / (LENGTHS[cellOf(row, facet)] * LENGTHS[cellOf(other, facet)] || 1))),
  ];
}

// A wanted facet counts for less if `row` says little of it. Being opposite in an unwanted one is
// no better than being unrelated.
function mixedScores(row, byFacet, weights) {
  const part = (cosine, facet) => weights[facet] * (weights[facet] < 0 ? Math.max(cosine, 0) : cosine * TRUST[cellOf(row, facet)]);
  return ROWS.map((other) => sum(FACETS.map((facet) => part(byFacet[facet][other], facet))));
}

const mentions = (row, word) => (MENTIONS[row * DIGITS_AN_ENTITY + Math.floor(word / 6)] >> word % 6) & 1;
const shareWith = (word, rows) => rows.reduce((total, row) => total + mentions(row, word), 0) / rows.length;
const NEAREST = Math.min(40, Math.ceil(NAMES.length / 4)), LEAST_TELLING = 0.15;

// Those of the entity's words in `facets` that tell why `scores` rank as they do, the best first.
// Such a word has a share p of the nearest entities that is well over twice its share q of all:
// p·log(p / 2q) is high. Filler is about as common everywhere.
function tellingWords(row, facets, scores) {
  const words = range(DATA.words.length).filter((word) => facets.includes(DATA.wordFacets[word]) && mentions(row, word));
  const nearest = best(scores, NEAREST, row);
  const telling = words.map((word) => {
    const share = shareWith(word, nearest);
    return share ? share * Math.log(share / (2 * shareWith(word, ROWS))) : 0;
  });
  return best(telling, words.length).filter((index) => telling[index] >= LEAST_TELLING).map((index) => words[index]);
}
