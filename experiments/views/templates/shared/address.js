// The address holds all that is shown, so that Back, a reload and a copied link give the same view.
// Each page defines `show(view)`, and `arrive()`, which brings what a link chose into sight.

const SECTIONS = [...document.querySelectorAll("section")], SCROLL_PAUSE_MS = 200;

// `at` is the section that the reader is in. A plain anchor, as in #maps, names one too.
function currentView() {
  const hash = location.hash.slice(1);
  return SECTIONS.some(({ id }) => id === hash) ? { at: hash } : Object.fromEntries(new URLSearchParams(hash));
}

// An empty value removes its key.
function addressWith(changes) {
  const entries = Object.entries({ ...currentView(), ...changes });
  return `#${new URLSearchParams(entries.filter(([key, value]) => key && value !== ""))}`;
}

// A new name is a step for Back. A control only amends the step that it is on.
function go(changes, how = "pushState") {
  const address = addressWith(changes);
  if (address !== (location.hash || "#")) history[how]("visited", "", address);
  refresh();
}

const amend = (changes) => go(changes, "replaceState");
const LINKS = new WeakMap();

// Makes `anchor` lead to the view with `changes`, here or in a new tab.
function lead(anchor, changes) {
  LINKS.set(anchor, changes);
  anchor.href = addressWith(changes);
  anchor.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
    "name" in changes ? arrive() : showSection(changes.at);
  };
  return anchor;
}

const link = (changes, properties, ...children) => lead(element("a", properties, ...children), changes);

function showSection(id) {
  const section = SECTIONS.find((each) => each.id === id);
  if (!section) return;
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
  section.scrollIntoView();
}

// The last sections cannot reach the top of the window, so one stays current while its heading shows.
function followScrolling() {
  const top = (section) => section.getBoundingClientRect().top;
  const current = SECTIONS.find(({ id }) => id === currentView().at);
  if (current && top(current) >= 0 && top(current) < innerHeight - 60) return;
  amend({ at: SECTIONS.findLast((each) => top(each) < innerHeight / 3)?.id ?? "" });
}

function refresh() {
  show(currentView());
  for (const anchor of document.links) {
    if (LINKS.has(anchor)) anchor.href = addressWith(LINKS.get(anchor));
  }
}

// Calls `draw` only if `inputs` have changed, so that what stays the same keeps the focus.
const DRAWN = new Map();
function redraw(draw, ...inputs) {
  const key = JSON.stringify(inputs);
  if (DRAWN.get(draw) !== key) draw(...inputs);
  DRAWN.set(draw, key);
}

// After Back or a reload, the browser itself restores the place.
function openAddress() {
  refresh();
  if (history.state) return;
  history.replaceState("visited", "");
  const { at, name } = currentView();
  showSection(at ?? (name && "explorer"));
}

function start() {
  for (const anchor of document.querySelectorAll("header a[href]")) lead(anchor, { at: anchor.hash.slice(1) });
  let scrolling;
  addEventListener("scroll", () => (clearTimeout(scrolling), (scrolling = setTimeout(followScrolling, SCROLL_PAUSE_MS))));
  addEventListener("popstate", openAddress);
  openAddress();
}
