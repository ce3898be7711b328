// The data of each package. The first is in this file, and the others are loaded when they are wanted.
const loadedPackages = new Map();
const scriptStates = new Map();

const packageNamed = (name) => data.packages.find((each) => each.name === name) ?? data.packages.find((each) => each.otherNames.includes(name));

// The scripts in page/ call this.
function addPackage(pack) {
  if (pack.isAbridged && loadedPackages.has(pack.name)) return;
  for (const candidate of pack.candidates) {
    const details = [candidate.toolkit, candidate.source].filter(Boolean).join(", ");
    Object.assign(candidate, { pack, fits: pack.fits[candidate.fits], title: `${candidate.name} ${candidate.release} (${details})` });
  }
  loadedPackages.set(pack.name, pack);
}

// Gives "loading", "loaded" or "missing". The page is drawn again when that changes.
function stateOfScript(path) {
  if (!scriptStates.has(path)) {
    const becomes = (state) => () => { scriptStates.set(path, state); show(); };
    const src = path.split("/").map(encodeURIComponent).join("/");
    scriptStates.set(path, "loading");
    // After the answer has been painted, as a script can be large.
    requestAnimationFrame(() => setTimeout(() => document.head.append(make("script", { src, onload: becomes("loaded"), onerror: becomes("missing") }))));
  }
  return scriptStates.get(path);
}

// Says why these scripts are not there yet. Nothing once they are.
function whileLoading(paths) {
  const states = paths.map(stateOfScript);
  if (states.includes("loading")) return make("p", { class: "panel loading" }, "Loading…");
  const only = `This needs the folder “page” beside index.html. Without it, the page answers only for ${data.packages[0].title}.`;
  return states.includes("missing") && make("p", { class: "panel missing" }, only);
}

const scriptsOf = (entry) => (entry === data.packages[0] ? [] : [entry.script]);

if (firstPackage) addPackage(firstPackage);
