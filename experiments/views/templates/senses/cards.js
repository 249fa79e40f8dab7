// A card for each sense of the chosen word: its share, its examples and its neighbours.

function quote(text, word) {
  const tokens = text.split(" ").flatMap((token) => [token === word ? element("mark", {}, token) : token, " "]);
  return element("li", { dir: "auto" }, "… ", ...tokens, "…");
}

function senseCard(row, { sense, cell, share }, group) {
  const examples = DATA.examples[row]?.[sense] ?? [];
  const neighbours = neighboursOf(cell, row, DATA.neighbours).map((each) => (
    { label: senseName(each.row, each.sense), changes: choosingSense(each.row, each.sense), score: each.score.toFixed(2) }));
  return element("div", { className: "card", id: `sense-${sense}`, tabIndex: -1, style: `--colour:${colourOf(group)}` },
    element("h4", {}, isolated(senseName(row, sense)), note(isAmbiguous(row) ? `${percent(share)} of its uses` : "one sense")),
    element("ul", { className: "quotes" }, ...examples.map((text) => quote(text, NAMES[row]))),
    note("Neighbours"),
    ranking(neighbours));
}

function showSenses(row) {
  byId("chosen").textContent = NAMES[row];
  const cards = sensesOf(row).map((each, group) => senseCard(row, each, group));
  const lacksRoom = Object.keys(DATA.examples).length > 0 && !DATA.examples[row];
  if (lacksRoom) cards[0].append(element("p", { className: "note" }, "This page had no room for this word's examples."));
  byId("senses").replaceChildren(...cards);
}

function markSense(sense) {
  for (const card of byId("senses").children) card.classList.toggle("asked", card.id === `sense-${sense}`);
}
