"use strict";
// Each package comes with tables of its own. They are joined here, and its positions moved along.
function joined([common, ...parts]) {
  const tables = ["findings", "verdicts", "verdictsByDriver", "verdictsByGpu", "columns", "cells", "words", "lines", "packages"];
  const all = { ...common, ...Object.fromEntries(tables.map((name) => [name, []])) };
  for (const part of parts) {
    const start = Object.fromEntries(tables.map((name) => [name, all[name].length]));
    const moved = (positions, table) => positions.map((at) => at + start[table]);
    for (const verdict of part.verdicts) verdict[2] = moved(verdict[2], "findings");
    for (const step of part.verdictsByDriver.flat()) step[1] += start.verdicts;
    part.verdictsByGpu = part.verdictsByGpu.map((each) => moved(each, "verdictsByDriver"));
    for (const each of part.package.candidates) {
      each.verdicts += start.verdictsByGpu;
      [each.before, each.after] = [moved(each.before, "findings"), moved(each.after, "findings")];
    }
    for (const line of part.lines) for (const name of ["columns", "cells", "words"]) line[name] += start[name];
    part.packages = part.package.candidates.length ? [part.package] : [];
    for (const name of tables) for (const item of part[name]) all[name].push(item);
  }
  return all;
}

const data = joined(JSON.parse(document.getElementById("data").textContent));
const byId = (id) => document.getElementById(id);
const distinct = (values) => [...new Set(values)];
const listed = (words) => [words.slice(0, -1).join(", "), words.at(-1)].filter(Boolean).join(" and ");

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
  element.append(...children.flat().filter(Boolean));
  return element;
}

// Shows `items` a page at a time, and hands the focus on so that the keyboard keeps its place.
// How many were shown is kept under `name`, so that typing does not fold a list up again.
const shownCounts = new Map();
function paged(name, container, items, size, render) {
  let shown = 0;
  const more = make("button", { type: "button", class: "more" });
  const show = (number) => {
    const added = items.slice(shown, (shown += number)).map(render);
    container.append(...added);
    more.textContent = `Show more (${(items.length - shown).toLocaleString("en")} left)`;
    more.hidden = shown >= items.length;
    return added[0];
  };
  more.onclick = () => {
    show(Math.max(size, 25)).querySelector("summary")?.focus();
    shownCounts.set(name, shown);
  };
  show(shownCounts.get(name) ?? size);
  return more;
}
