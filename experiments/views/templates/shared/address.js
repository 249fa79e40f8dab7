// The address holds all that is shown, so that Back, a reload and a copied link give the same view.
// Each page defines `show(view)`, and `arrive()`, which brings what a link chose into sight.

const currentView = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

// `at` names a section to scroll to, and lasts for one step. An empty value removes its key.
function addressWith(changes) {
  const entries = Object.entries({ ...currentView(), at: "", ...changes });
  return `#${new URLSearchParams(entries.filter(([key, value]) => key && value !== ""))}`;
}

// A new name is a step for Back. A control only amends the step that it is on.
function go(changes, how = "pushState") {
  const address = addressWith(changes);
  if (address !== (location.hash || "#")) history[how](null, "", address);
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
    changes.at ? showSection(changes.at) : arrive();
  };
  return anchor;
}

const link = (changes, properties, ...children) => lead(element("a", properties, ...children), changes);

function showSection(id) {
  const section = [...document.querySelectorAll("section")].find((each) => each.id === id);
  if (!section) return;
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
  section.scrollIntoView();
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

function start() {
  for (const anchor of document.querySelectorAll("header a")) lead(anchor, { at: anchor.hash.slice(1) });
  addEventListener("popstate", refresh);
  refresh();
  // After a reload the browser itself restores the place.
  if (performance.getEntriesByType("navigation")[0]?.type !== "navigate") return;
  const { at, name } = currentView();
  if (at || name) showSection(at ?? "explorer");
}
