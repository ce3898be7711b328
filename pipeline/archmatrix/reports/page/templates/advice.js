// Chooses among the verdicts, by the steps of advice/ranking.py and advice/queries.py. The page's
// tests compare every answer with that of `which`.
// A query is {pack, cards, platform, python, source}, and each card has its own platform.
const isInScope = (candidate, query) => ["", query.platform].includes(candidate.platform) && ["", candidate.source].includes(query.source);
const candidatesFor = (query) => query.pack.candidates.filter((candidate) => isInScope(candidate, query) && candidate.fits.includes(query.python));
const judged = (query) => candidatesFor(query).map((candidate) => judge(candidate, query.cards)).sort((a, b) => compare(a.rank, b.rank));
const bestOf = (builds) => (builds[0]?.isUsable ? builds[0] : null);
const best = (query) => bestOf(judged(query));

// ---- Several builds for several cards

function* combinations(items, size) {
  if (!size) yield [];
  for (let at = 0; size && at < items.length; at++) {
    for (const rest of combinations(items.slice(at + 1), size - 1)) yield [items[at], ...rest];
  }
}

function smallestCover(sets) {
  const widest = sets.filter((set) => !sets.some((other) => other.length > set.length && isSubset(set, other)));
  const everything = widest.flat();
  for (let size = 0; ; size++) {
    for (const cover of combinations(widest, size)) if (isSubset(everything, cover.flat())) return cover;
  }
}

// A card is served as well as it can be: by JIT only if no build has machine code for it.
function fewestParts(query) {
  const offered = judged(query).filter((build) => !build.candidate.obstacle);
  const bestRanks = query.cards.map((_, at) => offered.map((build) => build.verdicts[at].rank).sort(compare)[0]);
  const served = offered.map(({ verdicts }) => verdicts.filter(({ rank }, at) => runsBy(rank) && !compare(rank, bestRanks[at])).map(({ card }) => card));
  const cover = smallestCover(distinctBy(served.filter((cards) => cards.length), (cards) => cards.map(cardKey).join()));
  return cover.map((cards, at) => cards.filter((card) => !cover.slice(0, at).flat().includes(card)));
}

// A query for each part of the cards. A card that no build serves is a part of its own.
function partsOf(query) {
  return [...Map.groupBy(query.cards, (card) => card.platform)].flatMap(([platform, cards]) => {
    const parts = fewestParts({ ...query, platform, cards });
    const unserved = cards.filter((card) => !parts.flat().includes(card)).map((card) => [card]);
    return [...parts, ...unserved].map((part) => ({ ...query, platform, cards: part }));
  });
}

// Empty if one build will do. An old one that every card has to compile does not.
function worthwhileSplit(query) {
  if (query.cards.length === 1 || best(query)?.answer === "native") return [];
  const parts = partsOf(query);
  return parts.length > 1 && parts.some(best) ? parts : [];
}

// ---- What to change. Each function gives [what to do, the title that then runs], or nothing.

const withoutDrivers = (query) => ({ ...query, cards: distinctBy(query.cards.map((card) => ({ ...card, driver: null })), cardKey) });

function otherDriver(query) {
  const current = query.cards.filter((card) => card.driver).map((card) => card.driver.branch);
  if (!current.length || !best(withoutDrivers(query))) return null;
  const branches = data.platforms[query.platform].branches;
  const newer = branches.filter((branch) => branch > Math.min(...current)).map((branch) => ["newer_driver", branch]);
  const older = branches.filter((branch) => branch < Math.max(...current)).reverse().map((branch) => ["older_driver", branch]);
  for (const [phrase, branch] of [...newer, ...older]) {
    const hasToMove = ({ driver }) => driver && (phrase === "newer_driver" ? driver.branch < branch : driver.branch > branch);
    const cards = query.cards.map((card) => (hasToMove(card) ? { ...card, driver: driverOf(String(branch)) } : card));
    const found = best({ ...query, cards });
    if (found) return [say(phrase, { branch }), found.candidate.title];
  }
  return null;
}

function otherPythons(query) {
  const asNumber = (python) => 100 * parseInt(python) + parseInt(python.split(".")[1]);
  const distance = (python) => Math.abs(asNumber(python) - asNumber(query.python));
  const others = query.pack.pythons.filter((python) => query.python && python !== query.python && !python.endsWith("t"));
  return others.reverse().sort((a, b) => distance(a) - distance(b));
}

