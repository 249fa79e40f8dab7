const WIDTH = 760, HEIGHT = 520, MARGIN = 28;
const WEIGHTS = unpack(DATA.weights), LOG_VARIANCES = unpack(DATA.logVariances);
const VARIANCES_EACH = LOG_VARIANCES.length / LENGTHS.length;

// A cell is one component of one word.
const cellsOf = (row) => range(PARTS).map((sense) => row * PARTS + sense);
const dot = (a, b) => a.reduce((sum, value, index) => sum + value * b[index], 0);
const meanOf = (cell) => range(DIM).map((d) => DIRECTIONS[cell * DIM + d] * LENGTHS[cell]);
const variancesOf = (cell) => range(DIM).map((d) => Math.exp(LOG_VARIANCES[cell * VARIANCES_EACH + (d % VARIANCES_EACH)]));
const colourOf = (group) => PALETTE[group % PALETTE.length];

// Each word counts once, in its nearest component.
function neighboursOf(cell, row) {
  const cosines = LENGTHS.map((_, other) => cosine(cell, other));
  const nearestCell = (other) => cellsOf(other).reduce((a, b) => (cosines[b] > cosines[a] ? b : a));
  const scores = NAMES.map((_, other) => cosines[nearestCell(other)]);
  return best(scores, DATA.neighbours, row).map((other) => (
    { row: other, cell: nearestCell(other), score: scores[other], suffix: `:${nearestCell(other) % PARTS}` }));
}

// The two directions in which centred points vary most, by power iteration.
function principalAxes(points) {
  return [0, 1].map(() => {
    let axis = range(DIM).map((d) => Math.sin(d + 1));
    for (let round = 0; round < 300; round++) {
      const along = points.map((point) => dot(point, axis));
      const pulled = range(DIM).map((d) => points.reduce((sum, point, n) => sum + point[d] * along[n], 0));
      const length = Math.hypot(...pulled);
      axis = pulled.map((value) => (length > 1e-12 ? value / length : 0));
    }
    points = points.map((point) => point.map((value, d) => value - dot(point, axis) * axis[d]));
    return axis;
  });
}

// Metric scaling by SMACOF.
function keepingDistances(points, placed) {
  const distance = (a, b) => Math.hypot(...a.map((value, d) => value - b[d]));
  const wanted = points.map((a) => points.map((b) => distance(a, b)));
  for (let round = 0; round < 100; round++) {
    placed = placed.map((own, n) => [0, 1].map((d) => placed.reduce(
      (sum, other, m) => sum + (wanted[n][m] * (own[d] - other[d])) / (distance(own, other) || 1), 0) / placed.length));
  }
  return placed;
}

// As `sense_ellipses` in Python. `groups` maps each cell to the sense that it is drawn with.
function ellipsesOf(groups) {
  const cells = [...groups.keys()], means = cells.map(meanOf);
  const middle = range(DIM).map((d) => means.reduce((sum, mean) => sum + mean[d], 0) / means.length);
  const points = means.map((mean) => mean.map((value, d) => value - middle[d]));
  const [across, up] = principalAxes(points);
  const centres = keepingDistances(points, points.map((point) => [dot(point, across), dot(point, up)]));
  return cells.map((cell, n) => {
    const spread = (a, b) => dot(variancesOf(cell), a.map((value, d) => value * b[d]));
    const xx = spread(across, across), yy = spread(up, up), xy = spread(across, up);
    const average = (xx + yy) / 2, gap = Math.hypot((xx - yy) / 2, xy);
    return {
      row: Math.floor(cell / PARTS), sense: cell % PARTS, group: groups.get(cell),
      x: centres[n][0], y: centres[n][1],
      rx: DATA.deviations * Math.sqrt(average + gap), ry: DATA.deviations * Math.sqrt(Math.max(0, average - gap)),
      degrees: (Math.atan2(2 * xy, xx - yy) * 90) / Math.PI,
    };
  });
}

function toPixels(ellipses) {
  const [[left, right], [top, bottom]] = ["x", "y"].map((axis) => [
    Math.min(...ellipses.map((each) => each[axis] - each.rx)),
    Math.max(...ellipses.map((each) => each[axis] + each.rx))]);
  const scale = Math.min((WIDTH - 2 * MARGIN) / (right - left || 1), (HEIGHT - 2 * MARGIN) / (bottom - top || 1));
  return ellipses.map((each) => ({
    ...each, rx: scale * each.rx, ry: scale * each.ry,
    x: WIDTH / 2 + scale * (each.x - (left + right) / 2),
    y: HEIGHT / 2 + scale * (each.y - (top + bottom) / 2),
  }));
}

