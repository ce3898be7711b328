// From what was typed to GPUs and drivers. The steps are those of rules/gpu_names.py, and the
// names and patterns come from there.
const { search } = data;
const models = Map.groupBy(search.cards, (card) => card.model);
const whole = (pattern, text) => new RegExp(`^(?:${pattern})$`).exec(text);
const isSubset = (some, all) => some.every((word) => all.includes(word));
const label = (gpu) => (gpu.name === gpu.arch ? gpu.arch : `${gpu.name} (${gpu.arch})`);

function splitName(name) {
  const plain = name.toLowerCase().replaceAll("_", " ").trim().replace(new RegExp(search.noise, "g"), " ");
  const words = plain.replace(new RegExp(search.glued, "g"), "$1 ").match(/[a-z]+|[0-9]+/g) ?? [];
  const among = (list) => distinct(words.filter((word) => list.includes(word)));
  const model = words.filter((word) => !search.series.includes(word) && !search.vendors.includes(word));
  return { series: among(search.series), vendors: among(search.vendors), model: model.join("") };
}

function matchingCards(name) {
  const { series, vendors, model } = splitName(name);
  const vendorOf = (card) => (card.arch.startsWith("gfx") ? "amd" : "nvidia");
  const cards = (models.get(model) ?? []).filter((card) => !vendors.length || vendors.includes(vendorOf(card)));
  const hasBrand = (words) => words.some((word) => search.brands.includes(word));
  const unbranded = series.filter((word) => !search.brands.includes(word));
  const tests = [
    (card) => isSubset(series, card.series) && isSubset(card.series, series) && (hasBrand(series) || model.length < 4),
    (card) => isSubset(series, card.series),
    (card) => isSubset(unbranded, card.series) && !hasBrand(card.series),
  ];
  return tests.map((test) => cards.filter(test)).find((found) => found.length) ?? [];
}

function asArchitecture(text) {
  if (/^gfx[0-9]{1,2}[0-9a-f]{2}(:(xnack|sramecc)[+-])*$/.test(text)) return text.split(":")[0];
  const match = /^(sm|compute|cc)?[-_ ]?\(?([1-9][0-9]?)(\.|, ?)?([0-9])\)?[af]?$/.exec(text);
  const number = match && Number(match[2] + match[4]);
  return match && (match[1] || match[3] || search.capabilities.includes(number)) ? `sm_${number}` : "";
}

function cardsNamed(text) {
  const arch = asArchitecture(text.toLowerCase());
  if (arch) return [{ name: arch, arch, arm: search.arm.includes(arch) }];
  const picked = search.cards.filter((card) => label(card) === text);
  if (picked.length) return picked;
  const [first, ...others] = (/\[([^\]]*[0-9][^\]]*)\]/.exec(text)?.[1] ?? text).split("/");
  const cards = matchingCards(first);
  const brand = /^\D*\s/.exec(first.trim())?.[0] ?? "";
  return cards.length ? [...cards, ...others.flatMap((other) => matchingCards(brand + other))] : [];
}

function bareName(pasted) {
  let text = pasted.toLowerCase().split(/\s+/).join(" ");
  const instance = search.instances.find(([pattern]) => whole(pattern, text.replace(/^ml\./, "")));
  if (instance) return instance[1].toLowerCase();
  for (const wrapping of search.wrappings) text = whole(wrapping, text)?.[1].trim() ?? text;
  const processor = search.processors.find(([pattern]) => new RegExp(`\\b${pattern}\\b`).test(text));
  return processor?.[1].toLowerCase() ?? text.replace(new RegExp(search.makers, "g"), " ").trim();
}

// The characters that two texts have in common, counted as Python's difflib does.
function inCommon(a, b) {
  let [inA, inB, longest] = [0, 0, 0];
  for (let i = 0; i < a.length; i++) {
    for (let j = 0; j < b.length; j++) {
      let size = 0;
      while (i + size < a.length && a[i + size] === b[j + size]) size++;
      if (size > longest) [inA, inB, longest] = [i, j, size];
    }
  }
  return longest && longest + inCommon(a.slice(0, inA), b.slice(0, inB)) + inCommon(a.slice(inA + longest), b.slice(inB + longest));
}

function nearCards(name) {
  const typed = splitName(name).model;
  const scored = [...models.keys()].map((model) => [(2 * inCommon(model, typed)) / (model.length + typed.length), model]);
  const bestFirst = scored.filter(([score]) => score >= 0.6).sort((a, b) => b[0] - a[0] || (a[1] < b[1] ? 1 : -1));
  return bestFirst.slice(0, 4).map(([, model]) => models.get(model)[0]);
}

// Gives {gpu}, or {problem, choices}.
function findGpu(typed) {
  const text = typed.trim().replace(/^['"]+|['"]+$/g, "");
  const cards = [text, bareName(text)].map(cardsNamed).find((found) => found.length) ?? [];
  const archs = distinct(cards.map((card) => card.arch));
  if (archs.length > 1) return { problem: `Which “${text}”?`, choices: cards };
  if (data.archs.includes(archs[0])) return { gpu: cards[0] };
  if (archs.length) return { problem: `This page has no verdicts for ${archs[0]}; archmatrix which does.`, choices: [] };
  const choices = nearCards(bareName(text));
  return { problem: `“${text}” is not known. ${choices.length ? "Did you mean:" : "Try its architecture, such as 8.6."}`, choices };
}

// A bare branch stands for its newest release.
const driverOf = (version) => ({ version, branch: parseInt(version), numbers: [...version.split(".").map(Number), Infinity, Infinity] });

function parseDriver(typed) {
  const version = /^[rv]?(\d{3,4}(?:[.,]\d+){0,2})(?:\.x*)?$/i.exec(typed.trim())?.[1];
  return version ? driverOf(version.replaceAll(",", ".")) : null;
}

// One entry for each GPU in "V100@535, H100". A comma may also belong to a name, as in "(8, 6)".
function findGpus(typed, sharedDriver) {
  const find = (text) => {
    const [name, ownDriver] = text.split("@");
    const driver = ownDriver ? parseDriver(ownDriver) : sharedDriver;
    if (ownDriver && !driver) return { text, problem: `“${ownDriver}” is not a driver version.`, choices: [] };
    return { text, driver, ...findGpu(name) };
  };
  const asOne = find(typed);
  return asOne.gpu ? [asOne] : typed.split(",").filter((part) => part.trim()).map(find);
}
