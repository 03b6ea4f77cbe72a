// One problem: its two graphs, its question, and the response with what was read from it.
function outcome(problem) {
  if (problem.error) return "failed";
  if (problem.first_answer === undefined) return "no answer";
  return problem.correct === undefined ? "not scored" : problem.correct ? "right" : "wrong";
}

function procedureView(problem) {
  if (!problem.algorithm) return el("div", { class: "text" }, problem.question ?? "");
  const inputs = { "Let S1": problem.x, "Let S2": problem.y };
  const lines = problem.algorithm.split("\n").map((line) => {
    const number = Number(line.match(/^\s*Step (\d+)/)?.[1]);
    const step = problem.steps.find((step) => step.step === number);
    const final = /^\s*Final/.test(line);
    const value = final ? problem.expected : (step?.expected ?? inputs[line.trim().slice(0, 6)]);
    const classes = ["line", step?.live === false && "dead",
      number === problem.first_error_step && "first-error", step && !isWritten(step) && "missing"];
    const notes = [step?.live === false && "dead", step && !isWritten(step) && "not written"];
    return el("div",
      { class: present(classes).join(" "), ...((step || final) && choosable(step?.step ?? ANSWER)) },
      el("span", {}, line),
      el("span", { class: "truth" }, present([...notes, value]).join(" · ")));
  });
  return el("div", { class: "text", id: "procedure" }, lines);
}

// Runs of steps that have no value, each with the written step that it follows (0 for none).
function gaps(problem) {
  const found = new Map();
  let before = 0;
  for (const step of problem.steps) {
    if (isWritten(step)) before = step.step;
    else found.set(before, [...(found.get(before) ?? []), step.step]);
  }
  return found;
}

function responseView(problem) {
  const view = el("div", { class: "text", id: "response" });
  const missing = gaps(problem);
  // Its words come from the style sheet, so the response's own text stays as it was written.
  const gap = (steps) => steps && el("span", { class: "gap", ...choosable(steps[0]), "data-words":
    `${steps.length > 1 ? `steps ${steps[0]} to ${steps.at(-1)}` : `step ${steps[0]}`} not written` });
  fill(view, gap(missing.get(0)));
  let holder;
  for (const piece of problem.pieces) {
    const step = problem.steps.find((step) => step.step === piece.step);
    const subject = piece.answer ? problem : piece.value && step;
    const expected = subject?.correct === false ? subject.expected : undefined;
    const node = subject
      ? el("mark", { class: tone(subject.correct), "data-expected": expected,
          ...(piece.answer && choosable(ANSWER)) }, piece.text)
      : piece.invented ? el("span", { class: "invented" }, piece.text) : piece.text;
    if (step && holder?.dataset.step !== String(step.step)) {
      const first = step.step === problem.first_error_step ? "first-error" : undefined;
      holder = view.appendChild(el("span", { class: first, ...choosable(step.step) }));
      view.append(...present([gap(missing.get(step.step))]));
    }
    (step ? holder : view).append(node);
  }
  return view;
}

function showProblem(problem) {
  const cause = problem.under_cause ? `, ${words(problem.under_cause)}` : "";
  const missing = problem.steps.filter((step) => !isWritten(step)).length;
  const room = $("problem").clientWidth;
  const graph = graphView(problem, room > 800 ? (room - 68) / 2 : room - 30);
  const question = [el("h4", {}, problem.algorithm ? "Procedure and true values" : "Question"),
    procedureView(problem)];
  fill($("problem"),
    el("h3", {}, problem.problem_id),
    el("div", { class: "tags" },
      tag(outcome(problem), tone(problem.correct)),
      problem.execution && tag(`execution: ${problem.execution}${cause}`, tone(problem.execution === "exact")),
      missing > 0 && tag(`${counted(missing, "step")} not written`, "strong"),
      problem.invented > 0 && tag(`${counted(problem.invented, "step")} invented`, "strong"),
      problem.first_error && tag(
        `first error: ${words(problem.first_error)}, step ${problem.first_error_step}`, "bad"),
      problem.finish_reason === "length" && tag("out of tokens"),
      problem.look_back && tag(`look-back ${problem.look_back}`),
      Object.entries(problem.verdicts).map(([name, verdict]) => tag(words(`${name}: ${verdict}`))),
      problem.error && tag(problem.error, "bad")),
    el("div", { class: "pair" },
      el("div", {}, graph ?? question),
      el("div", {}, el("h4", {}, "Response and parsed values"), responseView(problem),
        problem.hidden > 0 &&
          note(`${counted(problem.hidden, "more character")} are in problems.parquet.`),
        graph && question)),
    problem.prompt && el("details", {}, el("summary", {}, "Prompt"),
      el("div", { class: "text" }, problem.prompt)));
}
