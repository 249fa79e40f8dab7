// Repeats `most_similar` and `explain` of facets.Model, and the tests check that the two agree.
// A "space" is the full space, which is number 0, or one facet, which is its own number plus 1.

const FACETS = range(DATA.facets.length);
const SPACE_NAMES = ["All facets", ...DATA.facets];

// These three tables have a cell for each facet of each entity.
const VECTORS = unpackRows(DATA.vectors);
const LENGTHS = VECTORS.map(norm);
const CONFIDENCES = unpack(DATA.confidence);

const vectorOf = (row, facet) => VECTORS[row * FACETS.length + facet];
const lengthOf = (row, facet) => LENGTHS[row * FACETS.length + facet];

// Returns the factor on an entity's cosines in a facet. It is low if its text has few words of that facet.
const confidenceOf = (row, facet) => CONFIDENCES[row * FACETS.length + facet];

// Similarity

// Compares one entity with all. Returns its `facetCosines` [facet][row] and its `scores` [space][row].
function compareWithAll(row) {
  const fullProducts = ROWS.map(() => 0);
  const facetCosines = [];
  const facetScores = [];
  for (const facet of FACETS) {
    const cosines = [];
    for (const other of ROWS) {
      const product = dot(vectorOf(row, facet), vectorOf(other, facet));
      fullProducts[other] += product;
      cosines.push(product / (lengthOf(row, facet) * lengthOf(other, facet) || 1));
    }
    facetCosines.push(cosines);
    facetScores.push(cosines.map((cosine) => cosine * confidenceOf(row, facet)));
  }
  const fullLengths = ROWS.map((other) => norm(FACETS.map((facet) => lengthOf(other, facet))));
  const fullCosines = ROWS.map((other) => fullProducts[other] / (fullLengths[row] * fullLengths[other] || 1));
  return { facetCosines, scores: [fullCosines, ...facetScores] };
}

// Returns every entity's score in a mix, whose `weights` are 1 for alike, 0 for ignore and -1 for unlike.
function mixedScores(row, facetCosines, weights) {
  return ROWS.map((other) => {
    let score = 0;
    for (const facet of FACETS) {
      const cosine = facetCosines[facet][other];
      // In an "unlike" facet, being opposite is no better than being unrelated.
      if (weights[facet] < 0) score += weights[facet] * Math.max(cosine, 0);
      else score += weights[facet] * cosine * confidenceOf(row, facet);
    }
    return score;
  });
}

// Reasons. The "key words" are the facets' top words, and a `word` here is an index into them.

const KEY_WORD_BITS = unpack(DATA.hasKeyWord);
const DIGITS_AN_ENTITY = Math.ceil(DATA.keyWords.length / 6);
const NEIGHBOURHOOD_SIZE = Math.min(40, Math.ceil(ROWS.length / 4));
const LEAST_DISTINCTIVENESS = 0.15;

function hasKeyWord(row, word) {
  const sixBits = KEY_WORD_BITS[row * DIGITS_AN_ENTITY + Math.floor(word / 6)];
  return (sixBits & (1 << (word % 6))) !== 0;
}

// Returns the entity's key words in `facets` that best explain its neighbours by `scores`, best first.
// Such a word's share p of the nearest entities is well over twice its share q of all entities, so that
// p·log(p / 2q) is high. A filler word is about as common everywhere.
function distinctiveWords(row, facets, scores) {
  const shareWith = (word, rows) => rows.filter((other) => hasKeyWord(other, word)).length / rows.length;
  const nearestRows = topIndices(scores, NEIGHBOURHOOD_SIZE, row);
  const distinctivenessOf = new Map();
  for (const word of range(DATA.keyWords.length)) {
    if (!facets.includes(DATA.keyWordFacets[word]) || !hasKeyWord(row, word)) continue;
    const nearShare = shareWith(word, nearestRows);
    const distinctiveness = nearShare > 0 ? nearShare * Math.log(nearShare / (2 * shareWith(word, ROWS))) : 0;
    if (distinctiveness >= LEAST_DISTINCTIVENESS) distinctivenessOf.set(word, distinctiveness);
  }
  return [...distinctivenessOf.keys()].sort((a, b) => distinctivenessOf.get(b) - distinctivenessOf.get(a));
}

// Labels. An "attribute" is a label column. `labels[row]` has the index of each of the entity's classes
// in the attribute's legend, or the name of a class that is too small for the legend.

const ATTRIBUTES = DATA.attributes.map((legend, index) => ({ ...legend, labels: DATA.labels[index] }));
const isInLegend = (code) => typeof code === "number";

function labelText(attribute, row) {
  return attribute.labels[row].map((code) => (isInLegend(code) ? attribute.classes[code] : code)).join(", ");
}
