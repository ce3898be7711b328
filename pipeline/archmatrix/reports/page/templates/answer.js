// The answer: one build for all the chosen cards, or else one for each.
const sourceTitle = (name) => data.sources[name] ?? name;
const platformTitle = (name) => data.platforms[name].title;
const releaseTitle = (project, build) => `${build.name === project.name || project.isFramework ? project.title : build.name} ${build.release}`;
const chipTitle = (chip) => (state.chips.filter((each) => each.card === chip.card).length > 1 ? `${chip.card.name} (driver ${chip.driver || "not known"})` : chip.card.name);
const cardsTitle = (chips) => listed(distinct(chips.map(chipTitle)));
const asSentence = (text) => `${text.replace(/^(it|its|the|this|only|a|at|on|no|not|most|many|with)\b/, (word) => word[0].toUpperCase() + word.slice(1))}.`;
const bullets = (lines) => lines.length > 0 && make("ul", { class: "notes" }, distinct(lines).map((line) => make("li", {}, asSentence(line))));

function pythonRange(versions) {
  const usual = data.pythons.filter((each) => !each.endsWith("t"));
  const places = usual.flatMap((each, at) => (versions.includes(each) ? [at] : []));
  if (places.length === usual.length) return "any version";
  const isUnbroken = places.length > 2 && places.at(-1) - places[0] === places.length - 1;
  return isUnbroken ? `${usual[places[0]]} to ${usual[places.at(-1)]}` : listed(versions);
}

// Those of every build that the same command installs, and that does as well on these cards.
function pythonsOfCommand(project, found) {
  const alike = project.builds.filter((each) => each.platform === found.build.platform && each.commands[""] === found.build.commands[""]);
  const versions = alike.filter((each) => onAll(project, each, found.chips).runs).flatMap((each) => pythonsOf(project, each));
  return pythonRange(data.pythons.filter((each) => versions.includes(each)));
}

let lastCopy = {};

function commandBox(found) {
  const command = commandOf(found);
  const copy = async () => {
    const label = await navigator.clipboard?.writeText(command).then(() => "Copied", () => "");
    lastCopy = { command, label: label || "Select it to copy" };
    show();
  };
  const label = lastCopy.command === command ? lastCopy.label : "Copy";
  return make("div", { class: "command" }, make("code", {}, command), button(label, copy, { "data-key": command }));
}

function driverNeeds({ chips, rows }) {
  const needs = rows.map((row) => {
    const oldest = [row.minDriver, ...(row.companionDrivers ?? []).filter(([name]) => !row.leftOut?.includes(name)).map(([, floor]) => floor)];
    const floor = oldest.filter(Boolean).reduce((a, b) => (isAtLeast(a, b) ? a : b), "");
    return floor && `NVIDIA driver ${floor} or newer${row.maxDriver ? `, up to the ${row.maxDriver} series` : ""}`;
  });
  const kinds = distinct(needs.filter(Boolean));
  if (!kinds.length) return null;
  const forCards = (need) => (kinds.length > 1 ? `${need} for the ${cardsTitle(chips.filter((_, at) => needs[at] === need))}` : need);
  return paragraph(`It needs ${kinds.map(forCards).join("; ")}. To see yours, run `, make("code", {}, "nvidia-smi"), " and read “Driver Version”.");
}

// What a build cannot do on a card although it runs there.
function lossesOf({ chips, rows }) {
  return rows.flatMap((row, at) => {
    const lost = [...(row.warnings ?? []), ...(row.leftOut ?? []).map((name) => `the command leaves out ${name}, which would not run`)];
    return lost.map((line) => (chips.length > 1 ? `on the ${chipTitle(chips[at])}: ${line}` : line));
  });
}

// Names a better build that the chosen Python or drivers rule out.
function betterElsewhere(project, found) {
  const isBetter = (other) => other && (other.isJit === found.isJit ? other.build.newness > found.build.newness : found.isJit);
  const title = (other) => `${releaseTitle(project, other.build)}${found.isJit && !other.isJit ? ", which needs no compiling" : ""}`;
  const anyDriver = found.chips.map((chip) => ({ ...chip, driver: "" }));
  const [byPython, byDriver, byBoth] = [[found.chips, ""], [anyDriver, state.python], [anyDriver, ""]].map((each) => bestFor(project, ...each));
  const lines = [];
  if (isBetter(byPython)) lines.push(`With Python ${pythonsOfCommand(project, byPython)}, you could use ${title(byPython)}.`);
  if (isBetter(byDriver)) lines.push(`With a newer driver, you could use ${title(byDriver)}.`);
  if (!lines.length && isBetter(byBoth)) lines.push(`With another Python and a newer driver, you could use ${title(byBoth)}.`);
  return lines.map((line) => make("p", { class: "better" }, line));
}

