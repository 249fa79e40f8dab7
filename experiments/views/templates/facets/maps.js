// Draws a map of each space, on which a dot can be pointed at and chosen. One map can be enlarged, zoomed
// and dragged. `showMaps` is the entry point.
//
// A "mark" is how a dot looks: {colour, shape, isPale}. A "colouring" has these fields:
//   rows        the entities that are shown, in the order in which to paint them
//   markOf      a function from a row to its mark
//   scaleEnds   the labels at the two ends of the colour scale, if it has one

const MARGIN = 10; // Like the next four, this is in pixels.
const POINTER_REACH = 14;
const LEAST_DRAG = 5;
const RING_GAP = 4.5; // From the edge of the chosen dot to the ring around it.
const RING_WIDTH = 4.5; // With the ring's white border.
const MOST_ZOOM = 32;
const COORDINATES = DATA.coordinates ? unpack(DATA.coordinates) : null;

// Draws all maps. `colour` and `place` are the values of the two menus, `onlyClass` is the index of a class
// to show alone or else -1, and `enlarged` is {space, zoom, centre}.
function showMaps(row, colour, onlyClass, place, enlarged) {
  const attribute = ATTRIBUTES[colour];
  const labelColouring = attribute ? colourByAttribute(attribute, onlyClass) : null;
  hideTooltip();
  // Enlarging one map changes the widths of the others, so this comes before any drawing.
  for (const map of MAPS) map.card.classList.toggle("large", map.space === enlarged.space);
  for (const map of MAPS) {
    const colouring = labelColouring ?? colourBySimilarity(comparison.scores[map.space]);
    const positions = place === "coordinates" ? COORDINATES : map.layout;
    map.draw(row, colouring, positions, map.space === enlarged.space ? enlarged : null);
  }
}

// Colourings

function colourByAttribute(attribute, onlyClass) {
  if (attribute.scale) return colourByNumber(attribute.scale);
  if (onlyClass >= 0) {
    const rows = ROWS.filter((row) => attribute.labels[row].includes(onlyClass));
    return { rows, markOf: () => attribute.marks[onlyClass] };
  }
  // An entity in several classes takes the mark of the rarest, which is the most informative.
  const rarestClass = ROWS.map((row) => Math.max(-1, ...attribute.labels[row].filter(isInLegend)));
  const hasClass = (row) => rarestClass[row] >= 0;
  return {
    rows: [...ROWS.filter((row) => !hasClass(row)), ...ROWS.filter(hasClass)],
    markOf: (row) => (hasClass(row) ? attribute.marks[rarestClass[row]] : { colour: DATA.grey }),
  };
}

// In a given facet of numbers, the angle of an entity's vector is π times its number's quantile.
function colourByNumber({ facet, ends }) {
  function markOf(row) {
    const [x, y] = vectorOf(row, facet);
    return markOnScale(Math.atan2(Math.abs(y), x) / Math.PI);
  }
  return { rows: ROWS.filter((row) => lengthOf(row, facet) > 0), markOf, scaleEnds: ends.map(String) };
}

// The scale runs from the median score to the nearest neighbour's, so that it suits any model.
function colourBySimilarity(scores) {
  const rows = [...ROWS].sort((a, b) => scores[a] - scores[b]);
  const low = scores[rows[Math.floor((rows.length - 1) / 2)]];
  const high = scores[rows.at(-2) ?? rows[0]]; // The last row is the chosen entity itself.
  return {
    rows,
    markOf: (row) => markOnScale((scores[row] - low) / (high - low || 1)),
    scaleEnds: [`score ${low.toFixed(2)}`, high.toFixed(2)],
  };
}

const SHADES = range(64).map((step) => interpolateColours(DATA.colourScale, step / 64));

function markOnScale(fraction) {
  return { colour: SHADES[Math.round(clamp(fraction, 0, 1) * (SHADES.length - 1))] };
}

