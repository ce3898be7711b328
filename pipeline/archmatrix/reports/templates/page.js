"use strict";
// Verdicts come ready-made from the Python rules (reports/page.py). This only looks them up.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const FIELDS = ["gpu", "driver", "python", "platform", "package", "source", "filter"];
const EXAMPLES = ["GTX 1080", "V100", "T4", "RTX 4090", "H100", "RTX 5090"];
const ANSWERS = { native: "✓ native", jit: "✓ JIT", "old-driver": "! old driver", unknown: "? unknown", no: "✗ no" };
const MARKS = { native: "✓", jit: "JIT", partial: "few", unknown: "?", no: "–" };

// Strings become text nodes, so nothing from a package can turn into markup.
function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") element.onclick = value;
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

function compare(a, b) {
  for (let i = 0; i < Math.max(a.length, b.length); i++) {
    if ((a[i] ?? 0) !== (b[i] ?? 0)) return (a[i] ?? 0) - (b[i] ?? 0);
  }
  return 0;
}

// Shows `items` a page at a time, and hands the focus on so that the keyboard keeps its place.
function paged(container, items, size, render) {
  let shown = 0;
  const more = make("button", { type: "button", class: "more" });
  const show = () => {
    const added = items.slice(shown, (shown += shown ? Math.max(size, 25) : size)).map(render);
    container.append(...added);
    more.textContent = `Show more (${(items.length - shown).toLocaleString("en")} left)`;
    more.hidden = shown >= items.length;
    return added[0];
  };
  more.onclick = () => show().querySelector("summary")?.focus();
  show();
  return more;
}

// ---- The GPU

const label = (card) => `${card.name} (${card.arch})`;

function findCards(typed) {
  const { cards, noise, series, vendors } = data.search;
  const text = typed.toLowerCase().trim();
  const picked = cards.filter((card) => label(card).toLowerCase() === text);
  const arch = text.replace(/^(?:sm_?)?(\d\d?)\.?(\d)$/, "sm_$1$2");
  if (picked.length) return picked;
  if (data.archs.includes(arch)) return [{ name: "A GPU", arch }];
  const words = text.replace(new RegExp(noise, "g"), " ").match(/[a-z]+|\d+/g) ?? [];
  const named = words.filter((word) => series.includes(word));
  const model = words.filter((word) => !series.includes(word) && !vendors.includes(word)).join("");
  return cards.filter((card) => card.model === model && named.every((word) => card.series.includes(word)));
}

function chooseGpu() {
  const typed = byId("gpu").value.trim();
  const found = typed ? findCards(typed) : [];
  const card = new Set(found.map((each) => each.arch)).size === 1 ? found[0] : null;
  const squeeze = (text) => text.toLowerCase().replace(/\W/g, "");
  const near = found.length ? found : data.search.cards.filter((each) => squeeze(each.name).includes(squeeze(typed)));
  const options = card ? [] : typed ? near.slice(0, 6).map(label) : EXAMPLES;
  byId("hint").textContent = card ? `${card.name} has architecture ${card.arch}.`
    : !typed ? "Try:" : options.length ? "Which one?" : "No GPU of that name is known. Try its architecture, such as 8.6.";
  const pick = (name) => () => { byId("gpu").value = name; update(); byId("driver").focus(); };
  byId("options").replaceChildren(...options.map((name) => make("button", { type: "button", onclick: pick(name) }, name)));
  return card;
}

function chosenDriver() {
  const typed = byId("driver").value.trim();
  const match = typed.match(/^r?(\d{3,4}(?:[.,]\d+){0,2})\.?$/i);
  if (typed && !match) byId("hint").append(" The driver is ignored: give it as nvidia-smi shows it, such as 570.124.06.");
  // A bare branch stands for its newest release.
  return match && [...match[1].split(/[.,]/).map(Number), Infinity, Infinity];
}

// ---- The answer

function lookUp(subject, arch, driver) {
  const ladder = data.ladders[data.subjects[subject][data.archs.indexOf(arch)]];
  const rung = ladder.findLast(([from]) => !from || (driver && compare(driver, from) >= 0));
  const [answer, via, notes, order, pin] = data.outcomes[rung[1]];
  return { answer, via, notes: notes.map((note) => data.notes[note]), order, pin, runs: !order[0] && !order[1] };
}

function isChosen(product, platform, source) {
  return product === byId("package").value && platform === byId("platform").value && ["", source].includes(byId("source").value);
}

function candidates(card, driver) {
  const python = data.pythons.indexOf(byId("python").value);
  return data.releases.flatMap((release) => {
    if (!isChosen(release.product, release.platform, release.source)) return [];
    const builds = release.builds
      .filter(([, fits]) => python < 0 || fits.includes(python))
      .map(([tag, , subject, command]) => ({ release, tag, command, ...lookUp(subject, card.arch, driver) }))
      .sort((a, b) => compare(a.order, b.order));
    const alike = builds.filter((build) => !compare(build.order, builds[0].order));
    const tags = [...new Set(alike.map((build) => build.tag))].filter(Boolean).reverse();
    return builds.length ? [{ ...builds[0], pythons: tags.join(", ") }] : [];
  });
}

function commandBox(build) {
  const code = make("code", {}, [build.command, build.pin].filter(Boolean).join(" "));
  const button = make("button", { type: "button", "aria-live": "polite" }, "Copy");
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code);
      button.textContent = "Selected: copy it now";
    }
  };
  return make("div", { class: "command" }, code, button);
}

