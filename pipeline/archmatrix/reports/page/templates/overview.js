// How every project does on the chosen cards.
const VERDICT_TITLES = {
  newest: "Its newest release works",
  older: "An older release works",
  several: "Each card needs its own build",
  none: "No build is known to work",
  absent: "No build is known for this system",
};

function overviewOf(project, chips) {
  const ofNewest = { ...project, builds: project.builds.filter((build) => build.newness >= project.newest[build.platform]) };
  const newest = bestFor(ofNewest, chips, state.python);
  const found = newest ?? bestFor(project, chips, state.python);
  if (found) {
    const lost = distinct(found.rows.flatMap((row) => row.without ?? []));
    const remarks = [
      found.isJit && "after a slow first start",
      lost.length > 0 && `without its ${listed(lost)} kernels`,
      found.build.evidence === "declared" && "by its makers' word",
    ];
    return [newest ? "newest" : "older", [found.build.release, ...remarks].filter(Boolean).join(", ")];
  }
  const [served, lacking] = [true, false].map((has) => chips.filter((chip) => Boolean(bestFor(project, [chip], state.python)) === has));
  if (lacking.length === 0) return ["several", ""];
  const isJudged = (chip) => buildsFor(project, platformOf(chip), "").length > 0;
  const onOthers = served.length > 0 ? `; one works on the ${cardsTitle(served)}` : "";
  return [lacking.some(isJudged) ? "none" : "absent", `for the ${cardsTitle(lacking)}${onOthers}`];
}

function overviewRows(rows) {
  const counts = Object.entries(VERDICT_TITLES).map(([kind, title]) => [kind, title, rows.filter((row) => row.kind === kind).length]);
  const wanted = byId("project-search").value.trim().toLowerCase();
  const shown = rows.filter(({ entry, kind }) => [entry.name, entry.title.toLowerCase(), ...entry.otherNames].some((name) => name.includes(wanted))
    && !(byId("lagging").checked && kind === "newest"));
  return [
    make("ul", { class: "legend" }, counts.filter(([, , count]) => count).map(([kind, title, count]) => make("li", {}, make("b", { class: `mark ${kind}` }, String(count)), ` ${title.toLowerCase()}`))),
    shown.length === 0 && paragraph("No project is left by the search and the tick box."),
    make("ul", { class: "projects" }, shown.map(({ entry, kind, remark }) => make("li", { "data-project": entry.name, "data-kind": kind },
      button(entry.title, () => goToProject(entry.name), { class: "link", "data-key": entry.name }),
      make("span", {}, make("span", { class: `mark ${kind}` }, VERDICT_TITLES[kind]), " ", remark)))),
  ];
}

function showOverview() {
  if (!byId("overview").open) return;
  if (state.chips.length === 0 || whyHeldBack()) {
    refill(byId("projects"), paragraph("Choose your cards above first."));
    return;
  }
  const waiting = data.overviews.map(whileLoading).filter(Boolean);
  const rows = data.projects.filter((entry) => overviews.has(entry.name) && !entry.isVendors).map((entry) => {
    const [kind, remark] = overviewOf(overviews.get(entry.name), state.chips);
    return { entry, kind, remark };
  });
  refill(byId("projects"), waiting.length > 0 ? waiting[0] : overviewRows(rows));
}
