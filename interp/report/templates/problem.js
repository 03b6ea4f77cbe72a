// One problem, and one step of it. Text only ever enters the page as text nodes.
const $ = (id) => document.getElementById(id);
const words = (name) => String(name).replaceAll("_", " ");
const tone = (right) => (right === undefined ? "" : right ? "good" : "bad");
const isWritten = (step) => step.start !== undefined;
const ANSWER = "answer";

function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);
const fill = (node, ...children) => node.replaceChildren(...present(children));
const tag = (text, kind = "") => el("span", { class: `tag ${kind}` }, text);
const flag = (value, yes, no) => value !== undefined && tag(value ? yes : no, tone(value));
const table = (heads, rows) =>
  el("table", {},
    el("thead", {}, el("tr", {}, heads.map((head) => el("th", {}, head)))),
    el("tbody", {}, rows.map((row) => el("tr", {}, row.map((cell) => el("td", {}, cell))))));
const choosable = (step) => ({ "data-step": step, tabindex: 0, role: "button" });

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
      number === problem.first_error_step && "first-error"];
    const notes = [step?.live === false && "dead", step && !isWritten(step) && "not written"];
    return el("div",
      { class: present(classes).join(" "), ...((step || final) && choosable(step?.step ?? ANSWER)) },
      el("span", {}, line),
      el("span", { class: "truth" }, present([...notes, value]).join(" · ")));
  });
  return el("div", { class: "text", id: "procedure" }, lines);
}

function responseView(problem) {
  const view = el("div", { class: "text", id: "response" });
  let holder;
  for (const piece of problem.pieces) {
    const step = problem.steps.find((step) => step.step === piece.step);
    const subject = piece.answer ? problem : piece.value && step;
    const expected = subject?.correct === false ? subject.expected : undefined;
    const node = subject
      ? el("mark", { class: tone(subject.correct), "data-expected": expected,
          ...(piece.answer && choosable(ANSWER)) }, piece.text)
      : piece.text;
    if (step && holder?.dataset.step !== String(step.step)) {
      const first = step.step === problem.first_error_step ? "first-error" : undefined;
      holder = view.appendChild(el("span", { class: first, ...choosable(step.step) }));
    }
    (step ? holder : view).append(node);
  }
  return view;
}

function showProblem(problem, step) {
  const cause = problem.under_cause ? `, ${words(problem.under_cause)}` : "";
  fill($("problem"),
    el("h3", {}, problem.problem_id),
    el("div", { class: "tags" },
      tag(outcome(problem), tone(problem.correct)),
      problem.execution && tag(`execution: ${problem.execution}${cause}`, tone(problem.execution === "exact")),
      problem.first_error && tag(
        `first error: ${words(problem.first_error)}, step ${problem.first_error_step}`, "bad"),
      problem.finish_reason === "length" && tag("out of tokens"),
      problem.look_back && tag(`look-back ${problem.look_back}`),
      problem.verdict && tag(words(problem.verdict)),
      problem.error && tag(problem.error, "bad")),
    el("div", { class: "pair" },
      el("div", {}, el("h4", {}, problem.algorithm ? "Procedure and true values" : "Question"),
        procedureView(problem)),
      el("div", {}, el("h4", {}, "Response and parsed values"), responseView(problem),
        problem.hidden > 0 && el("p", { class: "note" },
          `${problem.hidden.toLocaleString("en")} more characters are in problems.parquet.`))),
    problem.prompt && el("details", {}, el("summary", {}, "Prompt"),
      el("div", { class: "text" }, problem.prompt)));
  $("problem").onclick = $("problem").onkeydown = (event) => {
    const chosen = event.target.closest("[data-step]");
    if (chosen && (event.type === "click" || event.key === "Enter")) {
      showStep(problem, chosen.dataset.step);
    }
  };
  const slip = problem.steps.find((s) => s.step === problem.first_error_step && isWritten(s));
  showStep(problem, String(step ?? slip?.step ?? ANSWER));
}

function showStep(problem, key) {
  for (const node of $("problem").querySelectorAll("[data-step]")) {
    if (!node.classList.toggle("selected", node.dataset.step === key)) continue;
    const box = node.closest(".text");
    const above = node.offsetTop - box.scrollTop;
    if (above < 0 || above > box.clientHeight - 24) box.scrollTop += above - box.clientHeight / 2;
  }
  const step = problem.steps.find((step) => String(step.step) === key);
  const subject = step ?? { ...problem.answer, written: problem.first_answer,
    expected: problem.expected, correct: problem.correct };
  $("detail").querySelectorAll(".js-plotly-plot").forEach((plot) => Plotly.purge(plot));
  fill($("detail"),
    el("h3", {}, step ? `Step ${step.step}` : "The answer"),
    el("div", { class: "tags" },
      tag(subject.written === undefined ? "no value" : `written ${subject.written}`, tone(subject.correct)),
      subject.expected !== undefined && tag(`expected ${subject.expected}`),
      subject.error_kind && tag(words(subject.error_kind), "bad"),
      subject.correct === false && flag(subject.consistent,
        "follows from its earlier values", "does not follow from its earlier values"),
      subject.live !== undefined && tag(subject.live ? "live" : "dead: the result does not use it")),
    subject.lens && el("div", { id: "step-lens" }),
    subject.attends?.length > 0 && attentionView(subject),
    subject.prefills && prefillView(subject.prefills));
  if (subject.lens) showLens(subject.lens, subject.lens[0].lens);
}

