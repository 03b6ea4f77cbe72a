// One step, or the answer: each thing that was measured on it, or the reason why it was not.
const VIEWS = { table: tableView, bars: barsView, lines: linesView, text: textView };
const FOLDED = 60; // characters

// A panel's rows for one step of a problem, each as a list of cells.
function panelRows(problem, panel, step) {
  const shown = Object.hasOwn(problem.panels, panel.heading) && problem.panels[panel.heading][step];
  if (!shown) return null;
  const columns = shown.columns.map((column) => column.places?.map((place) => column.texts[place]) ?? column);
  const rows = (columns[0] ?? []).map((_, place) => columns.map((column) => column[place]));
  return { names: shown.names, table: shown.table, rows, more: shown.rows - rows.length };
}

// A panel that this report has only for steps is not missed at the answer, and the other way round.
function applies(panel, key) {
  const measured = data.problems.flatMap((problem) => Object.keys(problem.panels[panel.heading] ?? {}));
  return !measured.length || measured.some((step) => (step === ANSWER) === (key === ANSWER));
}

// The widest thing that lacks the panel's rows: the run, the problem or the step.
function whyEmpty(problem, panel, key) {
  if (!panel.asked) return `Add --analyses ${panel.analysis} to a run on the model.`;
  if (Object.hasOwn(problem.panels, panel.heading)) {
    return `This response has it, but not for ${key === ANSWER ? "the answer" : "this step"}.`;
  }
  const limit = panel.limit ? ` Only some problems get it, and --limit ${panel.limit}=N sets how many.` : "";
  return `The run has none for this response.${limit}`;
}

function whyNotWritten(problem) {
  const causes = { cut_off: "the token budget ran out first", stopped_early: "it stopped early",
    skipped: "it skipped steps", looped: "it went round in a loop", no_trace: "it wrote no steps" };
  const cause = causes[problem.under_cause];
  return `The model did not write this step${cause ? `: ${cause}` : ""}. There is nothing to measure.`;
}

function stepTitle(problem, step, longest) {
  if (!isFreeText(problem)) return `Step ${step}`;
  // Its place among the sentences is not the number that the model may have given it.
  const text = [...wording(problem, step).replace(/\s+/g, " ")];
  return `“${text.slice(0, longest).join("")}${text.length > longest ? "…" : ""}”`;
}

// How well a panel's rows suit a figure: they are from its tables, or from its analysis, or neither.
function suits(figure, panel, shown) {
  if (!figure || !shown || !(panel.view in VIEWS)) return 0;
  return figure.needs.includes(shown.table) ? 2 : Number(figure.section === panel.analysis);
}

// After a click on a mark, the `selection`'s panels come first, and its head's rows stand out.
function showStep(problem, key, selection) {
  for (const node of $("problem").querySelectorAll("[data-step]")) {
    const chosen = node.classList.toggle("selected", node.dataset.step === key);
    if (chosen) reveal(node, node.closest(".text, .picture"));
  }
  const step = problem.steps.find((step) => String(step.step) === key);
  const subject = step ?? { written: problem.first_answer, expected: problem.expected, correct: problem.correct };
  const story = graphParts(problem, key).find((part) => part.story)?.story;
  const panels = data.panels.filter((panel) => panel.view in VIEWS && applies(panel, key));
  const fit = (panel) => suits(selection?.figure, panel, panelRows(problem, panel, key));
  panels.sort((a, b) => fit(b) - fit(a));
  const empty = panels.filter((panel) => !panelRows(problem, panel, key));
  const nothing = problem.error ? "The response failed, so nothing was measured on it."
    : step && !isWritten(step) && whyNotWritten(problem);
  $("detail").querySelectorAll(".js-plotly-plot").forEach((plot) => Plotly.purge(plot));
  fill($("detail"),
    button("✕", () => go(changed({ step: "", folded: "yes" })), { class: "close", "aria-label": "Close the panel" }),
    el("h3", {}, step ? stepTitle(problem, step.step, 300) : "The answer"),
    el("div", { class: "tags" },
      tag(subject.written === undefined ? "no value" : `written ${subject.written}`, tone(subject.correct)),
      subject.expected !== undefined && tag(`expected ${subject.expected}`),
      subject.error_kind && !story && tag(words(subject.error_kind), "bad"),
      subject.correct === false && subject.consistent !== undefined && tag(
        `${subject.consistent ? "follows" : "does not follow"} from its earlier values`, tone(subject.consistent)),
      subject.live !== undefined && tag(subject.live ? "live" : "dead: the result does not use it")),
    story && el("p", { class: "story" }, story),
    panels.filter((panel) => !empty.includes(panel)).map((panel) => {
      const shown = panelRows(problem, panel, key);
      return el("div", { class: "panel", "data-panel": panel.heading },
        el("h4", {}, panel.heading), panel.note && note(panel.note),
        VIEWS[panel.view](shown, { problem, panel, step, head: fit(panel) > 0 && selection.head }),
        shown.more > 0 && note(`${counted(shown.more, "more row")} are in the run's tables.`));
    }),
    nothing ? el("p", { class: "note reason" }, nothing) : empty.length > 0 && [
      el("h4", {}, "Not measured"),
      empty.map((panel) => el("p", { class: "note reason", "data-panel": panel.heading },
        el("b", {}, `${panel.heading}. `), whyEmpty(problem, panel, key)))]);
  $("detail").scrollTop = 0;
  for (const row of $("detail").querySelectorAll(".bars .chosen")) reveal(row, row.closest(".bars"));
}