// Returns the colour at `fraction` of the way along `stops`, which are written "#rrggbb".
function interpolateColours(stops, fraction) {
  const position = fraction * (stops.length - 1);
  const stop = Math.floor(position);
  const channels = [1, 3, 5].map((offset) => {
    const before = parseInt(stops[stop].slice(offset, offset + 2), 16);
    const after = parseInt(stops[stop + 1].slice(offset, offset + 2), 16);
    return Math.round(before + (after - before) * (position - stop));
  });
  return `rgb(${channels})`;
}

// Marks

// Shapes 0 to 4 are these, filled, and shapes 5 to 9 are the same, hollow. A `turn` of 1 is 360°.
const SHAPES = [
  { isCircle: true },
  { corners: 3, turn: -0.25 },
  { corners: 4, turn: 0.125 },
  { corners: 3, turn: 0.25 },
  { corners: 4, turn: 0 },
];
const PALE_OUTLINE = "#5b6579"; // A pale colour would not show on white without it.
const FAINT_MARK = { colour: "#eceef2" }; // For the entities that a colouring leaves out.
const HIT_TEST_PEN = element("canvas").getContext("2d");

function traceMark(pen, [x, y], radius, mark) {
  const { isCircle, corners, turn } = SHAPES[(mark.shape ?? 0) % SHAPES.length];
  pen.beginPath();
  if (isCircle) {
    pen.arc(x, y, radius, 0, 2 * Math.PI);
    return;
  }
  const cornerDistance = radius * (1 + 4 / corners ** 2); // This gives about the area of the circle.
  for (let corner = 0; corner <= corners; corner++) {
    const angle = 2 * Math.PI * (turn + corner / corners);
    pen.lineTo(x + cornerDistance * Math.cos(angle), y + cornerDistance * Math.sin(angle));
  }
}

function paintMark(pen, point, radius, mark) {
  const isHollow = mark.shape >= SHAPES.length;
  traceMark(pen, point, radius, mark);
  pen.fillStyle = isHollow ? "#fff" : mark.colour; // Even a hollow mark hides what it covers.
  pen.fill();
  if (isHollow) strokePath(pen, mark.colour, radius / 2);
  else if (mark.isPale) strokePath(pen, PALE_OUTLINE, radius / 4);
}

function strokePath(pen, colour, width) {
  pen.strokeStyle = colour;
  pen.lineWidth = width;
  pen.lineJoin = "round";
  pen.stroke();
}

// The legend

function showLegend(colour) {
  const attribute = ATTRIBUTES[colour];
  const about = byId("about-legend");
  const legend = byId("legend");
  legend.replaceChildren();
  if (!attribute) {
    about.textContent = "The darker a dot, the higher its score with the ringed entity.";
  } else if (attribute.scale) {
    about.textContent = `The darker a dot, the higher its ${attribute.name}, by rank.`;
  } else {
    about.textContent = "Each class has its own mark, and its number of entities. " +
      "Press one to see it alone. An entity in several classes has the rarest one's mark.";
    legend.append(...range(attribute.classes.length).map((index) => classButton(attribute, index)));
    if (attribute.labels.some((codes) => !codes.some(isInLegend))) {
      let text = "no class";
      if (attribute.omitted) text += `, or one of the ${withCommas(attribute.omitted)} smallest`;
      legend.append(element("span", { className: "chip" }, swatch({ colour: DATA.grey }), text));
    }
  }
}

function classButton(attribute, index) {
  const name = attribute.classes[index];
  const onclick = () => amendView({ only: currentView().only === name ? "" : name, at: "maps" });
  const size = note(withCommas(attribute.sizes[index]));
  const content = [swatch(attribute.marks[index]), isolated(name), size];
  return element("button", { className: "chip", onclick }, ...content);
}

function swatch(mark) {
  const canvas = element("canvas", { className: "swatch", width: 32, height: 32 });
  paintMark(canvas.getContext("2d"), [16, 16], 9.5, mark);
  return canvas;
}

function showPressedClass(onlyClass) {
  for (const [index, button] of byId("legend").querySelectorAll("button").entries()) {
    button.ariaPressed = index === onlyClass;
  }
}

// One map
//
// The "whole map" is a square of `zoom` times the canvas's size. The canvas shows the part of it whose top
// left is at `corner`. Lists of positions are flat: [x0, y0, x1, y1, ...], with NaN where unknown.

