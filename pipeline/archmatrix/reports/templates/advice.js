// Looks up the verdicts that reports/page_advice.py worked out, and takes the steps of
// advice/ranking.py, dead_ends.py and remarks.py.
// A wish is {pack, cards, platform, python, source}.
const BEST_TO_WORST = ["native", "jit", "old-driver", "unknown", "no"];
const OUT_OF_THE_RACE = [1, 1, 0];
const say = (phrase, values) => data.phrases[phrase].replace(/\{(\w+)\}/g, (_, name) => values[name]);

function verdictOn(option, { gpu, driver }) {
  const ladder = data.ladders[data.subjects[option.subject][data.archs.indexOf(gpu.arch)]];
  const [, outcome] = ladder.findLast(([from]) => !from || (driver && compare(driver.numbers, from) >= 0));
  const [answer, via, every, rank, without, bound] = data.outcomes[outcome];
  const findings = every.filter((at) => gpu.compat || data.findings[at][0] !== "cuda-compat");
  return { answer, via, findings, rank, without, bound };
}

function judge(option, cards) {
  const verdicts = cards.map((card) => ({ card, ...verdictOn(option, card) }));
  const worst = verdicts.map((each) => each.rank).sort(compare).at(-1);
  const runs = !worst[0] && !worst[1];
  const rank = worst[0] || option.obstacle ? OUT_OF_THE_RACE : worst;
  const answer = BEST_TO_WORST.findLast((each) => verdicts.some((verdict) => verdict.answer === each));
  return { option, verdicts, answer, runs, rank, isUsable: runs && !option.obstacle };
}

const isOnOnePlatform = (wish) => wish.cards.every((card) => wish.platformOf(card) === wish.platform);
const isInScope = (option, wish) => ["", wish.platform].includes(option.platform) && ["", option.source].includes(wish.source);

function judged(wish) {
  const python = data.pythons.indexOf(wish.python);
  const options = wish.pack.options.filter((option) => isInScope(option, wish) && option.fits.includes(python));
  if (!isOnOnePlatform(wish)) return [];
  return options.map((option) => judge(option, wish.cards)).sort((a, b) => compare(a.rank, b.rank));
}

const bestOf = (candidates) => (candidates[0]?.isUsable ? candidates[0] : null);
const best = (wish) => bestOf(judged(wish));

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

function findingsOf(candidate) {
  const messages = (positions) => positions.map((at) => data.findings[at][1]);
  const { before, after } = candidate.option;
  return [...messages(before), ...findingsOnCards(candidate), ...messages(candidate.runs ? after : [])];
}

const commandOf = ({ option, verdicts }) => [option.command, ...distinct(verdicts.map((each) => each.bound))].filter(Boolean).join(" ");

// ---- What to change. Each function gives [what to do, the title that then runs], or nothing.

const withoutDrivers = (wish) => ({ ...wish, cards: wish.cards.map(({ gpu }) => ({ gpu, driver: null })) });

function otherDriver(wish) {
  const current = wish.cards.filter((card) => card.driver).map((card) => card.driver.branch);
  if (!current.length || !best(withoutDrivers(wish))) return null;
  const branches = data.platforms[wish.platform];
  const newer = branches.filter((branch) => branch > Math.min(...current)).map((branch) => ["newer_driver", branch]);
  const older = branches.filter((branch) => branch < Math.max(...current)).reverse().map((branch) => ["older_driver", branch]);
  for (const [phrase, branch] of [...newer, ...older]) {
    const hasToMove = ({ driver }) => driver && (phrase === "newer_driver" ? driver.branch < branch : driver.branch > branch);
    const cards = wish.cards.map((card) => (hasToMove(card) ? { ...card, driver: driverOf(String(branch)) } : card));
    const found = best({ ...wish, cards });
    if (found) return [say(phrase, { branch }), found.option.title];
  }
  return null;
}

function otherPythons(wish) {
  const asNumber = (python) => 100 * parseInt(python) + parseInt(python.split(".")[1]);
  const distance = (python) => Math.abs(asNumber(python) - asNumber(wish.python));
  const others = wish.pack.pythons.filter((python) => wish.python && python !== wish.python && !python.endsWith("t"));
  return others.reverse().sort((a, b) => distance(a) - distance(b));
}

