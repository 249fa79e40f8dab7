// Draws a word's senses and their neighbours as Gaussians in a plane. `showEllipses` is the entry point.
// The layout repeats mixtures/ellipses.py, and a test checks that the two agree. The picture is drawn at the
// page's own scale, so that its labels keep their size on a phone.

const PICTURE = byId("ellipses");
const MARGIN = 20;
const WIDTH_PER_NEIGHBOUR = 26; // In pixels. A narrow picture shows fewer neighbours.
const POWER_ITERATIONS = 300;
const SMACOF_ROUNDS = 100;

const colourOfRank = (rank) => DATA.palette[rank % DATA.palette.length];

function showEllipses(row) {
  const width = Math.max(200, PICTURE.clientWidth);
  const frame = { width, height: Math.min(520, Math.round(1.1 * width)) };
  const ellipses = fitToFrame(layOutEllipses(sensesAndNeighbours(row, width)), frame);
  PICTURE.setAttribute("height", frame.height);
  PICTURE.replaceChildren();
  for (const ellipse of ellipses) drawEllipse(ellipse, ellipse.row === row);
  const occupiedBoxes = ellipses.map(({ x, y }) => ({ x, y, halfWidth: 3, halfHeight: 3 }));
  for (const ellipse of ellipses) {
    occupiedBoxes.push(drawLabel(ellipse, ellipse.row === row, occupiedBoxes, frame));
  }
}

// Returns the Gaussians to draw, each as {row, entry, sense, rank}. A neighbour has the rank of the first
// of the word's senses that it is near.
function sensesAndNeighbours(row, width) {
  const senses = sensesOf(row);
  const roomFor = Math.max(3, Math.floor(width / WIDTH_PER_NEIGHBOUR / senses.length));
  const gaussians = senses.map(({ entry, sense }, rank) => ({ row, entry, sense, rank }));
  for (const [rank, { entry }] of senses.entries()) {
    for (const neighbour of neighboursOf(row, entry, Math.min(roomFor, DATA.neighbours))) {
      const isNew = gaussians.every((gaussian) => gaussian.entry !== neighbour.entry);
      if (isNew) gaussians.push({ ...neighbour, rank });
    }
  }
  return gaussians;
}

// The layout

// Gives each Gaussian a centre (x, y), the radii `rx` ≥ `ry`, and a rotation in `degrees`.
function layOutEllipses(gaussians) {
  const means = gaussians.map(({ entry }) => [...MEANS[entry]]);
  const centroid = times(means.map(() => 1 / means.length), means);
  const points = means.map((mean) => minus(mean, centroid));
  const xAxis = principalAxis(points);
  const yAxis = principalAxis(points.map((point) => minus(point, scaled(xAxis, dot(point, xAxis)))));
  const centres = smacof(points, points.map((point) => [dot(point, xAxis), dot(point, yAxis)]));

  return gaussians.map((gaussian, index) => {
    const variances = variancesOf(gaussian.entry);
    const covariance = (a, b) => sum(variances.map((variance, d) => variance * a[d] * b[d]));
    const xx = covariance(xAxis, xAxis);
    const yy = covariance(yAxis, yAxis);
    const xy = covariance(xAxis, yAxis);
    // The eigenvalues of the 2 × 2 covariance are middle ± halfGap.
    const middle = (xx + yy) / 2;
    const halfGap = Math.hypot((xx - yy) / 2, xy);
    const [x, y] = centres[index];
    const rx = DATA.deviations * Math.sqrt(middle + halfGap);
    const ry = DATA.deviations * Math.sqrt(Math.max(0, middle - halfGap));
    const degrees = (Math.atan2(2 * xy, xx - yy) / 2) * (180 / Math.PI);
    return { ...gaussian, x, y, rx, ry, degrees };
  });
}

// Finds the direction in which centred points vary most, by power iteration. It is zero if they coincide.
function principalAxis(points) {
  let axis = range(DIM).map((d) => Math.sin(d + 1)); // An arbitrary start, which is the same every time.
  for (let iteration = 0; iteration < POWER_ITERATIONS; iteration++) {
    const product = times(points.map((point) => dot(point, axis)), points);
    const length = norm(product);
    axis = scaled(product, length > 1e-12 ? 1 / length : 0);
  }
  return axis;
}

// Moves the plane's points `layout` so that their distances approach those of `points`, by metric scaling.
function smacof(points, layout) {
  const distances = points.map((a) => points.map((b) => norm(minus(a, b))));
  for (let round = 0; round < SMACOF_ROUNDS; round++) {
    layout = layout.map((centre, index) => {
      const directions = layout.map((other) => unit(minus(centre, other)));
      return scaled(times(distances[index], directions), 1 / points.length);
    });
  }
  return layout;
}

