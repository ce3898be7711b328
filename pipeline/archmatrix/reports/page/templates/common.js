"use strict";
const [data, firstPackage] = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const distinct = (values) => [...new Set(values)];
const listed = (words) => [words.slice(0, -1).join(", "), words.at(-1)].filter(Boolean).join(" and ");
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const whole = (pattern, text, flags = "") => new RegExp(`^(?:${pattern})$`, flags).exec(text);
const isSubset = (some, all) => some.every((each) => all.includes(each));
const say = (phrase, values) => data.phrases[phrase].replace(/\{(\w+)\}/g, (_, name) => values[name]);
// A finding begins in lower case. A package's name at its start stays as it is.
const sentence = (text) => text.replace(/^(it|its|the|this|only|a|at|on|no|not|most|with|forcing)\b/, (word) => word[0].toUpperCase() + word.slice(1)) + ".";

// The first of the items that have the same key.
const distinctBy = (items, keyOf) => [...Map.groupBy(items, keyOf).values()].map(([first]) => first);

// Compares two lists of numbers, as Python compares tuples.
function compare(a, b) {
  for (let i = 0; i < Math.max(a.length, b.length); i++) {
    if ((a[i] ?? 0) !== (b[i] ?? 0)) return (a[i] ?? 0) - (b[i] ?? 0);
  }
  return 0;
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
const soft = (text) => make("span", { class: "soft" }, text);

// Shows `items` a page at a time, and hands the focus on so that the keyboard keeps its place.
// How many were shown is kept under `name`, so that typing does not fold a list up again.
const shownCounts = new Map();
function paged(name, container, items, size, render) {
  let shown = 0;
  const more = make("button", { type: "button", class: "more" });
  const show = (number) => {
    const added = items.slice(shown, (shown += number)).map(render);
    container.append(...added.flat());
    more.textContent = `Show more (${(items.length - shown).toLocaleString("en")} left)`;
    more.hidden = shown >= items.length;
    return added.flat()[0];
  };
  more.onclick = () => {
    show(Math.max(size, 25)).querySelector("summary, button")?.focus();
    shownCounts.set(name, shown);
  };
  show(shownCounts.get(name) ?? size);
  return more;
}
