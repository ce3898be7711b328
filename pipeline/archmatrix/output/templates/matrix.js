// The support matrix and its filter.
const MARKS = { native: "✓", jit: "JIT", partial: "few", unknown: "?", no: "–" };

// Joins what belongs together, as in "CUDA 13", "py 3.11" and "RDNA 3", to one word.
function filterWords(typed) {
  const text = typed.toLowerCase().replace(/[=+,]+/g, " ").replace(/\b(?:python|py|cp) ?(\d)\.?(\d+)/g, "python$1.$2");
  return text.replace(/\b(cuda|cu|rocm|cdna|rdna) (?=\d)/g, "$1").replace("blackwell rtx", "blackwellrtx").split(/\s+/).filter(Boolean);
}

// A number matches whole parts of a version, so 2.1 does not find 2.10. A word may be begun only.
function hasWord(line, word) {
  const known = data.words[line.words];
  if (known.includes(word) || `${line.release.replace(" ", ".")}.`.startsWith(`${word.replace(/\.$/, "")}.`)) return true;
  if (/^[a-z-]+$/.test(word) && !packageNamed(word)) return known.some((each) => each.startsWith(word));
  return /^[a-z]+\d/.test(word) && known.includes(matchingCards(word)[0]?.arch);
}

const packageNamed = (word) => data.packages.find((pack) => pack.names.includes(word));

function lastReleases(columns, lines) {
  const runs = ([state, , blocked]) => ["native", "jit"].includes(state) && !blocked;
  return columns.map((_, at) => {
    const last = lines.find((line) => !line.withdrawn && data.cells[line.cells][at].some(runs));
    return last ? [last.release, make("span", { class: "soft" }, last.toolkit)] : ["none"];
  });
}

function matrixTable(name, columns, lines, archs) {
  const cellClass = (at) => (columns[at][2].some((arch) => archs.includes(arch)) ? "cell chosen" : "cell");
  const head = make("tr", {},
    ["Release", "Toolkit", "Source", "Python", "Driver"].map((title) => make("th", { scope: "col" }, title)),
    columns.map(([title, cards], at) => make("th", { scope: "col", class: cellClass(at) }, title, cards.map((each) => make("span", { class: "soft" }, each)))));
  const last = make("tr", { class: "last" }, make("th", { scope: "row" }, "Last listed"), [1, 2, 3, 4].map(() => make("td", {})),
    lastReleases(columns, lines).map((content, at) => make("td", { class: cellClass(at) }, content)));
  const mark = ([state, only, blocked]) => make("span",
    { class: `mark ${state}`, role: "img", "aria-label": [state, blocked ? "but cuDNN lacks it" : "", ...only].join(" ") },
    [MARKS[state] + (blocked ? "†" : ""), ...only].join(" "));
  const row = (line) => make("tr", {},
    make("th", { scope: "row" }, line.release, [line.toolkit, line.source].map((text) => make("span", { class: "soft" }, text))),
    [line.toolkit, line.source, line.python, line.driver].map((text) => make("td", {}, text)),
    data.cells[line.cells].map((marks, at) => make("td", { class: cellClass(at) }, marks.map(mark))));
  const body = make("tbody", {});
  const more = paged(name, body, lines, 60, row);
  const table = make("table", {}, make("thead", {}, head, last), body);
  return [make("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": "Support matrix" }, table), more];
}

function showMatrix(query) {
  const words = filterWords(byId("filter").value);
  const pack = words.map(packageNamed).find(Boolean) ?? query.pack;
  const lines = data.lines.filter((line) => line.package === pack?.name && isInScope(line, query) && words.every((word) => hasWord(line, word)));
  const archs = query.cards.map((card) => card.gpu.arch);
  const tables = [...Map.groupBy(lines, (line) => line.columns)].flatMap(([columns, some]) =>
    matrixTable(`matrix ${pack.name} ${columns}`, data.columns[columns], some, archs));
  byId("matrix-title").textContent = pack ? `Support matrix: ${pack.title} on ${query.platform}` : "Support matrix";
  byId("matrix").replaceChildren(...(tables.length ? tables : [make("p", {}, "No scanned build matches.")]));
  // On a narrow screen, bring the chosen GPU's column into view.
  for (const box of document.querySelectorAll("#matrix .scroll")) {
    const column = box.querySelector(".chosen");
    if (column?.offsetLeft + column?.offsetWidth > box.clientWidth) box.scrollLeft = column.offsetLeft - box.clientWidth / 2;
  }
}
