// Draws the facets page from its view: the chosen entity, its neighbours in each facet and in the reader's
// mix of facets, and the results of a search. The view has these keys:
//   name          the chosen entity
//   find, most    the words whose entities are listed, and how many to list
//   mix           a letter for each facet: a for alike, i for ignore, or u for unlike
//   colour, only  the attribute that colours the maps, and one of its classes to show alone
//   place         what places the dots: "layout" or "coordinates"
//   large         the space whose map is enlarged, with its `zoom` and `centre`

const SHOWN_NEIGHBOURS = 8;
const SHOWN_REASONS = 3;
const SHOWN_DISTINCTIVE_WORDS = 5;
const SHOWN_LABELS = 4;
const SHOWN_RESULTS = 12;
const SHOWN_CHARACTERS = 160; // Of the text of an entity in a list.
const FULL_CONFIDENCE = 0.995; // Anything more would be shown as 1.00.
const LOW_CONFIDENCE = 0.6;

let comparison; // What `compareWithAll` returned for the chosen entity.

function showView(view) {
  const row = rowToShow(view.name);
  const colour = setMenu("colour", view.colour);
  const place = setMenu("place", view.place);
  const onlyClass = ATTRIBUTES[colour]?.classes.indexOf(view.only) ?? -1;
  const enlarged = {
    space: Number(view.large ?? -1),
    zoom: clamp(Number(view.zoom) || 1, 1, MOST_ZOOM),
    centre: parseCentre(view.centre),
  };
  drawIfChanged(showName, view.name, view.find);
  drawIfChanged(showResults, view.find, Number(view.most) || SHOWN_RESULTS);
  drawIfChanged(showEntity, row);
  drawIfChanged(showMix, row, parseMix(view.mix));
  drawIfChanged(showLegend, colour);
  showPressedClass(onlyClass);
  drawIfChanged(showMaps, row, colour, onlyClass, place, enlarged, innerWidth); // Also at a new width.
}

function chosenElement() {
  return byId("found").hidden ? byId("chosen") : byId("found").firstChild;
}

// Sets a menu to `value` if it has that option, or else to its default, and returns what it set.
function setMenu(id, value) {
  const options = [...byId(id).options];
  const defaultOption = options.find((option) => option.defaultSelected) ?? options[0];
  byId(id).value = options.some((option) => option.value === value) ? value : defaultOption.value;
  return byId(id).value;
}

// Lists of entities

// Returns an entity as an item of a list, with its text and labels, since its name may be only an id.
function entityItem(row) {
  const labels = ATTRIBUTES.map((attribute) => labelText(attribute, row)).filter((label) => label !== "");
  const lines = {
    text: DATA.texts?.[row].slice(0, SHOWN_CHARACTERS),
    labels: labels.slice(0, SHOWN_LABELS).join(" · "),
  };
  return { ...nameItem(row), lines };
}

function keyWordList(words, count) {
  return words.slice(0, count).map((word) => DATA.keyWords[word]).join(", ");
}

// Lists the entities with the highest `scores`. Each one's reasons are those of `words` that it has too.
function neighbourList(row, scores, words) {
  const items = [];
  for (const neighbour of topIndices(scores, SHOWN_NEIGHBOURS, row)) {
    const item = entityItem(neighbour);
    item.score = scores[neighbour].toFixed(2);
    item.lines.reason = keyWordList(words.filter((word) => hasKeyWord(neighbour, word)), SHOWN_REASONS);
    items.push(item);
  }
  return rankedList(items);
}

function showResults(query, mostShown) {
  const results = byId("found");
  results.hidden = query === undefined;
  results.replaceChildren();
  if (query === undefined) return;

  const rows = rowsWithWords(query);
  const subject = `${withCommas(rows.length)} ${rows.length === 1 ? "entity has" : "entities have"}`;
  let remark = describeMatching(query);
  if (!IS_SEARCH_COMPLETE) remark += " This page holds only some of the data's words, so there may be more.";
  results.append(
    element("h4", { role: "status", tabIndex: -1 }, `${subject} ${describeWords(query)}`),
    element("p", { className: "note" }, remark),
    rankedList(rows.slice(0, mostShown).map(entityItem)));
  if (rows.length > mostShown) {
    const onclick = () => amendView({ most: 4 * mostShown });
    results.append(element("button", { className: "chip", onclick }, "Show more"));
  }
}

// The chosen entity

