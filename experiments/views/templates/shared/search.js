// The search box: a combobox, and a message that lasts until something else is shown.
// Each page defines `meaningOf(typed)`, which is {row, changes} or undefined; `offersFor(typed)`,
// entries as for `ranking`; `whyAbsent(typed)`; and `search(typed)`, which says if it found anything.

const QUERY = byId("query"), OPTIONS = byId("suggestions");
let offered = [], active = -1, isEdited = false;

const named = (row) => ({ row, label: NAMES[row], changes: choosing(NAMES[row]) });

function say(text, entries = []) {
  const chip = ({ label, changes }) => link(changes, { className: "chip" }, isolated(label));
  byId("message").replaceChildren(element("span", {}, text), ...entries.map(chip));
}

function sayAbsent(typed) {
  const entries = offersFor(typed), isAmbiguous = entries.filter(({ label }) => fold(label) === fold(typed)).length > 1;
  const reason = isAmbiguous ? `“${typed}” fits several names.` : whyAbsent(typed);
  say(entries.length ? `${reason} Did you mean:` : reason, entries);
}

// "résumé" may open "resume", but never without a word.
function sayIfRespelt(typed, { row }) {
  const plain = (text) => text.trim().normalize("NFC").toLowerCase();
  if (!plain(typed).includes(plain(NAMES[row]))) say(`Showing “${NAMES[row]}” for “${typed.trim()}”.`);
}

function offer(entries) {
  offered = entries;
  OPTIONS.replaceChildren(...entries.map((entry, index) => element(
    "li", { id: `option-${index}`, role: "option", onclick: () => accept(entry) }, isolated(entry.label), ...linesOf(entry.lines))));
  OPTIONS.hidden = !entries.length;
  QUERY.ariaExpanded = entries.length > 0;
  highlight(-1);
}

function highlight(index) {
  active = index;
  [...OPTIONS.children].forEach((option, each) => (option.ariaSelected = each === index));
  QUERY.setAttribute("aria-activedescendant", OPTIONS.children[index]?.id ?? "");
}

function resetSearch(text) {
  QUERY.value = text;
  isEdited = false;
  byId("message").replaceChildren();
  offer([]);
}

function accept({ label, changes }) {
  go(changes);
  resetSearch(label);
  QUERY.select(); // What is typed next starts a new search.
  if (byId("chosen").getBoundingClientRect().bottom > innerHeight * 0.6) QUERY.parentNode.scrollIntoView();
}

function submit() {
  if (offered[active]) return accept(offered[active]);
  const typed = QUERY.value, meant = meaningOf(typed);
  if (meant) return accept(meant), sayIfRespelt(typed, meant);
  resetSearch(typed);
  if (typed.trim() && !search(typed.trim())) sayAbsent(typed.trim());
  QUERY.select();
}

// The row that the address names. One that it lacks is said so, and the first is shown.
const rowNamed = (name) => (name === undefined ? DATA.first : meaningOf(name)?.row ?? DATA.first);

function showName(name, query) {
  resetSearch(query ?? NAMES[rowNamed(name)]);
  if (name !== undefined) meaningOf(name) ? sayIfRespelt(name, meaningOf(name)) : sayAbsent(name);
}

function sayNotSubmitted() {
  if (!isEdited || !QUERY.value.trim()) return;
  isEdited = false;
  const typed = QUERY.value.trim(), meant = meaningOf(typed), entries = meant ? [meant] : offersFor(typed);
  if (!entries.length) sayAbsent(typed);
  else if (meant?.row !== rowNamed(currentView().name)) say(`Still showing “${byId("chosen").textContent}”. Go to:`, entries);
}

QUERY.oninput = () => {
  isEdited = true;
  offer(offersFor(QUERY.value));
};
QUERY.onfocus = () => QUERY.select();
QUERY.onblur = () => (offer([]), whenReleased(sayNotSubmitted));
OPTIONS.onmousedown = (event) => event.preventDefault(); // The blur would come before the click.
QUERY.onkeydown = (event) => {
  if (event.isComposing || !["Enter", "Escape", "ArrowDown", "ArrowUp"].includes(event.key)) return;
  event.preventDefault();
  if (event.key === "Enter") return submit();
  if (event.key === "Escape") return offer([]);
  if (!offered.length) offer(offersFor(QUERY.value));
  const next = event.key === "ArrowDown" ? active + 1 : Math.max(active, 0) - 1;
  if (offered.length) highlight((next + offered.length) % offered.length);
};
