// Repeats `tag` of mixtures.Model, as in mixtures/senses/tag.py, and the tests check that the two agree.
//
// `tagText` is the entry point. A text is held as the `rows` of its tokens, with undefined for a word that
// the page lacks, and a `position` is an index into them. Both taggers have the same members:
//   wordWeights                    how much each word counts in a context
//   canTag(row)                    whether the page has all that it needs to tag this word
//   entryLogits(rows, position)    the log posterior of each entry of that token, up to a constant

const isKnown = (row) => row !== undefined;

// Returns {token, row, sense, probability} for each token, with a `sense` of null if it is not tagged.
// The tag of an ambiguous word also has its `rank`, the `runnerUp` sense, and its `rows` and `position`.
function tagText(text) {
  const tokens = tokenize(text);
  const rows = tokens.map((token) => ROW_OF.get(token));
  return tokens.map((token, position) => {
    const row = rows[position];
    const untagged = { token, row, sense: null, probability: 0 };
    if (!isKnown(row)) return untagged;
    const senses = sensesOf(row);
    if (senses.length === 1) return { token, row, sense: senses[0].sense, probability: 1 };
    if (!TAGGER.canTag(row)) return untagged;
    const probabilities = senseProbabilities(rows, position);
    const [rank, secondRank] = topIndices(probabilities, 2);
    const runnerUp = { sense: senses[secondRank].sense, probability: probabilities[secondRank] };
    const probability = probabilities[rank];
    return { token, row, sense: senses[rank].sense, probability, rank, runnerUp, rows, position };
  });
}

// Returns the posterior of each sense of one token, by rank.
function senseProbabilities(rows, position) {
  const entries = entriesOf(rows[position]);
  const byEntry = softmax(TAGGER.entryLogits(rows, position));
  return sensesOf(rows[position]).map(
    ({ sense }) => sum(byEntry.filter((_, index) => SENSE_OF[entries[index]] === sense)));
}

// The words that decided a tag

const FUNCTION_WORDS = new Set(DATA.functionWords);
const MOST_TRIED_WORDS = 12;
const MOST_DECIDING_WORDS = 3;
const LEAST_EFFECT = 0.2; // In log odds.
const LEAST_SHARE_OF_LARGEST_EFFECT = 0.25;

// Returns the content words whose removal most lowers the odds of a tag's sense.
function decidingWords({ row, rank, rows, position }) {
  function logOddsWithout(removedRow) {
    const context = rows.map((other) => (other === removedRow ? undefined : other));
    const probabilities = senseProbabilities(context, position);
    return Math.log(probabilities[rank] / sum(probabilities.filter((_, otherRank) => otherRank !== rank)));
  }

  // Each trial runs the tagger, so only the rarest and nearest words are tried.
  const priorities = rows.map((other, otherPosition) => {
    if (!isKnown(other) || other === row || FUNCTION_WORDS.has(NAMES[other])) return 0;
    return TAGGER.wordWeights[other] / Math.abs(otherPosition - position);
  });
  const triedPositions = topIndices(priorities, MOST_TRIED_WORDS).filter((index) => priorities[index] > 0);
  const triedRows = unique(triedPositions.map((index) => rows[index]));

  const fullLogOdds = logOddsWithout(undefined);
  const effects = triedRows.map((other) => fullLogOdds - logOddsWithout(other));
  const leastEffect = Math.max(LEAST_EFFECT, LEAST_SHARE_OF_LARGEST_EFFECT * Math.max(...effects));
  const deciding = topIndices(effects, MOST_DECIDING_WORDS).filter((index) => effects[index] >= leastEffect);
  return deciding.map((index) => NAMES[triedRows[index]]);
}

// The tagger for a split model. It encodes a use as mixtures/senses/context_encoder.py does.
// A `context` is a window of rows with the word in the middle, and undefined where there is no token.

class SplitTagger {
  constructor(data) {
    this.data = data;
    this.wordWeights = unpack(data.wordWeights);
    this.frequentRows = unpack(data.frequentRows);
    this.isExternal = unpack(data.isExternal);
    this.matrices = {};
    for (const [name, packed] of Object.entries(data.matrices)) this.matrices[name] = unpackRows(packed);
    // Each sense but a word's first has a line, which gives its log density less that of the first.
    this.slopes = unpackRows(data.slopes);
    this.intercepts = unpack(data.intercepts);
    this.firstLines = startsOf(ENTRY_COUNTS.map((count) => count - 1));
  }

