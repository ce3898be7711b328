// Looks up the verdicts that reports/page/verdicts.py worked out. A build here is a candidate with its
// verdict on each of some cards.
const BEST_TO_WORST = ["native", "jit", "old-driver", "unknown", "no"];
// A rank is [its kernels do not load, something else blocks it, the place of its answer].
const runsBy = ([kernelsFail, isBlocked]) => !kernelsFail && !isBlocked;
const RANK_OF_NO = [1, 0, BEST_TO_WORST.indexOf("no")];
const OUT_OF_THE_RACE = [1, 1, 0];

function findingAt({ tables }, position) {
  const [id, text, isALoss] = tables.findings[position];
  return { id, text, isALoss };
}

function verdictOn({ pack, platform, verdicts }, card) {
  if (platform && platform !== card.platform) {
    const findings = [{ id: "platform", text: say("wrong_platform", { own: platform, platform: card.platform }) }];
    return { card, answer: "no", findings, rank: RANK_OF_NO, without: [], leftOut: [] };
  }
  const { tables } = pack;
  const byDriver = tables.byDriver[tables.byGpu[verdicts][tables.archs.indexOf(card.gpu.arch)]];
  const [, position] = byDriver.findLast(([from]) => !from || (card.driver && compare(card.driver.numbers, from) >= 0));
  const [answer, via, positions, rank, without, bound, leftOut] = tables.verdicts[position];
  const findings = positions.map((at) => findingAt(pack, at)).filter(({ id }) => card.gpu.compat || id !== "cuda-compat");
  return { card, answer, via, findings, rank, without, bound, leftOut };
}

function judge(candidate, cards) {
  const verdicts = cards.map((card) => verdictOn(candidate, card));
  const worst = verdicts.map((each) => each.rank).sort(compare).at(-1);
  const runs = runsBy(worst);
  const rank = worst[0] || candidate.obstacle ? OUT_OF_THE_RACE : worst;
  const answer = BEST_TO_WORST.findLast((each) => verdicts.some((verdict) => verdict.answer === each));
  return { candidate, verdicts, answer, runs, rank, isUsable: runs && !candidate.obstacle };
}

// The worst card's come first. One that does not hold for every card names those it does.
function findingsOnCards({ verdicts }, isWanted = () => true) {
  const worstFirst = verdicts.toSorted((a, b) => compare(b.rank, a.rank));
  return distinct(worstFirst.flatMap((each) => each.findings.filter(isWanted).map(({ text }) => text))).map((text) => {
    const cards = worstFirst.filter((each) => each.findings.some((finding) => finding.text === text)).map((each) => each.card);
    return (cards.length < verdicts.length ? `${namesOfCards(cards)}: ` : "") + text;
  });
}

function findingsOf(build) {
  const { pack, before, after } = build.candidate;
  const texts = (positions) => positions.map((at) => findingAt(pack, at).text);
  return [...texts(before), ...findingsOnCards(build), ...texts(build.runs ? after : [])];
}

function commandOf({ candidate, verdicts }) {
  const failing = verdicts.flatMap((each) => each.leftOut);
  const [, command] = candidate.commands.find(([leftOut]) => isSubset(failing, leftOut));
  return [command, ...distinct(verdicts.map((each) => each.bound))].filter(Boolean).join(" ");
}

// The Python builds of a release that get the same verdicts are shown as one.
const withoutSiblings = (items, candidateOf = (item) => item) => distinctBy(items, (item) => {
  const { title, platform, evidence, verdicts, obstacle } = candidateOf(item);
  return [title, platform, evidence, verdicts, obstacle].join();
});