function otherPython(wish) {
  for (const python of otherPythons(wish)) {
    const found = best({ ...wish, python });
    if (found) return [say("python", { python }), found.option.title];
  }
  return null;
}

function otherSource(wish) {
  const found = wish.source && best({ ...wish, source: "" });
  return found && [say("source", { source: found.option.source }), found.option.title];
}

function otherDriverAndPython(wish) {
  for (const python of otherPythons(wish)) {
    const [first, title] = otherDriver({ ...wish, python }) ?? [];
    if (first) return [say("both", { first, second: say("python", { python }) }), title];
  }
  return null;
}

function elsewhere({ pack, platform, cards }) {
  return pack.elsewhere.find(([own, archs]) => own === platform && cards.some((card) => whole(archs, card.gpu.arch)))?.[2];
}

// For cards that no one build serves: each with the best build of its own, on its own platform.
function eachAlone(wish) {
  const wishes = wish.cards.map((card) => ({ ...wish, cards: [card], platform: wish.platformOf(card) }));
  const builds = wish.cards.length > 1 ? wishes.map(best) : [];
  return builds.every(Boolean) ? builds : [];
}

function deadEnd(wish) {
  const gpus = distinct(wish.cards.map((card) => label(card.gpu)));
  const facts = { name: wish.pack.name, gpus: listed(gpus), platform: wish.platform };
  const atLarge = withoutDrivers({ ...wish, python: "", source: "" });
  if (best(atLarge)) return say("several", { title: best(atLarge).option.title });
  if (gpus.length > 1 && atLarge.cards.every((card) => best({ ...atLarge, cards: [card] }))) return say("apart", facts);
  if (elsewhere(wish)) return say("elsewhere", { ...facts, where: elsewhere(wish) });
  const others = listed(distinct(wish.pack.options.map((option) => option.platform)).sort());
  return judged(atLarge).length ? say("no_code", facts) : say("other_platform", { ...facts, others });
}

function waysOn(wish) {
  if (eachAlone(wish).length) {
    return [say("apart", { name: wish.pack.name, gpus: listed(wish.cards.map((card) => cardName(card, wish.cards))) })];
  }
  const single = [otherDriver(wish), otherPython(wish), otherSource(wish)].filter(Boolean);
  const changes = single.length ? single : [otherDriverAndPython(wish)].filter(Boolean);
  const lines = changes.map(([change, title], number) => say(number ? "other_change" : "first_change", { change, title }));
  if (wish.pack.framework) return [...lines, say("with_framework", wish.pack)];
  if (lines.length && elsewhere(wish)) return [...lines, say("also_elsewhere", { where: elsewhere(wish) })];
  return lines.length ? lines : [deadEnd(wish)];
}

// ---- The lines after an answer

function passedOver(wish, candidates) {
  const newest = wish.pack.options.find((option) => isInScope(option, wish) && option.fits.includes(0));
  if (!newest || bestOf(candidates)?.option.newness >= newest.newness) return "";
  const mildest = candidates.find((each) => each.option.newness === newest.newness);
  if (!mildest) return say("passed_over", { title: newest.release, reason: say("no_python", wish) });
  return say("passed_over", { title: mildest.option.title, reason: mildest.option.obstacle || findingsOnCards(mildest)[0] });
}

function onCoverage(wish, candidates) {
  const { name, waiting, partly } = wish.pack;
  const inScope = waiting.filter(([platform, source]) => isInScope({ platform, source }, wish));
  const [, , release, newness] = inScope.sort((a, b) => a[3] - b[3]).at(-1) ?? [];
  const found = bestOf(candidates);
  if (release && !(found?.option.newness >= newness)) return say("unscanned", { name, release });
  const sources = partly.filter((source) => ["", source].includes(wish.source));
  return sources.length && (!found || passedOver(wish, candidates)) ? say("partial", { name, sources: listed(sources) }) : "";
}

const closingRemarks = (wish, candidates) => [passedOver(wish, candidates), onCoverage(wish, candidates)].filter(Boolean);
