// The choices. The cards, their drivers, the project and the platform are kept in the link.
const LONGEST_NAME = 80;
const MENUS = [["package", "project"], ["platform", "platform"], ["python", "python"]];
const state = { chips: [], project: "", platform: "", python: "", pasted: null, faults: {}, driverOfLink: "" };
let [offers, arrowedTo] = [[], -1];

// The offer that Enter takes, or -1. One that the text does not clearly mean has to be picked.
const activeOffer = () => (arrowedTo < 0 && isClear(offers) ? 0 : arrowedTo);

// Says why there can be no answer yet. Nothing that the reader gave may be dropped unseen.
function whyHeldBack() {
  const typed = byId("search").value.trim();
  if (Object.keys(state.faults).length > 0) return Object.values(state.faults).join(" ");
  if (state.pasted) return "Add the pasted cards that are yours, and then press Done.";
  return typed && `“${typed}” is not chosen yet. Pick a card from the list, or clear the box. A driver is picked beside its card.`;
}

// While something is held back the link stays as it is, so that a reload does not lose that.
function changed({ isAStep = false, keepsChips = false } = {}) {
  const cards = state.chips.map(({ card, driver }) => ["gpu", driver ? `${card.id}@${driver}` : card.id]);
  const link = new URLSearchParams([...cards, ["package", state.project], ["platform", state.platform]]);
  if (!whyHeldBack()) history[isAStep ? "pushState" : "replaceState"]({ python: state.python }, "", `#${link}`);
  show({ keepsChips });
}

function addChip(card, driver = state.driverOfLink) {
  const isNvidias = card.arch.startsWith("sm_");
  if (state.chips.length === 0) byId("vendor").value = isNvidias ? "nvidia" : "amd";
  state.chips.push({ card, driver: isNvidias ? driver : "" });
}

function choose({ card, rest }) {
  addChip(card);
  byId("search").value = rest;
  arrowedTo = -1;
  changed();
  byId("search").focus();
}

function goToProject(name) {
  state.project = name;
  delete state.faults.project;
  changed({ isAStep: true });
  byId("package").focus({ preventScroll: true });
  byId("choice").scrollIntoView();
}

function driverMenu(chip, at) {
  const branches = data.platforms[platformOf(chip)].branches;
  const title = (branch, place) => (place === 0 ? `${branch} or newer` : `${branch} to ${branches[place - 1] - 1}`);
  const isOwn = chip.driver && !branches.includes(Number(chip.driver));
  const onchange = ({ target }) => { chip.driver = target.value; changed({ keepsChips: true }); }; // a new menu would forget what is being typed
  const menu = make("select", { "aria-label": `Driver of the ${chip.card.name}`, "data-key": `driver ${at}`, onchange },
    option("", "not sure"), isOwn && option(chip.driver, chip.driver),
    branches.map((branch, place) => option(branch, title(branch, place))));
  menu.value = chip.driver;
  return menu;
}

function showChips() {
  const remove = (at) => () => { state.chips.splice(at, 1); changed(); byId("search").focus(); };
  refill(byId("chips"), state.chips.map((chip, at) => make("li", {},
    make("b", {}, chip.card.name), Boolean(chip.card.platform) && soft("on Arm"),
    chip.card.arch.startsWith("sm_") && [soft("driver"), driverMenu(chip, at)],
    button("✕", remove(at), { "aria-label": `Remove the ${chip.card.name}`, "data-key": `remove ${at}` }))));
}

function showOffers() {
  const typed = byId("search").value.trim();
  offers = typed ? search(typed) : [];
  byId("offers").replaceChildren(...offers.map((offer, at) => make("li",
    { id: `offer-${at}`, role: "option", "aria-selected": String(at === activeOffer()), onclick: () => choose(offer) }, offer.card.name)));
  byId("offers").hidden = offers.length === 0;
  byId("search").setAttribute("aria-expanded", String(offers.length > 0));
  byId("search").setAttribute("aria-activedescendant", activeOffer() >= 0 ? `offer-${activeOffer()}` : "");
  const add = (card) => () => { addChip(card); state.pasted = state.pasted.filter((each) => each !== card); changed(); byId("hint").querySelector("button").focus(); };
  const done = () => { state.pasted = null; changed(); byId("search").focus(); };
  const examples = data.examples.map(cardWithId).map((card) => button(card.name, () => choose({ card, rest: "" }), { "data-key": card.id }));
  const pasted = state.pasted && [
    state.pasted.length > 0 ? "The pasted text names these cards:" : "No further known card stands in the pasted text. Pick each driver beside its card.",
    state.pasted.map((card) => button(`Add ${card.name}`, add(card), { "data-key": card.id })), button("Done", done, { "data-key": "done" })];
  const unknown = typed && offers.length === 0 && "No known card has such a name. Its compute capability, such as 8.6 or gfx90a, will do too.";
  refill(byId("hint"), pasted || unknown || (!typed && state.chips.length === 0 && ["For example:", examples]));
}

