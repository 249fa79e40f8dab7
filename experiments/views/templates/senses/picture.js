// Draws the ellipses at the page's own scale, so that their labels keep their size on a phone.

const MARGIN = 20, PIXELS_A_LABEL = 26; // Of width. A narrow picture shows fewer neighbours.
const colourOf = (group) => PALETTE[group % PALETTE.length];

function toPixels(ellipses, { width, height }) {
  const [[left, right], [top, bottom]] = ["x", "y"].map((axis) => [
    Math.min(...ellipses.map((each) => each[axis] - each.rx)),
    Math.max(...ellipses.map((each) => each[axis] + each.rx))]);
  const scale = Math.min((width - 2 * MARGIN) / (right - left || 1), (height - 2 * MARGIN) / (bottom - top || 1));
  return ellipses.map((each) => ({
    ...each, rx: scale * each.rx, ry: scale * each.ry,
    x: width / 2 + scale * (each.x - (left + right) / 2),
    y: height / 2 + scale * (each.y - (top + bottom) / 2),
  }));
}

function shape(tag, attributes, ...children) {
  const picture = byId("ellipses"), made = document.createElementNS(picture.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return picture.appendChild(made);
}

// The nearest place on a spiral around (x, y) where a box of half-size (w, h) covers no other.
function freePlace({ x, y }, w, h, taken, { width, height }) {
  const places = range(600).map((turn) => {
    const radius = 6 * Math.sqrt(turn + 2.5), angle = 2.4 * turn - Math.PI / 2;
    return { x: x + 1.5 * radius * Math.cos(angle), y: y + radius * Math.sin(angle), w, h };
  });
  const isInside = (box) => box.x > w && box.x < width - w && box.y > h && box.y < height - h;
  const isApart = (a, b) => Math.abs(a.x - b.x) > a.w + b.w || Math.abs(a.y - b.y) > a.h + b.h;
  return places.find((box) => isInside(box) && taken.every((other) => isApart(box, other))) ?? places[0];
}

function drawLabel(each, isAsked, taken, frame) {
  const { row, sense, group, x, y } = each, size = isAsked ? 16 : 13;
  shape("circle", { cx: x, cy: y, r: isAsked ? 4 : 2.5, fill: colourOf(group) });
  const label = shape("text", {
    "font-size": size, "font-weight": isAsked ? 700 : 400, "text-anchor": "middle",
    "dominant-baseline": "central", fill: isAsked ? colourOf(group) : "currentColor",
  }, isAsked ? senseName(row, sense) : NAMES[row]);
  label.onclick = () => {
    go(choosingSense(row, sense));
    reveal(chosenElement());
  };
  const box = freePlace(each, label.getComputedTextLength() / 2 + 2, size / 2 + 1, taken, frame);
  label.setAttribute("x", box.x), label.setAttribute("y", box.y);
  taken.push(box);
  const clamp = (value, middle, half) => Math.min(middle + half, Math.max(middle - half, value));
  const x2 = clamp(x, box.x, box.w), y2 = clamp(y, box.y, box.h);
  if (Math.hypot(x2 - x, y2 - y) > 9) shape("line", { x1: x, y1: y, x2, y2, stroke: "#667085", "stroke-width": 0.5 });
}

function showPicture(asked) {
  const width = Math.max(200, byId("ellipses").clientWidth);
  const frame = { width, height: Math.min(520, Math.round(1.1 * width)) };
  const senses = sensesOf(asked), count = Math.max(3, Math.floor(width / PIXELS_A_LABEL / senses.length));
  const shown = senses.map((each, group) => ({ ...each, row: asked, group }));
  senses.forEach(({ cell }, group) => {
    for (const each of neighboursOf(cell, asked, Math.min(count, DATA.neighbours))) {
      if (shown.every((other) => other.cell !== each.cell)) shown.push({ ...each, group });
    }
  });
  const ellipses = toPixels(ellipsesOf(shown), frame);
  byId("ellipses").setAttribute("height", frame.height);
  byId("ellipses").replaceChildren();
  for (const { row, group, x, y, rx, ry, degrees } of ellipses) {
    const [fill, line, thickness] = row === asked ? [0.22, 0.9, 2] : [0.045, 0.2, 1];
    shape("ellipse", {
      cx: x, cy: y, rx, ry, transform: `rotate(${degrees} ${x} ${y})`, fill: colourOf(group),
      stroke: colourOf(group), "fill-opacity": fill, "stroke-opacity": line, "stroke-width": thickness,
    });
  }
  const taken = ellipses.map(({ x, y }) => ({ x, y, w: 3, h: 3 }));
  ellipses.forEach((each) => drawLabel(each, each.row === asked, taken, frame));
}
