// One step, or the answer: each thing that was measured on it, or the reason why it was not.
const PANELS = {
  reads: { title: "What it reads, by attribution", view: readView },
  heads: { title: "Heads, and where each looks from this step", view: headView, stepsOnly: true },
  lens: { title: "Lens by layer", view: () => el("div", { id: "step-lens" }) },
  prefills: { title: "What each edit and deletion did to the answer", view: prefillView },
  attends: { title: "Most attended steps, mean over layers and heads", view: attentionView },
};

function whyNotMeasured(problem, step, key) {
  const { analysis, asked, limit, tables } = data.sources[key];
  if (!asked) return `The run did not include it. Add --analyses ${analysis} to a run on the model.`;
  if (!tables.some((name) => problem.tables.includes(name))) {
    if (!problem.steps.some(isWritten)) return "The response has no steps.";
    if (key === "prefills" && outcome(problem) === "no answer") return "There is no answer to change.";
    if (limit) return `Only some problems get it, and this one did not. --limit ${limit}=N sets how many.`;
    return "This response has no such rows in the run's tables.";
  }
  if (outcome(problem) === "no answer" && (!step || key === "prefills")) return "The response has no answer.";
  if (step && step.start >= problem.answer_start && key === "prefills") return "It comes after the answer.";
  if (step && key === "prefills" && data.tested_steps) {
    return `--tested-steps chose ${data.tested_steps} steps of each response, and not this one.`;
  }
  const opens = step && step === problem.steps.find(isWritten);
  if (opens && ["attends", "reads"].includes(key)) return "No step was written before it.";
  if (step && step.written === undefined) return "The step has no value.";
  return "The run's tables have no row for it.";
}

function whyNotWritten(problem) {
  const causes = { cut_off: "the token budget ran out first", stopped_early: "it stopped early",
    skipped: "it skipped steps", looped: "it went round in a loop", no_trace: "it wrote no steps" };
  const cause = causes[problem.under_cause];
  return `The model did not write this step${cause ? `: ${cause}` : ""}. There is nothing to measure.`;
}

function showStep(problem, key) {
  for (const node of $("problem").querySelectorAll("[data-step]")) {
    const chosen = node.classList.toggle("selected", node.dataset.step === key);
    if (chosen) reveal(node, node.closest(".text, .picture"));
  }
  const step = problem.steps.find((step) => String(step.step) === key);
  const subject = step ?? { ...problem.answer, written: problem.first_answer,
    expected: problem.expected, correct: problem.correct };
  const story = subject.graph?.find((part) => part.story)?.story;
  const panels = Object.entries(PANELS).filter(([, panel]) => step || !panel.stepsOnly);
  const nothing = problem.error ? "The response failed, so nothing was measured on it."
    : step && !isWritten(step) && whyNotWritten(problem);
  $("detail").querySelectorAll(".js-plotly-plot").forEach((plot) => Plotly.purge(plot));
  fill($("detail"),
    el("h3", {}, step ? `Step ${step.step}` : "The answer"),
    el("div", { class: "tags" },
      tag(subject.written === undefined ? "no value" : `written ${subject.written}`, tone(subject.correct)),
      subject.expected !== undefined && tag(`expected ${subject.expected}`),
      subject.error_kind && tag(words(subject.error_kind), "bad"),
      subject.correct === false && subject.consistent !== undefined && tag(
        `${subject.consistent ? "follows" : "does not follow"} from its earlier values`, tone(subject.consistent)),
      subject.live !== undefined && tag(subject.live ? "live" : "dead: the result does not use it")),
    story && el("p", { class: "story" }, story),
    nothing ? el("p", { class: "note reason" }, nothing) : panels.map(([name, { title, view }]) => [
      el("h4", {}, title),
      subject[name]?.length
        ? view(subject)
        : el("p", { class: "note reason" }, `Not measured. ${whyNotMeasured(problem, step, name)}`),
    ]));
  if (subject.lens) showLens(subject.lens, subject.lens[0].lens);
}

function headView({ heads }) {
  const spans = { operands: "its operands' steps", other_steps: "other steps", instruction: "its instruction" };
  const percent = (mass) => `${(100 * (mass ?? 0)).toFixed(0)}%`;
  return [
    note(heads[0].rank ? "The heads that fetch most in this run, by attribution."
      : "The heads that attend most to this step's operands, or to other steps if it has none."),
    el("div", { class: "sources heads" }, heads.map((head) => [
      el("span", {}, `Layer ${head.layer}, head ${head.head}`),
      el("div", { class: "track" }, Object.entries(spans).map(([span, name]) => el("div",
        { class: `mass ${span}`, style: `width: ${percent(head[span])}`, title: `${percent(head[span])} on ${name}` }))),
      el("span", {}, percent(head.operands)),
    ])),
    el("div", { class: "legend" }, Object.entries(spans).map(([span, name]) =>
      el("span", {}, el("i", { class: `mass ${span}` }), name))),
  ];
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
  const [plot, comparison] = [el("div", {}), el("div", { id: "step-diverging" })];
  const diverging = curves.filter((curve) => curve.diverging).map((curve) =>
    ({ ...curve, text: visible(curve.diverging.token), logprob: curve.diverging.logprob }));
  fill($("step-lens"),
    lenses.length > 1 && chooser,
    el("div", { class: "pair" }, plot, el("div", { class: "scroll tokens" },
      table(["Layer", "Rank (0 is best)", "Top tokens"], rows.reverse()))),
    diverging.length > 0 && [
      note("The written value and the true one, at the first token at which they differ."), comparison]);
  // A sum over tokens favors short values, and only the decoy is as long as the written one.
  plotLens(plot, curves.filter((curve) => curve.target !== "expected"));
  if (diverging.length) plotLens(comparison, diverging);
}

function plotLens(plot, curves) {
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
    template: inScheme({ layout: data.theme.layout }),
    dragmode: false,
    height: 270,
    showlegend: true,
    margin: { l: 10, r: 10, t: 34, b: 10 },
    xaxis: { title: { text: "Layer" } },
    yaxis: { title: { text: "Log-probability" }, range: [1.15 * lowest, -0.04 * lowest] },
  }, { responsive: true, displayModeBar: false });
}

// A bar for each earlier step, with the true operands picked out.
function sourceBars(sources, operands, format) {
  const most = Math.max(...sources.map(([, size]) => size), 1e-9);
  return el("div", { class: "sources scroll" }, sources.map(([source, size]) => {
    const operand = operands.includes(source);
    return [
      el("span", {}, `Step ${source} `, operand && tag("true operand", "good")),
      el("div", { class: operand ? "bar operand" : "bar", style: `width: ${(100 * Math.max(size, 0)) / most}%` }),
      el("span", {}, format(size)),
    ];
  }));
}

function attentionView({ attends, operands = [] }) {
  return el("div", { id: "step-attends" },
    sourceBars(attends, operands, (mass) => `${(100 * mass).toFixed(2)}%`));
}

function readView({ reads, operands = [] }) {
  return el("div", { id: "step-reads" },
    note("How far its log-odds would fall, in nats, with no attention to each earlier step."),
    sourceBars(reads, operands, (nats) => nats.toFixed(1)));
}

function prefillView({ prefills }) {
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
  return el("div", { class: "scroll prefills" },
    table(["Prefill", "Answer", "Effect", "Log-prob. change", "Text"], rows));
}
