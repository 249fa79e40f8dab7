// The search box: a combobox, and a message that lasts until something else is shown.
// Each page defines `choosing(name)`, the changes that show a name, and `whyAbsent(typed)`.

const QUERY = byId("query"), OPTIONS = byId("suggestions");
let offered = [], active = -1, isEdited = false;

const nameChip = (row) => link(choosing(NAMES[row]), { className: "chip" }, isolated(NAMES[row]));

function say(text, rows) {
  byId("message").replaceChildren(element("span", {}, text), ...rows.map(nameChip));
}

function sayAbsent(typed) {
  const rows = suggestedRows(typed), isAmbiguous = rows.some((row) => folded()[row] === fold(typed));
  const reason = isAmbiguous ? `“${typed}” fits several names.` : whyAbsent(typed);
  say(rows.length ? `${reason} Did you mean:` : reason, rows);
}

function offer(rows) {
  offered = rows;
  OPTIONS.replaceChildren(...rows.map((row, index) => element(
    "li", { id: `option-${index}`, role: "option", onclick: () => accept(row) }, NAMES[row])));
  OPTIONS.hidden = !rows.length;
  QUERY.ariaExpanded = rows.length > 0;
  highlight(-1);
}

function highlight(index) {
  active = index;
  [...OPTIONS.children].forEach((option, each) => (option.ariaSelected = each === index));
  QUERY.setAttribute("aria-activedescendant", OPTIONS.children[index]?.id ?? "");
}

function resetSearch(name) {
  QUERY.value = name;
  isEdited = false;
  byId("message").replaceChildren();
  offer([]);
}

function accept(row) {
  go(choosing(NAMES[row]));
  resetSearch(NAMES[row]);
  QUERY.select(); // What is typed next starts a new search.
  if (byId("chosen").getBoundingClientRect().bottom > innerHeight * 0.6) QUERY.parentNode.scrollIntoView();
}

function submit() {
  const row = offered[active] ?? certainRow(QUERY.value);
  if (row !== undefined) return accept(row);
  offer([]);
  isEdited = false;
  if (QUERY.value.trim()) sayAbsent(QUERY.value.trim());
  QUERY.select();
}

// The row that the address names. One that it lacks is said so, and the first is shown.
function rowNamed(name) {
  return name === undefined ? DATA.first : ROW_OF.get(name) ?? DATA.first;
}

function showName(name) {
  resetSearch(NAMES[rowNamed(name)]);
  if (name !== undefined && !ROW_OF.has(name)) sayAbsent(name);
}

QUERY.oninput = () => {
  isEdited = true;
  offer(suggestedRows(QUERY.value));
};
QUERY.onfocus = () => QUERY.select();
QUERY.onblur = () => {
  offer([]);
  if (!isEdited || !QUERY.value.trim()) return;
  isEdited = false;
  const row = certainRow(QUERY.value);
  if (row === undefined) sayAbsent(QUERY.value.trim());
  else if (row !== rowNamed(currentView().name)) say(`Still showing “${byId("chosen").textContent}”. Go to:`, [row]);
};
OPTIONS.onmousedown = (event) => event.preventDefault(); // The blur would come before the click.
QUERY.onkeydown = (event) => {
  if (event.isComposing || !["Enter", "Escape", "ArrowDown", "ArrowUp"].includes(event.key)) return;
  event.preventDefault();
  if (event.key === "Enter") return submit();
  if (event.key === "Escape") return offer([]);
  if (!offered.length) offer(suggestedRows(QUERY.value));
  const next = event.key === "ArrowDown" ? active + 1 : Math.max(active, 0) - 1;
  if (offered.length) highlight((next + offered.length) % offered.length);
};