// Scales and moves the ellipses so that they fill the frame, in pixels.
function fitToFrame(ellipses, { width, height }) {
  // An ellipse may be turned any way, so its longer radius counts on both axes.
  const left = Math.min(...ellipses.map(({ x, rx }) => x - rx));
  const right = Math.max(...ellipses.map(({ x, rx }) => x + rx));
  const top = Math.min(...ellipses.map(({ y, rx }) => y - rx));
  const bottom = Math.max(...ellipses.map(({ y, rx }) => y + rx));
  const xScale = (width - 2 * MARGIN) / (right - left || 1);
  const yScale = (height - 2 * MARGIN) / (bottom - top || 1);
  const scale = Math.min(xScale, yScale);
  return ellipses.map((ellipse) => ({
    ...ellipse,
    x: width / 2 + scale * (ellipse.x - (left + right) / 2),
    y: height / 2 + scale * (ellipse.y - (top + bottom) / 2),
    rx: scale * ellipse.rx,
    ry: scale * ellipse.ry,
  }));
}

// Drawing

const SPIRAL_STEPS = 600;
const GOLDEN_ANGLE = 2.4; // In radians. Steps of this angle spread points evenly over a disc.
const LONGEST_GAP_WITHOUT_LINE = 9; // In pixels, from a dot to its label.

function addShape(tagName, attributes, ...children) {
  const shape = document.createElementNS(PICTURE.namespaceURI, tagName);
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  shape.append(...children);
  PICTURE.append(shape);
  return shape;
}

function drawEllipse({ rank, x, y, rx, ry, degrees }, isChosenWord) {
  addShape("ellipse", {
    cx: x, cy: y, rx, ry,
    transform: `rotate(${degrees} ${x} ${y})`,
    fill: colourOfRank(rank),
    stroke: colourOfRank(rank),
    "fill-opacity": isChosenWord ? 0.22 : 0.045,
    "stroke-opacity": isChosenWord ? 0.9 : 0.2,
    "stroke-width": isChosenWord ? 2 : 1,
  });
}

// Draws a dot at the ellipse's centre and a label in a free place near it, and returns the label's box.
function drawLabel({ row, sense, rank, x, y }, isChosenWord, occupiedBoxes, frame) {
  const fontSize = isChosenWord ? 16 : 13;
  addShape("circle", { cx: x, cy: y, r: isChosenWord ? 4 : 2.5, fill: colourOfRank(rank) });
  const style = {
    "font-size": fontSize,
    "font-weight": isChosenWord ? 700 : 400,
    "text-anchor": "middle",
    "dominant-baseline": "central",
    fill: isChosenWord ? colourOfRank(rank) : "currentColor",
  };
  const label = addShape("text", style, isChosenWord ? senseLabel(row, sense) : NAMES[row]);
  label.onclick = () => {
    goToView(changesForSense(row, sense));
    focusAndShow(chosenElement());
  };

  const halfWidth = label.getComputedTextLength() / 2 + 2;
  const halfHeight = fontSize / 2 + 1;
  const box = nearestFreeBox({ x, y, halfWidth, halfHeight }, occupiedBoxes, frame);
  label.setAttribute("x", box.x);
  label.setAttribute("y", box.y);
  const edgeX = clamp(x, box.x - halfWidth, box.x + halfWidth);
  const edgeY = clamp(y, box.y - halfHeight, box.y + halfHeight);
  if (Math.hypot(edgeX - x, edgeY - y) > LONGEST_GAP_WITHOUT_LINE) {
    addShape("line", { x1: x, y1: y, x2: edgeX, y2: edgeY, stroke: "#667085", "stroke-width": 0.5 });
  }
  return box;
}

// Moves a box outwards along a spiral, until it is inside the frame and overlaps no occupied box.
function nearestFreeBox({ x, y, halfWidth, halfHeight }, occupiedBoxes, frame) {
  const candidates = range(SPIRAL_STEPS).map((step) => {
    const radius = 6 * Math.sqrt(step + 2.5);
    const angle = GOLDEN_ANGLE * step - Math.PI / 2;
    return { x: x + 1.5 * radius * Math.cos(angle), y: y + radius * Math.sin(angle), halfWidth, halfHeight };
  });

  function isFree(box) {
    const fitsAcross = box.x > halfWidth && box.x < frame.width - halfWidth;
    const fitsDown = box.y > halfHeight && box.y < frame.height - halfHeight;
    const overlaps = (other) =>
      Math.abs(box.x - other.x) <= halfWidth + other.halfWidth &&
      Math.abs(box.y - other.y) <= halfHeight + other.halfHeight;
    return fitsAcross && fitsDown && !occupiedBoxes.some(overlaps);
  }

  return candidates.find(isFree) ?? candidates[0];
}
