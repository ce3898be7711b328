// Looks up the verdicts that reports/page_advice.py worked out, and takes the steps of
// advice/ranking.py and advice/queries.py.
// A query is {pack, cards, platform, python, source}.
const BEST_TO_WORST = ["native", "jit", "old-driver", "unknown", "no"];
const OUT_OF_THE_RACE = [1, 1, 0];
const say = (phrase, values) => data.phrases[phrase].replace(/\{(\w+)\}/g, (_, name) => values[name]);

function verdictOn(candidate, { gpu, driver }) {
  const byDriver = data.verdictsByDriver[data.verdictsByGpu[candidate.verdicts][data.archs.indexOf(gpu.arch)]];
  const [, verdict] = byDriver.findLast(([from]) => !from || (driver && compare(driver.numbers, from) >= 0));
  const [answer, via, every, rank, without, bound, leftOut] = data.verdicts[verdict];
  const findings = every.filter((at) => gpu.compat || data.findings[at][0] !== "cuda-compat");
  return { answer, via, findings, rank, without, bound, leftOut };
}

function judge(candidate, cards) {
  const verdicts = cards.map((card) => ({ card, ...verdictOn(candidate, card) }));
  const worst = verdicts.map((each) => each.rank).sort(compare).at(-1);
  const runs = !worst[0] && !worst[1];
  const rank = worst[0] || candidate.obstacle ? OUT_OF_THE_RACE : worst;
  const answer = BEST_TO_WORST.findLast((each) => verdicts.some((verdict) => verdict.answer === each));
  return { candidate, verdicts, answer, runs, rank, isUsable: runs && !candidate.obstacle };
}

const isOnOnePlatform = (query) => query.cards.every((card) => query.platformOf(card) === query.platform);
const isInScope = (candidate, query) => ["", query.platform].includes(candidate.platform) && ["", candidate.source].includes(query.source);

function judged(query) {
  const python = data.pythons.indexOf(query.python);
  const candidates = query.pack.candidates.filter((candidate) => isInScope(candidate, query) && candidate.fits.includes(python));
  if (!isOnOnePlatform(query)) return [];
  return candidates.map((candidate) => judge(candidate, query.cards)).sort((a, b) => compare(a.rank, b.rank));
}

const bestOf = (builds) => (builds[0]?.isUsable ? builds[0] : null);
const best = (query) => bestOf(judged(query));

function cardName(card, cards) {
  const showsDriver = distinct(cards.map((each) => each.driver?.version)).length > 1;
  return card.gpu.name + (showsDriver && card.driver ? ` on driver ${card.driver.version}` : "");
}

// The worst card's come first. One that does not hold for every card names those it does.
function findingsOnCards({ verdicts }) {
  const cards = verdicts.map((each) => each.card);
  const worstFirst = verdicts.toSorted((a, b) => compare(b.rank, a.rank));
  return distinct(worstFirst.flatMap((each) => each.findings)).map((at) => {
    const names = worstFirst.filter((each) => each.findings.includes(at)).map((each) => cardName(each.card, cards));
    return (names.length < cards.length ? `${listed(names)}: ` : "") + data.findings[at][1];
  });
}

function findingsOf(build) {
  const messages = (positions) => positions.map((at) => data.findings[at][1]);
  const { before, after } = build.candidate;
  return [...messages(before), ...findingsOnCards(build), ...messages(build.runs ? after : [])];
}

function commandOf({ candidate, verdicts }) {
  const failing = verdicts.flatMap((each) => each.leftOut);
  const [, command] = candidate.commands.find(([leftOut]) => failing.every((name) => leftOut.includes(name)));
  return [command, ...distinct(verdicts.map((each) => each.bound))].filter(Boolean).join(" ");
}

// ---- What to change. Each function gives [what to do, the title that then runs], or nothing.

const withoutDrivers = (query) => ({ ...query, cards: query.cards.map(({ gpu }) => ({ gpu, driver: null })) });

function otherDriver(query) {
  const current = query.cards.filter((card) => card.driver).map((card) => card.driver.branch);
  if (!current.length || !best(withoutDrivers(query))) return null;
  const branches = data.platforms[query.platform];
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

// For cards that no one build serves: each with the best build of its own, on its own platform.
function eachAlone(query) {
  const queries = query.cards.map((card) => ({ ...query, cards: [card], platform: query.platformOf(card) }));
  const builds = query.cards.length > 1 ? queries.map(best) : [];
  return builds.every(Boolean) ? builds : [];
}

function whyNone(query) {
  const gpus = distinct(query.cards.map((card) => label(card.gpu)));
  const facts = { name: query.pack.name, gpus: listed(gpus), platform: query.platform };
  const atLarge = withoutDrivers({ ...query, python: "", source: "" });
  if (best(atLarge)) return say("several", { title: best(atLarge).candidate.title });
  if (gpus.length > 1 && atLarge.cards.every((card) => best({ ...atLarge, cards: [card] }))) return say("apart", { ...facts, gpus: listed(distinct(query.cards.map((card) => card.gpu.name))) });
  if (elsewhere(query)) return say("elsewhere", { ...facts, where: elsewhere(query) });
  const { lowest, scanned } = query.pack;
  if (query.cards.some(({ gpu }) => Number(gpu.arch.replace("sm_", "")) < lowest)) return say("unsupported", { ...facts, lowest });
  const others = listed(distinct(query.pack.candidates.map((candidate) => candidate.platform)).sort());
  if (!judged(atLarge).length) return say("other_platform", { ...facts, others });
  return say(scanned ? "not_all_scanned" : "no_code", { ...facts, scanned });
}

function remedies(query) {
  if (eachAlone(query).length) {
    return [say("apart", { name: query.pack.name, gpus: listed(query.cards.map((card) => cardName(card, query.cards))) })];
  }
  const single = [otherDriver(query), otherPython(query), otherSource(query)].filter(Boolean);
  const changes = single.length ? single : [otherDriverAndPython(query)].filter(Boolean);
  const lines = changes.map(([change, title], number) => say(number ? "other_change" : "first_change", { change, title }));
  if (query.pack.framework) return [...lines, say("with_framework", query.pack)];
  if (lines.length && elsewhere(query)) return [...lines, say("also_elsewhere", { where: elsewhere(query) })];
  return lines.length ? lines : [whyNone(query)];
}

// ---- The lines after an answer

function passedOver(query, builds) {
  const newest = query.pack.candidates.find((candidate) => isInScope(candidate, query) && candidate.fits.includes(0));
  if (!newest || bestOf(builds)?.candidate.newness >= newest.newness) return "";
  const mildest = builds.find((each) => each.candidate.newness === newest.newness);
  if (!mildest) return say("passed_over", { title: newest.release, reason: say("no_python", query) });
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
