// Keeps all that the page shows in its address, so that Back, a reload and a copied link all work.
//
// A "view" is the address's keys and values, as in #name=Paris&at=maps, where `at` is the section that the
// reader is in. Controls only change the view, and the page is then drawn from it. Each page defines:
//   showView(view)    draws the view
//   chosenElement()   returns the element that shows the view's name
// It then calls `startPage`.

const SECTIONS = [...document.querySelectorAll("header, section")];
const SCROLL_PAUSE_MS = 200;

function startPage() {
  for (const link of document.querySelectorAll("header a[href]")) {
    linkToView(link, { at: link.hash.slice(1) });
  }
  history.scrollRestoration = "manual";
  let scrollTimer;
  addEventListener("scroll", () => {
    clearTimeout(scrollTimer);
    scrollTimer = setTimeout(updateCurrentSection, SCROLL_PAUSE_MS);
  });
  // A phone's address bar changes the height as the page scrolls, which needs no redrawing.
  let width = innerWidth;
  addEventListener("resize", () => {
    if (width !== innerWidth) redrawPage();
    width = innerWidth;
  });
  addEventListener("beforeunload", rememberScroll); // A reload may come before the pause has ended.
  addEventListener("popstate", openAddress);
  openAddress();
}

function openAddress() {
  const savedScroll = history.state;
  LAST_INPUTS.delete(showName);
  redrawPage();
  if (savedScroll?.height) {
    restoreScroll(savedScroll);
  } else {
    // A new link has no saved position, so it opens on its section, or on the name that it chose.
    const view = currentView();
    const section = view.at ?? (view.name || view.find ? "explorer" : "");
    scrollToSection(section);
    if (section === "explorer") scrollToAnswer();
  }
  rememberScroll();
}

// Reading and changing the view

function currentView() {
  const hash = location.hash.slice(1);
  if (sectionById(hash)) return { at: hash }; // A plain anchor, as in #maps.
  return Object.fromEntries(new URLSearchParams(hash));
}

// Returns the address of the current view with `changes`, in which an empty value removes its key.
function addressWith(changes) {
  const pairs = Object.entries({ ...currentView(), ...changes });
  return `#${new URLSearchParams(pairs.filter(([key, value]) => key && value !== ""))}`;
}

// Changes the view in a new step of the history, which Back undoes. Choosing a name does this.
function goToView(changes, isNewStep = true) {
  updateCurrentSection();
  const address = addressWith(changes);
  if (address !== (location.hash || "#")) {
    if (isNewStep) history.pushState(history.state, "", address);
    else history.replaceState(history.state, "", address);
  }
  // Choosing the name that is already shown must still clear the search box's message.
  if ("name" in changes || "find" in changes) LAST_INPUTS.delete(showName);
  redrawPage();
  rememberScroll();
}

// Changes the view within the current step of the history. Controls such as menus do this.
const amendView = (changes) => goToView(changes, false);

function redrawPage() {
  showView(currentView());
  updateLinks();
}

const LAST_INPUTS = new Map();

// Calls `draw` only if its `inputs` have changed, so that what stays the same keeps the focus.
function drawIfChanged(draw, ...inputs) {
  const key = JSON.stringify(inputs);
  if (LAST_INPUTS.get(draw) !== key) draw(...inputs);
  LAST_INPUTS.set(draw, key);
}

// Links

const CHANGES_OF_LINK = new WeakMap();

// Makes `link` lead to the view with `changes`, in this tab or a new one, and returns it.
function linkToView(link, changes) {
  CHANGES_OF_LINK.set(link, changes);
  link.href = addressWith(changes);
  link.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    goToView(changes);
    if ("name" in changes) focusAndShow(chosenElement());
    else scrollToSection(changes.at);
  };
  return link;
}

function viewLink(changes, properties, ...children) {
  return linkToView(element("a", properties, ...children), changes);
}

function updateLinks() {
  for (const link of document.links) {
    if (CHANGES_OF_LINK.has(link)) link.href = addressWith(CHANGES_OF_LINK.get(link));
  }
}

// The scroll position
//
// Each step of the history saves where its section was in the window. The browser would save a distance
// from the top of the page, which is wrong once anything above has another height.

const sectionById = (id) => SECTIONS.find((section) => section.id === id);
const currentSection = () => sectionById(currentView().at) ?? SECTIONS[0];

function scrollToSection(id) {
  const section = sectionById(id);
  if (!section) return;
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
  section.scrollIntoView();
  rememberScroll();
}

function hasScrolled() {
  return !history.state || Math.abs(topOf(currentSection()) - history.state.top) >= 2;
}

function rememberScroll() {
  const { top, height } = currentSection().getBoundingClientRect();
  if (hasScrolled() || height !== history.state.height) history.replaceState({ top, height }, "");
}

function restoreScroll(saved) {
  const { top, height } = currentSection().getBoundingClientRect();
  // The section may not have its full height yet, so a position inside it is restored as a fraction.
  const goal = saved.top < 0 ? (saved.top * height) / saved.height : saved.top;
  scrollBy(0, top - goal);
}

// Puts the section that the reader has scrolled to into the address. A section that a link led to stays
// current until the reader scrolls, since the last sections cannot reach the top of the window.
function updateCurrentSection() {
  if (hasScrolled() && sectionInView() !== currentSection()) {
    history.replaceState(null, "", addressWith({ at: sectionInView().id }));
    updateLinks();
  }
  rememberScroll();
}

// Returns the first section that starts near the top of the window, or else the last above its middle.
function sectionInView() {
  const startsNearTop = (section) => topOf(section) > -20 && topOf(section) < 0.25 * innerHeight;
  const startsAboveMiddle = (section) => topOf(section) < 0.4 * innerHeight;
  return SECTIONS.find(startsNearTop) ?? SECTIONS.findLast(startsAboveMiddle) ?? SECTIONS[0];
}
