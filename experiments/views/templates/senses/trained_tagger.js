// Which sense a context calls for, as mixtures/disambiguation.py.

const TAGGER = DATA.tagger, WORD_WEIGHTS = unpack(TAGGER.wordWeights);
const BACKGROUND = unpackRows(TAGGER.background).map(unit), BACKGROUND_WEIGHTS = unpack(TAGGER.backgroundWeights);
const needsEncoder = () => false;

// The probability of each cell of the word at `place`. `rows` has `undefined` for unknown tokens.
function cellProbabilities(rows, place) {
  const context = rows.map((row, at) => ({ row, nearness: 1 - (Math.abs(at - place) - 1) / TAGGER.reach }))
    .filter(({ row, nearness }) => row !== undefined && row !== rows[place] && nearness > 0);
  const says = context.map(({ row, nearness }) => nearness * WORD_WEIGHTS[row]);
  const pull = (likeness) => Math.exp(TAGGER.concentration * likeness);
  return softmax(cellsOf(rows[place]).map((cell) => {
    const direction = unit(MEANS[cell]);
    const usual = dot(BACKGROUND.map((other) => pull(dot(direction, other))), BACKGROUND_WEIGHTS) / TAGGER.backgroundWords;
    const affinity = ({ row }) => sum(cellsOf(row).map((other) => WEIGHTS[other] * pull(cosine(cell, other))));
    const evidence = dot(context.map((each) => Math.log(affinity(each) / usual)), says);
    return Math.log(WEIGHTS[cell]) + (TAGGER.trust * evidence) / Math.sqrt(1 + sum(says));
  }));
}