class EntityMap {
  constructor(space) {
    this.space = space;
    this.layout = unpack(DATA.layouts[space]);
    this.canvas = element("canvas", {
      role: "img",
      ariaLabel: `Map of ${SPACE_NAMES[space]}`,
      onpointerdown: (event) => this.onPress(event),
      onpointermove: (event) => (this.drag && this.zoom > 1 ? this.onDrag(event) : this.onHover(event)),
      onpointerup: () => this.onRelease(),
      onpointercancel: () => this.onRelease(),
      onmouseleave: hideTooltip,
      onclick: (event) => this.onClick(event),
    });
    this.chosenLink = viewLink({ at: "explorer" }, { className: "ringed" });
    this.enlargeButton = this.button("enlarge", "", () => this.changesToToggleSize());
    this.caption = element("div", { className: "caption" });
    this.emptyNote = element("p", { className: "empty note" },
      "This part of the map has none of these entities. Zoom out or drag it.");
    this.scale = element("div", { className: "scale note" });
    const tools = element("div", { className: "tools" },
      this.chosenLink,
      this.button("zoom", "Zoom in", () => this.changesToZoom(2)),
      this.button("zoom", "Zoom out", () => this.changesToZoom(0.5)),
      this.enlargeButton);
    const title = element("h3", {}, isolated(SPACE_NAMES[space]));
    this.card = element("div", { className: "card" },
      title, tools, this.caption, this.canvas, this.emptyNote, this.scale);
    byId("panels").append(this.card);
  }

  button(className, text, getChanges) {
    const onclick = () => {
      amendView({ ...getChanges(), at: "maps" });
      bringIntoView(this.card);
    };
    return element("button", { className: `chip ${className}`, onclick }, text);
  }

  changesToZoom(factor) {
    const zoom = Math.min(MOST_ZOOM, this.zoom * factor);
    return { zoom: zoom > 1 ? zoom : "" };
  }

  changesToToggleSize() {
    if (this.isEnlarged) return { large: "", zoom: "", centre: "" };
    // On a phone a map already fills the width, so enlarging it zooms.
    const fillsWidth = this.card.offsetWidth === byId("panels").offsetWidth;
    return { large: this.space, zoom: fillsWidth ? 2 : "", centre: "" };
  }

  // `enlarged` is null for a small map. If it has no `centre`, the map centres on the chosen entity.
  draw(chosenRow, colouring, positions, enlarged) {
    this.chosenRow = chosenRow;
    this.colouring = colouring;
    this.isEnlarged = enlarged !== null;
    this.zoom = enlarged?.zoom ?? 1;
    this.showLabels();

    this.size = this.canvas.clientWidth;
    const wholeSize = this.size * this.zoom;
    this.wholePixels = fitToSquare(positions, wholeSize);
    this.paintOrder = colouring.rows.filter((row) => row !== chosenRow);
    if (colouring.rows.includes(chosenRow)) this.paintOrder.push(chosenRow);
    // The fewer the dots, the larger they are, so that a small class stands out from the faint dots.
    this.faintRadius = clamp((0.36 * wholeSize) / Math.sqrt(ROWS.length), 0.7, 5);
    const sparseRadius = Math.min(4, (0.24 * wholeSize) / Math.sqrt(colouring.rows.length));
    this.radius = Math.max(this.faintRadius, sparseRadius);

    const corner = [0, 1].map((axis) => {
      let middle = this.wholePixels[2 * chosenRow + axis];
      if (enlarged?.centre) middle = MARGIN + enlarged.centre[axis] * (wholeSize - 2 * MARGIN);
      else if (isNaN(middle)) middle = wholeSize / 2;
      return middle - this.size / 2;
    });
    this.paint(corner);
  }