function shape(tag, attributes, ...children) {
  const picture = byId("ellipses"), made = document.createElementNS(picture.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return picture.appendChild(made);
}

// The nearest place on a spiral around (x, y) where a box of half-size (w, h) covers no other.
function freePlace({ x, y }, w, h, taken) {
  const places = range(400).map((turn) => {
    const radius = 6 * Math.sqrt(turn + 2.5), angle = 2.4 * turn - Math.PI / 2;
    return { x: x + 1.5 * radius * Math.cos(angle), y: y + radius * Math.sin(angle), w, h };
  });
  const isInside = (box) => box.x > w && box.x < WIDTH - w && box.y > h && box.y < HEIGHT - h;
  const isApart = (a, b) => Math.abs(a.x - b.x) > a.w + b.w || Math.abs(a.y - b.y) > a.h + b.h;
  return places.find((box) => isInside(box) && taken.every((other) => isApart(box, other))) ?? places[0];
}

function draw(ellipses, asked) {
  byId("ellipses").replaceChildren();
  for (const { row, group, x, y, rx, ry, degrees } of ellipses) {
    const [fill, line, width] = row === asked ? [0.22, 0.9, 2] : [0.045, 0.2, 1];
    shape("ellipse", {
      cx: x, cy: y, rx, ry, transform: `rotate(${degrees} ${x} ${y})`, fill: colourOf(group),
      stroke: colourOf(group), "fill-opacity": fill, "stroke-opacity": line, "stroke-width": width,
    });
  }
  const taken = ellipses.map(({ x, y }) => ({ x, y, w: 3, h: 3 }));
  for (const each of ellipses) {
    const { row, sense, group, x, y } = each, isAsked = row === asked, size = isAsked ? 16 : 12.5;
    shape("circle", { cx: x, cy: y, r: isAsked ? 4 : 2.5, fill: colourOf(group) });
    const label = shape("text", {
      "font-size": size, "font-weight": isAsked ? 700 : 400, "text-anchor": "middle",
      "dominant-baseline": "central", fill: isAsked ? colourOf(group) : "currentColor",
    }, isAsked ? `${NAMES[row]}:${sense}` : NAMES[row]);
    label.onclick = () => choose(row);
    const box = freePlace(each, label.getComputedTextLength() / 2 + 2, size / 2 + 0.5, taken);
    label.setAttribute("x", box.x), label.setAttribute("y", box.y);
    taken.push(box);
    const clamp = (value, middle, half) => Math.min(middle + half, Math.max(middle - half, value));
    const x2 = clamp(x, box.x, box.w), y2 = clamp(y, box.y, box.h);
    if (Math.hypot(x2 - x, y2 - y) > 9) shape("line", { x1: x, y1: y, x2, y2, stroke: "#667085", "stroke-width": 0.5 });
  }
}

function show(row) {
  const senses = cellsOf(row).filter((cell) => !isNaN(WEIGHTS[cell])).sort((a, b) => WEIGHTS[b] - WEIGHTS[a]);
  const groups = new Map(senses.map((cell, group) => [cell, group]));
  const cards = senses.map((cell, group) => {
    const neighbours = neighboursOf(cell, row);
    for (const each of neighbours) groups.set(each.cell, groups.get(each.cell) ?? group);
    const title = element("span", {}, swatch(colourOf(group)), element("bdi", {}, NAMES[row]), `:${cell % PARTS}`);
    const weight = element("span", { className: "note" }, senses.length > 1 ? `weight ${WEIGHTS[cell].toFixed(2)}` : "one sense");
    return element("div", { className: "card" }, element("h3", {}, title, weight), ranking(neighbours, choose));
  });
  byId("senses").replaceChildren(...cards);
  draw(toPixels(ellipsesOf(groups)), row);
}

const choose = searchBox(show, DATA.omitted ? "This page leaves out the rarest words." : "Words seen under min_count times are left out.");
for (const button of byId("ambiguous").querySelectorAll("button")) {
  const row = NAMES.indexOf(button.value);
  button.disabled = row < 0;
  button.onclick = () => (choose(row), byId("explorer").scrollIntoView({ block: "nearest" }));
}
choose(DATA.first);
