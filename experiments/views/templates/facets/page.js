// From the address to the facets' page, and from its controls to the address.

function choosing(name) {
  return { name, find: "", most: "", centre: "", at: "explorer" };
}

const chosenElement = () => (byId("found").hidden ? byId("chosen") : byId("found").firstChild);

function meaningOf(typed) {
  const row = certainRow(typed);
  return row === undefined ? undefined : named(row);
}

// A word may be both one entity's name and in the texts of others, so the list of all is offered too.
function offersFor(typed) {
  const rows = [...new Set([...suggestedRows(typed), ...(typed.trim().length > 2 ? rowsWith(typed, true) : [])])];
  const query = rows.length ? typed.trim() : respelt(typed), count = rowsWith(query).length;
  const label = `List the ${grouped(count)} ${count === 1 ? "entity" : "entities"} with ${wordsSought(query)}`;
  const isListOffered = count > 1 || count > rows.length;
  return [...rows.slice(0, SUGGESTIONS - 2).map(described), ...(isListOffered ? [{ label, query, changes: finding(query) }] : [])];
}

const finding = (typed) => ({ find: typed, most: "", at: "explorer" });

function search(typed) {
  const isFound = !isUndescribed(typed) && rowsWith(typed).length > 0;
  go(finding(isFound ? typed : ""));
  QUERY.value = typed;
  return isFound;
}

const isUndescribed = (typed) => DATA.undescribed.some((name) => fold(name) === fold(typed));

const noSuchName = (typed) => `No entity ${DATA.omitted ? "on this page " : ""}is named “${typed}”.`;

function whyAbsent(typed) {
  if (isUndescribed(typed)) return `“${typed}” has no known word, so it has no neighbours.`;
  if (rowsWith(typed).length) return noSuchName(typed);
  if (wordsIn(typed).length < 2) return `“${typed}” is not ${IS_SEARCH_WHOLE ? "in this model" : "among the names and words on this page"}.`;
  const none = IS_SEARCH_WHOLE ? "None has" : "On this page, none has", words = soughtWords(typed);
  const missing = words.filter((word) => !rowsWith(word).length);
  if (missing.length) return `${noSuchName(typed)} ${none} the word ${inProse(missing.map(quoted), "disjunction")}.`;
  const counted = words.map((word) => `${quoted(word)} (in ${grouped(rowsWith(word).length)})`);
  return `${noSuchName(typed)} ${none} ${inProse(counted)} together.`;
}

// Sets a menu to `value` if it has that, or else to its default.
function select(id, value) {
  const options = [...byId(id).options];
  const chosen = options.find((each) => each.value === value) ?? options.find((each) => each.defaultSelected) ?? options[0];
  return (byId(id).value = chosen.value);
}

function show(view) {
  const row = rowNamed(view.name), colour = select("colour", view.colour), place = select("place", view.place);
  const alone = DATA.attributes[colour]?.classes.indexOf(view.only) ?? -1;
  const zoom = Math.min(MOST_ZOOM, Math.max(1, Number(view.zoom) || 1));
  redraw(showName, view.name, view.find);
  redraw(showFound, view.find, Number(view.most) || FOUND);
  redraw(showEntity, row);
  redraw(showMix, row, weightsIn(view.mix));
  redraw(showLegend, colour);
  pressClass(alone);
  redraw(showMaps, row, colour, alone, place, { large: Number(view.large ?? -1), zoom, centre: centreIn(view.centre) }, innerWidth);
}

byId("colour").onchange = ({ target }) => amend({ colour: target.value, only: "", at: "maps" });
byId("place").onchange = ({ target }) => amend({ place: target.value, centre: "", at: "maps" });
if (NAMES.length) onNewWidth(refresh), start();
