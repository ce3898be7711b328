// The matrix: the builds of the chosen project against the chosen cards and the generations.
const MARKS = { native: "✓", jit: "JIT", driver: "driver", unknown: "?", no: "✕" };
const MARK_TITLES = { native: "runs", jit: "runs after a slow first start", driver: "needs another driver", unknown: "not known", no: "fails" };
const ROWS_AT_A_TIME = 25;
let rowsShown = ROWS_AT_A_TIME;

const mark = (outcome, only = "") => make("span", { class: `mark ${outcome}`, role: "img", "aria-label": `${MARK_TITLES[outcome]} ${only}`.trim() }, `${MARKS[outcome]} ${only}`.trim());

function generationCell(project, build, generation) {
  const byOutcome = Map.groupBy(generation.archs, (arch) => rowOf(project, build, arch).outcome);
  const marks = [...byOutcome].map(([outcome, archs]) => mark(outcome, byOutcome.size > 1 ? archs.map(capabilityOf).join(" ") : ""));
  return make("td", { class: "cell" }, marks);
}

function openedRow(project, build, chips, width) {
  const found = onAll(project, build, chips);
  const failures = found.rows.flatMap((row, at) => (row.reason ? [`on the ${chipTitle(chips[at])}: ${row.reason}`] : []));
  const facts = [
    ["Built for", build.builtFor],
    ["Extra targets of a few kernels", build.extra],
    ["Python", pythonsOfCommand(project, onAll(project, build, []))],
    ["Size", build.size],
  ].filter(([, value]) => value);
  const isCopyable = chips.length > 0 && found.runs && !whyHeldBack();
  return make("tr", { class: "opened" }, make("td", { colspan: width }, make("div", { class: "holds" },
    make("dl", {}, facts.map(([name, value]) => [make("dt", {}, name), make("dd", {}, value)])),
    bullets([...failures, build.obstacle].filter(Boolean)),
    isCopyable && [commandBox(found), driverNeeds(found), bullets([...lossesOf(found), ...(build.warnings ?? [])])],
    chips.length === 0 && paragraph("Choose your card above to get the command."))));
}

function buildRows(project, build, chips, generations) {
  const key = `${project.name} ${project.builds.indexOf(build)}`;
  const toggle = () => {
    setOpen(key, !opened.has(key));
    show();
    if (opened.has(key)) document.activeElement.closest("tr")?.nextElementSibling?.scrollIntoView({ block: "nearest" });
  };
  const details = [build.toolkit, sourceTitle(build.source), build.evidence === "declared" && "not examined", build.obstacle && "not offered"];
  const name = button(releaseTitle(project, build), toggle, { class: "link", "aria-expanded": String(opened.has(key)), "data-key": key });
  return [
    make("tr", { class: "build" },
      make("th", { scope: "row" }, name, soft(details.filter(Boolean).join(", "))),
      chips.map((chip) => make("td", { class: "cell chosen" }, mark(lookUp(project, build, chip).outcome))),
      generations.map((generation) => generationCell(project, build, generation))),
    opened.has(key) && openedRow(project, build, chips, 1 + chips.length + generations.length),
  ];
}

// Builds that differ only by Python share a row.
function matrixBuilds(project, platform, chips, vendor) {
  const source = byId("source").value;
  const builds = buildsFor(project, platform, state.python)
    .filter((build) => build.vendors.includes(vendor) && (!source || build.source === source))
    .filter((build) => !(byId("running").checked && chips.length > 0) || onAll(project, build, chips).runs);
  const alike = Map.groupBy(builds, (each) => [each.name, each.release, each.toolkit, each.source, each.column].join());
  return [...alike.values()].map(([first]) => first);
}

function showMatrix(project) {
  const platform = distinct(state.chips.map(platformOf)).length === 1 ? platformOf(state.chips[0]) : state.platform;
  const [chips, vendor] = [state.chips.filter((chip) => platformOf(chip) === platform), byId("vendor").value];
  const builds = project ? matrixBuilds(project, platform, chips, vendor) : [];
  const named = data.platforms[platform].generations.filter((each) => each.vendor === vendor);
  const unnamed = (project?.newArchs ?? []).filter((arch) => arch.startsWith("gfx") === (vendor === "amd"));
  const generations = [...named, ...unnamed.map((arch) => ({ name: arch, archs: [arch], cards: [] }))];
  const headings = [
    make("th", { scope: "col" }, "Build"),
    chips.map((chip) => make("th", { scope: "col", class: "cell chosen" }, chip.card.name, soft(chip.driver ? `driver ${chip.driver}` : "your card"))),
    generations.map((each) => make("th", { scope: "col", class: "cell" }, each.name, each.cards.map(soft))),
  ];
  const rows = builds.slice(0, rowsShown).map((build) => buildRows(project, build, chips, generations));
  byId("matrix-title").textContent = project ? `Every build of ${project.title} for ${platformTitle(platform)}` : "Every build";
  byId("running").disabled = chips.length === 0;
  refill(byId("matrix"), builds.length > 0
    ? make("table", {}, make("thead", {}, make("tr", {}, headings)), make("tbody", {}, rows))
    : make("p", { class: "empty" }, project ? "No known build fits these choices. Try another maker, source, Python or system." : "Its builds are not here yet."));
  byId("more").hidden = builds.length <= rowsShown;
}
