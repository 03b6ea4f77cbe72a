// One problem: its two graphs, its question, and the response with what was read from it.
const isFreeText = (problem) => problem.num_steps === undefined;
const wording = (problem, step) =>
  problem.pieces.filter((piece) => piece.step === step).map((piece) => piece.text).join("");
const rerunsOf = (problem, condition) => (problem.reruns ?? []).filter((rerun) => rerun.condition === condition);

// Of a problem's own response, or of a rerun.
function outcome(problem) {
  if (problem.error) return "failed";
  if (problem.first_answer === undefined && !problem.condition) return "no answer";
  return problem.correct === undefined ? "not scored" : problem.correct ? "right" : "wrong";
}

function procedureView(problem) {
  if (!problem.algorithm) return el("div", { class: "text" }, problem.question ?? "");
  const inputs = { "Let S1": problem.x, "Let S2": problem.y };
  const first = firstMistake(problem);
  const lines = problem.algorithm.split("\n").map((line) => {
    const number = Number(line.match(/^\s*Step (\d+)/)?.[1]);
    const step = problem.steps.find((step) => step.step === number);
    const final = /^\s*Final/.test(line);
    const value = final ? problem.expected : (step?.expected ?? inputs[line.trim().slice(0, 6)]);
    const classes = ["line", step?.live === false && "dead",
      number === first && "first-error", step && !isWritten(step) && "missing"];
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

// Invented steps have no stored place, so they are taken as the other lines most like the last step.
function inventedLines(problem) {
  const last = wording(problem, problem.steps.findLast(isWritten)?.step).slice(0, 200);
  function likeness(line) {
    const left = [...last];
    const shared = [...line.slice(0, 200)].filter((letter) => left.includes(letter) && left.splice(left.indexOf(letter), 1));
    return shared.length / (last.length + Math.min(line.length, 200));
  }
  if (!problem.invented) return [];
  return problem.pieces.filter((piece) => !piece.step && !piece.answer)
    .flatMap((piece) => [...piece.text.matchAll(/\S.*/g)].map((line) => ({ piece, line, like: likeness(line[0]) })))
    .sort((a, b) => b.like - a.like).slice(0, problem.invented).sort((a, b) => a.line.index - b.line.index);
}

function withInvented(piece, invented) {
  let done = 0;
  const parts = invented.filter((one) => one.piece === piece).map(({ line }) => {
    const before = piece.text.slice(done, line.index);
    done = line.index + line[0].length;
    return [before, el("span", { class: "invented" }, line[0])];
  });
  return [parts, piece.text.slice(done)];
}

function responseView(problem) {
  const view = el("div", { class: "text", id: "response" });
  const [missing, invented, first] = [gaps(problem), inventedLines(problem), firstMistake(problem)];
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
      : withInvented(piece, invented);
    if (step && holder?.dataset.step !== String(step.step)) {
      const kind = step.step === first ? "first-error" : undefined;
      holder = view.appendChild(el("span", { class: kind, ...choosable(step.step) }));
      view.append(...present([gap(missing.get(step.step))]));
    }
    furnish(step ? holder : view, {}, [node]);
  }
  return view;
}

function outcomeTags(problem) {
  const cause = problem.under_cause ? `, ${words(problem.under_cause)}` : "";
  return [
    tag(outcome(problem), tone(problem.correct)),
    problem.execution && tag(`execution: ${problem.execution}${cause}`, tone(problem.execution === "exact")),
    problem.finish_reason === "length" && tag("out of tokens"),
  ];
}

function rerunView(rerun) {
  return [
    el("div", { class: "tags" }, outcomeTags(rerun), rerun.setting && tag(rerun.setting)),
    el("h4", {}, `Response: ${words(rerun.condition)}`),
    el("div", { class: "text rerun" }, rerun.response),
    note("Steps were measured on the original response, and not on this one."),
  ];
}

function originalView(problem) {
  const missing = problem.steps.filter((step) => !isWritten(step)).length;
  const first = firstMistake(problem) ?? problem.first_error_step;
  return [
    el("div", { class: "tags" },
      outcomeTags(problem),
      missing > 0 && !problem.error && tag(`${counted(missing, "step")} not written`, "strong"),
      problem.invented > 0 && tag(`${counted(problem.invented, "step")} invented`, "strong"),
      // The tables count only an error that changes a step's value.
      first !== problem.first_error_step && tag(`first mistake: step ${first}, with no effect on its value`, "bad"),
      problem.first_error && tag(`${first === problem.first_error_step ? "first error" : "then"}: ` +
        `${words(problem.first_error)}, step ${problem.first_error_step}`, "bad"),
      problem.look_back && tag(`look-back ${problem.look_back}`),
      Object.entries(problem.verdicts).map(([name, verdict]) => tag(words(`${name}: ${verdict}`))),
      problem.error && tag(problem.error, "bad")),
    !problem.error && [el("h4", {}, "Response and parsed values"), responseView(problem)],
    problem.hidden > 0 && note(`${counted(problem.hidden, "more character")} are in problems.parquet.`),
    graphView(problem, $("problem").clientWidth - 30),
  ];
}

// With the `condition` of one of its reruns, that is shown in place of the original response.
function showProblem(problem, condition) {
  const conditions = [...new Set((problem.reruns ?? []).map((rerun) => rerun.condition))];
  const choice = (name) => button(words(name || "original"), () => go(changed({ rerun: name || "original" })),
    { "aria-pressed": name === condition });
  fill($("problem"),
    el("h3", {}, problem.problem_id),
    conditions.length > 0 && el("div", { class: "filters reruns" }, ["", ...conditions].map(choice)),
    condition ? rerunsOf(problem, condition).map(rerunView) : originalView(problem),
    el("h4", {}, problem.algorithm && !condition ? "Procedure and true values" : "Question"),
    procedureView(condition ? { ...problem, algorithm: undefined } : problem),
    problem.prompt && el("details", {}, el("summary", {}, "Prompt"),
      el("div", { class: "text" }, problem.prompt)));
}
