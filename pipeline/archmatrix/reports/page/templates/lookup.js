// Looks builds up in the support table. Its rows come from reports/page/project.py.
const RUNS = ["native", "jit"];
const NO_CODE = { outcome: "no", reason: "it has no code for this maker's cards" };

const platformOf = (chip) => chip.card.platform || state.platform;
const rowOf = (project, build, arch) => project.rows[project.columns[build.column][project.archs.indexOf(arch)]] ?? NO_CODE;

// The row of a build on a chosen card, with the outcome "driver" if its driver is out of range.
function lookUp(project, build, { card, driver }) {
  const row = rowOf(project, build, card.arch);
  if (!RUNS.includes(row.outcome) || !driver) return row;
  if (row.minDriver && !isAtLeast(driver, row.minDriver)) {
    return { ...row, outcome: "driver", reason: `it needs driver ${row.minDriver} or newer` };
  }
  if (row.maxDriver && numbers(driver)[0] > Number(row.maxDriver)) {
    return { ...row, outcome: "driver", reason: `this card needs driver ${row.maxDriver} or older` };
  }
  const tooNew = (row.companionDrivers ?? []).filter(([, floor]) => !isAtLeast(driver, floor));
  return { ...row, leftOut: [...(row.leftOut ?? []), ...tooNew.map(([name]) => name)] };
}

const pythonsOf = (project, build) => project.pythons[build.pythons];

// The builds for a platform and a Python, the most advisable first.
function buildsFor(project, platform, python) {
  const fits = (build) => (python ? pythonsOf(project, build).includes(python) : build.evidence !== "sibling");
  return project.builds.filter((build) => build.platform === platform && fits(build));
}

// Says how a build does on all the chips. `runs` is false too if it cannot be installed.
function onAll(project, build, chips) {
  const rows = chips.map((chip) => lookUp(project, build, chip));
  const isHere = chips.every((chip) => platformOf(chip) === build.platform);
  const runs = isHere && !build.obstacle && rows.every((row) => RUNS.includes(row.outcome));
  return { build, chips, rows, runs, isJit: rows.some((row) => row.outcome === "jit") };
}

// The first build that runs on all the chips, natively if any does.
function bestFor(project, chips, python) {
  let byJit = null;
  for (const build of buildsFor(project, platformOf(chips[0]), python)) {
    const found = onAll(project, build, chips);
    if (found.runs && !found.isJit) return found;
    if (found.runs) byJit ??= found;
  }
  return byJit;
}

function commandOf({ build, rows }) {
  const leftOut = distinct(rows.flatMap((row) => row.leftOut ?? [])).sort();
  return [build.commands[leftOut.join(" ")], ...distinct(rows.map((row) => row.bound).filter(Boolean))].join(" ");
}
