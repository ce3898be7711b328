// The support matrix. Its marks are the very verdicts that the advice is chosen by.
const MARKS = { native: "✓", jit: "JIT", "old-driver": "driver", blocked: "fails", partial: "few", unknown: "?", no: "–" };
const FIRST_COLUMNS = ["Release", "Toolkit", "Source", "Python", "Driver"];
const openedRows = new Set();

function contentsOf(candidate) {
  const [driver, builtFor, partial, families] = candidate.pack.contents[candidate.contents];
  return { driver, builtFor, partial, families };
}

// The chosen cards of this architecture, or else any such card with the chosen driver.
function cardsStandingFor(arch, query) {
  const chosen = query.cards.filter((card) => card.gpu.arch === arch && card.platform === query.platform);
  return chosen.length ? chosen : [{ gpu: bareArch(arch), driver: query.driver, platform: query.platform }];
}

// A chosen card, or an architecture that is too new to be known, may belong to no generation.
function columnsFor(vendor, query) {
  const generations = generationsOn(query.platform, vendor);
  const chosen = query.cards.filter((card) => card.platform === query.platform).map((card) => card.gpu.arch);
  const others = distinct([...chosen, ...query.pack.tables.archs.slice(data.archs.length)])
    .filter((arch) => vendorOf(arch) === vendor && !generations.some(({ archs }) => archs.includes(arch)));
  return [...generations, ...others.map((arch) => ({ name: arch, archs: [arch], cards: [] }))].map((column) => {
    const own = column.archs.filter((arch) => chosen.includes(arch));
    return own.length ? { ...column, archs: own, cards: distinct(own.flatMap((arch) => cardsStandingFor(arch, query)).map(({ gpu }) => gpu.name)), isChosen: true } : column;
  });
}

function stateOn(candidate, cards) {
  const { answer, runs, verdicts } = judge(candidate, cards);
  if (runs) return answer;
  if (verdicts.some(({ findings }) => findings.some(({ id }) => id === "few-kernels"))) return "partial";
  return ["native", "jit"].includes(answer) ? "blocked" : answer;
}

// One mark if the capabilities of the column agree, and else one for each state but "no".
function marksOf(candidate, column, query) {
  const byState = Map.groupBy(column.archs, (arch) => stateOn(candidate, cardsStandingFor(arch, query)));
  const capability = (arch) => arch.replace(/^sm_(\d+)(\d)$/, "$1.$2");
  return Object.keys(MARKS).filter((state) => byState.has(state) && (state !== "no" || byState.size === 1)).map((state) => {
    const only = byState.size > 1 ? byState.get(state).map(capability) : [];
    return make("span", { class: `mark ${state}`, role: "img", "aria-label": [state, ...only].join(" ") }, [MARKS[state], ...only].join(" "));
  });
}

const cellOf = (tag, column, ...content) => make(tag, { class: column.isChosen ? "cell chosen" : "cell", scope: tag === "th" && "col" }, content);
const bestIn = (column, query) => best({ ...query, cards: column.archs.flatMap((arch) => cardsStandingFor(arch, query)) })?.candidate;

function matrixHead(columns, query) {
  const bestCell = (candidate) => (candidate
    ? [make("span", { class: "release" }, candidate.release), [candidate.toolkit, candidate.source].map(soft), candidate.evidence === "declared" && soft("declared")]
    : "none");
  return make("thead", {},
    make("tr", {}, FIRST_COLUMNS.map((title) => make("th", { scope: "col" }, title)), columns.map((column) => cellOf("th", column, column.name, column.cards.map(soft)))),
    make("tr", { class: "advised" }, make("th", { scope: "row" }, "Best build"), FIRST_COLUMNS.slice(1).map(() => make("td", {})),
      columns.map((column) => cellOf("td", column, bestCell(bestIn(column, query))))));
}

function whatItHolds(candidate, query) {
  const { builtFor, partial, families } = contentsOf(candidate);
  const facts = [
    ["Build", `${candidate.title}${candidate.pythons ? `, for Python ${candidate.pythons}` : ""}`],
    [candidate.evidence === "declared" ? "Declared for" : "Built for", builtFor.join(", ") || "It compiles its kernels at run time."],
    ["Only a few kernels for", partial.join(", ")],
    ...families.map(([name, targets]) => [`Vendored ${name}`, targets.join(", ")]),
    ["Size", candidate.size ? `${(candidate.size / 1e6).toLocaleString("en", { maximumSignificantDigits: 3 })} MB` : "not known"],
  ];
  const cards = query.cards.filter((card) => card.platform === query.platform);
  const build = cards.length ? judge(candidate, cards) : { candidate, verdicts: [], runs: true };
  return make("div", { class: "holds" },
    make("dl", {}, facts.filter(([, value]) => value).map(([name, value]) => [make("dt", {}, name), make("dd", {}, value)])),
    cards.length > 0 && make("p", {}, badge(build), ` on ${cardsWithDrivers(cards)}`),
    notesOn(build),
    !candidate.obstacle && commandBox(build));
}