const visible = (token) => token.replaceAll(" ", "␣").replaceAll("\n", "↵").replaceAll("\t", "⇥");

function cellView(cell) {
  if (typeof cell === "boolean") return cell ? "yes" : "no";
  if (typeof cell === "number") return rounded(cell);
  if (Array.isArray(cell)) return cell.map((token) => el("code", {}, visible(token)));
  if (!cell || (cell.length <= FOLDED && !cell.includes("\n"))) return cell;
  return el("details", {}, el("summary", {}, "Show"), el("div", { class: "text" }, cell));
}

function tableView({ names, rows }) {
  return el("div", { class: "scroll rows" }, table(names.map(heading), rows.map((row) => row.map(cellView))));
}

const numeric = ({ names, rows }) =>
  [...names.keys()].slice(1).filter((column) => rows.some((row) => typeof row[column] === "number"));
const extent = (row, columns, sign) => columns.reduce((sum, column) => sum + Math.max(sign * row[column], 0), 0);

// How far a panel's bars reach below and above 0 in the whole report, so that small numbers have
// short bars. Under a nat is little, whatever else the run has.
function barScale(panel) {
  const all = data.problems.flatMap((problem) =>
    Object.keys(problem.panels[panel.heading] ?? {}).map((step) => panelRows(problem, panel, step)));
  return [-1, 1].map((sign) => all.reduce((most, shown) => {
    const [columns, least] = [numeric(shown), sign > 0 && shown.names.includes("nats") ? 1 : 1e-9];
    return Math.max(most, least, ...shown.rows.map((row) => extent(row, columns, sign)));
  }, 0));
}

function barsView({ names, rows }, { problem, panel, step, head }) {
  const stretches = numeric({ names, rows });
  const [below, above] = (panel.scale ??= barScale(panel));
  const share = (size) => `${(100 * size) / (below + above)}%`;
  const color = (place) => `background: ${inScheme(data.theme.layout).colorway[place % 8]}`;
  const stretch = (row, sign) => (column, place) => sign * row[column] > 0 && el("div", {
    style: `width: ${share(sign * row[column])}; ${color(place)}`,
    title: `${words(names[column])}: ${rounded(row[column])}`,
  });
  const isSource = names[0] === "earlier_step";
  const name = ([first]) => isSource ? stepTitle(problem, first, 40)
    : typeof first === "number" ? `${heading(names[0])} ${first}` : first;
  const tagged = (row) => row[names.indexOf("tag")];
  return [
    step?.operands?.length === 0 && (isSource || names.includes("operands")) &&
      note("This step has no earlier step to read: it needs only the prompt."),
    head && names[0] === "head" && !rows.some(([first]) => first === head) &&
      note(`Head ${head} is not among those that this report keeps here. The run's tables have it.`),
    el("div", { class: "bars scroll" }, rows.map((row) => [
      el("span", { class: head && row[0] === head ? "chosen" : undefined }, name(row), " ",
        tagged(row) && tag(tagged(row), "good")),
      el("div", { class: "track", style: `--zero: ${share(below)}` },
        el("span", { style: `width: ${share(below - extent(row, stretches, -1))}` }),
        stretches.map(stretch(row, -1)), stretches.map(stretch(row, 1))),
      el("span", {}, stretches.map((column) => cellView(row[column]) ?? "–").join(" · ")),
    ])),
    stretches.length > 1 ? el("div", { class: "legend" }, stretches.map((column, place) =>
      el("span", {}, el("i", { style: color(place) }), words(names[column]))))
      : el("div", { class: "legend" }, heading(names[stretches[0]] ?? "")),
  ];
}

function textView({ rows }) {
  const marked = (text, order, title) => el("mark", { class: `span-${order % 3}`, title }, text);
  const legend = rows.filter(([text, label]) => !text && label !== null);
  return [
    el("div", { class: "tags" }, legend.map(([, label, order]) => marked(String(label), order))),
    el("div", { class: "text" }, rows.map(([text, label, order]) =>
      text && (label === null ? text : marked(text, order, label)))),
  ];
}

function linesView({ names, rows }) {
  // Plotly reads labels as HTML.
  const escaped = (text) => (typeof text === "string" ? el("span", {}, text).innerHTML : text);
  const [x, y] = [...names.keys()].filter((column) => names[column] !== "series");
  const seriesOf = (row) => row[names.indexOf("series")] ?? "";
  const traces = [...new Set(rows.map(seriesOf))].map((series, place) => {
    const points = rows.filter((row) => seriesOf(row) === series);
    return {
      x: points.map((row) => escaped(row[x])),
      y: points.map((row) => escaped(row[y])),
      name: escaped(String(series).slice(0, 60)),
      mode: points.length > 1 ? "lines" : "markers",
      line: { dash: ["solid", "dash", "dot"][place % 3] },
    };
  });
  const fewWhole = rows.every((row) => Number.isInteger(row[x]) && Math.abs(row[x]) < 12);
  const plot = el("div", {});
  // Plotly takes its width from the page, so it draws once the element is there.
  queueMicrotask(() => Plotly.newPlot(plot, traces, {
    template: inScheme({ layout: data.theme.layout }),
    dragmode: false,
    height: 270,
    showlegend: names.includes("series"),
    margin: { l: 10, r: 10, t: 34, b: 10 },
    xaxis: { title: { text: escaped(heading(names[x])) }, dtick: fewWhole ? 1 : undefined },
    yaxis: { title: { text: escaped(heading(names[y])) }, hoverformat: ".3~r" },
  }, { responsive: true, displayModeBar: false }));
  return plot;
}
