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

const menus = Object.entries(FILTERS).flatMap(([name, read]) => {
  const values = [...new Set(data.problems.map(read))].filter((value) => value !== undefined);
  values.sort(new Intl.Collator("en", { numeric: true }).compare);
  const menu = el("select", { "aria-label": name, autocomplete: "off" },
    el("option", { value: "" }, `Any ${name}`),
    values.map((value) => el("option", { value }, words(value))));
  return values.length > 1 ? [{ key: name.replace(" ", "-"), menu, read }] : [];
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
// for, or with `counted` to every one in its denominator.
function selectionOf(state) {
  const [name, row] = (state.mark ?? "").split(":");
  const figure = Object.hasOwn(data.figures, name) && data.figures[name];
  const mark = figure?.marks?.[Number(row)];
  if (!mark) return null;
  const [all, hits] = mark;
  const split = hits !== undefined && hits[0] > 0 && hits[0] < all[0];
  const whole = !split || (state.of ? state.of === "all" : figure.lists_all);
  const [total, ...lists] = whole ? all : hits;
  const [places, steps] = lists.map((place) => data.lists[place]);
  return {
    steps: new Map(places.map((place, i) => [data.problems[place], steps[i] ?? steps[0]])),
    text: present([figure.title, markWords(figure, Number(row))]).join(" · "),
    other: split && (whole ? ["hits", `Only the ${hits[0]} that it holds for`]
      : ["all", `All ${all[0]} that it counts`]),
    total,
  };
}

// A mark's panel, series and place, as its figure shows them.
function markWords({ data: traces, layout }, row) {
  const trace = traces.find((trace) => trace.customdata?.flat().includes(row));
  if (!trace) return "";
  const place = trace.hovertext.flat()[trace.customdata.flat().indexOf(row)].split("<br>")[0];
  const panel = layout.annotations?.find((heading) => heading.xref === `${trace.xaxis} domain`);
  const markup = present([panel?.text, trace.name, place]).join(" · ");
  return new DOMParser().parseFromString(markup, "text/html").body.textContent;
}

function listButton(problem) {
  const length = FILTERS.length(problem);
  const button = el("button", { title: problem.problem_id },
    el("b", { class: tone(problem.correct) }, outcome(problem)),
    length !== undefined && ` · ${counted(length, "step")}`,
    ["under", "over"].includes(problem.execution) && [" · ", el("b", { class: "bad" }, problem.execution)],
    el("small", {}, problem.problem_id));
  button.onclick = () => {
    go({ ...readAddress().state, problem: problem.problem_id, step: "" });
    const { top } = $("problem").getBoundingClientRect();
    if (top < 0 || top > innerHeight / 3) $("problem").scrollIntoView();
  };
  return button;
}

const buttons = new Map(data.problems.map((problem) => [problem, listButton(problem)]));
let open = {};

function show() {
  const { state } = readAddress();
  const selection = selectionOf(state);
  const query = (state.search ?? "").trim().toLowerCase();
  const text = (problem) => problem.problem_id + "\n" + problem.pieces.map((p) => p.text).join("");
  // A value that this report lacks would leave its menu blank, and is no filter.
  for (const { key, menu } of menus) menu.value = state[key] ?? "";
  for (const { menu } of menus) menu.value ||= "";
  $("search").value = state.search ?? "";
  const shown = data.problems.filter((problem) =>
    (!selection || selection.steps.has(problem)) &&
    menus.every(({ menu, read }) => !menu.value || String(read(problem)) === menu.value) &&
    (!query || text(problem).toLowerCase().includes(query)));
  const problem = shown.find((problem) => problem.problem_id === state.problem) ?? shown[0];

  const listed = shown.map((problem) => buttons.get(problem));
  // Putting the same buttons back would take the focus from them.
  if (listed.length !== $("list").children.length || listed.some((b, i) => b !== $("list").children[i])) {
    fill($("list"), listed);
  }
  buttons.forEach((button, other) => button.classList.toggle("selected", other === problem));
  const absent = selection ? selection.total - selection.steps.size : 0;
  $("count").textContent = `${shown.length} of ${data.problems.length}` +
    (absent ? `; ${absent.toLocaleString("en")} more behind this mark are not in this report` : "");
  $("selection").hidden = !selection;
  $("selection").textContent = selection ? `${selection.text} ✕` : "";
  $("other-part").hidden = !selection?.other;
  [$("other-part").value, $("other-part").textContent] = selection?.other || ["", ""];
  $("list").hidden = !shown.length || data.problems.length === 1;
  $("detail").hidden = !problem;
  if (!problem) {
    open = {};
    return fill($("problem"), "None of the problems in this report matches.");
  }
  reveal(buttons.get(problem), $("list"));
  const asked = problem.problem_id === state.problem || !state.problem ? state.step : undefined;
  const step = asked === ANSWER ? ANSWER : [asked, selection?.steps.get(problem), problem.first_error_step]
    .map(String).find((key) => problem.steps.some((step) => String(step.step) === key)) ?? ANSWER;
  if (problem !== open.problem) showProblem(problem);
  if (problem !== open.problem || step !== open.step) showStep(problem, step);
  open = { problem, step };
}

// The address of what is open now, with some of it changed. The open problem stays if it matches.
const changed = (changes) =>
  ({ ...readAddress().state, problem: open.problem?.problem_id, step: open.step, ...changes });

function scrollToSection() {
  const { section, state } = readAddress();
  $(section === "explorer" && state.problem && NARROW.matches ? "problem" : section)?.scrollIntoView();
}

function showDetail() {
  const { top } = $("detail").getBoundingClientRect();
  if (top > innerHeight - 200) scrollBy(0, top - innerHeight + 300);
}

if (data.problems.length) {
  $("filters").prepend(...menus.map(({ menu }) => menu));
  for (const { key, menu } of menus) menu.onchange = () => go(changed({ [key]: menu.value }));
  // Typing makes one entry in the history, and not one for each letter.
  $("search").oninput = () =>
    go(changed({ search: $("search").value }), { replace: "search" in readAddress().state });
  $("selection").onclick = () => go(changed({ mark: "", of: "" }));
  $("other-part").onclick = () => go(changed({ of: $("other-part").value }));
  onChoice($("problem"), (step) => {
    go(changed({ step }));
    showDetail();
  });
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
  DARK.addEventListener("change", () => open.problem && showStep(open.problem, open.step));
  show();

  const featured = data.problems.find((problem) => problem.problem_id === data.featured);
  if ($("featured-graph") && featured) {
    fill($("featured-graph"), graphView(featured, $("featured-graph").clientWidth));
    showFirstFetch($("featured-graph"));
    onChoice($("featured-graph"), (step) => {
      go({ problem: featured.problem_id, step });
      $("problem").scrollIntoView();
      showDetail();
    });
  }
  if (history.state === null) scrollToSection();
  history.replaceState({}, "");
}