const badge = (build) => make("b", { class: `mark ${build.answer}` }, ANSWERS[build.answer]);
const facts = (build) => [build.release.toolkit, build.release.source, build.pythons && `Python ${build.pythons}`].filter(Boolean).join(" · ");
const sentence = (text) => text.replace(/^(it|its|the|this|only|a|with|forcing)\b/, (word) => word[0].toUpperCase() + word.slice(1)) + ".";

function explanation(build) {
  const notes = [...(build.runs ? [`It runs through its ${build.via} code`] : []), ...build.notes];
  return [make("ul", { class: "notes" }, notes.map((note) => make("li", {}, sentence(note)))), build.runs && commandBox(build)];
}

function showAnswer(card, driver) {
  if (!card) return byId("answer").replaceChildren();
  const all = candidates(card, driver);
  const best = all.filter((build) => build.runs).sort((a, b) => compare(a.order, b.order))[0];
  const newest = all[0];
  const passedOver = best && newest.release.title !== best.release.title &&
    make("p", { class: "soft" }, `${newest.release.title} (${newest.release.toolkit || newest.release.source}) was passed over: ${newest.notes[0]}.`);
  const top = best
    ? make("div", { class: "panel best" },
      make("p", { class: "soft" }, `The best scanned build for ${card.name === "A GPU" ? card.arch : card.name}`),
      make("h2", {}, best.release.title), make("div", {}, badge(best), " ", facts(best)), explanation(best), passedOver)
    : make("div", { class: "panel" }, make("h2", {}, "No scanned build runs with this choice"),
      make("p", { class: "soft" }, all.length ? "Open a build below to see why." : "None has been scanned for this package, platform and Python."));
  const others = all.filter((build) => build !== best);
  byId("answer").replaceChildren(top, ...buildList("These run too", others.filter((build) => build.runs)),
    ...buildList("These do not run", others.filter((build) => !build.runs)));
}

function buildList(title, builds) {
  const list = make("div", {});
  const more = paged(list, builds, 4, (build) =>
    make("details", {}, make("summary", {}, badge(build), make("b", {}, build.release.title), " ", make("span", { class: "soft" }, facts(build))), explanation(build)));
  return builds.length ? [make("div", { class: "panel others" }, make("h3", {}, title), list, more)] : [];
}

// ---- The matrix

function matrixTable(columns, lines, card) {
  const cellClass = (at) => (columns[at][2].includes(card?.arch) ? "cell chosen" : "cell");
  const head = make("tr", {}, ["Release", "Toolkit", "Source", "Python", "Driver"].map((name) => make("th", { scope: "col" }, name)),
    columns.map(([name, cards], at) => make("th", { scope: "col", class: cellClass(at) }, name, cards.map((each) => make("span", { class: "soft" }, each)))));
  const mark = ([state, only, blocked]) =>
    make("span", { class: `mark ${state}`, role: "img", "aria-label": [state, blocked ? "but cuDNN lacks it" : "", ...only].join(" ") }, [MARKS[state] + (blocked ? "†" : ""), ...only].join(" "));
  const body = make("tbody", {});
  const more = paged(body, lines, 60, ([, , , [release, ...rest], cells]) =>
    make("tr", {}, make("th", { scope: "row" }, release, rest.slice(0, 2).map((text) => make("span", { class: "soft" }, text))), rest.map((text) => make("td", {}, text)),
      data.cells[cells].map((marks, at) => make("td", { class: cellClass(at) }, marks.map(mark)))));
  const table = make("table", {}, make("thead", {}, head), body);
  return [make("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": "Support matrix" }, table), more];
}

function showMatrix(card) {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const lines = data.lines.filter((line) =>
    isChosen(line[0], line[1], line[3][2]) && words.every((word) => line[3].join(" ").toLowerCase().includes(word)));
  const tables = [...new Set(lines.map((line) => line[2]))].flatMap((columns) =>
    matrixTable(data.columns[columns], lines.filter((line) => line[2] === columns), card));
  byId("matrix").replaceChildren(...(tables.length ? tables : [make("p", {}, "No scanned build matches.")]));
  // On a narrow screen, bring the chosen GPU's column into view.
  for (const column of document.querySelectorAll("thead .chosen")) {
    const box = column.closest(".scroll");
    box.scrollLeft = column.offsetLeft - box.clientWidth / 2;
  }
}

// ---- The choice lives in the URL, so that it can be shared

const firstValue = (id) => byId(id).options?.[0]?.value ?? "";

function show() {
  const card = chooseGpu();
  showAnswer(card, chosenDriver());
  showMatrix(card);
}

function update() {
  const chosen = FIELDS.filter((id) => byId(id).value !== firstValue(id)).map((id) => [id, byId(id).value]);
  history.replaceState(null, "", `#${new URLSearchParams(chosen)}`);
  show();
}

function restore() {
  const saved = new URLSearchParams(location.hash.slice(1) || location.search);
  for (const id of FIELDS) {
    byId(id).value = saved.get(id) ?? firstValue(id);
    if (byId(id).selectedIndex < 0) byId(id).selectedIndex = 0;
  }
  show();
}

const fill = (id, values) => byId(id).append(...values.map((value) => make("option", { value }, value || "any")));
fill("python", ["", ...[...data.pythons].reverse()]);
fill("platform", [...new Set(data.lines.map((line) => line[1]))].sort());
fill("package", data.products);
fill("source", ["", ...new Set(data.lines.map((line) => line[3][2]).sort())]);
byId("cards").append(...data.search.cards.map((card) => make("option", { value: label(card) })));
for (const id of FIELDS) byId(id).addEventListener("input", update);
byId("choice").addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", restore);
restore();