  // Updates the text and the controls around the canvas.
  showLabels() {
    this.canvas.style.touchAction = this.zoom > 1 ? "none" : "";
    this.enlargeButton.textContent = this.isEnlarged ? "Shrink" : "Enlarge";
    this.chosenLink.replaceChildren("Ringed: ", isolated(NAMES[this.chosenRow]));
    const { text, labels } = entityItem(this.chosenRow).lines;
    this.caption.replaceChildren(...lineElements({ text: text || labels }));
    this.caption.hidden = !DATA.texts && ATTRIBUTES.length === 0;
    this.scale.replaceChildren();
    if (this.colouring.scaleEnds) {
      const [low, high] = this.colouring.scaleEnds;
      const bar = element("span", { style: `background:linear-gradient(90deg,${DATA.colourScale})` });
      this.scale.append(low, bar, high);
    }
  }

  paint(corner) {
    const { size, radius, colouring } = this;
    this.corner = corner.map((pixel) => clamp(pixel, 0, size * (this.zoom - 1)));
    this.pixels = this.wholePixels.map((pixel, index) => pixel - this.corner[index % 2]);
    const isOnCanvas = (pixel) => pixel > -radius && pixel < size + radius;
    this.visibleRows = this.paintOrder.filter((row) => this.pointOf(row).every(isOnCanvas));
    const leavesRowsOut = colouring.rows.length < ROWS.length;
    this.emptyNote.hidden = !(leavesRowsOut && this.zoom > 1 && this.visibleRows.length === 0);

    const density = Math.max(2, devicePixelRatio);
    this.canvas.width = size * density;
    this.canvas.height = size * density;
    const pen = this.canvas.getContext("2d");
    pen.scale(density, density);
    if (leavesRowsOut) {
      for (const row of ROWS) paintMark(pen, this.pointOf(row), this.faintRadius, FAINT_MARK);
    }
    for (const row of this.visibleRows) paintMark(pen, this.pointOf(row), radius, colouring.markOf(row));
    pen.beginPath();
    pen.arc(...this.pointOf(this.chosenRow), radius + RING_GAP, 0, 2 * Math.PI);
    strokePath(pen, "#fff", RING_WIDTH);
    strokePath(pen, "#1d2433", 2);
  }

  pointOf(row) {
    return [this.pixels[2 * row], this.pixels[2 * row + 1]];
  }

  // Returns the canvas's centre for the address, as fractions of the whole map, which suit any zoom.
  centreText() {
    const fraction = (pixel) => (pixel + this.size / 2 - MARGIN) / (this.size * this.zoom - 2 * MARGIN);
    return this.corner.map((pixel) => fraction(pixel).toFixed(6)).join("_");
  }

  onHover(event) {
    this.pointedRow = this.rowUnder(event);
    showTooltip(event, this.pointedRow, this.canvas);
  }

  onPress(event) {
    if (event.button !== 0) return;
    this.pointedRow = this.rowUnder(event); // A finger does not hover before it presses.
    this.drag = { x: event.clientX, y: event.clientY, corner: this.corner, hasMoved: false };
    this.canvas.setPointerCapture(event.pointerId); // A drag may end outside the map.
  }

  onDrag(event) {
    const movement = [event.clientX - this.drag.x, event.clientY - this.drag.y];
    if (norm(movement) > LEAST_DRAG) this.drag.hasMoved = true;
    if (!this.drag.hasMoved) return;
    this.pointedRow = undefined;
    hideTooltip();
    this.paint(minus(this.drag.corner, movement));
  }

  onRelease() {
    if (this.drag?.hasMoved) amendView({ centre: this.centreText(), at: "maps" });
    this.drag = undefined;
  }

  // A click's coordinates are rounded to whole pixels, so this uses the dot that was last pointed at.
  onClick(event) {
    if (this.pointedRow === undefined) return;
    const topBefore = topOf(this.canvas);
    const centre = this.zoom > 1 ? this.centreText() : "";
    goToView({ ...changesForName(NAMES[this.pointedRow]), centre, at: "maps" });
    scrollBy(0, Math.round(topOf(this.canvas) - topBefore)); // The lists above have changed their height.
    rememberScroll();
    showTooltip(event, this.pointedRow, this.canvas);
  }

