// The address holds all that is shown, so that Back, a reload and a copied link give the same view.
// Each page defines `show(view)`, and `chosenElement()`, which shows what the address chose.

const SECTIONS = [...document.querySelectorAll("header, section")], SCROLL_PAUSE_MS = 200;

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
  followScrolling();
  const address = addressWith(changes);
  if (address !== (location.hash || "#")) history[how](history.state, "", address);
  // Choosing what is shown already still answers the search box's message.
  if ("name" in changes || "find" in changes) DRAWN.delete(showName);
  refresh();
  rememberPlace();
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
    "name" in changes ? reveal(chosenElement()) : showSection(changes.at);
  };
  return anchor;
}

const link = (changes, properties, ...children) => lead(element("a", properties, ...children), changes);

const sectionNamed = (id) => SECTIONS.find((each) => each.id === id);
const currentSection = () => sectionNamed(currentView().at) ?? SECTIONS[0];

function showSection(id) {
  const section = sectionNamed(id);
  if (!section) return;
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
  section.scrollIntoView();
  rememberPlace();
}

// A step of the history keeps where in the window its section was. The browser would keep a distance
// from the top of the page, which is wrong once anything above has another height.
const hasMoved = () => !(Math.abs(topOf(currentSection()) - history.state?.top) < 2);

function rememberPlace() {
  const { top, height } = currentSection().getBoundingClientRect();
  if (hasMoved() || height !== history.state.height) history.replaceState({ top, height }, "");
}

// Inside a section that is still being filled, the place is as far through it as it was.
function restorePlace({ top, height }) {
  const now = currentSection().getBoundingClientRect();
  scrollBy(0, now.top - (top < 0 ? (top * now.height) / height : top));
}

// The first whose heading is near the top of the window, or else the one just above its middle.
function sectionInView() {
  const headed = SECTIONS.find((section) => topOf(section) > -20 && topOf(section) < 0.25 * innerHeight);
  return headed ?? SECTIONS.findLast((section) => topOf(section) < 0.4 * innerHeight) ?? SECTIONS[0];
}

// A section that was asked for stays current until it moves, since the last ones cannot reach the top.
function followScrolling() {
  const { id } = hasMoved() ? sectionInView() : currentSection();
  if (id !== currentSection().id) {
    history.replaceState(null, "", addressWith({ at: id }));
    updateLinks();
  }
  rememberPlace();
}

function updateLinks() {
  for (const anchor of document.links) {
    if (LINKS.has(anchor)) anchor.href = addressWith(LINKS.get(anchor));
  }
}

function refresh() {
  show(currentView());
  updateLinks();
}

// Calls `draw` only if `inputs` have changed, so that what stays the same keeps the focus.
const DRAWN = new Map();
function redraw(draw, ...inputs) {
  const key = JSON.stringify(inputs);
  if (DRAWN.get(draw) !== key) draw(...inputs);
  DRAWN.set(draw, key);
}

// A link has no place yet, so it opens on its section, or on what it chose there.
function openLink() {
  const { at, name, find } = currentView();
  const section = at ?? (name || find ? "explorer" : "");
  showSection(section);
  if (section === "explorer") showAnswer();
}

function openAddress() {
  const place = history.state;
  DRAWN.delete(showName);
  refresh();
  if (place?.height) restorePlace(place);
  else openLink();
  rememberPlace();
}

function start() {
  for (const anchor of document.querySelectorAll("header a[href]")) lead(anchor, { at: anchor.hash.slice(1) });
  history.scrollRestoration = "manual";
  let scrolling;
  addEventListener("scroll", () => {
    clearTimeout(scrolling);
    scrolling = setTimeout(followScrolling, SCROLL_PAUSE_MS);
  });
  addEventListener("beforeunload", rememberPlace); // A reload may come before the pause has ended.
  addEventListener("popstate", openAddress);
  openAddress();
}
