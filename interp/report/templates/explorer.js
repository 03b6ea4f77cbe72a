// The list of problems. All that it shows follows from the address, as in
// #explorer?outcome=wrong&problem=steps5/0&step=3, so reloading, sharing and going back agree.
const FILTERS = {
  outcome,
  execution: (problem) => problem.execution,
  length: (problem) => problem.num_steps ?? problem.steps_executed,
  "look-back": (problem) => problem.look_back,
  "first error": (problem) => problem.first_error,
  ...Object.fromEntries(data.problems.flatMap((problem) => Object.keys(problem.verdicts))
    .map((name) => [words(name), (problem) => problem.verdicts[name]])),
};

const keyOf = (name) => name.replace(" ", "-");
const menus = Object.entries(FILTERS).flatMap(([name, read]) => {
  const values = [...new Set(data.problems.map(read))].filter((value) => value !== undefined);
  values.sort(new Intl.Collator("en", { numeric: true }).compare);
  const menu = el("select", { "aria-label": name, autocomplete: "off" },
    el("option", { value: "" }, `Any ${name}`),
    values.map((value) => el("option", { value }, words(value))));
  return values.length > 1 ? [{ key: keyOf(name), menu, read, values: values.map(String) }] : [];
});

function readAddress() {
  const [, section, query] = location.hash.match(/^#?([^?]*)\??(.*)/);
  return { section, state: Object.fromEntries(new URLSearchParams(query)) };
}

function go(state, { section = "explorer", replace = false } = {}) {
  const query = String(new URLSearchParams(Object.entries(state).filter(([, value]) => value)));
  const address = `#${section}${query && "?"}${query.replaceAll("%2F", "/").replaceAll("%3A", ":")}`;
  if (address !== location.hash) history[replace ? "replaceState" : "pushState"]({}, "", address);
  show();
}

// The problems behind a mark, each with the step to open. A share leads to those that it holds
// for, or with `of` to every one in its denominator.
function selectionOf(state) {
  const [name, place] = (state.mark ?? "").split(":");
  const [figure, row] = [Object.hasOwn(data.figures, name) && data.figures[name], Number(place)];
  if (!figure?.marks?.[row]) return null;
  const [all, hits] = figure.marks[row];
  const split = hits !== undefined && hits[0] < all[0];
  const whole = !split || (state.of ? state.of === "all" : figure.lists_all && hits[0] > 0);
  const [total, ...lists] = whole ? all : hits;
  const [places, steps] = lists.map((place) => data.lists[place]);
  const [condition, layer, head] = ["condition", "layer", "head"].map((key) => figure.columns[key]?.[row]);
  const parts = { hits: `the ${hits?.[0]} that it holds for`, all: `all ${all[0]} that it counts` };
  const mark = marksOf(name).find((mark) => mark.row === row);
  return {
    figure,
    total,
    condition,
    head: typeof head === "number" && `${layer}.${head}`,
    steps: new Map(places.map((place, i) => [data.problems[place], steps[i] ?? steps[0]])),
    text: present([figure.title, mark && markWords(mark), split && parts[whole ? "all" : "hits"]]).join(" · "),
    other: split && (whole ? ["hits", `Only ${parts.hits}`] : ["all", heading(parts.all)]),
  };
}

// A mark opens its own step, or the answer if it has none. If what it was computed from is not
// shown there, it opens the nearest place that has it.
function stepToOpen(problem, selection) {
  if (!selection?.steps.has(problem)) return firstMistake(problem) ?? ANSWER;
  const counted = selection.steps.get(problem);
  const later = problem.steps.map(({ step }) => step).filter((step) => step >= counted);
  const holds = (step) => data.panels.some((panel) => suits(selection.figure, panel, panelRows(problem, panel, step)) === 2);
  return (counted ? [...later, ANSWER] : [ANSWER, ...later]).find(holds) ?? (counted || ANSWER);
}

const searched = new Map(data.problems.map((problem) => [problem,
  [problem.problem_id, problem.question, problem.pieces.map((piece) => piece.text).join(""),
    ...(problem.reruns ?? []).map((rerun) => rerun.response)].join("\n").toLowerCase()]));

function matching(state) {
  const [selection, query] = [selectionOf(state), (state.search ?? "").trim().toLowerCase()];
  const filters = menus.filter(({ key, values }) => values.includes(state[key]));
  return data.problems.filter((problem) =>
    (!selection || selection.steps.has(problem)) &&
    filters.every(({ key, read }) => String(read(problem)) === state[key]) &&
    searched.get(problem).includes(query));
}

// A problem as the list shows it: by the outcome of the mark's rerun, if it has that.
function listButton(problem, condition) {
  const [length, shown] = [FILTERS.length(problem), rerunsOf(problem, condition)[0] ?? problem];
  return button([
    el("b", { class: tone(shown.correct) }, outcome(shown)),
    length !== undefined && ` · ${counted(length, "step")}`,
    ["under", "over"].includes(shown.execution) && [" · ", el("b", { class: "bad" }, shown.execution)],
    el("small", {}, problem.problem_id),
  ], () => {
    go(changed({ problem: problem.problem_id, step: "" }));
    const { top } = $("problem").getBoundingClientRect();
    if (top < 0 || top > innerHeight / 3) $("problem").scrollIntoView();
  }, { title: problem.problem_id });
}

let open = {};
let listed;

function showList(state, selection, shown, problem) {
  // Putting the same buttons back would take the focus from them.
  const contents = JSON.stringify([selection?.condition, shown.map((one) => one.problem_id)]);
  if (contents !== listed) fill($("list"), shown.map((one) => listButton(one, selection?.condition)));
  listed = contents;
  $("list").hidden = !shown.length || data.problems.length === 1;
  shown.forEach((one, place) => {
    const entry = $("list").children[place];
    if (entry.classList.toggle("selected", one === problem)) reveal(entry, $("list"));
  });
  for (const { key, menu, values } of menus) menu.value = values.includes(state[key]) ? state[key] : "";
  $("search").value = state.search ?? "";
  const absent = selection ? selection.total - selection.steps.size : 0;
  $("count").textContent = `${shown.length} of ${data.problems.length}` +
    (absent ? `; ${absent.toLocaleString("en")} more behind this mark are not in this report` : "");
  $("selection").hidden = !selection;
  $("selection").textContent = selection ? `${selection.text} ✕` : "";
  $("other-part").hidden = !selection?.other;
  [$("other-part").value, $("other-part").textContent] = selection?.other || ["", ""];
}

function show() {
  const { section, state } = readAddress();
  unfold($(section));
  // What is folded has no width to be drawn in.
  if (!$("explorer").open) return;
  const [selection, shown] = [selectionOf(state), matching(state)];
  const problem = state.problem ? data.problems.find((one) => one.problem_id === state.problem) : shown[0];
  const hasStep = (key) => key === ANSWER || problem.steps.some(({ step }) => String(step) === key);
  const asked = state.rerun ?? selection?.condition;
  const condition = problem && rerunsOf(problem, asked).length ? asked : "";
  const wanted = problem && (state.step ?? String(stepToOpen(problem, selection)));
  const step = problem && (hasStep(wanted) ? wanted : ANSWER);
  const notices = present([
    state.problem && !problem && `This report has no problem “${state.problem}”.`,
    problem && step !== wanted && `This report has no step ${wanted} of that problem, so its answer is shown.`,
    state.mark && !selection && "This report has no such mark.",
    Object.keys(FILTERS).map((name) => [name, state[keyOf(name)]])
      .map(([name, value]) => value && !data.problems.some((one) => String(FILTERS[name](one)) === value) &&
        `No problem here has the ${name} “${value}”, so that filter is left out.`),
    !shown.length && "None of the problems in this report matches.",
    problem && !shown.includes(problem) && "The open problem is not among those listed.",
  ]);
  $("notice").hidden = !notices.length;
  $("notice").textContent = notices.join(" ");
  $("problem").hidden = !problem;
  $("detail").hidden = !problem || Boolean(condition);
  $("detail").classList.toggle("raised", Boolean(state.step || (selection && !state.folded)));
  showList(state, selection, shown, problem);
  const isNew = problem !== open.problem || condition !== open.condition;
  if (problem && isNew) showProblem(problem, condition);
  if (problem && !condition && (isNew || step !== open.step || state.mark !== open.mark)) {
    showStep(problem, step, selection);
  }
  open = { problem, step, condition, selection, mark: state.mark };
}

// The address of what is open now, with some of it changed.
const changed = (changes) => ({ ...readAddress().state, problem: open.problem?.problem_id, ...changes });

// The open problem stays if it matches the new filters, or if none does.
function filter(changes, options) {
  const [state, shown] = [changed(changes), matching(changed(changes))];
  const stays = !shown.length || shown.includes(open.problem);
  go(stays ? state : { ...state, problem: shown[0].problem_id, step: "" }, options);
}

function scrollToSection() {
  const { section, state } = readAddress();
  const toProblem = section === "explorer" && state.problem && $("notice").hidden && NARROW.matches;
  $(toProblem ? "problem" : section)?.scrollIntoView();
}

if (data.problems.length) {
  $("filters").prepend(...menus.map(({ menu }) => menu));
  for (const { key, menu } of menus) menu.onchange = () => filter({ [key]: menu.value });
  // Typing makes one entry in the history, and not one for each letter.
  $("search").oninput = () =>
    filter({ search: $("search").value }, { replace: "search" in readAddress().state });
  $("selection").onclick = () => filter({ mark: "", of: "" });
  $("other-part").onclick = () => filter({ of: $("other-part").value });
  onChoice($("problem"), (step) => go(changed({ step })));
  $("explorer").ontoggle = () => $("explorer").open && show();
  document.addEventListener("mark", ({ detail }) => {
    go({ mark: detail });
    scrollToSection();
  });
  for (const link of document.querySelectorAll("nav a")) {
    link.onclick = (event) => {
      event.preventDefault();
      go(readAddress().state, { section: link.hash.slice(1) });
      scrollToSection();
    };
  }
  // The browser restores the place on going back, but not for an address that is new to it.
  addEventListener("popstate", () => show());
  addEventListener("hashchange", () => {
    if (history.state === null) scrollToSection();
  });
  DARK.addEventListener("change", () => open.problem && !open.condition && showStep(open.problem, open.step, open.selection));
  show();

  const featured = data.problems.find((problem) => problem.problem_id === data.featured);
  if ($("featured-graph") && featured) {
    const drawFeatured = () => {
      fill($("featured-graph"), graphView(featured, $("featured-graph").clientWidth));
      showFirstMistake($("featured-graph"));
    };
    drawFeatured();
    NARROW.addEventListener("change", drawFeatured);
    onChoice($("featured-graph"), (step) => {
      go({ problem: featured.problem_id, step });
      scrollToSection();
    });
  }
  if (history.state === null) scrollToSection();
  history.replaceState({}, "");
}