  // Returns the row of the dot that shows under the pointer, or else of the nearest, or else undefined.
  rowUnder(event) {
    const box = this.canvas.getBoundingClientRect();
    const scale = this.size / box.width;
    const pointer = [(event.clientX - box.left) * scale, (event.clientY - box.top) * scale];
    const distance = (row, [x, y]) => Math.hypot(this.pixels[2 * row] - x, this.pixels[2 * row + 1] - y);
    const beyondRing = (point) => distance(this.chosenRow, point) - this.radius - RING_GAP;
    if (Math.abs(beyondRing(pointer)) <= RING_WIDTH / 2) return this.chosenRow;

    const nearRows = this.visibleRows.filter((row) => distance(row, pointer) <= POINTER_REACH);
    const topRow = this.topRowAt(pointer, nearRows);
    if (topRow !== undefined) return topRow;
    if (beyondRing(pointer) < 0) return this.chosenRow;
    if (nearRows.length === 0) return undefined;

    // The nearest dot may lie under the ring, or under other dots.
    const [nearest] = topIndices(nearRows.map((row) => -distance(row, pointer)), 1);
    const point = this.pointOf(nearRows[nearest]);
    return beyondRing(point) <= RING_WIDTH / 2 ? this.chosenRow : this.topRowAt(point, nearRows);
  }

  // Returns the last painted of `rows` whose mark covers `point`.
  topRowAt(point, rows) {
    return rows.findLast((row) => {
      traceMark(HIT_TEST_PEN, this.pointOf(row), this.radius, this.colouring.markOf(row));
      return HIT_TEST_PEN.isPointInPath(...point);
    });
  }
}

const MAPS = ROWS.length > 0 ? range(SPACE_NAMES.length).map((space) => new EntityMap(space)) : [];

// Scales positions to pixels in a square of `size`, with north up.
function fitToSquare(positions, size) {
  const lows = [Infinity, Infinity];
  const highs = [-Infinity, -Infinity];
  for (const [index, value] of positions.entries()) {
    const axis = index % 2;
    if (value < lows[axis]) lows[axis] = value; // Both comparisons are false for NaN.
    if (value > highs[axis]) highs[axis] = value;
  }
  const scale = (size - 2 * MARGIN) / (Math.max(...minus(highs, lows)) || 1);
  const scales = [scale, -scale];
  return positions.map((value, index) => {
    const axis = index % 2;
    return size / 2 + scales[axis] * (value - (lows[axis] + highs[axis]) / 2);
  });
}

// Reads what `centreText` wrote. Anything else gives undefined.
function parseCentre(text = "") {
  const fractions = text.split("_").map(parseFloat);
  return fractions.length === 2 && fractions.every(Number.isFinite) ? fractions : undefined;
}

// The tooltip

const TOOLTIP = byId("tooltip");
let tooltipAnchor; // The canvas that the tooltip is on, and where its top was in the window.

function showTooltip(event, row, canvas) {
  if (row === undefined) {
    hideTooltip();
    return;
  }
  const attribute = ATTRIBUTES[byId("colour").value];
  const label = attribute ? labelText(attribute, row) : "";
  const title = isolated(label ? `${NAMES[row]} (${label})` : NAMES[row]);
  tooltipAnchor = { canvas, top: topOf(canvas) };
  TOOLTIP.hidden = false;
  TOOLTIP.replaceChildren(title, ...lineElements({ text: entityItem(row).lines.text }));

  TOOLTIP.style.left = 0; // This gives it its full width before it is measured.
  const furthestLeft = document.documentElement.clientWidth - TOOLTIP.offsetWidth - 4;
  TOOLTIP.style.left = `${Math.min(event.clientX + 12, furthestLeft)}px`;
  const topIfAbove = event.clientY - TOOLTIP.offsetHeight - 10;
  TOOLTIP.style.top = `${topIfAbove >= 0 ? topIfAbove : event.clientY + 20}px`;
}

function hideTooltip() {
  TOOLTIP.hidden = true;
}

// Choosing a dot may scroll the page just to keep the map in its place, and then the tooltip stays.
addEventListener("scroll", () => {
  if (tooltipAnchor && Math.abs(topOf(tooltipAnchor.canvas) - tooltipAnchor.top) > 1) hideTooltip();
});
addEventListener("popstate", hideTooltip);
