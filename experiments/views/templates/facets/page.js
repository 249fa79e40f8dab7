// From the address to the facets' page, and from its controls to the address.

function choosing(name) {
  return { name, find: "", most: "", at: "explorer" };
}

function arrive() {
  reveal(byId("chosen"));
}

function meaningOf(typed) {
  const row = certainRow(typed);
  return row === undefined ? undefined : named(row);
}

// A word may be both one entity's name and in the texts of others, so the list of all is offered too.
function offersFor(typed) {
  const rows = [...new Set([...suggestedRows(typed), ...(typed.trim().length > 2 ? rowsWith(typed, true) : [])])];
  const count = rowsWith(typed).length, all = { label: typed.trim(), changes: finding(typed.trim()), lines: { labels: `List all ${grouped(count)} entities that have this` } };
  return [...rows.slice(0, SUGGESTIONS - 2).map(described), ...(count > 1 ? [all] : [])];
}

const finding = (typed) => ({ find: typed, most: "", at: "explorer" });

function search(typed) {
  const isFound = !isUndescribed(typed) && rowsWith(typed).length > 0;
  go(finding(isFound ? typed : ""));
  QUERY.value = typed;
  return isFound;
}

const isUndescribed = (typed) => DATA.undescribed.some((name) => fold(name) === fold(typed));

function whyAbsent(typed) {
  if (isUndescribed(typed)) return `“${typed}” has no known word, so it has no neighbours.`;
  return `“${typed}” is not ${IS_SEARCH_WHOLE ? "in this model" : "among the names and words on this page"}.`;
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
  redraw(showMaps, row, colour, alone, place, Number(view.large ?? -1), zoom, innerWidth);
}

byId("colour").onchange = ({ target }) => amend({ colour: target.value, only: "", at: "maps" });
byId("place").onchange = ({ target }) => amend({ place: target.value, at: "maps" });
if (NAMES.length) onNewWidth(refresh), start();
