// Users' text reaches the page only as text nodes, through `element`.

const byId = (id) => document.getElementById(id);
const range = (count) => Array.from({ length: count }, (_, index) => index);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const note = (...children) => element("span", { className: "note" }, ...children);
const isolated = (text) => element("bdi", {}, text);
const percent = (share) => `${Math.round(100 * share)}%`;
const grouped = (count) => count.toLocaleString("en");
const quoted = (text) => `“${text}”`;
const inProse = (items, type = "conjunction") => new Intl.ListFormat("en-GB", { type }).format(items);

// An entry links to the view with its `changes`. Each of its `lines` that has text goes under its
// label, with its key as its class.
const linesOf = (lines = {}) => Object.entries(lines).filter(([, text]) => text)
  .map(([className, text]) => element("span", { className: `line ${className}`, dir: "auto" }, text));

function ranking(entries) {
  const item = ({ label, changes, score = "", lines }) => element("li", {}, link(changes, {},
    isolated(label), element("span", { className: "score" }, score), ...linesOf(lines)));
  return element("ol", { className: "ranking" }, ...entries.map(item));
}

const topOf = (target) => target.getBoundingClientRect().top;
const isInWindow = (target) => target.getBoundingClientRect().bottom > 0 && topOf(target) < innerHeight;

// Scrolls as little as shows `target`, but never so far as to hide the `control` that is in use.
function bringIntoView(target, control) {
  target.scrollIntoView({ block: "nearest" });
  control?.scrollIntoView({ block: "nearest" });
}

// For a result that replaces the link which led to it, and so would lose the focus.
function reveal(target, block = "start") {
  target.focus({ preventScroll: true });
  const { top, bottom } = target.getBoundingClientRect();
  if (top < 0 || bottom > innerHeight / 2) target.scrollIntoView({ block });
}

// A click is lost if what was pressed moves or is replaced before the release, so such changes wait.
let afterRelease;
const whenReleased = (change) => (afterRelease ? afterRelease.push(change) : change());
addEventListener("mousedown", () => (afterRelease ??= []), true);
for (const type of ["mouseup", "dragend", "keydown"]) {
  addEventListener(type, () => {
    afterRelease?.forEach((change) => setTimeout(change));
    afterRelease = undefined;
  }, true);
}

// A phone's address bar changes the height as the page scrolls, which needs no redrawing.
function onNewWidth(redraw) {
  let width = innerWidth;
  addEventListener("resize", () => {
    if (width !== innerWidth) redraw();
    width = innerWidth;
  });
}
