// From one name to a GPU. The steps are those of hardware/gpu_names.py, and the names and patterns
// come from there. Both are tested on tests/support/typed.py.
const { search } = data;
const models = Map.groupBy(search.cards, (card) => card.model);
const SUGGESTIONS = 4;
const vendorOf = (arch) => (arch.startsWith("gfx") ? "amd" : "nvidia");
const bareArch = (arch) => ({ name: arch, arch, arm: search.arm.includes(arch) });
const unquoted = (text) => text.trim().replace(/^['"]+|['"]+$/g, "");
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
  const cards = (models.get(model) ?? []).filter((card) => !vendors.length || vendors.includes(vendorOf(card.arch)));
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
  if (arch) return [bareArch(arch)];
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
  const sorted = (text) => [...text].sort().join("");
  const swapped = [...models.keys()].filter((model) => sorted(model) === sorted(typed));
  return distinct([...swapped, ...bestFirst.map(([, model]) => model)]).slice(0, SUGGESTIONS).map((model) => models.get(model)[0]);
}

const refusal = (problem, choices = []) => ({ problem, choices });

// nvidia-smi's table cuts a long name short.
function completed(start, typed) {
  const plain = (name) => name.toLowerCase().split(/\s+/).filter((word) => word && !search.vendors.includes(word)).join(" ");
  const fitting = search.cards.filter((card) => plain(card.name).startsWith(plain(start)));
  if (distinct(fitting.map((card) => card.arch)).length > 1) return refusal(`“${typed}” is cut short. The command nvidia-smi -L prints the whole name.`);
  if (fitting.length) return { gpu: fitting.length > 1 ? { ...fitting[0], name: typed } : fitting[0] };
  return findGpu(start.replace(/(?<=\w)[ -]+\w*$/, ""));
}

function namesASecondGpu(gpu, text) {
  const words = text.toLowerCase().replace(/\((rev|uuid)[^)]*\)/g, "").match(/[\w.-]+/g) ?? [];
  return words.length > 1 && words.filter((word) => /^[a-z]+[0-9]/.test(word)).map(bareName).some((name) => {
    const archs = matchingCards(name).map((card) => card.arch);
    return archs.length && !archs.includes(gpu.arch) && !splitName(gpu.name).model.includes(splitName(name).model);
  });
}

// Gives {gpu}, or {problem, choices}.
function findGpu(typed) {
  const text = unquoted(typed);
  const [maker] = search.otherMakers.find(([, pattern]) => new RegExp(pattern).test(text.toLowerCase())) ?? [];
  if (maker) return refusal(`“${text}” is ${maker}'s, and runs neither CUDA nor ROCm.`, matchingCards(text));
  if (/(\.\.\.|…)$/.test(text)) return completed(text.replace(/[.…]+$/, ""), text);
  const cards = [text, bareName(text)].map(cardsNamed).find((found) => found.length);
  if (!cards) {
    const choices = nearCards(bareName(text));
    return refusal(`“${text}” is not known. ${choices.length ? "Did you mean:" : "Try its architecture, such as 8.6."}`, choices);
  }
  if (distinct(cards.map((card) => card.arch)).length > 1) return refusal(`Which “${text}”?`, cards);
  if (namesASecondGpu(cards[0], text)) return refusal(`“${text}” names more than one GPU. Put a comma between them.`);
  return { gpu: cards[0] };
}
