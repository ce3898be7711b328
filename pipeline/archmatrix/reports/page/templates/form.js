// The form. Its choices live in the URL, so that they can be shared.
const FIELDS = ["gpu", "driver", "python", "platform", "package", "source", "search", "failing", "filter"];
const EXAMPLES = ["GTX 1080", "V100", "T4", "RTX 4090", "H100", "RTX 5090", "MI300X", "V100, H100"];
const OWN_PLATFORM = /Windows/.test(navigator.userAgent) ? "win-64" : "linux-64";
const MOST_CHOICES = 8;
let refusedFromUrl = [];

// ---- The query

const choiceButton = (name, text) => button(name, () => { byId("gpu").value = text; update(); byId("driver").focus(); });

function showHints(names, problems, platforms) {
  const unclear = names.find((each) => each.problem);
  const gpus = distinctBy(names.flatMap((each) => each.cards ?? []).map((card) => card.gpu), label);
  const known = gpus.map(({ name, arch }) => (name === arch ? `Architecture ${arch}.` : `${name} has architecture ${arch}.`));
  const onWindows = !byId("platform").value && platforms.includes("win-64") ? ["This browser is on Windows. For WSL or a server, choose linux-64."] : [];
  byId("hint").textContent = (problems.length ? problems : [...known, ...onWindows]).join(" ") || "Try:";
  byId("hint").className = problems.length ? "problem" : "";
  const instead = (gpu) => names.map((each) => (each === unclear ? each.text.replace(/^[^@]*/, label(gpu)) : each.text.trim())).join(", ");
  byId("options").replaceChildren(...(names.length
    ? (unclear?.choices ?? []).slice(0, MOST_CHOICES).map((gpu) => choiceButton(label(gpu), instead(gpu)))
    : EXAMPLES.map((name) => choiceButton(name, name))));
}

// It has no cards unless all of the form was understood.
function chosenQuery() {
  const [typed, typedDriver, platform] = ["gpu", "driver", "platform"].map((id) => byId(id).value.trim());
  const driver = parseDriver(typedDriver);
  const names = typed ? readCards(typed, driver, platform || OWN_PLATFORM) : [];
  const problems = [...refusedFromUrl, typedDriver && !driver && notADriver(typedDriver), names.find((each) => each.problem)?.problem].filter(Boolean);
  const named = problems.length ? [] : names.flatMap((each) => each.cards);
  const showsDriver = distinct(named.map((card) => card.driver?.version)).length > 1;
  const impliedBy = (gpu) => (gpu.arm ? "linux-aarch64" : OWN_PLATFORM);
  const cards = distinctBy(named.map((card) => ({ ...card, showsDriver, platform: platform || impliedBy(card.gpu) })), cardKey);
  showHints(names, problems, cards.map((card) => card.platform));
  byId("platform").options[0].textContent = `auto: ${distinct(cards.map((card) => impliedBy(card.gpu))).join(", ") || OWN_PLATFORM}`;
  return { cards, driver, platform: cards[0]?.platform ?? (platform || OWN_PLATFORM), python: byId("python").value, source: byId("source").value };
}

function show() {
  const [query, entry] = [chosenQuery(), packageNamed(byId("package").value)];
  showAnswer(query, entry);
  showEveryPackage(query);
  showMatrix(query, entry);
}

// ---- The URL

const valueOf = (id) => (byId(id).type === "checkbox" ? (byId(id).checked ? "1" : "") : byId(id).value);
const firstValue = (id) => byId(id).options?.[0]?.value ?? "";
// A text field would drop the breaks, and so run two GPUs together.
const onOneLine = (text) => text.trim().replace(/\s*[\r\n]+\s*/g, "; ");

// Another package is a step that Back undoes. Typing is not.
function update({ isAStep = false } = {}) {
  refusedFromUrl = [];
  const chosen = FIELDS.filter((id) => valueOf(id) !== firstValue(id)).map((id) => [id, valueOf(id)]);
  history[isAStep ? "pushState" : "replaceState"](null, "", `#${new URLSearchParams(chosen)}`);
  show();
}

function goToPackage(name) {
  byId("package").value = name;
  byId("filter").value = "";
  update({ isAStep: true });
  byId("package").focus({ preventScroll: true });
  byId("choice").scrollIntoView();
}

function asChoice(id, typed) {
  const text = typed.toLowerCase().trim() || firstValue(id);
  if (id === "package") return packageNamed(text.replace(/[_.]/g, "-"))?.name ?? text;
  return id === "python" ? text.replace(/^(?:python|py|cp)? ?(\d)\.?(\d+)(?:\.\d+)?/, "$1.$2") : text;
}

function restore() {
  const saved = new URLSearchParams(location.hash.slice(1) || location.search);
  refusedFromUrl = [];
  for (const id of FIELDS) {
    const [field, value] = [byId(id), saved.get(id) ?? firstValue(id)];
    if (field.type === "checkbox") field.checked = Boolean(value);
    else field.value = field.options ? asChoice(id, value) : onOneLine(value);
    if (field.options?.length && field.selectedIndex < 0) {
      refusedFromUrl.push(`The link asks for the ${id} “${value}”, of which no build is known here. Choose another.`);
    }
  }
  show();
}

function pasteOnOneLine(event) {
  event.preventDefault();
  const field = event.target;
  field.setRangeText(onOneLine(event.clipboardData.getData("text")), field.selectionStart, field.selectionEnd, "end");
  edited(event);
}

// A choice that a link asked for in vain is blank until something is changed.
function edited({ target }) {
  for (const id of FIELDS) if (byId(id).selectedIndex < 0) byId(id).selectedIndex = 0;
  update({ isAStep: target.id === "package" });
}

const fill = (id, values) => byId(id).append(...values.map((value) => make("option", { value }, value || "any")));
fill("python", data.pythons);
fill("platform", ["", ...Object.keys(data.platforms)]);
fill("source", ["", ...data.sources]);
byId("package").append(...data.packages.map(({ name, title }) => make("option", { value: name }, title)));
byId("cards").append(...search.cards.map((card) => make("option", { value: label(card) })));
for (const id of FIELDS) byId(id).addEventListener("input", edited);
for (const id of ["gpu", "driver"]) byId(id).addEventListener("paste", pasteOnOneLine);
for (const [id, field] of [["to-every", "search"], ["to-matrix", "filter"]]) {
  byId(id).onclick = () => { byId(field).focus({ preventScroll: true }); byId(field).closest("section").scrollIntoView(); };
}
byId("choice").addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", restore);
restore();
