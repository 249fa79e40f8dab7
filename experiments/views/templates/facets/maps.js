// A map of each space, on which a dot can be named and chosen.

const MARGIN = 10, REACH = 14;
const COORDINATES = DATA.coordinates && unpack(DATA.coordinates);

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
  constructor(layout, space) {
    this.layout = unpack(layout);
    this.canvas = element("canvas", {
      role: "img", ariaLabel: `Map of ${SPACES[space]}`,
      onmousemove: (event) => showTooltip(event, this.rowAt(event)),
      onmouseleave: hideTooltip,
      onclick: (event) => this.rowAt(event) !== undefined && go(choosing(NAMES[this.rowAt(event)])),
    });
    this.scale = element("div", { className: "scale note" });
    this.ringed = link({ at: "explorer" }, { className: "ringed" });
    const title = element("h3", {}, isolated(SPACES[space]));
    byId("panels").append(element("div", { className: "card" }, title, this.ringed, this.canvas, this.scale));
  }

  draw(chosen, { rows, colourOf, ends }, isByCoordinates) {
    const size = this.canvas.clientWidth, density = Math.max(2, devicePixelRatio);
    this.canvas.width = this.canvas.height = size * density;
    this.pixels = toPixels(isByCoordinates ? COORDINATES : this.layout, size);
    this.rows = rows;
    this.ringed.replaceChildren("Ringed: ", isolated(NAMES[chosen]));
    const bar = element("span", { style: `background:linear-gradient(90deg,${DATA.ramp})` });
    this.scale.replaceChildren(...(ends ? [`cosine ${ends[0].toFixed(2)}`, bar, ends[1].toFixed(2)] : []));

    const pen = this.canvas.getContext("2d");
    const radius = Math.min(4, Math.max(0.7, (0.36 * size) / Math.sqrt(NAMES.length)));
    const circle = (row, r) => (pen.beginPath(), pen.arc(this.pixels[2 * row], this.pixels[2 * row + 1], r, 0, 7));
    const paint = (row, colour) => ((pen.fillStyle = colour), circle(row, radius), pen.fill());
    pen.scale(density, density);
    if (rows.length < ROWS.length) ROWS.forEach((row) => paint(row, "#eceef2"));
    rows.forEach((row) => paint(row, colourOf(row)));
    circle(chosen, radius + 4.5);
    for (const [strokeStyle, lineWidth] of [["#fff", 4.5], ["#1d2433", 2]]) {
      Object.assign(pen, { strokeStyle, lineWidth }).stroke();
    }
  }

  // Of dots in one place, the one painted last is the one in sight.
  rowAt({ offsetX, offsetY }) {
    let nearest, least = REACH;
    for (const row of this.rows) {
      const distance = Math.hypot(this.pixels[2 * row] - offsetX, this.pixels[2 * row + 1] - offsetY);
      if (distance <= least) [nearest, least] = [row, distance];
    }
    return nearest;
  }
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}

function showTooltip({ clientX, clientY }, row) {
  if (row === undefined) return hideTooltip();
  const tooltip = byId("tooltip"), attribute = DATA.attributes[byId("colour").value];
  const classes = attribute && classesOf(attribute, row);
  tooltip.hidden = false;
  tooltip.textContent = classes ? `${NAMES[row]} (${classes})` : NAMES[row];
  tooltip.style.left = 0; // So that it takes its full width before it is measured.
  tooltip.style.left = `${Math.min(clientX + 12, document.documentElement.clientWidth - tooltip.offsetWidth - 4)}px`;
  tooltip.style.top = `${Math.max(0, clientY - tooltip.offsetHeight - 10)}px`;
}

const PANELS = NAMES.length ? DATA.layouts.map((layout, space) => new Panel(layout, space)) : [];

function showMaps(row, colour, alone, place, isLarge) {
  byId("panels").classList.toggle("large", isLarge);
  const attribute = DATA.attributes[colour], shared = attribute && byLabel(attribute, alone);
  PANELS.forEach((panel, space) => panel.draw(row, shared ?? bySimilarity(cosines[space]), place === "coordinates"));
}

addEventListener("scroll", hideTooltip);
addEventListener("popstate", hideTooltip);
