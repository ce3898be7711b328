// The form, the answer, and the list of every package.
const FIELDS = ["gpu", "driver", "python", "platform", "package", "source", "filter"];
const EXAMPLES = ["GTX 1080", "V100", "T4", "RTX 4090", "H100", "RTX 5090", "MI300X", "V100, H100"];
const ANSWERS = { native: "✓ native", jit: "✓ JIT", "old-driver": "! old driver", unknown: "? unknown", no: "✗ no" };
const COPIED_FOR_MILLISECONDS = 2000;
const opened = new Set();
let refusedFromUrl = [];

// ---- The wish

function choiceButton(name, text) {
  return make("button", { type: "button", onclick: () => { byId("gpu").value = text; update(); byId("driver").focus(); } }, name);
}

// Empty unless every GPU is understood.
function chosenCards() {
  const [typed, typedDriver] = [byId("gpu").value.trim(), byId("driver").value.trim()];
  const driver = parseDriver(typedDriver);
  const found = typed ? findGpus(typed, driver) : [];
  const unclear = found.find((each) => !each.gpu);
  const instead = (card) => found.map((each) => (each === unclear ? each.text.replace(/^[^@]*/, label(card)) : each.text.trim())).join(", ");
  const known = found.map(({ gpu }) => gpu && (gpu.name === gpu.arch ? `Architecture ${gpu.arch}.` : `${gpu.name} has architecture ${gpu.arch}.`));
  byId("hint").textContent = [
    ...refusedFromUrl,
    typedDriver && !driver ? "The driver is ignored: give it as nvidia-smi shows it, such as 570.124.06." : "",

    unclear?.problem ?? (known.join(" ") || "Try:"),
  ].filter(Boolean).join(" ");
  byId("options").replaceChildren(...(found.length
    ? (unclear?.choices ?? []).slice(0, 8).map((card) => choiceButton(label(card), instead(card)))
    : EXAMPLES.map((name) => choiceButton(name, name))));
  const alike = (a, b) => label(a.gpu) === label(b.gpu) && a.driver?.version === b.driver?.version;
  return unclear ? [] : found.filter((card, at) => found.findIndex((other) => alike(card, other)) === at);
}

function chosenWish() {
  const cards = chosenCards();
  const implied = cards.some((card) => card.gpu.arm) ? "linux-aarch64" : "linux-64";
  byId("platform").options[0].textContent = `auto: ${implied}`;
  return {
    cards,
    pack: data.packages.find((pack) => pack.name === byId("package").value),
    platform: byId("platform").value || implied,
    platformOf: (card) => byId("platform").value || (card.gpu.arm ? "linux-aarch64" : "linux-64"),
    python: byId("python").value,
    source: byId("source").value,
  };
}

// ---- The answer

function commandBox(candidate) {
  const code = make("code", {}, commandOf(candidate));
  const button = make("button", { type: "button", "aria-live": "polite" }, "Copy");
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code);
      button.textContent = "Selected: copy it now";
    }
    setTimeout(() => { button.textContent = "Copy"; }, COPIED_FOR_MILLISECONDS);
  };
  return make("div", { class: "command" }, code, button);
}

function badge({ answer, runs }) {
  const isBlocked = !runs && ["native", "jit"].includes(answer);
  return make("b", { class: `mark ${isBlocked ? "no" : answer}` }, isBlocked ? "✗ fails" : ANSWERS[answer]);
}

const evidence = ({ option }) => option.evidence !== "scanned" && make("b", { class: "mark evidence" }, option.evidence);
const facts = ({ option }) => [option.toolkit, option.source, option.pythons && `Python ${option.pythons}`].filter(Boolean).join(" · ");
const sentence = (text) => text.replace(/^(it|its|the|this|only|a|at|on|no|not|most|with|forcing)\b/, (word) => word[0].toUpperCase() + word.slice(1)) + ".";

function explanation(candidate) {
  const cards = candidate.verdicts.map((each) => each.card);
  const served = candidate.verdicts.filter((each) => each.via).map(({ via, card }) => (cards.length > 1 ? `${via} on ${cardName(card, cards)}` : via));
  return [
    candidate.isUsable && commandBox(candidate),
    candidate.isUsable && served.length > 0 && make("p", { class: "through" }, `It runs through ${listed(served)}.`),
    make("ul", { class: "notes" }, findingsOf(candidate).map((note) => make("li", {}, sentence(note)))),
  ];
}

function topPanel(wish, candidates) {
  const found = bestOf(candidates);
  const remarks = (isOnOnePlatform(wish) ? closingRemarks(wish, candidates) : []).map((line) => make("p", { class: "soft remark" }, line));
  if (!found) {
    const [first, ...others] = waysOn(wish);
    return make("div", { class: "panel none" }, make("h2", { class: "remark" }, first), others.map((line) => make("p", { class: "remark" }, line)),
      eachAlone(wish).flatMap((own) => [make("h3", {}, `For ${own.verdicts[0].card.gpu.name}: ${own.option.title} `, evidence(own)), commandBox(own)]), remarks);
  }
  return make("div", { class: "panel best" },
    make("p", { class: "soft" }, `The best build for ${listed(wish.cards.map((card) => cardName(card, wish.cards)))} on ${wish.platform}`),
    make("h2", {}, found.option.release), make("div", {}, badge(found), " ", evidence(found), " ", facts(found)), explanation(found), remarks);
}

