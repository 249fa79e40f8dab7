// A map of each space, on which a dot can be named and chosen. One at a time can be enlarged.

const MARGIN = 10, REACH = 14, RING = 4.5, MOST_ZOOM = 32, LEAST_DRAG = 5;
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
      onpointerdown: (event) => (this.drag = { x: event.clientX, y: event.clientY, corner: this.corner }),
      onpointermove: (event) => (event.buttons && this.drag && this.zoom > 1 ? this.pan(event) : showTooltip(event, this.rowAt(event))),
      onmouseleave: hideTooltip,
      onclick: (event) => this.pick(event),
    });
    const button = (className, text, changes) => element("button",
      { className: `chip ${className}`, onclick: () => (amend({ ...changes(), at: "maps" }), this.card.scrollIntoView({ block: "nearest" })) }, text);
    const zoomed = (factor) => () => ({ zoom: this.zoom * factor > 1 ? Math.min(MOST_ZOOM, this.zoom * factor) : "" });
    // On a phone a map already fills the width, so enlarging it zooms.
    const fillsWidth = () => this.card.offsetWidth === byId("panels").offsetWidth;
    this.enlarge = button("enlarge", "", () => (this.isLarge ? { large: "", zoom: "" } : { large: space, zoom: fillsWidth() ? 2 : "" }));
    this.scale = element("div", { className: "scale note" });
    this.ringed = link({ at: "explorer" }, { className: "ringed" });
    const title = element("h3", {}, isolated(SPACES[space]));
    const tools = element("div", { className: "tools" }, this.ringed, button("zoom", "Zoom in", zoomed(2)), button("zoom", "Zoom out", zoomed(0.5)), this.enlarge);
    this.card = byId("panels").appendChild(element("div", { className: "card" }, title, tools, this.canvas, this.scale));
  }

  // A new zoom centres on the ring. A dot that is chosen in sight stays where it is.
  draw(chosen, colouring, positions, isLarge, zoom) {
    this.canvas.style.touchAction = zoom > 1 ? "none" : "";
    this.enlarge.textContent = isLarge ? "Shrink" : "Enlarge";
    this.ringed.replaceChildren("Ringed: ", isolated(NAMES[chosen]));
    const bar = element("span", { style: `background:linear-gradient(90deg,${DATA.ramp})` });
    this.scale.replaceChildren(...(colouring.ends ? [colouring.ends[0], bar, colouring.ends[1]] : []));

    const size = this.canvas.clientWidth, whole = toPixels(positions, size * zoom), ring = [0, 1].map((axis) => whole[2 * chosen + axis]);
    const stays = size === this.size && zoom === this.zoom && ring.every((at, axis) => Math.abs(at - this.corner[axis] - size / 2) < size / 2);
    Object.assign(this, colouring, { chosen, whole, size, isLarge, zoom });
    this.radius = Math.min(5, Math.max(0.7, (0.36 * size * zoom) / Math.sqrt(NAMES.length)));
    this.paint(stays ? this.corner : ring.map((at) => (isNaN(at) ? (size * zoom) / 2 : at) - size / 2));
  }

  paint(corner) {
    const { size, radius, chosen } = this, density = Math.max(2, devicePixelRatio);
    this.corner = corner.map((at) => Math.min(size * (this.zoom - 1), Math.max(0, at)));
    this.pixels = this.whole.map((at, index) => at - this.corner[index % 2]);
    this.canvas.width = this.canvas.height = size * density;
    const pen = this.canvas.getContext("2d"), place = (row) => [this.pixels[2 * row], this.pixels[2 * row + 1]];
    pen.scale(density, density);
    if (this.rows.length < ROWS.length) ROWS.forEach((row) => paintMark(pen, ...place(row), radius, { colour: "#eceef2" }));
    for (const row of [...this.rows, ...this.rows.filter((each) => each === chosen)]) paintMark(pen, ...place(row), radius, this.mark(row));
    pen.beginPath();
    pen.arc(...place(chosen), radius + RING, 0, 7);
    for (const [strokeStyle, lineWidth] of [["#fff", 4.5], ["#1d2433", 2]]) {
      Object.assign(pen, { strokeStyle, lineWidth }).stroke();
    }
  }

  pan({ clientX, clientY }) {
    const moved = [clientX - this.drag.x, clientY - this.drag.y];
    this.drag.isMoved ||= Math.hypot(...moved) > LEAST_DRAG;
    if (this.drag.isMoved) hideTooltip(), this.paint(this.drag.corner.map((at, axis) => at - moved[axis]));
  }

  pick(event) {
    const row = this.drag?.isMoved ? undefined : this.rowAt(event);
    if (row !== undefined) go({ ...choosing(NAMES[row]), at: "maps" });
  }

  // All that the ring covers is the chosen entity. Of other dots in one place, the last painted is in sight.
  rowAt({ offsetX, offsetY }) {
    const distance = (row) => Math.hypot(this.pixels[2 * row] - offsetX, this.pixels[2 * row + 1] - offsetY);
    if (distance(this.chosen) <= this.radius + RING + 1) return this.chosen;
    let nearest, least = REACH;
    for (const row of this.rows) if (distance(row) <= least) [nearest, least] = [row, distance(row)];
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
  tooltip.replaceChildren(isolated(classes ? `${NAMES[row]} (${classes})` : NAMES[row]), ...linesOf({ text: described(row).lines.text }));
  tooltip.style.left = 0; // So that it takes its full width before it is measured.
  tooltip.style.left = `${Math.min(clientX + 12, document.documentElement.clientWidth - tooltip.offsetWidth - 4)}px`;
  tooltip.style.top = `${Math.max(0, clientY - tooltip.offsetHeight - 10)}px`;
}

const PANELS = NAMES.length ? DATA.layouts.map((layout, space) => new Panel(layout, space)) : [];

function showMaps(row, colour, alone, place, large, zoom) {
  const attribute = DATA.attributes[colour], shared = attribute && byLabel(attribute, alone);
  PANELS.forEach((panel, space) => panel.card.classList.toggle("large", space === large)); // It changes the others' widths.
  PANELS.forEach((panel, space) => panel.draw(
    row, shared ?? bySimilarity(scores[space]), place === "coordinates" ? COORDINATES : panel.layout, space === large, space === large ? zoom : 1));
}

addEventListener("scroll", hideTooltip);
addEventListener("popstate", hideTooltip);
