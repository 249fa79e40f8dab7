// What colours the maps: a label's classes, one class alone, a number, or similarity to the chosen entity.

// A mark is a colour and a shape. The shapes are polygons, as [corners, turn], filled and then hollow.
const SHAPES = [[24, 0], [3, -0.25], [4, 0.125], [3, 0.25], [4, 0]];
const OUTLINE = "#5b6579"; // For a pale colour, which would not show on white.

function traceMark(pen, x, y, radius, { shape = 0 }) {
  const [corners, turn] = SHAPES[shape % SHAPES.length], reach = radius * (1 + 4 / corners ** 2);
  pen.beginPath();
  if (corners > 4) pen.arc(x, y, radius, 0, 7);
  for (let corner = 0; corners <= 4 && corner <= corners; corner++) {
    const angle = 2 * Math.PI * (turn + corner / corners);
    pen.lineTo(x + reach * Math.cos(angle), y + reach * Math.sin(angle));
  }
}

// A hollow mark is white inside, so that every mark hides what it covers.
function paintMark(pen, x, y, radius, mark) {
  const isHollow = mark.shape >= SHAPES.length;
  traceMark(pen, x, y, radius, mark);
  pen.fillStyle = isHollow ? "#fff" : mark.colour;
  pen.fill();
  if (!isHollow && !mark.isPale) return;
  const line = isHollow ? { strokeStyle: mark.colour, lineWidth: radius / 2 } : { strokeStyle: OUTLINE, lineWidth: radius / 4 };
  Object.assign(pen, line, { lineJoin: "round" }).stroke();
}

const TRACING_PEN = element("canvas").getContext("2d");

function isInMark(point, x, y, radius, mark) {
  traceMark(TRACING_PEN, x, y, radius, mark);
  return TRACING_PEN.isPointInPath(...point);
}

function swatch(mark) {
  const canvas = element("canvas", { className: "swatch", width: 32, height: 32 });
  paintMark(canvas.getContext("2d"), 16, 16, 9.5, mark);
  return canvas;
}

const RAMP = range(64).map((step) => {
  const place = (step / 64) * (DATA.ramp.length - 1), stop = Math.floor(place);
  const channel = (colour, at) => parseInt(colour.slice(at, at + 2), 16);
  const mix = (at) => channel(DATA.ramp[stop], at) * (stop + 1 - place) + channel(DATA.ramp[stop + 1], at) * (place - stop);
  return `rgb(${[1, 3, 5].map(mix).map(Math.round)})`;
});
const shade = (share) => ({ colour: RAMP[Math.round(Math.min(1, Math.max(0, share)) * (RAMP.length - 1))] });
const listedClasses = ({ of }, row) => of[row].filter((each) => typeof each === "number");

// A colouring has the rows that can be picked, in the order to paint them, and each one's mark.
// `alone` is the index of the only class to show, or -1.
function byLabel(attribute, alone) {
  if (attribute.scale) return byNumber(attribute.scale);
  if (alone >= 0) return { rows: ROWS.filter((row) => attribute.of[row].includes(alone)), mark: () => attribute.marks[alone] };
  // An entity in several classes takes the rarest one's mark, which says the most.
  const rarest = ROWS.map((row) => Math.max(-1, ...listedClasses(attribute, row)));
  const rows = [...ROWS.filter((row) => rarest[row] < 0), ...ROWS.filter((row) => rarest[row] >= 0)];
  return { rows, mark: (row) => (rarest[row] < 0 ? { colour: DATA.grey } : attribute.marks[rarest[row]]) };
}

// In a given facet of numbers, a vector's angle is its number's quantile.
function byNumber({ facet, ends }) {
  const quantile = ([x, y]) => Math.atan2(Math.abs(y), x) / Math.PI;
  const rows = ROWS.filter((row) => LENGTHS[cellOf(row, facet)]);
  return { rows, mark: (row) => shade(quantile(BLOCKS[cellOf(row, facet)])), ends: ends.map(String) };
}

// The colours run from the median entity to the nearest, so that they suit any model.
function bySimilarity(scored) {
  const rows = [...ROWS].sort((a, b) => scored[a] - scored[b]);
  const low = scored[rows[(rows.length - 1) >> 1]], high = scored[rows.at(-2) ?? rows[0]];
  return { rows, mark: (row) => shade((scored[row] - low) / (high - low || 1)), ends: [`score ${low.toFixed(2)}`, high.toFixed(2)] };
}

function showLegend(colour) {
  const attribute = DATA.attributes[colour], classes = attribute && !attribute.scale ? attribute.classes : [];
  const button = (name, index) => element("button",
    { className: "chip", onclick: () => amend({ only: currentView().only === name ? "" : name, at: "maps" }) },
    swatch(attribute.marks[index]), isolated(name), note(grouped(attribute.sizes[index])));
  const hasGrey = classes.length && ROWS.some((row) => !listedClasses(attribute, row).length);
  const grey = attribute?.omitted ? `no class, or one of the ${grouped(attribute.omitted)} smallest` : "no class";
  byId("legend").replaceChildren(...classes.map(button), hasGrey ? element("span", { className: "chip" }, swatch({ colour: DATA.grey }), grey) : "");
  byId("about-legend").textContent = !attribute ? "The darker a dot, the higher its score with the ringed entity."
    : attribute.scale ? `The darker a dot, the higher its ${attribute.name}, by rank.`
      : "Each class has its own mark, and its number of entities. Press one to see it alone. An entity in several classes has the rarest one's mark.";
}

function pressClass(alone) {
  byId("legend").querySelectorAll("button").forEach((button, index) => (button.ariaPressed = index === alone));
}
