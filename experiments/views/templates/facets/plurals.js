// English singulars and plurals, so that a search for either finds both.

// As [singular, plural]. Only some words in f change it: "cafe" and "caves" are unrelated.
const ENDINGS = [
  ["", "s"], ["s", "ses"], ["x", "xes"], ["z", "zes"], ["z", "zzes"], ["ch", "ches"], ["sh", "shes"], ["o", "oes"], ["y", "ies"],
  ["lf", "lves"], ["arf", "arves"], ["eaf", "eaves"], ["oaf", "oaves"], ["hoof", "hooves"], ["thief", "thieves"], ["ife", "ives"],
  ["man", "men"], ["child", "children"], ["person", "people"], ["foot", "feet"], ["tooth", "teeth"], ["goose", "geese"], ["mouse", "mice"],
  ["ysis", "yses"], ["esis", "eses"], ["osis", "oses"], ["crisis", "crises"], ["eau", "eaux"],
  ["index", "indices"], ["vertex", "vertices"], ["matrix", "matrices"], ["appendix", "appendices"],
  ["cactus", "cacti"], ["fungus", "fungi"], ["nucleus", "nuclei"], ["radius", "radii"], ["stimulus", "stimuli"],
  ["bacterium", "bacteria"], ["criterion", "criteria"], ["phenomenon", "phenomena"], ["larva", "larvae"], ["formula", "formulae"],
];

// "gas" is not the plural of "ga", nor "princess" of "princes", but "TVs" is that of "TV".
function canInflect(singular, plural) {
  const isLongEnough = singular.length > 2 || /^[^aeiou]{2}$/.test(singular);
  return isLongEnough && !plural.endsWith("ss");
}

// The word itself, and all that may be its singular or its plural.
function numberForms(word) {
  const swapped = (from, to) => word.slice(0, word.length - from.length) + to;
  const plurals = ENDINGS.filter(([singular]) => word.endsWith(singular))
    .map(([singular, plural]) => swapped(singular, plural)).filter((form) => canInflect(word, form));
  const singulars = ENDINGS.filter(([, plural]) => word.endsWith(plural))
    .map(([singular, plural]) => swapped(plural, singular)).filter((form) => canInflect(form, word));
  return [...new Set([word, ...singulars, ...plurals])];
}
