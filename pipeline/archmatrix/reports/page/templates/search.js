// Finds known cards by their names. It only ever offers them, and the reader chooses.
const MOST_OFFERS = 8;
const wordsOf = (text) => [...text.toLowerCase().matchAll(/[a-z]+|[0-9]+/g)];
const isNumber = (word) => /^[0-9]/.test(word);

const CARDS = data.cards.map(([id, arch, isOnArm, name = id]) => {
  const words = wordsOf(name).map(([word]) => word);
  const model = words.filter((word) => !data.brands.includes(word));
  // A number alone, as that of the Quadro 4000, is no name.
  return { id, name, arch, isOnArm, words, model: model.every(isNumber) ? words : model };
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
    isExact &&= used[0] === word || !isNumber(word);
  }
  return { card, score, isExact, rest };
}

// What is left after a card has been chosen stays in the box, unless it is only "laptop" or "24GB".
function withoutFiller(text) {
  const rest = text.replace(new RegExp(`(?<![a-z0-9])(${data.filler})(?![a-z0-9])`, "gi"), " ");
  return wordsOf(rest).length ? rest.replace(/\s+/g, " ").replace(/^[\s/,;+&@-]+|[\s/,;+&-]+$/g, "") : "";
}

function search(text) {
  const byArch = cardOfArch(text);
  if (byArch) return [{ card: byArch, score: 1, isExact: true, rest: "" }];
  const plain = withoutFiller(text);
  const found = NAMED_CARDS.map((card) => match(card, plain));
  found.sort((a, b) => b.score - a.score);
  return found.filter((each) => each.score > Math.max(0.5, found[0].score * 0.4)).slice(0, MOST_OFFERS).map((each) => ({ ...each, rest: withoutFiller(each.rest) }));
}

// Whether the best offer is the only thing that the text can mean. An RTX 6090 is no RTX 5090.
function isClear([best, ...others]) {
  const rivals = others.filter((each) => each.score > best.score - 0.3);
  return Boolean(best?.isExact) && rivals.every((each) => each.card.arch === best.card.arch);
}

// The cards whose whole names stand in a pasted text. Where one begins another, the longer counts.
function cardsStandingIn(text) {
  const words = wordsOf(text).map(([word]) => word);
  const byFirstWord = Map.groupBy(NAMED_CARDS, (card) => card.model[0]);
  const found = [];
  for (let at = 0; at < words.length; at++) {
    const here = (byFirstWord.get(words[at]) ?? []).filter((card) => card.model.every((word, next) => words[at + next] === word));
    const longest = Math.max(1, ...here.map((card) => card.model.length));
    found.push(...here.filter((card) => card.model.length === longest));
    at += longest - 1;
  }
  return distinct(found);
}