function whyThisBuild(project, found) {
  const { build, chips, rows } = found;
  const key = `why ${cardsTitle(chips)}`;
  const evidence = {
    scanned: "The GPU code in this very file was read.",
    sibling: "The GPU code was read in the same build for another Python.",
    declared: "Its makers list the cards that it is built for. The file itself has not been read.",
  }[build.evidence];
  const served = rows.map((row, at) => row.via && `the ${chips[at].card.name} (${chips[at].card.arch}) uses its ${row.via} code`);
  return make("details", { open: opened.has(key), ontoggle: ({ target }) => setOpen(key, target.open) },
    make("summary", { "data-key": key }, "Why this build?"),
    paragraph(`It is the newest known build that runs${found.isJit ? "" : " with machine code"} on ${chips.length > 1 ? "these cards" : "this card"}. `,
      `It comes from ${sourceTitle(build.source)}${build.toolkit ? `, and was made with ${build.toolkit}` : ""}. ${evidence}`),
    bullets([...served.filter(Boolean), ...(build.notes ?? [])]),
    project.isPartlyScanned && paragraph(`Not all of ${project.title} has been scanned, so there may be a newer build.`));
}

function bestPanel(project, found) {
  const { build, chips } = found;
  const isDeclared = build.evidence === "declared";
  const verb = isDeclared ? "should work" : "works";
  return make("div", { class: `panel ${found.isJit ? "slow" : "best"}` },
    make("h2", {}, `${releaseTitle(project, build)} ${verb} on your ${cardsTitle(chips)}${found.isJit ? ", after a slow first start" : ""}`),
    isDeclared && paragraph("That is what its makers say. This build has not been examined yet."),
    paragraph(`On ${platformTitle(build.platform)}, with Python ${state.python || pythonsOfCommand(project, found)}, run:`.replace("Python any version", "any Python")),
    commandBox(found),
    driverNeeds(found),
    bullets([...lossesOf(found), ...(build.warnings ?? [])]),
    betterElsewhere(project, found),
    whyThisBuild(project, found));
}

// Says what would have to change for one card, or else why the newest build fails on it.
function wayOut(project, chip) {
  const [platform, anyDriver] = [platformOf(chip), { ...chip, driver: "" }];
  const newer = data.platforms[platform].branches.filter((branch) => chip.driver && branch > numbers(chip.driver)[0]).toReversed();
  const withDrivers = [chip, ...newer.map((branch) => ({ ...chip, driver: String(branch) })), anyDriver];
  const changes = distinct([state.python, ""]).flatMap((python) => {
    const found = withDrivers.map((card) => bestFor(project, [card], python)).find(Boolean);
    if (!found) return [];
    const onOwn = lookUp(project, found.build, chip);
    const fitsPython = !state.python || pythonsOf(project, found.build).includes(state.python);
    const needs = [onOwn.outcome === "driver" && onOwn.reason, !fitsPython && `it is for Python ${pythonsOfCommand(project, found)}`];
    return [`${releaseTitle(project, found.build)} would work, but ${listed(needs.filter(Boolean))}.`];
  });
  const elsewhere = project.elsewhere.filter(([on, archs]) => on === platform && new RegExp(`^(${archs})$`).test(chip.card.arch));
  const builds = buildsFor(project, platform, "");
  const newest = builds.find((build) => rowOf(project, build, chip.card.arch) !== NO_CODE) ?? builds[0];
  const reason = newest && (lookUp(project, newest, anyDriver).reason ?? newest.obstacle);
  const why = newest ? `The newest is ${releaseTitle(project, newest)}: ${reason}.` : `No build of it is known for ${platformTitle(platform)}.`;
  return [...(changes.length > 0 ? distinct(changes) : [why]), ...elsewhere.map(([, , where]) => `${where}.`)];
}

function nonePanel(project, chip) {
  return make("div", { class: "panel none" },
    make("h2", {}, `No build of ${project.title} is known to work on your ${chipTitle(chip)}`),
    wayOut(project, chip).map((line) => paragraph(line)),
    project.isPartlyScanned && paragraph(soft(`Not all of ${project.title} has been scanned, so there may be one.`)));
}

function answerFor(project, chips) {
  const forAll = bestFor(project, chips, state.python);
  if (forAll) return bestPanel(project, forAll);
  const ofEach = chips.map((chip) => [chip, bestFor(project, [chip], state.python)]);
  const panels = ofEach.map(([chip, found]) => (found ? bestPanel(project, found) : nonePanel(project, chip)));
  return [chips.length > 1 && make("p", { class: "apart" }, `No one build of ${project.title} works on all of these cards, so here is each by itself.`), panels];
}

function showAnswer(project, waiting) {
  const obstacle = whyHeldBack();
  const isReady = state.chips.length > 0 && project;
  refill(byId("answer"), obstacle ? make("p", { class: "panel held" }, obstacle) : (waiting ?? (isReady && answerFor(project, state.chips))));
}
