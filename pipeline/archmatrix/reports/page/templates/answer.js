// The answer for the chosen package: what `which` prints.
const ANSWERS = { native: "✓ native", jit: "✓ JIT", "old-driver": "! old driver", unknown: "? unknown", no: "✗ no" };
const COPIED_FOR_MILLISECONDS = 2000;
const openedBuilds = new Set();

function commandBox(build) {
  const code = make("code", {}, commandOf(build));
  const copy = button("Copy", async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      copy.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code);
      copy.textContent = "Selected: copy it now";
    }
    setTimeout(() => { copy.textContent = "Copy"; }, COPIED_FOR_MILLISECONDS);
  }, { "aria-live": "polite" });
  return make("div", { class: "command" }, code, copy);
}

const mark = (kind, text) => make("b", { class: `mark ${kind}` }, text);

function badge({ answer, runs, candidate }) {
  if (runs && candidate.obstacle) return mark("no", "✗ not offered");
  return !runs && ["native", "jit"].includes(answer) ? mark("no", "✗ fails") : mark(answer, ANSWERS[answer]);
}

const evidenceMark = ({ evidence }) => evidence !== "scanned" && mark("evidence", evidence);
const releaseOf = ({ name, release }) => `${name} ${release}`;
const factsOf = ({ toolkit, source, pythons }) => [toolkit, source, pythons && `Python ${pythons}`].filter(Boolean).join(" · ");
const notesOn = (build) => make("ul", { class: "notes" }, findingsOf(build).map((note) => make("li", {}, sentence(note))));
const remark = (line) => make("p", { class: "remark" }, line);

function explanation(build) {
  const served = build.verdicts.filter((each) => each.via).map(({ via, card }) => (build.verdicts.length > 1 ? `${via} on ${cardName(card)}` : via));
  return [
    build.isUsable && commandBox(build),
    build.isUsable && served.length > 0 && make("p", { class: "through" }, `It runs through ${listed(served)}.`),
    notesOn(build),
  ];
}

function answerPanel(query) {
  const found = best(query);
  const heading = make("p", { class: "soft for" }, `For ${cardsWithDrivers(query.cards)}, on ${query.platform}`);
  if (!found) {
    const [first, ...others] = remedies(query);
    return make("div", { class: "panel none" }, heading, make("h2", { class: "remark" }, first), others.map(remark));
  }
  const { candidate } = found;
  return make("div", { class: "panel best" }, heading, make("h2", {}, releaseOf(candidate)),
    make("div", {}, badge(found), " ", evidenceMark(candidate), " ", factsOf(candidate)), explanation(found));
}

function buildList(title, builds) {
  const list = make("div", {});
  const more = paged(title, list, builds, 3, (build) => {
    const { candidate } = build;
    const ontoggle = ({ target }) => (target.open ? openedBuilds.add(candidate) : openedBuilds.delete(candidate));
    const summary = make("summary", {}, badge(build), make("b", {}, releaseOf(candidate)), " ", evidenceMark(candidate), " ", soft(factsOf(candidate)));
    return make("details", { open: openedBuilds.has(candidate), ontoggle }, summary, explanation(build));
  });
  return builds.length ? [make("div", { class: "panel others" }, make("h3", {}, title), list, more)] : [];
}

function answerTo(query) {
  const [builds, parts, panel] = [judged(query), worthwhileSplit(query), answerPanel(query)];
  if (parts.length) {
    const onlyByJit = bestOf(builds) && make("p", { class: "apart" }, data.phrases.only_by_jit);
    return [panel, onlyByJit, ...parts.map(answerPanel)].filter(Boolean);
  }
  panel.append(...closingRemarks(query, builds).map((line) => make("p", { class: "soft remark" }, line)));
  const measured = builds.filter((each) => each === bestOf(builds) || each.candidate.evidence !== "declared");
  const others = withoutSiblings(measured, (build) => build.candidate).filter((each) => each !== bestOf(builds));
  return [panel,
    ...buildList("These run too", others.filter((each) => each.isUsable)),
    ...buildList("These are not known to run", others.filter((each) => !each.isUsable))];
}

function showAnswer(query, entry) {
  if (!query.cards.length || !entry) return byId("answer").replaceChildren();
  const waiting = whileLoading(scriptsOf(entry));
  byId("answer").replaceChildren(...(waiting ? [waiting] : answerTo({ ...query, pack: loadedPackages.get(entry.name) })));
}
