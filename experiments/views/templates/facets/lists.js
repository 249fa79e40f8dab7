// The chosen entity, and its neighbours: in each facet, and in the reader's mix of them.

const NEIGHBOURS = 8, REASONS = 3, OWN_WORDS = 5, LINE = 160, LABELS = 4, FOUND = 12;
const SPACES = ["All facets", ...DATA.facets];
let cosines, scores; // With the chosen entity, in each of SPACES.

// What says which entity this is, where its name is only an id.
function described(row) {
  const labels = DATA.attributes.map((each) => classesOf(each, row)).filter(Boolean).slice(0, LABELS);
  return { ...named(row), lines: { text: DATA.texts?.[row].slice(0, LINE), labels: labels.join(" · ") } };
}

const spelt = (words, count) => words.slice(0, count).map((word) => DATA.words[word]).join(", ");

function neighbours(row, scored, telling) {
  return ranking(best(scored, NEIGHBOURS, row).map((other) => {
    const entry = described(other), reason = spelt(telling.filter((word) => mentions(other, word)), REASONS);
    return { ...entry, score: scored[other].toFixed(2), lines: { ...entry.lines, reason } };
  }));
}

function spaceCard(row, space) {
  const facet = space - 1, trust = space ? TRUST[cellOf(row, facet)] : 1, isGiven = facet >= DATA.learned;
  const telling = tellingWords(row, space ? [facet] : FACETS, scores[space]), words = spelt(telling, OWN_WORDS);
  const isBlank = space && !LENGTHS[cellOf(row, facet)];
  const about = !space ? "By all facets at once." : isBlank ? "It has no value here, and so no neighbours."
    : isGiven ? "By this column of the data." : words ? `Its telling words here: ${words}.` : DATA.words.length ? "It has no telling word here." : "";
  const doubt = trust < 0.995 && !isBlank ? `Its text says ${trust < 0.6 ? "little or nothing" : "only a little"} of this facet, so these scores are scaled by ${trust.toFixed(2)}.` : "";
  const isWeak = byId("words").querySelectorAll(".card")[facet]?.querySelector(".weak");
  return element("div", { className: "card" },
    element("h4", {}, isolated(SPACES[space]), isWeak?.cloneNode(true) ?? ""),
    element("p", { className: "note own" }, about, " ", doubt && element("span", { className: "doubt" }, doubt)),
    isBlank ? "" : neighbours(row, scores[space], telling));
}

function showEntity(row) {
  cosines = cosinesWith(row);
  scores = [cosines[0], ...FACETS.map((facet) => cosines[facet + 1].map((cosine) => cosine * TRUST[cellOf(row, facet)]))];
  byId("chosen").textContent = NAMES[row];
  byId("text").textContent = DATA.texts?.[row] ?? "";
  byId("text").hidden = !DATA.texts?.[row];
  byId("labels").replaceChildren(...DATA.attributes.filter(({ of }) => of[row].length).map(
    (each) => element("span", { className: "chip" }, note(each.name), classesOf(each, row))));
  byId("lists").replaceChildren(...SPACES.map((_, space) => spaceCard(row, space)));
}

function showFound(typed, most) {
  byId("found").hidden = typed === undefined;
  if (typed === undefined) return byId("found").replaceChildren();
  const rows = rowsWith(typed), count = `${grouped(rows.length)} ${rows.length === 1 ? "entity has" : "entities have"}`;
  const more = element("button", { className: "chip", onclick: () => amend({ most: 4 * most }) }, "Show more");
  byId("found").replaceChildren(
    element("h4", { role: "status", tabIndex: -1 }, `${count} ${wordsSought(typed)}`),
    element("p", { className: "note" }, howMatched(typed),
      IS_SEARCH_WHOLE ? "" : " This page holds only some of the data's words, so there may be more."),
    ranking(rows.slice(0, most).map(described)),
    rows.length > most ? more : "");
}

function showMix(row, weights) {
  weights.forEach((weight, facet) => (byId("mix").elements[`facet${facet}`].value = weight));
  const facetsOf = (weight) => FACETS.filter((facet) => weights[facet] === weight);
  const listed = (weight) => facetsOf(weight).map((facet) => DATA.facets[facet]).join(", ");
  if (!listed(1)) return byId("mixed").replaceChildren(element("p", {}, "Set at least one facet to “alike”."));
  const title = element("h4", {}, "Like ", isolated(NAMES[row]), ` in ${listed(1)}`, listed(-1) && `, but unlike it in ${listed(-1)}`);
  const silent = facetsOf(1).filter((facet) => TRUST[cellOf(row, facet)] < 0.6).map((facet) => DATA.facets[facet]).join(", ");
  const mixed = mixedScores(row, cosines.slice(1), weights);
  byId("mixed").replaceChildren(title,
    silent && element("p", { className: "note doubt" }, `It says little or nothing of ${silent}, which therefore counts for less.`),
    neighbours(row, mixed, tellingWords(row, facetsOf(1), mixed)));
}

// In the address, a letter for each facet: alike, ignore or unlike.
const WEIGHT_OF = { a: 1, i: 0, u: -1 };
const weightsIn = (mix = "") => FACETS.map((facet) => WEIGHT_OF[mix[facet]] ?? [1, -1][facet] ?? 0);

byId("mix").onchange = ({ target }) => {
  amend({ mix: FACETS.map((facet) => "uia"[Number(byId("mix").elements[`facet${facet}`].value) + 1]).join(""), at: "mixing" });
  bringIntoView(byId("mixed").firstChild, target);
  rememberPlace();
};
