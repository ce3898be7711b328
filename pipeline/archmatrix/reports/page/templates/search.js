// Finds known cards by their names. It only ever offers them, and the reader chooses.
const MOST_OFFERS = 8;
const wordsOf = (text) => [...text.toLowerCase().matchAll(/[a-z]+|[0-9]+/g)];
const isNumber = (word) => /^[0-9]/.test(word);

const CARDS = data.cards.map(([id, arch, platform, name = id]) => {
  const words = wordsOf(name).map(([word]) => word);
  const model = words.filter((word) => !data.brands.includes(word));
  // A number alone, as that of the Quadro 4000, is no name.
  return { id, name, arch, platform, words, model: model.every(isNumber) ? words : model };
});
const NAMED_CARDS = CARDS.filter((card) => card.id !== card.arch);
const cardWithId = (id) => CARDS.find((card) => card.id === id);
const capabilityOf = (arch) => arch.replace(/^sm_(\d+)(\d)$/, "$1.$2");
const cardOfArch = (text) => CARDS.find(({ id, arch }) => id === arch && [arch, capabilityOf(arch)].includes(text.trim().toLowerCase()));

// One letter is wrong, missing or added, or two are swapped.
function isTypo(typed, word) {
  if (Math.min(typed.length, word.length) < 3) return false;
  const at = [...typed].findIndex((letter, place) => letter !== word[place]);
  const [a, b] = [typed.slice(at), word.slice(at)];
  return at >= 0 && (a.slice(1) === b.slice(1) || a.slice(1) === b || a === b.slice(1) || a[1] + a[0] + a.slice(2) === b);
}

function likeness(typed, word) {
  const weight = isNumber(word) ? 2 : 1;
  if (typed === word) return 3 * weight;
  if (word.startsWith(typed)) return 1.5 * weight;
  return isTypo(typed, word) ? weight : 0;
}

// Says how well a text names a card, in any order of words, and what is left of the text.
function match(card, text) {
  const typed = wordsOf(text);
  const isInOrder = typed.map(([each]) => each).join(" ").includes(card.model.join(" ")); // an M2000 is no 2000M
  let [score, rest, isExact] = [isInOrder ? 0.5 : 0, text, true];
  const isTyped = (word) => typed.some(([each]) => each === word);
  const places = new Map();
  for (const word of card.words.toSorted((a, b) => isTyped(b) - isTyped(a))) {
    const scores = typed.map(([each]) => likeness(each, word));
    const best = Math.max(0, ...scores);
    if (!best) {
      score -= card.model.includes(word) ? 0.2 : 0.01;
      isExact &&= !isNumber(word) && (card.model.some(isNumber) || !card.model.includes(word));
      continue;
    }
    const [used] = typed.splice(scores.indexOf(best), 1);
    rest = rest.slice(0, used.index) + " ".repeat(used[0].length) + rest.slice(used.index + used[0].length);
    score += best;
    places.set(word, used.index);
    isExact &&= used[0] === word || !isNumber(word);
  }
  // The 100 and the 200 of "H100 H200" are no CMP 100-200, and "2x 3090" has no Tegra X2.
  const splitsAWord = [...text.matchAll(/[a-z0-9]+/gi)].some(({ 0: word, index }) => ![word, " ".repeat(word.length)].includes(rest.slice(index, index + word.length)));
  const order = card.words.filter((word) => places.has(word)).map((word) => places.get(word));
  const isPieced = typed.length > 0 && (splitsAWord || order.some((place, at) => place < order[at - 1]));
  return { card, score: isPieced ? score / 2 : score, isExact: isExact && !isPieced, rest };
}

// What is left after a card has been chosen stays in the box, unless it is only "laptop" or "24GB".
function withoutFiller(text) {
  const rest = text.replace(new RegExp(`(?<![a-z0-9])(${data.filler})(?![a-z0-9])`, "gi"), " ");
  return wordsOf(rest).length ? rest.replace(/\s+/g, " ").replace(/^[\s/,;+&@-]+|[\s/,;+&-]+$/g, "") : "";
}

// An "RTX 6000" may be the Ada as well as the Quadro, and a laptop's RX 6800 is another chip.
function mayMeanAnother(card, text, isInLaptop) {
  const typed = wordsOf(text).map(([word]) => word);
  const isWhole = card.words.every((word) => typed.includes(word));
  const adds = (other) => other.words.filter((word) => !typed.includes(word) && !card.words.includes(word));
  const fitting = NAMED_CARDS.filter((other) => other.arch !== card.arch && typed.every((word) => other.words.includes(word)));
  return fitting.some((other) => (adds(other).includes("m") ? isInLaptop : !isWhole && typed.length > 1 && adds(other).every((word) => word.length > 2)));
}

function search(text) {
  const byArch = cardOfArch(text);
  if (byArch) return [{ card: byArch, score: 1, isExact: true, rest: "" }];
  const plain = withoutFiller(text);
  const prefix = { nvidia: "sm_", amd: "gfx" }[text.toLowerCase().match(/\b(nvidia|amd)\b/)?.[1]] ?? "";
  const found = NAMED_CARDS.filter((card) => card.arch.startsWith(prefix)).map((card) => match(card, plain));
  const isInLaptop = /laptop|mobile|notebook|max-?q/i.test(text);
  for (const each of found.filter(({ isExact }) => isExact)) each.isExact = !mayMeanAnother(each.card, plain, isInLaptop);
  found.sort((a, b) => b.score - a.score);
  return found.filter((each) => each.score > Math.max(0.5, found[0].score * 0.4)).slice(0, MOST_OFFERS).map((each) => ({ ...each, rest: withoutFiller(each.rest) }));
}

// Whether the best offer is the only thing that the text can mean. An RTX 6090 is no RTX 5090.
function isClear([best, ...others]) {
  const rivals = others.filter((each) => each.score > best.score - 0.3);
  return Boolean(best?.isExact) && rivals.every((each) => each.card.arch === best.card.arch);
}

// The cards whose names stand in a pasted text. Where one begins another, the longer counts.
function cardsStandingIn(text) {
  const words = wordsOf(text.replace(/\d+C +P\d+ /g, "")).map(([word]) => word); // nvidia-smi's P4 is a power state
  const byFirstWord = Map.groupBy(NAMED_CARDS, (card) => card.model[0]);
  // After a number, a name may be cut short, or have one more word: "6000 Blac...", "4000 SFF Ada".
  const isNear = (word, at) => word.length > 2 && !isNumber(word) && words.slice(at, at + 2).some((each) => each.length > 2 && word.startsWith(each));
  const found = [];
  for (let at = 0; at < words.length; at++) {
    const standsHere = (word, next) => words[at + next] === word || (next > 1 && isNear(word, at + next));
    const here = (byFirstWord.get(words[at]) ?? []).filter((card) => card.model.every(standsHere));
    const longest = Math.max(1, ...here.map((card) => card.model.length));
    found.push(...here.filter((card) => card.model.length === longest));
    at += longest - 1;
  }
  return distinct(found);
}