function showLens(all, lens) {
  const order = ["written", "expected", "decoy"];
  const curves = order.flatMap((target) => all.filter((c) => c.lens === lens && c.target === target));
  const lenses = [...new Set(all.map((curve) => curve.lens))];
  const chooser = el("select", { "aria-label": "Lens" },
    lenses.map((name) => el("option", { selected: name === lens ? "" : undefined }, name)));
  chooser.onchange = () => showLens(all, chooser.value);
  const [first] = curves;
  const visible = (token) => token.replaceAll(" ", "␣").replaceAll("\n", "↵").replaceAll("\t", "⇥");
  const rows = first.layer.map((layer, i) => [
    layer,
    first.rank[i],
    (first.top?.[i] ?? []).map((token) => el("code", {}, visible(token))),
  ]);
  const plot = el("div", {});
  fill($("step-lens"),
    el("h4", {}, "Lens by layer ", lenses.length > 1 && chooser),
    el("div", { class: "pair" }, plot, el("div", { class: "scroll tokens" },
      table(["Layer", "Rank (0 is best)", "Top tokens"], rows.reverse()))));
  // Plotly reads labels as HTML.
  const label = (text) => el("span", {}, text).innerHTML;
  const traces = curves.map((curve) => ({
    x: curve.layer,
    y: curve.logprob,
    mode: "lines",
    name: label(`${curve.target} ${(curve.text ?? "").slice(0, 12)}`),
    line: {
      written: { width: 3 },
      expected: { dash: "dash" },
      decoy: { dash: "dot", color: data.theme.muted },
    }[curve.target],
  }));
  // The embedding can read far below any block, which would flatten the curves.
  const lowest = Math.min(...curves.flatMap((c) => c.logprob.filter((_, i) => c.layer[i] >= 0)));
  Plotly.newPlot(plot, traces, {
    template: { layout: data.theme.layout },
    height: 270,
    showlegend: true,
    margin: { l: 10, r: 10, t: 34, b: 10 },
    xaxis: { title: { text: "Layer" } },
    yaxis: { title: { text: "Log-probability" }, range: [1.15 * lowest, -0.04 * lowest] },
  }, { ...PLOT_OPTIONS, displayModeBar: false });
}

function attentionView({ attends, operands = [] }) {
  const most = Math.max(...attends.map(([, mass]) => mass)) || 1;
  return [
    el("h4", {}, "Most attended steps, mean over layers and heads"),
    el("div", { class: "sources scroll" }, attends.map(([source, mass]) => {
      const operand = operands.includes(source);
      return [
        el("span", {}, `Step ${source} `, operand && tag("true operand", "good")),
        el("div", { class: operand ? "bar operand" : "bar", style: `width: ${(100 * mass) / most}%` }),
        el("span", {}, `${(100 * mass).toFixed(2)}%`),
      ];
    })),
  ];
}

function prefillView(prefills) {
  const action = (row) => ({
    identity: "All steps, unchanged",
    delete: "This step deleted",
    only: "This step alone",
    shuffle: "Steps shuffled",
    edit: `Value edited to ${row.edited_value}`,
    truncate: row.step ? "Cut after this step" : "No steps",
    filler: row.step ? "Filler up to here" : "No filler",
    trailing: "Unrelated last number",
    resample: "Rewritten from this step on",
  })[row.kind] ?? row.kind;
  const rows = prefills.map((row) => [
    action(row),
    row.answer ?? "none",
    [
      row.changed === undefined ? (row.error ?? "not measured") : row.changed ? "changed" : "same",
      row.copied && el("small", {}, "copies the last number"),
      row.predicted !== undefined && el("small", {}, `the executor gives ${row.predicted}`),
    ],
    row.logprob_change?.toFixed(2) ?? "",
    el("details", {}, el("summary", {}, "Show"),
      el("div", { class: "text" }, row.prefill, el("b", {}, row.continuation))),
  ]);
  return [
    el("h4", {}, "What each prefill did to the answer"),
    el("div", { class: "scroll prefills" },
      table(["Prefill", "Answer", "Effect", "Change in log-probability", "Text"], rows)),
  ];
}