function show({ keepsChips = false } = {}) {
  const entry = data.projects.find(({ name }) => name === state.project);
  const waiting = entry && !projects.has(entry.name) ? whileLoading(entry.script) : null;
  for (const [id, key] of MENUS) byId(id).value = state.faults[key] ? "unknown" : state[key];
  if (!keepsChips) showChips();
  showOffers();
  showAnswer(projects.get(state.project), waiting);
  showMatrix(projects.get(state.project));
  showOverview();
}

// An older link has cards as they were typed. What names no one card exactly goes to the box.
function restoreCards(text, sharedDriver) {
  if (text.includes("\n") || text.split(/[,;]/).some((part) => part.length > LONGEST_NAME)) {
    state.pasted = cardsStandingIn(text);
    return [];
  }
  return text.split(/[,;]/).map((part) => part.trim()).filter(Boolean).filter((part) => {
    const [name, driver = sharedDriver, ...more] = part.split("@").map((each) => each.trim());
    const found = cardWithId(name) ? [{ card: cardWithId(name), isExact: true }] : search(name);
    const isChosen = isClear(found) && !found[0].rest && /^(r?\d{3}(\.\d+){0,2})?$/i.test(driver) && more.length === 0;
    if (isChosen) addChip(found[0].card, driver.replace(/^r/i, ""));
    return !isChosen;
  }).map((part) => (sharedDriver && !part.includes("@") ? `${part} driver ${sharedDriver}` : part));
}

function restore() {
  const link = new URLSearchParams(location.hash.slice(1) || location.search);
  const asked = (key) => (link.get(key) ?? "").trim().toLowerCase();
  const name = asked("package").replace(/[_.]/g, "-");
  const ownPlatform = link.size === 0 && /Windows/.test(navigator.userAgent) ? "win-64" : "linux-64";
  const python = history.state?.python ?? asked("python").replace(/^(?:python|py|cp)? ?(\d)\.?(\d+)(?:\.\d+)?/, "$1.$2");
  const choices = {
    project: [name, data.projects.find((each) => [each.name, ...each.otherNames].includes(name))?.name, data.projects[0]?.name ?? ""],
    platform: [asked("platform"), Object.keys(data.platforms).find((each) => each === asked("platform")), ownPlatform],
    python: [python, data.pythons.find((each) => each === python), ""],
  };
  Object.assign(state, { chips: [], pasted: null, faults: {}, driverOfLink: asked("driver").match(/^r?(\d{3}(\.\d+){0,2})$/)?.[1] ?? "" });
  for (const [key, [wanted, known, usual]] of Object.entries(choices)) {
    state[key] = known ?? usual;
    if (wanted && !known) state.faults[key] = `The link asks for the ${key} “${wanted}”, which is not known here. Choose another.`;
  }
  byId("search").value = link.getAll("gpu").flatMap((text) => restoreCards(text, asked("driver"))).join(", ");
  show();
}

function onKey(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step && offers.length > 0) arrowedTo = Math.max(0, Math.min(activeOffer() + step, offers.length - 1));
  else if (event.key === "Escape") byId("search").value = "";
  else if (event.key === "Enter" && activeOffer() >= 0) choose(offers[activeOffer()]);
  else return;
  event.preventDefault();
  changed();
}

// A short paste is as good as typing. A longer one is only searched, and is not kept.
function onPaste(event) {
  const text = event.clipboardData.getData("text").trim();
  if (text.length <= LONGEST_NAME && !text.includes("\n")) return;
  event.preventDefault();
  state.pasted = distinct([...(state.pasted ?? []), ...cardsStandingIn(text)]);
  show();
}

const [ownProjects, vendorsLibraries] = [false, true].map((isVendors) => data.projects.filter((each) => each.isVendors === isVendors).map((each) => option(each.name, each.title)));
byId("package").append(...ownProjects, make("optgroup", { label: "The vendors' libraries" }, vendorsLibraries));
byId("platform").append(...Object.keys(data.platforms).map((name) => option(name, platformTitle(name))));
byId("python").append(...data.pythons.toReversed().map((version) => option(version, version)));
byId("source").append(...Object.keys(data.sources).map((name) => option(name, sourceTitle(name))));
for (const [id, key] of MENUS) {
  byId(id).onchange = ({ target }) => { state[key] = target.value; delete state.faults[key]; changed(); };
}
for (const id of ["vendor", "source", "running", "project-search", "lagging"]) byId(id).oninput = show;
byId("overview").ontoggle = showOverview;
byId("search").oninput = () => { arrowedTo = -1; changed(); };
byId("search").onkeydown = onKey;
byId("search").onpaste = onPaste;
byId("more").onclick = () => {
  const firstNew = rowsShown;
  rowsShown += ROWS_AT_A_TIME;
  show();
  byId("matrix").querySelectorAll(".build button")[firstNew].focus();
};
byId("choice").onsubmit = (event) => event.preventDefault();
addEventListener("hashchange", restore);
restore();
