// The form, the answer, and the list of every package.
const FIELDS = ["gpu", "driver", "python", "platform", "package", "source", "filter"];
const EXAMPLES = ["GTX 1080", "V100", "T4", "RTX 4090", "H100", "RTX 5090", "MI300X", "V100, H100"];
const ANSWERS = { native: "✓ native", jit: "✓ JIT", "old-driver": "! old driver", unknown: "? unknown", no: "✗ no" };
const COPIED_FOR_MILLISECONDS = 2000;
const opened = new Set();
let refusedFromUrl = [];

// ---- The query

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

function chosenQuery() {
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

function commandBox(build) {
  const code = make("code", {}, commandOf(build));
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

const evidence = ({ candidate }) => candidate.evidence !== "scanned" && make("b", { class: "mark evidence" }, candidate.evidence);
const facts = ({ candidate }) => [candidate.toolkit, candidate.source, candidate.pythons && `Python ${candidate.pythons}`].filter(Boolean).join(" · ");
const sentence = (text) => text.replace(/^(it|its|the|this|only|a|at|on|no|not|most|with|forcing)\b/, (word) => word[0].toUpperCase() + word.slice(1)) + ".";

function explanation(build) {
  const cards = build.verdicts.map((each) => each.card);
  const served = build.verdicts.filter((each) => each.via).map(({ via, card }) => (cards.length > 1 ? `${via} on ${cardName(card, cards)}` : via));
  return [
    build.isUsable && commandBox(build),
    build.isUsable && served.length > 0 && make("p", { class: "through" }, `It runs through ${listed(served)}.`),
    make("ul", { class: "notes" }, findingsOf(build).map((note) => make("li", {}, sentence(note)))),
  ];
}

function topPanel(query, builds) {
  const found = bestOf(builds);
  const remarks = (isOnOnePlatform(query) ? closingRemarks(query, builds) : []).map((line) => make("p", { class: "soft remark" }, line));
  if (!found) {
    const [first, ...others] = remedies(query);
    return make("div", { class: "panel none" }, make("h2", { class: "remark" }, first), others.map((line) => make("p", { class: "remark" }, line)),
      eachAlone(query).flatMap((own) => [make("h3", {}, `For ${own.verdicts[0].card.gpu.name}: ${own.candidate.title} `, evidence(own)), commandBox(own)]), remarks);
  }
  return make("div", { class: "panel best" },
    make("p", { class: "soft" }, `The best build for ${listed(query.cards.map((card) => cardName(card, query.cards)))} on ${query.platform}`),
    make("h2", {}, found.candidate.release), make("div", {}, badge(found), " ", evidence(found), " ", facts(found)), explanation(found), remarks);
}

function buildList(title, builds) {
  const list = make("div", {});
  const more = paged(title, list, builds, 4, (build) => {
    const { candidate } = build;
    const ontoggle = ({ target }) => (target.open ? opened.add(candidate) : opened.delete(candidate));
    const summary = make("summary", {}, badge(build), make("b", {}, candidate.release), " ", evidence(build), " ", make("span", { class: "soft" }, facts(build)));
    return make("details", { open: opened.has(candidate), ontoggle }, summary, explanation(build));
  });
  return builds.length ? [make("div", { class: "panel others" }, make("h3", {}, title), list, more)] : [];
}

function showAnswer(query) {
  if (!query.cards.length || !query.pack) return byId("answer").replaceChildren();
  const builds = judged(query);
  const others = builds.filter((each) => each !== bestOf(builds) && each.candidate.evidence !== "declared");
  byId("answer").replaceChildren(topPanel(query, builds),
    ...buildList("These run too", others.filter((each) => each.isUsable)),
    ...buildList("These do not run", others.filter((each) => !each.isUsable)));
}

// ---- Every package on the chosen cards

function lostKernels(build) {
  const without = distinct(build.verdicts.flatMap((each) => each.without));
  const findings = distinct(build.verdicts.flatMap((each) => each.findings)).map((at) => data.findings[at]);
  const shown = ["missing-kernels", "needs-jit", "runtime-compiler", "dependency", "companion"];
  const notes = findings.filter(([id, , repeatsWithout]) => shown.includes(id) && !repeatsWithout);
  return [...(without.length ? [`Its ${listed(without)} kernels.`] : []), ...notes.map(([, message]) => sentence(message))];
}

function packageRow(query) {
  const builds = judged(query);
  const found = bestOf(builds);
  const choose = () => { byId("package").value = query.pack.name; update(); byId("choice").scrollIntoView(); };
  const name = make("th", { scope: "row" }, make("button", { type: "button", class: "link", onclick: choose }, query.pack.title));
  if (!found) {
    const why = builds.length ? sentence(builds[0].candidate.obstacle || findingsOnCards(builds[0])[0]) : "";
    return make("tr", {}, name, make("td", {}, why ? badge({ answer: "no" }) : "", why ? " none that is known" : "no build is known here"), make("td", { class: "soft" }, why));
  }
  const { release, toolkit } = found.candidate;
  return make("tr", {}, name,
    make("td", {}, badge(found), " ", make("b", {}, release.split(" ").at(-1)), " ", make("span", { class: "soft" }, toolkit), " ", evidence(found)),
    make("td", {}, lostKernels(found).map((line) => make("div", {}, line))));
}

function showEveryPackage(query) {
  byId("every").hidden = !query.cards.length;
  if (!query.cards.length) return;
  byId("every-title").textContent = `Every package on ${listed(query.cards.map((card) => cardName(card, query.cards)))}`;
  byId("every-rows").replaceChildren(...data.packages.map((pack) => packageRow({ ...query, pack })));
}

// ---- The choice lives in the URL, so that it can be shared

const firstValue = (id) => byId(id).options?.[0]?.value ?? "";

function show() {
  const query = chosenQuery();
  showAnswer(query);
  showEveryPackage(query);
  showMatrix(query);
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
