// The search box: a combobox, and a message that lasts until something else is shown.
// Each page defines `meaningOf(typed)`, which is {row, changes} or undefined; `offersFor(typed)`,
// entries as for `ranking`; `noSuchName(typed)` and the fuller `whyAbsent(typed)`; and `search(typed)`,
// which says if it found anything.

const QUERY = byId("query"), OPTIONS = byId("suggestions");
let offered = [], active = -1, isEdited = false;

const named = (row) => ({ row, label: NAMES[row], changes: choosing(NAMES[row]) });

function say(text, entries = []) {
  const chip = ({ label, changes }) => link(changes, { className: "chip" }, isolated(label));
  byId("message").replaceChildren(element("span", {}, text), ...entries.map(chip));
}

// Why `typed` opened no name.
function reasonFor(typed) {
  const alike = rowsFoldedAs(typed);
  const isAmbiguous = alike.length > 1 && alike.some((row) => punctuationOf(NAMES[row]) === punctuationOf(typed));
  return isAmbiguous ? `“${typed}” fits several names.` : whyAbsent(typed);
}

function sayAbsent(typed, entries = offersFor(typed), invitation = "Did you mean:") {
  say(entries.length ? `${reasonFor(typed)} ${invitation}` : reasonFor(typed), entries);
}

// "résumé" may open "resume", and ".NET" "net", but never without a word. `spelling` is the part of
// `typed` that named the row.
function sayIfRespelt(typed, { row, spelling = typed }) {
  const plain = (text) => text.trim().normalize("NFC").toLowerCase(), name = NAMES[row];
  if (plain(spelling) === plain(name)) return;
  if (punctuationOf(spelling) === punctuationOf(name)) say(`Showing “${name}” for “${typed.trim()}”.`);
  else say(`${noSuchName(spelling.trim())} Showing “${name}” instead.`);
}

// Scrolls to what the search box answered: the message, and what was chosen or found.
function showAnswer() {
  const target = chosenElement(), isFarBelow = target.matches(".card");
  if (isFarBelow) return reveal(target);
  if (target.getBoundingClientRect().bottom > innerHeight * 0.6 || topOf(QUERY) < 0) QUERY.parentNode.scrollIntoView();
  bringIntoView(target, byId("message"));
}

function offer(entries) {
  offered = entries;
  const choose = (entry) => {
    accept(entry);
    showAnswer();
  };
  OPTIONS.replaceChildren(...entries.map((entry, index) => element(
    "li", { id: `option-${index}`, role: "option", onclick: () => choose(entry) }, isolated(entry.label), ...linesOf(entry.lines))));
  OPTIONS.hidden = !entries.length;
  QUERY.ariaExpanded = entries.length > 0;
  highlight(-1);
}

function highlight(index) {
  active = index;
  [...OPTIONS.children].forEach((option, each) => (option.ariaSelected = each === index));
  QUERY.setAttribute("aria-activedescendant", OPTIONS.children[index]?.id ?? "");
  if (index >= 0) bringIntoView(OPTIONS.children[index]);
  else if (offered.length) bringIntoView(OPTIONS, QUERY);
}

function resetSearch(text) {
  QUERY.value = text;
  isEdited = false;
  byId("message").replaceChildren();
  offer([]);
}

function accept({ label, query = label, changes }) {
  go(changes);
  QUERY.value = query;
  QUERY.select(); // What is typed next starts a new search.
}

function submit() {
  const typed = QUERY.value, meant = meaningOf(typed);
  if (offered[active]) {
    accept(offered[active]);
  } else if (meant) {
    accept(meant);
    sayIfRespelt(typed, meant);
  } else {
    resetSearch(typed);
    if (!typed.trim()) return;
    const isFound = search(typed.trim());
    QUERY.select();
    if (!isFound) {
      sayAbsent(typed.trim());
      return bringIntoView(byId("message"));
    }
  }
  showAnswer();
}

// The row that the address names. One that it lacks is said so, and the first is shown.
const rowNamed = (name) => (name === undefined ? DATA.first : meaningOf(name)?.row ?? DATA.first);

// `query` is what a list of entities was found by.
function showName(name, query) {
  resetSearch(query ?? NAMES[rowNamed(name)]);
  if (query !== undefined) {
    const meant = meaningOf(query), isName = meant && punctuationOf(query) === punctuationOf(meant.label);
    if (!isName) sayAbsent(query, suggestedRows(query).map(named), "Similar names:");
  } else if (name !== undefined) {
    const meant = meaningOf(name);
    if (meant) sayIfRespelt(name, meant);
    else sayAbsent(name);
  }
}

function sayNotSubmitted() {
  if (!isEdited || !QUERY.value.trim()) return;
  isEdited = false;
  const typed = QUERY.value.trim(), meant = meaningOf(typed), entries = meant ? [meant] : offersFor(typed);
  if (!entries.length) sayAbsent(typed);
  else if (meant?.row !== rowNamed(currentView().name)) say(`Still showing “${byId("chosen").textContent}”. Go to:`, entries);
  // A reader who has gone to another part of the page is not called back.
  if (isInWindow(QUERY)) bringIntoView(byId("message"));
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
