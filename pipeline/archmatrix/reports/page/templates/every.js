// Every package on the chosen cards, led by a picture of how ready they are.
const STANDINGS = {
  native: "newest release runs",
  jit: "newest release runs by JIT",
  older: "only an older release runs",
  change: "needs a change",
  unknown: "not known",
  no: "no known build runs",
};
const FAILING = ["older", "change", "unknown", "no"];

function lossesOf(build) {
  if (build.candidate.evidence === "declared") return ["What it loses here is not known, as this build has not been measured."];
  const without = distinct(build.verdicts.flatMap((each) => each.without));
  const notes = findingsOnCards(build, (finding) => finding.isALoss).map(sentence);
  const lines = [...(without.length ? [`It loses its ${listed(without)} kernels.`] : []), ...notes];
  return lines.length ? lines : ["It loses nothing."];
}

function bestBuildCell(build) {
  const { candidate } = build;
  const release = candidate.name === candidate.pack.name ? candidate.release : releaseOf(candidate);
  return [badge(build), " ", make("b", {}, release), " ", evidenceMark(candidate), " ", soft([candidate.toolkit, candidate.source].filter(Boolean).join(" · "))];
}

// Gives {standing, cell, lines}. The standing is empty if no build is known for these machines.
function standingOf(query) {
  const builds = judged(query);
  const found = bestOf(builds);
  if (found) {
    const older = passedOver(query, builds);
    return { standing: older ? "older" : found.answer, cell: bestBuildCell(found), lines: [...lossesOf(found), older] };
  }
  const lines = remedies(query);
  if (needsSeveralBuilds(query)) return { standing: "change", cell: mark("change", "! several builds"), lines };
  const isBehind = builds.some((build) => build.answer === "old-driver");
  if (otherDriver(query)) return { standing: "change", cell: mark("change", isBehind ? ANSWERS["old-driver"] : "! other driver"), lines };
  if (!candidatesFor({ ...query, python: "" }).length) return { standing: "", cell: mark("evidence", "no build here"), lines };
  if (smallestChanges(query).length) return { standing: "change", cell: mark("change", "! needs a change"), lines };
  const doubtful = builds.find((build) => build.answer === "unknown" && !build.candidate.obstacle);
  const reasonOf = (build) => `${releaseOf(build.candidate)}: ${build.candidate.obstacle || findingsOnCards(build)[0]}.`;
  if (doubtful) return { standing: "unknown", cell: badge(doubtful), lines: [reasonOf(doubtful)] };
  const inShort = (line) => line.replace(` ${say("scan_more", query.pack)}`, "");
  return { standing: "no", cell: mark("no", ANSWERS.no), lines: [builds.length && reasonOf(builds[0]), ...lines.map(inShort)] };
}

// Kept, as typing in a search box does not change them.
let standingsFor = { question: "", rows: [] };
function everyStanding(query) {
  const question = JSON.stringify(query);
  if (standingsFor.question !== question) {
    const entries = data.packages.filter((entry) => !entry.isPartOfAnother && loadedPackages.has(entry.name));
    const rows = entries.map((entry) => ({ entry, ...standingOf({ ...query, pack: loadedPackages.get(entry.name) }) }));
    standingsFor = { question, rows: rows.sort((a, b) => !a.standing - !b.standing) };
  }
  return standingsFor.rows;
}

function readiness(rows, query) {
  const counts = Object.keys(STANDINGS).map((standing) => [standing, rows.filter((row) => row.standing === standing).length]).filter(([, number]) => number);
  const total = rows.filter((row) => row.standing).length;
  const ready = rows.filter((row) => ["native", "jit"].includes(row.standing)).length;
  const place = `${query.source ? `in ${query.source} ` : ""}for ${query.platform}`;
  if (!total) return make("p", {}, `No package has been scanned ${place}.`);
  return make("figure", { class: "panel readiness" },
    make("figcaption", {}, make("b", {}, `${ready.toLocaleString("en")} of ${counted(total, "package")}`), ` scanned ${place} ${ready === 1 ? "runs" : "run"} here in the newest known release.`),
    make("div", { class: "bar", "aria-hidden": "true" }, counts.map(([standing, number]) => make("span", { class: `fill-${standing}`, style: `flex: ${number}` }))),
    make("ul", { class: "legend" }, counts.map(([standing, number]) => make("li", {}, make("i", { class: `fill-${standing}` }), `${STANDINGS[standing]}: `, make("b", {}, number.toLocaleString("en"))))));
}

function packageRow({ entry, standing, cell, lines }) {
  return make("tr", { "data-package": entry.name, "data-standing": standing },
    make("th", { scope: "row" }, button(entry.title, () => goToPackage(entry.name), { class: "link" })),
    make("td", {}, cell),
    make("td", {}, lines.filter(Boolean).map((line) => make("div", {}, line))));
}

function packageTable(rows) {
  const wanted = byId("search").value.toLowerCase().trim().replace(/[\s_.]+/g, "-");
  const isFound = ({ entry }) => [entry.name, entry.title.toLowerCase(), ...entry.otherNames].some((name) => name.includes(wanted));
  const shown = rows.filter(isFound).filter((row) => !byId("failing").checked || FAILING.includes(row.standing));
  if (!shown.length) {
    const showAll = () => { byId("search").value = ""; byId("failing").checked = false; update(); byId("search").focus(); };
    return [make("p", {}, rows.some(isFound) ? "None of these fails here. " : "No scanned package has such a name. ", button("Show every package", showAll))];
  }
  const body = make("tbody", { id: "every-rows" });
  const more = paged("every package", body, shown, 25, packageRow);
  const titles = ["Package", "Best release", "What it loses here, or what to change"];
  return [make("table", { class: "panel" }, make("thead", {}, make("tr", {}, titles.map((title) => make("th", { scope: "col" }, title)))), body), more];
}

function showEveryPackage(query) {
  byId("every").hidden = byId("to-every").hidden = !query.cards.length || !data.packages.length;
  if (byId("every").hidden) return;
  byId("every-title").textContent = `Every package for ${cardsWithDrivers(query.cards)}`;
  const waiting = whileLoading(data.every);
  byId("readiness").replaceChildren(waiting || readiness(everyStanding(query), query));
  byId("packages").replaceChildren(...(waiting ? [] : packageTable(everyStanding(query))));
}
