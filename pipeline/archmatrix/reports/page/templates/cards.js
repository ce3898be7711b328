// From what was typed to cards, each {gpu, driver}. The steps are those of hardware/gpu_lists.py and
// hardware/drivers.py, and the patterns come from there.
const { lists, drivers } = data;

// A bare branch stands for its newest release.
const driverOf = (version) => ({ version, branch: parseInt(version), numbers: [...version.split(".").map(Number), Infinity, Infinity] });
const notADriver = (text) => `“${text}” is not a driver version. Give the one that nvidia-smi shows, such as 580 or 570.124.06, not the CUDA version.`;

// The patterns are those of profiles/pastes.toml. The text field has "; " where a line ended.
function matchesIn(text, patterns) {
  const lines = text.replaceAll("：", ":").split(/; |\n/).map((line) => line.trim().replace(/\s+/g, " "));
  return patterns.flatMap((pattern) => [...lines.join(/(?<!\[)\^|\$|\\n/.test(pattern) ? "\n" : " ").matchAll(new RegExp(pattern, "gim"))]);
}

function parseDriver(typed) {
  const lower = unquoted(typed).toLowerCase();
  const text = (/[ :]/.test(lower) ? matchesIn(lower, drivers.inReport)[0]?.[1] : null) ?? lower;
  const level = whole(drivers.cudaLevel, text);
  const onWindows = whole(drivers.onWindows, text);
  const version = (level && drivers.ofCuda[`${level[1]}.${Number(level[2])}`])
    ?? (onWindows && `${onWindows[1]}${onWindows[2]}.${onWindows[3]}`)
    ?? whole(drivers.version, text)?.[1];
  return version ? driverOf(version.replaceAll(",", ".")) : null;
}

function saysNothing(text) {
  const { series, vendors, model } = splitName(text);
  return !series.length && !vendors.length && !model && !asArchitecture(text.toLowerCase());
}

function withTheirDrivers(parts) {
  let names = [];
  for (const part of parts) {
    const [match, word, branch, rest] = whole(lists.driverInList, part, "i") ?? [];
    const isADriver = match && (word || rest || data.platforms["linux-64"].branches.includes(Number(branch)));
    const before = names.length && findGpu(names.at(-1)).gpu;
    if (isADriver && before && vendorOf(before.arch) === "nvidia") names = names.map((name) => (name.includes("@") ? name : `${name}@${branch}${rest}`));
    else names.push(part);
  }
  return names;
}

// Empty for anything but a pasted report. `parts` may name further GPUs beside it.
function namesInAReport(text, parts) {
  if (!matchesIn(text, lists.inReport).length) return [];
  const names = matchesIn(text, [...lists.inReport, ...lists.inLists]).map(({ groups: { name, arch } }) => {
    const [byName, byArch] = [name, arch].map((each) => each && findGpu(each).gpu);
    return byArch && byName?.arch !== byArch.arch ? byArch.arch : name ?? arch;
  });
  const beside = parts.filter((part) => !/^\d/.test(part) && findGpu(part).gpu);
  const driver = matchesIn(text, drivers.inReport)[0]?.[1];
  return distinctBy([...names, ...beside], (name) => findGpu(name).gpu?.arch ?? name).map((name) => (driver ? `${name}@${driver}` : name));
}

function splitNames(text) {
  const names = unquoted(text).split(new RegExp(lists.betweenNames, "i")).map((part) => part.trim()).filter((part) => !saysNothing(part));
  const inAReport = namesInAReport(text, names);
  if (inAReport.length) return inAReport;
  return names.length < 2 || whole(lists.oneCapability, text) ? [text] : withTheirDrivers(names);
}

const generationsOn = (platform, vendor) => data.platforms[platform].generations.filter(({ archs }) => !vendor || vendorOf(archs[0]) === vendor);
const capabilityNumber = (arch) => Number(arch.replace("sm_", ""));

function archsOfGeneration(name, platform) {
  const wanted = name.toLowerCase().replace(/nvidia|amd|lovelace|[^a-z0-9.]/g, "");
  return generationsOn(platform).flatMap(({ name, archs }) => {
    const words = name.toLowerCase().split(" ");
    return wanted === words.join("") || (wanted === words[0] && vendorOf(archs[0]) === "nvidia") ? archs : [];
  });
}

// Gives {gpus}, or {problem, choices}. A generation or a floor such as 7.5+ is several GPUs.
function findGpus(name, platform) {
  let archs = archsOfGeneration(name, platform);
  const floor = whole(lists.floor, name.trim());
  const lowest = floor && findGpu(floor[1] ?? floor[2]).gpu?.arch;
  if (lowest && !archs.length) {
    if (vendorOf(lowest) !== "nvidia") return refusal("A floor is for NVIDIA's capabilities. Name AMD's GPUs one by one.");
    const later = generationsOn(platform, "nvidia").flatMap((each) => each.archs).filter((arch) => capabilityNumber(arch) > capabilityNumber(lowest));
    archs = [lowest, ...later.sort((a, b) => capabilityNumber(a) - capabilityNumber(b))];
  }
  const there = archs.filter((arch) => /(aarch|arm)64$/.test(platform) || !lists.besideArm.includes(arch));
  const found = there.length ? {} : findGpu(name);
  if (found.problem) return found;
  const gpus = found.gpu ? [found.gpu] : there.map(bareArch);
  const unknown = gpus.find((gpu) => !data.archs.includes(gpu.arch));
  return unknown ? refusal(`This page has no verdicts for ${unknown.arch}. The command archmatrix which has.`) : { gpus };
}

// One entry for each name in "V100@535, H100": {text, cards}, or {text, problem, choices}.
function readCards(typed, sharedDriver, platform) {
  return splitNames(typed).map((text) => {
    const [, name, ownDriver] = /^([^@]*)(?:@(.*))?$/s.exec(text);
    const driver = ownDriver === undefined ? sharedDriver : parseDriver(ownDriver);
    if (ownDriver !== undefined && !driver) return { text, ...refusal(notADriver(ownDriver)) };
    const found = findGpus(name, platform);
    return found.gpus ? { text, cards: found.gpus.map((gpu) => ({ gpu, driver })) } : { text, ...found };
  });
}

const cardKey = ({ gpu, driver, platform }) => [label(gpu), driver?.version, platform].join();
const cardName = (card) => card.gpu.name + (card.showsDriver && card.driver ? ` on driver ${card.driver.version}` : "");

// Many cards are named by their GPU and drivers alone, so that the line stays short.
function namesOfCards(cards) {
  if (cards.length <= 3) return listed(cards.map(cardName));
  return listed([...Map.groupBy(cards, (card) => card.gpu.name)].map(([name, alike]) => {
    const shown = alike.filter((card) => card.showsDriver && card.driver).map((card) => card.driver);
    const versions = distinct(shown.sort((a, b) => a.version.localeCompare(b.version, "en", { numeric: true })).map((driver) => driver.version));
    return versions.length ? `${name} (driver ${versions.join(", ")})` : name;
  }));
}

// For a heading, which always names the driver that the answer is for.
function cardsWithDrivers(cards) {
  const byDriver = Map.groupBy(cards, (card) => (vendorOf(card.gpu.arch) === "nvidia" ? card.driver?.version ?? "any" : "none"));
  const onDriver = (version) => ({ any: " on a suitable driver", none: "" })[version] ?? ` on driver ${version}`;
  return [...byDriver].map(([version, alike]) => listed(distinct(alike.map((card) => card.gpu.name))) + onDriver(version)).join("; ");
}