function showEntity(row) {
  comparison = compareWithAll(row);
  const text = DATA.texts?.[row] ?? "";
  byId("chosen").textContent = NAMES[row];
  byId("text").textContent = text;
  byId("text").hidden = text === "";
  byId("labels").replaceChildren();
  for (const attribute of ATTRIBUTES) {
    if (attribute.labels[row].length === 0) continue;
    const chip = element("span", { className: "chip" }, note(attribute.name), labelText(attribute, row));
    byId("labels").append(chip);
  }
  byId("lists").replaceChildren(fullSpaceCard(row), ...FACETS.map((facet) => facetCard(row, facet)));
}

function fullSpaceCard(row) {
  const scores = comparison.scores[0];
  return element("div", { className: "card" },
    element("h4", {}, isolated(SPACE_NAMES[0])),
    element("p", { className: "note about-list" }, "By all facets at once."),
    neighbourList(row, scores, distinctiveWords(row, FACETS, scores)));
}

function facetCard(row, facet) {
  const title = element("h4", {}, isolated(DATA.facets[facet]));
  const weakSign = byId("words").querySelectorAll(".card")[facet].querySelector(".weak");
  if (weakSign) title.append(weakSign.cloneNode(true));
  const about = element("p", { className: "note about-list" });
  const card = element("div", { className: "card" }, title, about);
  if (lengthOf(row, facet) === 0) {
    about.append("It has no value here, and so no neighbours.");
    return card;
  }

  const scores = comparison.scores[facet + 1];
  const words = distinctiveWords(row, [facet], scores);
  if (facet >= DATA.learnedCount) {
    about.append("By this column of the data.");
  } else if (words.length > 0) {
    about.append(`Its distinctive words here: ${keyWordList(words, SHOWN_DISTINCTIVE_WORDS)}.`);
  } else if (DATA.keyWords.length > 0) {
    about.append("It has no distinctive word here.");
  }
  const confidence = confidenceOf(row, facet);
  if (confidence < FULL_CONFIDENCE) {
    const amount = confidence < LOW_CONFIDENCE ? "little or nothing" : "only a little";
    const warning =
      `Its text has ${amount} about this facet, so these scores are scaled by ${confidence.toFixed(2)}.`;
    about.append(" ", element("span", { className: "doubt" }, warning));
  }
  card.append(neighbourList(row, scores, words));
  return card;
}

// The mix

const WEIGHT_OF_LETTER = { a: 1, i: 0, u: -1 };
const LETTER_OF_WEIGHT = { 1: "a", 0: "i", "-1": "u" };
const DEFAULT_MIX = "au"; // Any further facets are ignored.

const mixChoice = (facet) => byId("mix").elements[`facet${facet}`];

// Returns each facet's weight.
function parseMix(mix = "") {
  return FACETS.map((facet) => WEIGHT_OF_LETTER[mix[facet]] ?? WEIGHT_OF_LETTER[DEFAULT_MIX[facet] ?? "i"]);
}

function showMix(row, weights) {
  for (const facet of FACETS) mixChoice(facet).value = weights[facet];
  const alike = FACETS.filter((facet) => weights[facet] > 0);
  const unlike = FACETS.filter((facet) => weights[facet] < 0);
  const namesOf = (facets) => facets.map((facet) => DATA.facets[facet]).join(", ");
  const card = byId("mixed");
  if (alike.length === 0) {
    card.replaceChildren(element("p", {}, "Set at least one facet to “alike”."));
    return;
  }

  const title = element("h4", {}, "Like ", isolated(NAMES[row]), ` in ${namesOf(alike)}`);
  if (unlike.length > 0) title.append(`, but unlike it in ${namesOf(unlike)}`);
  card.replaceChildren(title);
  const doubtful = alike.filter((facet) => confidenceOf(row, facet) < LOW_CONFIDENCE);
  if (doubtful.length > 0) {
    const warning = `It has little or nothing about ${namesOf(doubtful)}, which therefore counts for less.`;
    card.append(element("p", { className: "note doubt" }, warning));
  }
  const scores = mixedScores(row, comparison.facetCosines, weights);
  card.append(neighbourList(row, scores, distinctiveWords(row, alike, scores)));
}

// The controls

byId("mix").onchange = (event) => {
  const letters = FACETS.map((facet) => LETTER_OF_WEIGHT[mixChoice(facet).value]);
  amendView({ mix: letters.join(""), at: "mixing" });
  bringIntoView(byId("mixed").firstChild, event.target);
  rememberScroll();
};
byId("colour").onchange = (event) => amendView({ colour: event.target.value, only: "", at: "maps" });
byId("place").onchange = (event) => amendView({ place: event.target.value, centre: "", at: "maps" });

if (ROWS.length > 0) startPage();