function otherPython(query) {
  for (const python of otherPythons(query)) {
    const found = best({ ...query, python });
    if (found) return [say("python", { python }), found.candidate.title];
  }
  return null;
}

function otherSource(query) {
  const found = query.source && best({ ...query, source: "" });
  return found && [say("source", { source: found.candidate.source }), found.candidate.title];
}

function otherDriverAndPython(query) {
  for (const python of otherPythons(query)) {
    const [first, title] = otherDriver({ ...query, python }) ?? [];
    if (first) return [say("both", { first, second: say("python", { python }) }), title];
  }
  return null;
}

function elsewhere({ pack, platform, cards }) {
  return pack.elsewhere.find(([own, archs]) => own === platform && cards.some((card) => whole(archs, card.gpu.arch)))?.[2];
}

function whyNone(query) {
  const gpus = distinctBy(query.cards.map((card) => card.gpu), label);
  const facts = { name: query.pack.name, gpus: listed(gpus.map(label)), platform: query.platform };
  const atLarge = withoutDrivers({ ...query, python: "", source: "" });
  if (best(atLarge)) return say("several", { title: best(atLarge).candidate.title });
  const eachGpu = gpus.map((gpu) => ({ gpu, driver: null, platform: query.platform }));
  if (gpus.length > 1 && eachGpu.every((card) => best({ ...atLarge, cards: [card] }))) return say("apart", { ...facts, gpus: namesOfCards(eachGpu) });
  if (elsewhere(query)) return say("elsewhere", { ...facts, where: elsewhere(query) });
  const { lowest, scanned } = query.pack;
  if (gpus.some(({ arch }) => capabilityNumber(arch) < lowest)) return say("unsupported", { ...facts, lowest });
  const others = listed(distinct(query.pack.candidates.map((candidate) => candidate.platform)).sort());
  if (!candidatesFor(atLarge).length) return say("other_platform", { ...facts, others });
  return say(scanned ? "not_all_scanned" : "no_code", { ...facts, scanned });
}

const needsSeveralBuilds = (query) => query.cards.length > 1 && partsOf(query).every(best);

function smallestChanges(query) {
  const single = [otherDriver(query), otherPython(query), otherSource(query)].filter(Boolean);
  return single.length ? single : [otherDriverAndPython(query)].filter(Boolean);
}

// For a query that no build meets.
function remedies(query) {
  if (needsSeveralBuilds(query)) return [say("apart", { name: query.pack.name, gpus: namesOfCards(query.cards) })];
  const lines = smallestChanges(query).map(([change, title], number) => say(number ? "other_change" : "first_change", { change, title }));
  if (query.pack.framework) return [...lines, say("with_framework", query.pack)];
  if (lines.length && elsewhere(query)) return [...lines, say("also_elsewhere", { where: elsewhere(query) })];
  return lines.length ? lines : [whyNone(query)];
}

// ---- The lines after an answer

function passedOver(query, builds) {
  const isForOtherCards = ({ name, vendors }) => bestOf(builds) && name !== builds[0].candidate.name && !query.cards.some(({ gpu }) => vendors.includes(vendorOf(gpu.arch)));
  const newest = candidatesFor({ ...query, python: "" }).find((candidate) => !isForOtherCards(candidate));
  if (!newest || bestOf(builds)?.candidate.newness >= newest.newness) return "";
  const mildest = builds.find((each) => each.candidate.newness === newest.newness);
  if (!mildest) return say("passed_over", { title: `${newest.name} ${newest.release}`, reason: say("no_python", query) });
  return say("passed_over", { title: mildest.candidate.title, reason: mildest.candidate.obstacle || findingsOnCards(mildest)[0] });
}

function onCoverage(query, builds) {
  const { name, waiting, partly } = query.pack;
  const inScope = waiting.filter(([platform, source]) => isInScope({ platform, source }, query));
  const [, , release, newness] = inScope.sort((a, b) => a[3] - b[3]).at(-1) ?? [];
  const found = bestOf(builds);
  if (release && !(found?.candidate.newness >= newness)) return say("unscanned", { name, release });
  const sources = partly.filter((source) => ["", source].includes(query.source));
  return sources.length && (!found || passedOver(query, builds)) ? say("partial", { name, sources: listed(sources) }) : "";
}

const closingRemarks = (query, builds) => [passedOver(query, builds), onCoverage(query, builds)].filter(Boolean);
