// The chosen entity, and its neighbours: in each facet, and in the reader's mix of them.

const NEIGHBOURS = 8, REASONS = 3, OWN_WORDS = 5;
const SPACES = ["All facets", ...DATA.facets];
let cosines; // With the chosen entity, in each of SPACES.

function neighbours(row, scores, reasonFor) {
  return ranking(best(scores, NEIGHBOURS, row).map((other) => (
    { label: NAMES[other], changes: choosing(NAMES[other]), score: scores[other].toFixed(2), reason: reasonFor(other) })));
}

// From those of `facets` in which the two are most alike.
function reasons(row, other, facets) {
  if (!DATA.words.length) return "";
  const closestFirst = [...facets].sort((a, b) => cosines[b + 1][other] - cosines[a + 1][other]);
  const words = closestFirst.flatMap((facet) => sharedWords([row, other], facet, REASONS));
  return words.slice(0, REASONS).join(", ") || "no main word in common";
}

function showEntity(row) {
  cosines = cosinesWith(row);
  byId("chosen").textContent = NAMES[row];
  byId("text").textContent = DATA.texts?.[row] ?? "";
  byId("text").hidden = !DATA.texts?.[row];
  byId("labels").replaceChildren(...DATA.attributes.filter(({ of }) => of[row].length).map(
    (each) => element("span", { className: "chip" }, note(each.name), classesOf(each, row))));
  byId("lists").replaceChildren(...SPACES.map((name, space) => {
    const words = space && sharedWords([row], space - 1, OWN_WORDS).join(", ");
    const about = !space ? ", by all its facets at once." : words ? `, whose words here are ${words}.`
      : DATA.words.length ? ", which has none of this facet's main words." : ".";
    return element("div", { className: "card" },
      element("h4", {}, name),
      element("p", { className: "note own" }, "Like ", element("strong", {}, isolated(NAMES[row])), about),
      neighbours(row, cosines[space], (other) => reasons(row, other, space ? [space - 1] : FACETS)));
  }));
}

function showMix(row, weights) {
  weights.forEach((weight, facet) => (byId("mix").elements[`facet${facet}`].value = weight));
  const having = (weight) => FACETS.filter((facet) => weights[facet] === weight);
  const named = (weight) => having(weight).map((facet) => DATA.facets[facet]).join(", ");
  if (!named(1)) return byId("mixed").replaceChildren(element("p", {}, "Set at least one facet to “alike”."));
  const title = element("h4", {}, "Like ", isolated(NAMES[row]), ` in ${named(1)}`, named(-1) && `, but unlike it in ${named(-1)}`);
  const list = neighbours(row, mixedScores(cosines.slice(1), weights), (other) => reasons(row, other, having(1)));
  byId("mixed").replaceChildren(title, list);
}

// In the address, a letter for each facet: alike, ignore or unlike.
const WEIGHT_OF = { a: 1, i: 0, u: -1 };
const weightsIn = (mix = "") => FACETS.map((facet) => WEIGHT_OF[mix[facet]] ?? [1, -1][facet] ?? 0);

byId("mix").onchange = () => amend({
  mix: FACETS.map((facet) => "uia"[Number(byId("mix").elements[`facet${facet}`].value) + 1]).join(""),
});