function matrixRows(candidate, columns, query) {
  const opened = make("td", { colspan: FIRST_COLUMNS.length + columns.length });
  const below = make("tr", { class: "opened" }, opened);
  const setOpen = (isOpen) => {
    openedRows[isOpen ? "add" : "delete"](candidate);
    toggle.setAttribute("aria-expanded", isOpen);
    below.hidden = !isOpen;
    opened.replaceChildren(isOpen ? whatItHolds(candidate, query) : "");
  };
  const toggle = button(candidate.release, () => setOpen(below.hidden), { class: "link" });
  setOpen(openedRows.has(candidate));
  const labels = [candidate.name !== query.pack.name && candidate.name, candidate.evidence === "declared" && "declared", candidate.obstacle && "not offered"];
  const heading = make("th", { scope: "row" }, toggle, labels.filter(Boolean).map(soft),
    [candidate.toolkit, candidate.source].map((text) => make("span", { class: "soft if-narrow" }, text)));
  const facts = [candidate.toolkit, candidate.source, candidate.pythons, contentsOf(candidate).driver].map((text) => make("td", {}, text));
  return [make("tr", { class: "build" }, heading, facts, columns.map((column) => cellOf("td", column, marksOf(candidate, column, query)))), below];
}

// Of the declared builds, only those that are the best for some column get a row.
function matrixTable(vendor, candidates, query, isFiltered) {
  const columns = columnsFor(vendor, query);
  const advised = columns.map((column) => bestIn(column, query));
  const isShown = (each) => each.vendors.includes(vendor) && (each.evidence !== "declared" || isFiltered || advised.includes(each));
  const rows = withoutSiblings(candidates.filter(isShown));
  if (!rows.length) return [];
  const body = make("tbody", {});
  const more = paged(`matrix ${query.pack.name} ${vendor}`, body, rows, 60, (candidate) => matrixRows(candidate, columns, query));
  const table = make("table", {}, matrixHead(columns, query), body);
  return [make("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": "Support matrix" }, table), more];
}

// Says what keeps every build out, with a button for each way on.
function nothingMatches(terms, query) {
  const unclear = terms.find((term) => !term.meaning);
  const set = (id, value) => () => { byId(id).value = value; update(); byId("filter").focus(); };
  const wouldMatch = (change) => candidatesFor({ ...query, ...change }).some((candidate) => terms.every((term) => term.admits(candidate)));
  const platforms = Object.keys(data.platforms).filter((platform) => !candidatesFor(query).length && wouldMatch({ platform }));
  const alike = unclear ? data.packages.filter(({ name }) => name.includes(unclear.text)).slice(0, SUGGESTIONS) : [];
  const why = unclear
    ? `“${unclear.text}” is not a package, release, toolkit, source or GPU that this page knows.`
    : `No known build of ${query.pack.name} for ${query.platform} matches.`;
  return make("p", { class: "panel hints" }, why,
    alike.map(({ name }) => button(name, set("filter", name))),
    query.python && wouldMatch({ python: "" }) && button("Any Python", set("python", "")),
    query.source && wouldMatch({ source: "" }) && button("Any source", set("source", "")),
    platforms.map((platform) => button(`Show ${platform}`, set("platform", platform))),
    byId("filter").value && button("Clear the filter", set("filter", "")));
}

function matrixFor(words, asked) {
  if (asked.pack.isAbridged) return [make("p", {}, "This package has too many builds for this page. Its matrix is in ", make("a", { href: "table.md" }, "table.md"), ".")];
  const terms = filterTerms(words, asked);
  const query = { ...asked, python: terms.find((term) => term.python)?.python ?? asked.python };
  const candidates = candidatesFor(query).filter((candidate) => terms.every((term) => term.admits(candidate)));
  const vendors = distinct([...query.cards.map((card) => vendorOf(card.gpu.arch)), "nvidia", "amd"]);
  const tables = vendors.flatMap((vendor) => matrixTable(vendor, candidates, query, terms.length > 0));
  if (!tables.length) return [nothingMatches(terms, query)];
  const meanings = `The filter keeps these rows: ${terms.map((term) => term.meaning).join("; ")}. “Best build” is chosen from all rows.`;
  return [...(terms.length ? [make("p", { class: "soft", id: "filtered" }, meanings)] : []), ...tables];
}

function showMatrix(query, chosen) {
  const [named, words] = takePackage(filterWords(byId("filter").value));
  const entry = named ?? chosen;
  if (!entry) return byId("matrix").replaceChildren(make("p", {}, "Nothing has been scanned."));
  const scope = [query.platform, query.python && `Python ${query.python}`, query.source, query.driver && `driver ${query.driver.version}`];
  byId("matrix-title").textContent = `Support matrix: ${entry.title} on ${scope.filter(Boolean).join(", ")}`;
  const waiting = whileLoading(scriptsOf(entry));
  byId("matrix").replaceChildren(...(waiting ? [waiting] : matrixFor(words, { ...query, pack: loadedPackages.get(entry.name) })));
  // On a narrow screen, bring the chosen GPU's column into view.
  for (const box of document.querySelectorAll("#matrix .scroll")) {
    const column = box.querySelector(".chosen");
    if (column?.offsetLeft + column?.offsetWidth > box.clientWidth) box.scrollLeft = column.offsetLeft - box.clientWidth / 2;
  }
}
