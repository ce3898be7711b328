// The data that came with the page, and helpers for making elements.
const [data, firstProject] = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const distinct = (values) => [...new Set(values)];
const listed = (words) => [words.slice(0, -1).join(", "), words.at(-1)].filter(Boolean).join(" and ");
const numbers = (version) => version.split(".").map(Number);

// A bare branch such as 570 stands for its newest release, as it does on the command line.
function isAtLeast(driver, floor) {
  const [own, needed] = [numbers(driver), numbers(floor)];
  const at = own.findIndex((number, place) => number !== (needed[place] ?? 0));
  return at < 0 || own[at] > (needed[at] ?? 0);
}

// Strings become text nodes, so nothing from a package can turn into markup.
function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

const button = (text, onclick, attributes = {}) => make("button", { type: "button", onclick, ...attributes }, text);
const paragraph = (...children) => make("p", {}, ...children);
const soft = (text) => make("span", { class: "soft" }, text);
const option = (value, text) => make("option", { value }, text);

// Replaces an element's children. The focus stays on the element with the same data-key.
function refill(container, ...children) {
  const key = container.contains(document.activeElement) && document.activeElement.dataset.key;
  container.replaceChildren(...children.flat(Infinity).filter(Boolean));
  if (key) container.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

// The keys of the rows and details that are open, so that they stay so when they are made anew.
const opened = new Set();
const setOpen = (key, isOpen) => (isOpen ? opened.add(key) : opened.delete(key));

// A page that is opened as a file can load only scripts. Each calls addProject or addOverview.
const loads = new Map();
const projects = new Map(firstProject ? [[firstProject.name, firstProject]] : []);
const overviews = new Map();
window.addProject = (project) => projects.set(project.name, project);
window.addOverview = (project) => overviews.set(project.name, project);

// Starts to load a script if need be. Returns what to show until it has come, and then null.
function whileLoading(path) {
  if (!loads.has(path)) {
    loads.set(path, "loading");
    const finish = (outcome) => () => { loads.set(path, outcome); show(); };
    document.head.append(make("script", { src: path, onload: finish("done"), onerror: finish("failed") }));
  }
  if (loads.get(path) === "done") return null;
  if (loads.get(path) === "loading") return make("p", { class: "loading" }, "Loading…");
  const retry = button("Try again", () => { loads.delete(path); show(); }, { "data-key": `retry ${path}` });
  return make("p", { class: "problem" }, `${path} could not be loaded. It has to be beside this page. `, retry);
}
