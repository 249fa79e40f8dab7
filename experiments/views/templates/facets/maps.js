// A map of each space, on which a dot can be named and chosen. One at a time can be enlarged.

const MARGIN = 10, REACH = 14, MOST_ZOOM = 32, LEAST_DRAG = 5;
const RING = 4.5, RING_WIDTH = 4.5; // From the edge of the chosen dot, and with the ring's white border.
const FAINT_MARK = { colour: "#eceef2" };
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

// The address has the centre of a zoomed map as two fractions of the whole, which suit any zoom or window.
function centreIn(text = "") {
  const fractions = text.split("_").map(parseFloat);
  return fractions.length === 2 && fractions.every(Number.isFinite) ? fractions : undefined;
}

class Panel {
  constructor(layout, space) {
    this.layout = unpack(layout);
    this.canvas = element("canvas", {
      role: "img", ariaLabel: `Map of ${SPACES[space]}`,
      onpointerdown: (event) => this.press(event),
      onpointermove: (event) => (this.drag && this.zoom > 1 ? this.pan(event) : this.point(event)),
      onpointerup: () => this.release(),
      onpointercancel: () => this.release(),
      onmouseleave: hideTooltip,
      onclick: (event) => this.pick(event),
    });
    const button = (className, text, changes) => element("button",
      { className: `chip ${className}`, onclick: () => (amend({ ...changes(), at: "maps" }), this.card.scrollIntoView({ block: "nearest" })) }, text);
    const zoomed = (factor) => () => ({ zoom: this.zoom * factor > 1 ? Math.min(MOST_ZOOM, this.zoom * factor) : "" });
    // On a phone a map already fills the width, so enlarging it zooms.
    const fillsWidth = () => this.card.offsetWidth === byId("panels").offsetWidth;
    this.enlarge = button("enlarge", "", () => (
      this.isLarge ? { large: "", zoom: "", centre: "" } : { large: space, zoom: fillsWidth() ? 2 : "", centre: "" }));
    this.scale = element("div", { className: "scale note" });
    this.ringed = link({ at: "explorer" }, { className: "ringed" });
    this.caption = element("div", { className: "caption" });
    this.emptyNote = element("p", { className: "empty note" }, "This part of the map has none of them. Zoom out or drag it.");
    const title = element("h3", {}, isolated(SPACES[space]));
    const tools = element("div", { className: "tools" }, this.ringed, button("zoom", "Zoom in", zoomed(2)), button("zoom", "Zoom out", zoomed(0.5)), this.enlarge);
    this.card = byId("panels").appendChild(element("div", { className: "card" }, title, tools, this.caption, this.canvas, this.emptyNote, this.scale));
  }

  // Without a `centre`, a zoomed map centres on the ring.
  draw(chosen, colouring, positions, { isLarge = false, zoom = 1, centre }) {
    this.canvas.style.touchAction = zoom > 1 ? "none" : "";
    this.enlarge.textContent = isLarge ? "Shrink" : "Enlarge";
    this.ringed.replaceChildren("Ringed: ", isolated(NAMES[chosen]));
    const { text, labels } = described(chosen).lines;
    this.caption.replaceChildren(...linesOf({ text: text || labels }));
    this.caption.hidden = !DATA.texts && !DATA.attributes.length;
    const bar = element("span", { style: `background:linear-gradient(90deg,${DATA.ramp})` });
    this.scale.replaceChildren(...(colouring.ends ? [colouring.ends[0], bar, colouring.ends[1]] : []));

    const size = this.canvas.clientWidth, wholeSize = size * zoom, whole = toPixels(positions, wholeSize);
    Object.assign(this, colouring, { chosen, whole, size, isLarge, zoom });
    this.paintOrder = [...this.rows.filter((row) => row !== chosen), ...this.rows.filter((row) => row === chosen)];
    // The fewer the dots, the larger they are, so that a small class stands out from the faint rest.
    this.faintRadius = Math.min(5, Math.max(0.7, (0.36 * wholeSize) / Math.sqrt(NAMES.length)));
    this.radius = Math.max(this.faintRadius, Math.min(4, (0.24 * wholeSize) / Math.sqrt(this.rows.length)));

    const ring = [whole[2 * chosen], whole[2 * chosen + 1]].map((at) => (isNaN(at) ? wholeSize / 2 : at));
    const middle = centre?.map((fraction) => MARGIN + fraction * (wholeSize - 2 * MARGIN)) ?? ring;
    this.paint(middle.map((at) => at - size / 2));
  }

  // As `centreIn` reads it.
  get centre() {
    const fraction = (at) => (at + this.size / 2 - MARGIN) / (this.size * this.zoom - 2 * MARGIN);
    return this.corner.map((at) => fraction(at).toFixed(6)).join("_");
  }

  placeOf(row) {
    return [this.pixels[2 * row], this.pixels[2 * row + 1]];
  }

