// A card for each sense of the chosen word: its share, its examples and its neighbours.

const GAP = "[…]";

function quote(text, word) {
  const marked = (token) => (token === word ? element("mark", {}, token)
    : token === GAP ? element("span", { className: "gap", title: "Words that training left out" }, token) : token);
  return element("li", { dir: "auto" }, "… ", ...text.split(" ").flatMap((token) => [marked(token), " "]), "…");
}

function senseCard(row, { sense, cell, share }, group) {
  const examples = DATA.examples[row]?.[sense] ?? [];
  const neighbours = neighboursOf(cell, row, DATA.neighbours).map((each) => (
    { label: senseName(each.row, each.sense), changes: choosingSense(each.row, each.sense), score: each.score.toFixed(2) }));
  return element("div", { className: "card", id: `sense-${sense}`, tabIndex: -1, style: `--colour:${colourOf(group)}` },
    element("h4", {}, isolated(senseName(row, sense)), note(isAmbiguous(row) ? `${percent(share)} of its uses` : "one sense")),
    DATA.examples.length && !examples.length ? element("p", { className: "note" }, "The model kept no example of this.") : "",
    element("ul", { className: "quotes" }, ...examples.map((text) => quote(text, NAMES[row]))),
    note("Neighbours"),
    ranking(neighbours));
}

function showSenses(row) {
  byId("chosen").textContent = NAMES[row];
  byId("senses").replaceChildren(...sensesOf(row).map((each, group) => senseCard(row, each, group)));
}

function markSense(sense) {
  for (const card of byId("senses").children) card.classList.toggle("asked", card.id === `sense-${sense}`);
}
