// Helpers that build elements, scroll and wait for the mouse. All scripts of a page share one scope.
// The user's text reaches the page only as text nodes, so that it is never read as HTML.

// Elements

const byId = (id) => document.getElementById(id);

function element(tagName, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tagName), properties);
  node.append(...children);
  return node;
}

const note = (text) => element("span", { className: "note" }, text);

// Wraps a name, so that one in a right-to-left script does not reorder the text around it.
const isolated = (text) => element("bdi", {}, text);

// Returns a numbered list of links. An "item" of this or any other list has these fields:
//   label     its text
//   changes   what choosing it changes in the view (see address.js)
//   score     optional text at its right
//   lines     optional lines of small print under it, each by its CSS class
function rankedList(items) {
  const list = element("ol", { className: "ranking" });
  for (const { label, changes, score = "", lines } of items) {
    const scoreElement = element("span", { className: "score" }, score);
    const link = viewLink(changes, {}, isolated(label), scoreElement, ...lineElements(lines));
    list.append(element("li", {}, link));
  }
  return list;
}

function lineElements(lines = {}) {
  const elements = [];
  for (const [className, text] of Object.entries(lines)) {
    if (text) elements.push(element("span", { className: `line ${className}`, dir: "auto" }, text));
  }
  return elements;
}

// Scrolling

const topOf = (target) => target.getBoundingClientRect().top;
const bottomOf = (target) => target.getBoundingClientRect().bottom;
const isInWindow = (target) => bottomOf(target) > 0 && topOf(target) < innerHeight;

// Scrolls just enough to show `target`, but never so far as to hide the `control` that is in use.
function bringIntoView(target, control) {
  target.scrollIntoView({ block: "nearest" });
  control?.scrollIntoView({ block: "nearest" });
}

// Moves the focus to a result and shows it. The link that led there may have been replaced by now.
function focusAndShow(target) {
  target.focus({ preventScroll: true });
  if (topOf(target) < 0 || bottomOf(target) > innerHeight / 2) target.scrollIntoView();
}

// Events

// A click is lost if what was pressed moves or is replaced before the release, so such changes wait.
let changesAfterRelease = null; // This is a list while the mouse button is down.

function whenMouseIsUp(change) {
  if (changesAfterRelease) changesAfterRelease.push(change);
  else change();
}

function onMouseDown() {
  changesAfterRelease ??= [];
}

function onMouseUp() {
  for (const change of changesAfterRelease ?? []) setTimeout(change);
  changesAfterRelease = null;
}

addEventListener("mousedown", onMouseDown, { capture: true });
for (const type of ["mouseup", "dragend", "keydown"]) addEventListener(type, onMouseUp, { capture: true });
