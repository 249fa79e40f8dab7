// As embedcore.text.Tokenizer.

const DOMAINS = "com|org|net|edu|gov|info|io|co|ly|be|me|tv|gl|de|fr|es|it|nl|ru|uk|ca|au|in|jp|cn|br";
const WEB_ADDRESS = new RegExp(
  `(?:(?:https?|ftps?|s3|gs)://|(?<![\\w.-])(?:www\\.(?=\\w)|(?:[a-z\\d-]+\\.)+(?:${DOMAINS})/))` +
    `(?:[^\\s<>"()\\[\\]|]|\\([^\\s<>"()]*\\))*`,
  "gi",
);

// The page has no English dictionary, so it joins the halves that make one of its own words.
function withWholeWords(text) {
  const broken = /([\p{L}\p{M}]{2,})[-\u2010\xad][ \t]*\n[ \t]*([\p{L}\p{M}]{2,})/gu;
  return text.replace(broken, (whole, first, second) => (ROW_OF.has((first + second).toLowerCase()) ? first + second : whole));
}

function tokenize(text) {
  const { name, language, phrases } = DATA.tokenizer;
  if (name === "words") text = withWholeWords(text).replace(WEB_ADDRESS, " ");
  if (name === "words" || name === "words_v2") {
    const typeset = /(?:(?![\p{Lm}ªº])[\p{L}\p{Nd}\p{Radical}])+/gu;
    const decoration = /[\u0640\u07fa\u180a\u2060\ufeff\u034f\p{Bidi_Control}\p{Variation_Selector}]/gu;
    text = text.replace(typeset, (run) => run.normalize("NFKC")).replace(decoration, "");
  }
  const composed = text.normalize("NFC"), dotless = language === "turkish" ? composed.replaceAll("I", "ı") : composed;
  const plain = dotless.replaceAll("\xad", "").replaceAll("İ", "i").toLowerCase();
  const tokens = name === "whitespace" ? text.match(/\S+/g) : plain.match(/[\p{L}\p{N}][\p{L}\p{N}\p{M}\u200c\u200d]*/gu);
  return phrases ? withPhrases(tokens ?? []) : tokens ?? [];
}

function withPhrases(tokens) {
  const joined = [];
  for (let at = 0; at < tokens.length; at++) {
    const pair = `${tokens[at]}_${tokens[at + 1]}`, isPhrase = at + 1 < tokens.length && ROW_OF.has(pair);
    joined.push(isPhrase ? pair : tokens[at]);
    at += isPhrase;
  }
  return joined;
}
