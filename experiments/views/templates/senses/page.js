// From the address to the senses' page.

function choosing(name) {
  return { name, sense: "" };
}

function choosingSense(row, sense) {
  return { name: NAMES[row], sense: isAmbiguous(row) ? sense : "" };
}

// Side by side, the cards are all under the word. On a phone the one asked for may be far below.
function arrive() {
  const card = document.querySelector("#senses .asked");
  reveal(card && card.offsetTop > byId("senses").firstChild.offsetTop ? card : byId("chosen"));
}

function whyAbsent(typed) {
  if (tokenize(typed).length > 1) return `“${typed}” is not in this model, which knows single words. “Tag a sentence” reads several.`;
  return DATA.omitted ? `“${typed}” is not in this model, or is too rare for this page.` : `“${typed}” is not in this model.`;
}

function show(view) {
  const row = rowNamed(view.name);
  redraw(showName, view.name);
  redraw(showSenses, row);
  markSense(view.sense);
  redraw(showPicture, row, innerWidth);
  if (byId("sentence")) redraw(showTags, view.text ?? DATA.examples[DATA.first]?.at(-1)[0] ?? "");
}

for (const chip of byId("ambiguous-words").children) lead(chip, choosing(chip.textContent));
onNewWidth(refresh);
start();