  paint(corner) {
    const { size, radius, chosen } = this, density = Math.max(2, devicePixelRatio);
    this.corner = corner.map((at) => Math.min(size * (this.zoom - 1), Math.max(0, at)));
    this.pixels = this.whole.map((at, index) => at - this.corner[index % 2]);
    this.inSight = this.paintOrder.filter((row) => this.placeOf(row).every((at) => at > -radius && at < size + radius));
    const isPartial = this.rows.length < ROWS.length;
    this.emptyNote.hidden = !(isPartial && this.zoom > 1 && !this.inSight.length);

    this.canvas.width = this.canvas.height = size * density;
    const pen = this.canvas.getContext("2d");
    pen.scale(density, density);
    if (isPartial) ROWS.forEach((row) => paintMark(pen, ...this.placeOf(row), this.faintRadius, FAINT_MARK));
    for (const row of this.inSight) paintMark(pen, ...this.placeOf(row), radius, this.mark(row));
    pen.beginPath();
    pen.arc(...this.placeOf(chosen), radius + RING, 0, 7);
    for (const [strokeStyle, lineWidth] of [["#fff", RING_WIDTH], ["#1d2433", 2]]) {
      Object.assign(pen, { strokeStyle, lineWidth }).stroke();
    }
  }

  point(event) {
    this.pointed = this.rowAt(event);
    showTooltip(event, this.pointed, this.canvas);
  }

  // A finger points only as it presses.
  press(event) {
    if (event.button !== 0) return;
    this.pointed = this.rowAt(event);
    this.drag = { x: event.clientX, y: event.clientY, corner: this.corner };
    this.canvas.setPointerCapture(event.pointerId); // A drag may end outside the map.
  }

  pan({ clientX, clientY }) {
    const moved = [clientX - this.drag.x, clientY - this.drag.y];
    this.drag.isMoved ||= Math.hypot(...moved) > LEAST_DRAG;
    if (!this.drag.isMoved) return;
    this.pointed = undefined;
    hideTooltip();
    this.paint(this.drag.corner.map((at, axis) => at - moved[axis]));
  }

  release() {
    if (this.drag?.isMoved) amend({ centre: this.centre, at: "maps" });
    this.drag = undefined;
  }

  // A click's coordinates are rounded to whole pixels, so it takes the dot that the pointer's events found.
  pick(event) {
    if (this.pointed === undefined) return;
    const top = topOf(this.canvas);
    go({ ...choosing(NAMES[this.pointed]), centre: this.zoom > 1 ? this.centre : "", at: "maps" });
    scrollBy(0, Math.round(topOf(this.canvas) - top)); // The lists above have changed their height.
    rememberPlace();
    showTooltip(event, this.pointed, this.canvas);
  }

  // What shows under the pointer, or else the nearest dot that shows.
  rowAt({ clientX, clientY }) {
    const box = this.canvas.getBoundingClientRect(), scale = this.size / box.width;
    const x = (clientX - box.left) * scale, y = (clientY - box.top) * scale;
    const distance = (row) => Math.hypot(this.pixels[2 * row] - x, this.pixels[2 * row + 1] - y);
    const beyondRing = distance(this.chosen) - this.radius - RING;
    if (Math.abs(beyondRing) <= RING_WIDTH / 2) return this.chosen;

    const near = this.inSight.filter((row) => distance(row) <= REACH);
    const topmostAt = (point) => near.findLast((row) => isInMark(point, ...this.placeOf(row), this.radius, this.mark(row)));
    const underPointer = topmostAt([x, y]);
    if (underPointer !== undefined) return underPointer;
    if (beyondRing < 0) return this.chosen;
    if (!near.length) return undefined;
    // The nearest dot may lie under others, or under the ring.
    const nearest = near[best(near.map((row) => -distance(row)), 1)[0]], place = this.placeOf(nearest);
    const fromChosen = Math.hypot(...place.map((at, axis) => at - this.placeOf(this.chosen)[axis]));
    return fromChosen <= this.radius + RING + RING_WIDTH / 2 ? this.chosen : topmostAt(place);
  }
}

let tooltipMap; // The map that the tooltip is on, and where in the window that was.

function hideTooltip() {
  byId("tooltip").hidden = true;
}

function showTooltip({ clientX, clientY }, row, canvas) {
  if (row === undefined) return hideTooltip();
  const tooltip = byId("tooltip"), attribute = DATA.attributes[byId("colour").value];
  const classes = attribute && classesOf(attribute, row);
  tooltipMap = { canvas, top: topOf(canvas) };
  tooltip.hidden = false;
  tooltip.replaceChildren(isolated(classes ? `${NAMES[row]} (${classes})` : NAMES[row]), ...linesOf({ text: described(row).lines.text }));
  tooltip.style.left = 0; // So that it takes its full width before it is measured.
  tooltip.style.left = `${Math.min(clientX + 12, document.documentElement.clientWidth - tooltip.offsetWidth - 4)}px`;
  const above = clientY - tooltip.offsetHeight - 10;
  tooltip.style.top = `${above >= 0 ? above : clientY + 20}px`;
}

const PANELS = NAMES.length ? DATA.layouts.map((layout, space) => new Panel(layout, space)) : [];

function showMaps(row, colour, alone, place, { large, zoom, centre }) {
  const attribute = DATA.attributes[colour], shared = attribute && byLabel(attribute, alone);
  hideTooltip();
  PANELS.forEach((panel, space) => panel.card.classList.toggle("large", space === large)); // It changes the others' widths.
  PANELS.forEach((panel, space) => panel.draw(
    row, shared ?? bySimilarity(scores[space]), place === "coordinates" ? COORDINATES : panel.layout,
    space === large ? { isLarge: true, zoom, centre } : {}));
}

// Choosing a dot may scroll the page just to keep the map where it is.
addEventListener("scroll", () => {
  if (tooltipMap && Math.abs(topOf(tooltipMap.canvas) - tooltipMap.top) > 1) hideTooltip();
});
addEventListener("popstate", hideTooltip);