  canTag(row) {
    return !this.isExternal[row]; // The page lacks any external encoder, such as BERT.
  }

  entryLogits(rows, position) {
    const row = rows[position];
    const logits = entriesOf(row).map((entry) => Math.log(WEIGHTS[entry]));
    // Training never saw the unknown words, so their neighbours close up here too.
    const knownRows = rows.filter(isKnown);
    const start = rows.slice(0, position).filter(isKnown).length - this.data.reach;
    const context = range(2 * this.data.reach + 1).map((offset) => knownRows[start + offset]);
    if (!this.withoutTheWord(context).some(isKnown)) return logits;

    const useVector = this.encode(context);
    for (let sense = 1; sense < logits.length; sense++) {
      const line = this.firstLines[row] + sense - 1;
      logits[sense] += dot(useVector, this.slopes[line]) + this.intercepts[line];
    }
    return logits;
  }

  withoutTheWord(context) {
    return context.map((row) => (row === context[this.data.reach] ? undefined : row));
  }

  // Returns the use vector, which joins the topic and the slot.
  encode(context) {
    const { topicCentre, topicMatrix, slotCentre, slotMatrix } = this.matrices;
    const others = this.withoutTheWord(context);
    const topic = unit(times(this.tokenWeights(context), others.map(wordDirection)));
    const slot = unit(this.guessMissingWord(others, topic));
    const projectedTopic = unit(times(minus(topic, topicCentre[0]), topicMatrix));
    const projectedSlot = unit(times(minus(slot, slotCentre[0]), slotMatrix));
    const direction = unit([...scaled(projectedTopic, this.data.topicWeight), ...projectedSlot]);
    const tokenCount = others.filter(isKnown).length;
    return scaled(direction, tokenCount / (tokenCount + this.data.halfTrusted));
  }

  // Returns each token's weight in the topic. `nearness` is the same at all positions, except in a model
  // that an earlier release trained.
  tokenWeights(context) {
    const { reach, nearness, beyond } = this.data;
    const uses = range(context.length).filter((position) => context[position] === context[reach]);
    return this.withoutTheWord(context).map((row, position) => {
      if (!isKnown(row)) return 0;
      const isNearerAnotherUse = uses.some((use) => Math.abs(position - use) < Math.abs(position - reach));
      return this.wordWeights[row] * nearness[position] * (isNearerAnotherUse ? beyond : 1);
    });
  }

  // Runs the network that makes the slot, on the nearest words and the topic.
  guessMissingWord(others, topic) {
    const { frequent, hidden, bias, output, direct } = this.matrices;
    const nearRows = this.data.near.map((position) => others[position]);
    const inputs = nearRows.flatMap(wordDirection);
    // The last row of `frequent` serves all rarer words, and blanks.
    for (const row of nearRows) inputs.push(...frequent[this.frequentRows[row] ?? this.data.frequentWords]);
    inputs.push(...topic);
    const activations = plus(times(inputs, hidden), bias[0]).map((value) => Math.max(value, 0));
    return plus(times(activations, output), times(inputs, direct));
  }
}

// Returns the direction of a word's whole mixture, or zeros for a blank.
function wordDirection(row) {
  if (!isKnown(row)) return new Array(DIM).fill(0);
  const entries = entriesOf(row);
  return unit(times(entries.map((entry) => WEIGHTS[entry]), entries.map((entry) => MEANS[entry])));
}

// The tagger for components that were trained from the start. Python's TrainedTagger has its formula.

class TrainedTagger {
  constructor(data) {
    this.data = data;
    this.wordWeights = unpack(data.wordWeights);
    this.background = unpackRows(data.background).map(unit);
    this.backgroundWeights = unpack(data.backgroundWeights);
  }

  canTag() {
    return true;
  }

