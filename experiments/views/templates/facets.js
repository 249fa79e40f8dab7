const NEIGHBOURS = 10, MARGIN = 8, REACH = 12;
const COORDINATES = DATA.coordinates && unpack(DATA.coordinates);
const ATTRIBUTES = DATA.attributes.map((each) => ({ ...each, codes: unpack(each.codes) }));
const ROWS = range(NAMES.length);
let chosen = 0, soloClass = null;

const attribute = () => ATTRIBUTES[byId("colour").value];

// The cosines of every entity with one: in the full space, then in each facet.
function cosinesWith(row) {
  const facets = range(PARTS).map((k) => ROWS.map((other) => cosine(row * PARTS + k, other * PARTS + k)));
  const lengths = (each) => LENGTHS.subarray(each * PARTS, (each + 1) * PARTS);
  const own = lengths(row), ownLength = Math.hypot(...own);
  const full = ROWS.map((other) => {
    const theirs = lengths(other);
    const product = facets.reduce((sum, facet, k) => sum + facet[other] * own[k] * theirs[k], 0);
    return product / (ownLength * Math.hypot(...theirs) || 1);
  });
  return [full, ...facets];
}

const RAMP = range(64).map((step) => {
  const place = (step / 64) * (DATA.ramp.length - 1), stop = Math.floor(place);
  const channel = (colour, at) => parseInt(colour.slice(at, at + 2), 16);
  const mix = (at) => channel(DATA.ramp[stop], at) * (stop + 1 - place) + channel(DATA.ramp[stop + 1], at) * (place - stop);
  return `rgb(${[1, 3, 5].map(mix).map(Math.round)})`;
});

// Pixels in a square of `size`, with north up. An unknown position stays NaN.
function toPixels(positions, size) {
  const bounds = [0, 1].map((axis) => {
    const known = positions.filter((value, index) => index % 2 === axis && !isNaN(value));
    return [Math.min, Math.max].map((pick) => known.reduce((a, b) => pick(a, b), known[0]));
  });
  const scale = (size - 2 * MARGIN) / (Math.max(...bounds.map(([low, high]) => high - low)) || 1);
  return positions.map((value, index) => {
    const [low, high] = bounds[index % 2];
    return size / 2 + (index % 2 ? -scale : scale) * (value - (low + high) / 2);
  });
}

class Panel {
  constructor({ name, positions }) {
    this.layout = unpack(positions);
    this.canvas = element("canvas", {
      ariaLabel: `Map of ${name}`,
      onmousemove: (event) => showTooltip(event, this.rowAt(event)),
      onmouseleave: (event) => showTooltip(event, undefined),
      onclick: (event) => this.rowAt(event) !== undefined && choose(this.rowAt(event)),
    });
    this.scale = element("div", { className: "scale note" });
    this.list = element("div");
    byId("panels").append(element("div", { className: "card" }, element("h3", {}, name), this.canvas, this.scale, this.list));
  }

  setCosines(cosines) {
    this.cosines = cosines;
    const entries = best(cosines, NEIGHBOURS, chosen).map((row) => ({ row, score: cosines[row] }));
    this.list.replaceChildren(ranking(entries, choose));
  }

  // The rows in the order to paint them, and each one's colour.
  byLabel({ classes, codes }) {
    const isShown = (row) => codes[row] < classes.length && (soloClass ?? codes[row]) === codes[row];
    const order = [...ROWS.filter((row) => !isShown(row)), ...ROWS.filter(isShown)];
    return [order, (row) => (isShown(row) ? PALETTE[codes[row]] : DATA.grey)];
  }

  // The colours run from the median entity to the nearest, so that they suit any model.
  bySimilarity() {
    const order = [...ROWS].sort((a, b) => this.cosines[a] - this.cosines[b]);
    const low = this.cosines[order[(order.length - 1) >> 1]], high = this.cosines[order.at(-2) ?? chosen];
    const bar = element("i", { style: `background:linear-gradient(90deg,${DATA.ramp})` });
    this.scale.replaceChildren(low.toFixed(2), bar, high.toFixed(2));
    const share = (row) => Math.min(1, Math.max(0, (this.cosines[row] - low) / (high - low || 1)));
    return [order, (row) => RAMP[Math.round(share(row) * (RAMP.length - 1))]];
  }

  draw() {
    const size = this.canvas.clientWidth, density = Math.max(2, devicePixelRatio);
    this.canvas.width = this.canvas.height = size * density;
    this.pixels = toPixels(byId("place").value === "coordinates" ? COORDINATES : this.layout, size);
    this.scale.hidden = Boolean(attribute());
    const [order, colourOf] = attribute() ? this.byLabel(attribute()) : this.bySimilarity();
    const pen = this.canvas.getContext("2d");
    const radius = Math.min(4, Math.max(0.7, (0.36 * size) / Math.sqrt(NAMES.length)));
    const circle = (row, r) => (pen.beginPath(), pen.arc(this.pixels[2 * row], this.pixels[2 * row + 1], r, 0, 7));
    pen.scale(density, density);
    for (const row of order) {
      pen.fillStyle = colourOf(row);
      circle(row, radius);
      pen.fill();
    }
    circle(chosen, radius + 4.5);
    for (const [strokeStyle, lineWidth] of [["#fff", 4.5], ["#1d2433", 2]]) {
      Object.assign(pen, { strokeStyle, lineWidth }).stroke();
    }
  }

  rowAt({ offsetX, offsetY }) {
    let nearest, least = REACH;
    for (const row of ROWS) {
      const distance = Math.hypot(this.pixels[2 * row] - offsetX, this.pixels[2 * row + 1] - offsetY);
      if (distance < least) [nearest, least] = [row, distance];
    }
    return nearest;
  }
}

function showTooltip({ clientX, clientY }, row) {
  const tooltip = byId("tooltip");
  tooltip.hidden = row === undefined;
  if (tooltip.hidden) return;
  const label = attribute()?.classes[attribute().codes[row]];
  tooltip.textContent = label ? `${NAMES[row]} (${label})` : NAMES[row];
  const left = Math.min(clientX + 12, document.documentElement.clientWidth - tooltip.offsetWidth - 4);
  Object.assign(tooltip.style, { left: `${left}px`, top: `${clientY + 14}px` });
}

function draw() {
  const key = (name, code) => element("button", {
    className: "chip",
    title: "Show this class alone",
    ariaPressed: String(code === soloClass),
    onclick: () => ((soloClass = code === soloClass ? null : code), draw()),
  }, swatch(PALETTE[code]), name);
  const { classes = [], codes = [] } = attribute() ?? {};
  const rest = codes.includes(classes.length) ? [element("span", { className: "chip note" }, swatch(DATA.grey), "other or none")] : [];
  byId("panels").classList.toggle("large", byId("large").checked);
  byId("legend").replaceChildren(...classes.map(key), ...rest);
  panels.forEach((panel) => panel.draw());
}

const panels = NAMES.length ? DATA.spaces.map((space) => new Panel(space)) : [];
const choose = searchBox((row) => {
  chosen = row;
  cosinesWith(row).forEach((cosines, index) => panels[index].setCosines(cosines));
  draw();
}, "An entity with no known word is left out.");

byId("colour").onchange = () => ((soloClass = null), draw());
byId("place").onchange = byId("large").onchange = window.onresize = draw;
if (NAMES.length) choose(DATA.first);
