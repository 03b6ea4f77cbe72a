// The list of problems: the filters, and the selection that a click on a figure makes.
const FILTERS = {
  outcome,
  execution: (problem) => problem.execution,
  length: (problem) => problem.num_steps ?? problem.steps_executed,
  "look-back": (problem) => problem.look_back,
  "first error": (problem) => problem.first_error,
  verdict: (problem) => problem.verdict,
};
const PROBLEM_COLUMNS = ["num_steps", "look_back", "execution", "under_cause", "first_error", "verdict"];
const STEP_COLUMNS = {
  step: (step) => step.step,
  position: (step, problem) => step.step - problem.steps.findLast(isWritten)?.step,
  liveness: (step) => (step.live ? "live steps" : "dead steps"),
};
let selection = null;

// The problems behind a mark, and the step of each to open. A mark such as a layer's mean stands
// for every problem that has the measurement. Figures leave out sampled responses.
function select({ figure, where }) {
  const given = Object.entries(where).filter(([, value]) => value !== "all");
  const ofProblem = given.filter(([column]) => PROBLEM_COLUMNS.includes(column));
  const ofStep = given.filter(([column]) => column in STEP_COLUMNS);
  const measured = figure.needs.filter((name) => data.problems.some((p) => p.tables.includes(name)));
  const flag = data.flags[where.outcome];
  const steps = new Map();
  for (const problem of data.problems) {
    const step = problem.steps.find((step) =>
      (isWritten(step) || where.measure === "not written") &&
      ofStep.every(([column, value]) => words(STEP_COLUMNS[column](step, problem)) === words(value)));
    if (
      !problem.sample &&
      measured.every((name) => problem.tables.includes(name)) &&
      ofProblem.every(([column, value]) => words(problem[column]) === words(value)) &&
      (!flag || problem[flag]) &&
      (step || !ofStep.length)
    ) steps.set(problem, ofStep.length ? step.step : undefined);
  }
  const named = [...ofProblem, ...ofStep].map(([column, value]) =>
    typeof value === "number" ? `${words(column)} ${value}` : value);
  return { steps, text: present([figure.title, named, flag && where.outcome]).join(" · ") };
}

const menus = Object.entries(FILTERS).flatMap(([name, read]) => {
  const values = [...new Set(data.problems.map(read))].filter((value) => value !== undefined);
  values.sort(new Intl.Collator("en", { numeric: true }).compare);
  const menu = el("select", { "aria-label": name },
    el("option", { value: "" }, `Any ${name}`),
    values.map((value) => el("option", { value }, words(value))));
  return values.length > 1 ? [{ menu, read }] : [];
});

function showList() {
  const query = $("search").value.toLowerCase();
  const text = (problem) => problem.problem_id + "\n" + problem.pieces.map((p) => p.text).join("");
  const shown = data.problems.filter((problem) =>
    (!selection || selection.steps.has(problem)) &&
    menus.every(({ menu, read }) => !menu.value || String(read(problem)) === menu.value) &&
    (!query || text(problem).toLowerCase().includes(query)));
  const buttons = shown.map((problem) => {
    const length = FILTERS.length(problem);
    const facts = [length !== undefined && `${length} steps`,
      problem.execution !== "exact" && problem.execution];
    const button = el("button", { title: problem.problem_id },
      el("b", { class: tone(problem.correct) }, outcome(problem)),
      present(facts).map((fact) => ` · ${fact}`),
      el("small", {}, problem.problem_id));
    button.onclick = () => {
      buttons.forEach((other) => other.classList.toggle("selected", other === button));
      showProblem(problem, selection?.steps.get(problem));
    };
    return button;
  });
  fill($("list"), buttons);
  $("count").textContent = `${shown.length} of ${data.problems.length}`;
  $("selection").hidden = !selection;
  $("selection").textContent = selection ? `${selection.text} ✕` : "";
  $("list").hidden = !shown.length || data.problems.length === 1;
  $("detail").hidden = !shown.length;
  if (shown.length) buttons[0].onclick();
  else fill($("problem"), "None of the problems in this report matches.");
}

if (data.problems.length) {
  $("filters").prepend(...menus.map(({ menu }) => menu));
  $("filters").oninput = showList;
  $("selection").onclick = () => {
    selection = null;
    showList();
  };
  document.addEventListener("mark", ({ detail }) => {
    selection = select(detail);
    $("filters").querySelectorAll("select, input").forEach((control) => (control.value = ""));
    showList();
    // Through the address, so that Back returns to the figure.
    history.pushState(null, "", "#explorer");
    $("explorer").scrollIntoView();
  });
  showList();
}
