// Users' text reaches the page only as text nodes, through `element`.

const byId = (id) => document.getElementById(id);
const DATA = JSON.parse(byId("data").textContent);
const NAMES = DATA.names;
const range = (count) => Array.from({ length: count }, (_, index) => index);

function unpack({ codes, bytes, low, step }) {
  const text = atob(codes), missing = 256 ** bytes - 1;
  const values = new Float32Array(text.length / bytes);
  for (let i = 0; i < values.length; i++) {
    const code = text.charCodeAt(bytes * i) + (bytes === 2 ? 256 * text.charCodeAt(2 * i + 1) : 0);
    values[i] = code === missing ? NaN : low + step * code;
  }
  return values;
}

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const swatch = (colour) => element("span", { className: "swatch", style: `background:${colour}` });

// Each name has PARTS vectors of DIM numbers: one for each facet, or for each component.
const LENGTHS = unpack(DATA.lengths), DIRECTIONS = unpack(DATA.directions);
const PARTS = LENGTHS.length / NAMES.length, DIM = DIRECTIONS.length / LENGTHS.length;

function cosine(a, b) {
  let product = 0, first = 0, second = 0;
  for (let d = 0; d < DIM; d++) {
    const x = DIRECTIONS[a * DIM + d], y = DIRECTIONS[b * DIM + d];
    product += x * y, first += x * x, second += y * y;
  }
  return product / (Math.sqrt(first * second) || 1);
}

// The rows of the highest scores, best first.
function best(scores, count, without) {
  const found = [];
  scores.forEach((score, row) => {
    if (row === without || (found.length === count && score <= scores[found[count - 1]])) return;
    const place = found.findIndex((other) => score > scores[other]);
    found.splice(place < 0 ? found.length : place, 0, row);
    found.length = Math.min(found.length, count);
  });
  return found;
}

// `entries` are {row, score}, with an optional `suffix` for the name.
function ranking(entries, choose) {
  const item = ({ row, score, suffix = "" }) => element("li", {},
    element("button", { onclick: () => choose(row) },
      element("bdi", {}, NAMES[row]), element("span", { className: "note" }, suffix)),
    element("span", { className: "note" }, score.toFixed(2)));
  return element("ol", { className: "ranking" }, ...entries.map(item));
}

// Calls `show(row)` for what the user searches for. Returns a function that chooses a row.
function searchBox(show, hint) {
  const input = byId("query"), list = byId("suggestions");
  const fold = (text) => text.normalize("NFD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
  let folded, matches = [], active = 0;

  function choose(row) {
    input.value = NAMES[row];
    list.hidden = true;
    show(row);
  }

  function suggest() {
    folded ??= NAMES.map(fold);
    const typed = input.value.trim().normalize("NFC"), key = fold(typed);
    const fit = (name, row) => NAMES[row] === typed ? 4 : name === key ? 3
      : name.startsWith(key) ? 2 : name.includes(key) ? 1 : 0;
    const fits = folded.map(fit);
    matches = best(fits, 8).filter((row) => fits[row]);
    const option = (row) => element("button", { tabIndex: -1, onclick: () => choose(row) }, NAMES[row]);
    const nothing = element("p", { className: "note" }, `Nothing has that in its name. ${hint}`);
    list.replaceChildren(...(matches.length ? matches.map(option) : [nothing]));
    list.hidden = !key;
    highlight(0);
  }

  function highlight(index) {
    active = (index + matches.length) % matches.length;
    matches.forEach((_, each) => list.children[each].classList.toggle("active", each === active));
  }

  input.oninput = suggest;
  input.onfocus = () => input.select();
  input.onblur = () => (list.hidden = true);
  list.onmousedown = (event) => event.preventDefault(); // The blur would come before the click.
  input.onkeydown = (event) => {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (list.hidden || !matches.length || event.isComposing) return;
    if (event.key === "Enter") choose(matches[active]);
    if (move) highlight(active + move), event.preventDefault();
  };
  return choose;
}