  entryLogits(rows, position) {
    const { reach, concentration, trust, backgroundWords } = this.data;
    const contextRows = [];
    const tokenWeights = [];
    for (const [otherPosition, row] of rows.entries()) {
      const nearness = 1 - (Math.abs(otherPosition - position) - 1) / reach;
      if (isKnown(row) && row !== rows[position] && nearness > 0) {
        contextRows.push(row);
        tokenWeights.push(nearness * this.wordWeights[row]);
      }
    }

    const affinity = (similarity) => Math.exp(concentration * similarity);
    return entriesOf(rows[position]).map((entry) => {
      const direction = unit(MEANS[entry]);
      const backgroundAffinities = this.background.map((other) => affinity(dot(direction, other)));
      const normaliser = dot(backgroundAffinities, this.backgroundWeights) / backgroundWords;
      const logLikelihoods = contextRows.map((row) => {
        const affinities = entriesOf(row).map((other) => WEIGHTS[other] * affinity(cosine(entry, other)));
        return Math.log(sum(affinities) / normaliser);
      });
      const evidence = (trust * dot(logLikelihoods, tokenWeights)) / Math.sqrt(1 + sum(tokenWeights));
      return Math.log(WEIGHTS[entry]) + evidence;
    });
  }
}

let TAGGER = null; // A tagger that was too large for the page is left out.
if (DATA.tagger) TAGGER = DATA.tagger.isSplit ? new SplitTagger(DATA.tagger) : new TrainedTagger(DATA.tagger);

// Tokens, as embedcore/tokenizer.py splits them

const DOMAINS = "com|org|net|edu|gov|info|io|co|ly|be|me|tv|gl|de|fr|es|it|nl|ru|uk|ca|au|in|jp|cn|br";
const WEB_ADDRESS = new RegExp(
  `(?:(?:https?|ftps?|s3|gs)://|(?<![\\w.-])(?:www\\.(?=\\w)|(?:[a-z\\d-]+\\.)+(?:${DOMAINS})/))` +
    `(?:[^\\s<>"()\\[\\]|]|\\([^\\s<>"()]*\\))*`,
  "gi",
);
const HYPHENATED_AT_LINE_END = /([\p{L}\p{M}]{2,})[-\u2010\xad][ \t]*\n[ \t]*([\p{L}\p{M}]{2,})/gu;
const LETTERS_AND_DIGITS = /(?:(?![\p{Lm}ªº])[\p{L}\p{Nd}\p{Radical}])+/gu;
const DECORATION = /[\u0640\u07fa\u180a\u2060\ufeff\u034f\p{Bidi_Control}\p{Variation_Selector}]/gu;
const TOKEN = /[\p{L}\p{N}][\p{L}\p{N}\p{M}\u200c\u200d]*/gu;

function tokenize(text) {
  const { name, phrases } = DATA.tokenizer;
  const tokens = (name === "whitespace" ? text.match(/\S+/g) : normalizeText(text).match(TOKEN)) ?? [];
  return phrases ? joinPhrases(tokens) : tokens;
}

function normalizeText(text) {
  const { name, language } = DATA.tokenizer;
  if (name === "words") {
    // The page has no English dictionary, so it joins only the halves that make one of its own words.
    const join = (match, start, end) => (ROW_OF.has((start + end).toLowerCase()) ? start + end : match);
    text = text.replace(HYPHENATED_AT_LINE_END, join).replace(WEB_ADDRESS, " ");
  }
  if (name === "words" || name === "words_v2") {
    // NFKC turns ligatures and full-width letters into plain ones.
    text = text.replace(LETTERS_AND_DIGITS, (run) => run.normalize("NFKC")).replace(DECORATION, "");
  }
  text = text.normalize("NFC");
  if (language === "turkish") text = text.replaceAll("I", "ı");
  return text.replaceAll("\xad", "").replaceAll("İ", "i").toLowerCase();
}

function joinPhrases(tokens) {
  const joined = [];
  let position = 0;
  while (position < tokens.length) {
    const phrase = `${tokens[position]}_${tokens[position + 1]}`;
    const isPhrase = position + 1 < tokens.length && ROW_OF.has(phrase);
    joined.push(isPhrase ? phrase : tokens[position]);
    position += isPhrase ? 2 : 1;
  }
  return joined;
}
