// The matrix's filter. Each term of it is {text, meaning, admits}.
const LONGEST_NAME_IN_WORDS = 6;
const versionNumbers = (version) => (/^[0-9.]+/.exec(version)?.[0] ?? "").split(".").filter(Boolean).map(Number);
// Whole parts of a version, so that 2.1 does not find 2.10.
const beginsWith = (version, start) => `${version}.`.startsWith(`${start.replace(/\.[*x]?$/, "")}.`);

// Joins what belongs together, as in "CUDA 13", "py 3.11" and ">= 2.8", to one word.
function filterWords(typed) {
  return typed.toLowerCase()
    .replace(/\b(?:python|py|cp) ?(\d)\.?(\d+)/g, "python$1.$2")
    .replace(/\b(cuda|cu|rocm) (?=\d)/g, "$1")
    .replace(/([<>!~=]=|[<>=]) *(?=\d)/g, " $1")
    .split(/[\s,]+|\+(?=[a-z])/).filter(Boolean);
}

// Gives the package that the words name, and the words that are left.
function takePackage(words) {
  const isSource = (at) => data.sources.includes(words.slice(at, at + 2).join("-"));
  const entryOf = (word) => packageNamed(word.replace(/[_.]/g, "-"));
  const at = words.findIndex((word, at) => entryOf(word) && !(words[at + 1] && isSource(at)));
  return at < 0 ? [null, words] : [entryOf(words[at]), words.toSpliced(at, 1)];
}

function asRelease(text, candidates) {
  const [, operator, version] = /^([<>!~=]?=?)v?(\d[\w.*]*)$/.exec(text) ?? [];
  if (!version || (!operator && !candidates.some(({ release }) => beginsWith(release, version)))) return null;
  const order = (release) => compare(versionNumbers(release), versionNumbers(version));
  const admits = {
    ">=": (release) => order(release) >= 0,
    ">": (release) => order(release) > 0,
    "<=": (release) => order(release) <= 0,
    "<": (release) => order(release) < 0,
    "!=": (release) => !beginsWith(release, version),
    "~=": (release) => order(release) >= 0 && beginsWith(release, version.replace(/\.\w+$/, "")),
  }[operator] ?? ((release) => beginsWith(release, version));
  return { meaning: `release ${operator.replace(/^=+$/, "")}${version}`, admits: ({ release }) => admits(release) };
}

function asToolkit(text) {
  const [, family, digits] = /^(cuda|cu|rocm)([0-9.]*)$/.exec(text) ?? [];
  if (!family) return null;
  const version = family === "rocm" ? digits : digits.replace(/^(1\d|9)(\d)$/, "$1.$2");
  const title = `${family === "rocm" ? "ROCm" : "CUDA"} ${version}`.trim();
  return { meaning: title, admits: ({ toolkit }) => (version ? beginsWith(toolkit, title) : toolkit.startsWith(title)) };
}

function asPython(text) {
  const python = /^python(\d\.\d+t?)$/.exec(text)?.[1];
  return python && { meaning: `Python ${python}`, python, admits: ({ fits }) => fits.includes(python) };
}

function asSource(text) {
  const name = text.replace(/[ _]/g, "-");
  const sources = data.sources.filter((source) => source === name || source.startsWith(`${name}-`));
  return sources.length && { meaning: `from ${listed(sources)}`, admits: ({ source }) => sources.includes(source) };
}

function asGpus(text, query) {
  const { gpus } = findGpus(text, query.platform);
  const runs = (candidate, gpu) => judge(candidate, cardsStandingFor(gpu.arch, query)).runs;
  const meaning = gpus && `runs on ${gpus.map(label).join(" or ")}`;
  return gpus && { meaning, admits: (candidate) => gpus.some((gpu) => runs(candidate, gpu)) };
}

function filterTerms(words, query) {
  const termOf = (text) => asPython(text) || asToolkit(text) || asSource(text) || asRelease(text, query.pack.candidates) || asGpus(text, query);
  const terms = [];
  for (let at = 0; at < words.length; ) {
    let length = Math.min(LONGEST_NAME_IN_WORDS, words.length - at);
    const text = () => words.slice(at, at + length).join(" ");
    while (length > 1 && !termOf(text())) length--;
    terms.push({ text: text(), admits: () => false, ...termOf(text()) });
    at += length;
  }
  return terms;
}
