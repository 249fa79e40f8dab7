// What colours the maps: a label's classes, one class alone, or similarity to the chosen entity.

const classesOf = ({ classes, of }, row) => of[row].map((index) => classes[index]).join(", ");
const classColour = (index) => DATA.colours[index] ?? "#1d2433";

const RAMP = range(64).map((step) => {
  const place = (step / 64) * (DATA.ramp.length - 1), stop = Math.floor(place);
  const channel = (colour, at) => parseInt(colour.slice(at, at + 2), 16);
  const mix = (at) => channel(DATA.ramp[stop], at) * (stop + 1 - place) + channel(DATA.ramp[stop + 1], at) * (place - stop);
  return `rgb(${[1, 3, 5].map(mix).map(Math.round)})`;
});

// A colouring has the rows that can be picked, in the order to paint them, and each one's colour.
// `alone` is the index of the only class to show, or -1.
function byLabel({ of }, alone) {
  if (alone >= 0) return { rows: ROWS.filter((row) => of[row].includes(alone)), colourOf: () => classColour(alone) };
  // An entity in several classes takes the rarest one's colour, which says the most.
  const colourOf = (row) => DATA.colours[of[row].findLast((index) => index < DATA.colours.length)];
  const rows = [...ROWS.filter((row) => !colourOf(row)), ...ROWS.filter(colourOf)];
  return { rows, colourOf: (row) => colourOf(row) ?? DATA.grey };
}

// The colours run from the median entity to the nearest, so that they suit any model.
function bySimilarity(scores) {
  const rows = [...ROWS].sort((a, b) => scores[a] - scores[b]);
  const low = scores[rows[(rows.length - 1) >> 1]], high = scores[rows.at(-2) ?? rows[0]];
  const share = (row) => Math.min(1, Math.max(0, (scores[row] - low) / (high - low || 1)));
  return { rows, colourOf: (row) => RAMP[Math.round(share(row) * (RAMP.length - 1))], ends: [low, high] };
}

function showLegend(colour) {
  const attribute = DATA.attributes[colour];
  const button = (name, index) => element("button",
    { className: "chip", onclick: () => amend({ only: currentView().only === name ? "" : name }) },
    swatch(DATA.colours[index] ?? DATA.grey), isolated(name), note(attribute.sizes[index].toLocaleString("en")));
  byId("legend").replaceChildren(...(attribute?.classes.map(button) ?? []));
  byId("about-legend").textContent = !attribute ? "The darker a dot, the higher its cosine with the ringed entity."
    : "Each class has its number of entities. Press one to see it alone. An entity in several classes has the rarest one's colour."
      + (attribute.omitted ? ` The ${attribute.omitted} smallest classes are not listed.` : "");
}

function pressClass(alone) {
  [...byId("legend").children].forEach((button, index) => (button.ariaPressed = index === alone));
}
