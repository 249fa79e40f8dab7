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
const swatch = (colour) => element("span", { className: "swatch", style: `background:${colour}` });
const percent = (share) => `${Math.round(100 * share)}%`;

// `entries` are {label, changes, score, reason}, and each links to the view with those changes.
function ranking(entries) {
  const item = ({ label, changes, score, reason }) => element("li", {}, link(changes, {},
    isolated(label),
    element("span", { className: "score" }, score),
    reason ? element("span", { className: "reason" }, reason) : ""));
  return element("ol", { className: "ranking" }, ...entries.map(item));
}

// For a result that replaces the link which led to it, and so would lose the focus.
function reveal(target, block = "start") {
  target.focus({ preventScroll: true });
  const { top, bottom } = target.getBoundingClientRect();
  if (top < 0 || bottom > innerHeight / 2) target.scrollIntoView({ block });
}

// A phone's address bar changes the height as the page scrolls, which needs no redrawing.
function onNewWidth(redraw) {
  let width = innerWidth;
  addEventListener("resize", () => {
    if (width !== innerWidth) redraw();
    width = innerWidth;
  });
}