function buildList(title, candidates) {
  const list = make("div", {});
  const more = paged(title, list, candidates, 4, (candidate) => {
    const { option } = candidate;
    const ontoggle = ({ target }) => (target.open ? opened.add(option) : opened.delete(option));
    const summary = make("summary", {}, badge(candidate), make("b", {}, option.release), " ", evidence(candidate), " ", make("span", { class: "soft" }, facts(candidate)));
    return make("details", { open: opened.has(option), ontoggle }, summary, explanation(candidate));
  });
  return candidates.length ? [make("div", { class: "panel others" }, make("h3", {}, title), list, more)] : [];
}

function showAnswer(wish) {
  if (!wish.cards.length || !wish.pack) return byId("answer").replaceChildren();
  const candidates = judged(wish);
  const others = candidates.filter((each) => each !== bestOf(candidates) && each.option.evidence !== "declared");
  byId("answer").replaceChildren(topPanel(wish, candidates),
    ...buildList("These run too", others.filter((each) => each.isUsable)),
    ...buildList("These do not run", others.filter((each) => !each.isUsable)));
}

// ---- Every package on the chosen cards

function losses(candidate) {
  const without = distinct(candidate.verdicts.flatMap((each) => each.without));
  const findings = distinct(candidate.verdicts.flatMap((each) => each.findings)).map((at) => data.findings[at]);
  const shown = ["missing-kernels", "needs-jit", "runtime-compiler", "dependency", "companion"];
  // The first finding on missing kernels names the same families at greater length.
  const notes = findings.filter(([id, message]) => shown.includes(id) && !without.some((name) => message.includes(`${name} kernels have no code`)));
  return [...(without.length ? [`Its ${listed(without)} kernels.`] : []), ...notes.map(([, message]) => sentence(message))];
}

function packageRow(wish) {
  const candidates = judged(wish);
  const found = bestOf(candidates);
  const choose = () => { byId("package").value = wish.pack.name; update(); byId("choice").scrollIntoView(); };
  const name = make("th", { scope: "row" }, make("button", { type: "button", class: "link", onclick: choose }, wish.pack.title));
  if (!found) {
    const why = candidates.length ? sentence(candidates[0].option.obstacle || findingsOnCards(candidates[0])[0]) : "";
    return make("tr", {}, name, make("td", {}, why ? badge({ answer: "no" }) : "", why ? " none that is known" : "no build is known here"), make("td", { class: "soft" }, why));
  }
  const { release, toolkit } = found.option;
  return make("tr", {}, name,
    make("td", {}, badge(found), " ", make("b", {}, release.split(" ").at(-1)), " ", make("span", { class: "soft" }, toolkit), " ", evidence(found)),
    make("td", {}, losses(found).map((line) => make("div", {}, line))));
}

function showEveryPackage(wish) {
  byId("every").hidden = !wish.cards.length;
  if (!wish.cards.length) return;
  byId("every-title").textContent = `Every package on ${listed(wish.cards.map((card) => cardName(card, wish.cards)))}`;
  byId("every-rows").replaceChildren(...data.packages.map((pack) => packageRow({ ...wish, pack })));
}

// ---- The choice lives in the URL, so that it can be shared

const firstValue = (id) => byId(id).options?.[0]?.value ?? "";

function show() {
  const wish = chosenWish();
  showAnswer(wish);
  showEveryPackage(wish);
  showMatrix(wish);
}

function update() {
  refusedFromUrl = [];
  const chosen = FIELDS.filter((id) => byId(id).value !== firstValue(id)).map((id) => [id, byId(id).value]);
  history.replaceState(null, "", `#${new URLSearchParams(chosen)}`);
  show();
}

function asChoice(id, typed) {
  const text = typed.toLowerCase().trim();
  if (id === "package") return packageNamed(text)?.name ?? text;
  return id === "python" ? text.replace(/^(?:python|py|cp)? ?(\d)\.?(\d+)(?:\.\d+)?/, "$1.$2") : text;
}

function restore() {
  const saved = new URLSearchParams(location.hash.slice(1) || location.search);
  refusedFromUrl = [];
  for (const id of FIELDS) {
    const [field, value] = [byId(id), saved.get(id) ?? firstValue(id)];
    field.value = field.options ? asChoice(id, value) : value;
    if (field.options?.length && field.selectedIndex < 0) {
      field.selectedIndex = 0;
      refusedFromUrl.push(`The link asks for the ${id} “${value}”, of which no build is known here, so that is ignored.`);
    }
  }
  show();
}

const fill = (id, values) => byId(id).append(...values.map((value) => make("option", { value }, value || "any")));
fill("python", data.pythons);
fill("platform", ["", ...Object.keys(data.platforms)]);
fill("source", ["", ...data.sources]);
byId("package").append(...data.packages.map((pack) => make("option", { value: pack.name }, pack.title)));
byId("cards").append(...search.cards.map((card) => make("option", { value: label(card) })));
for (const id of FIELDS) byId(id).addEventListener("input", update);
byId("choice").addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", restore);
restore();
