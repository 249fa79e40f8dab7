// From the address to the facets' page, and from its controls to the address.

function choosing(name) {
  return { name };
}

function arrive() {
  reveal(byId("chosen"));
}

function whyAbsent(typed) {
  if (DATA.undescribed.some((name) => fold(name) === fold(typed))) return `“${typed}” has no known word, so it has no neighbours.`;
  return DATA.omitted ? `“${typed}” is not among the entities on this page.` : `“${typed}” is not in this model.`;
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
  byId("large").checked = Boolean(view.large);
  redraw(showName, view.name);
  redraw(showEntity, row);
  redraw(showMix, row, weightsIn(view.mix));
  redraw(showLegend, colour);
  pressClass(alone);
  redraw(showMaps, row, colour, alone, place, Boolean(view.large), innerWidth);
}

byId("colour").onchange = ({ target }) => amend({ colour: target.value, only: "" });
byId("place").onchange = ({ target }) => amend({ place: target.value });
byId("large").onchange = ({ target }) => amend({ large: target.checked ? "yes" : "" });
if (NAMES.length) onNewWidth(refresh), start();
