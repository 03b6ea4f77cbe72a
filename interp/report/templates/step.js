// One step, or the answer: each thing that was measured on it, or the reason why it was not.
const VIEWS = { table: tableView, bars: barsView, lines: linesView, text: textView };
const FOLDED = 60; // characters

// A panel's rows for one step of a problem, each as a list of cells.
function panelRows(problem, panel, step) {
  const shown = Object.hasOwn(problem.panels, panel.heading) && problem.panels[panel.heading][step];
  if (!shown) return null;
  const columns = shown.columns.map((column) => column.places?.map((place) => column.texts[place]) ?? column);
  const rows = (columns[0] ?? []).map((_, place) => columns.map((column) => column[place]));
  return { names: shown.names, rows, more: shown.rows - rows.length };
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

function showStep(problem, key) {
  for (const node of $("problem").querySelectorAll("[data-step]")) {
    const chosen = node.classList.toggle("selected", node.dataset.step === key);
    if (chosen) reveal(node, node.closest(".text, .picture"));
  }
  const step = problem.steps.find((step) => String(step.step) === key);
  const subject = step ?? { written: problem.first_answer, expected: problem.expected, correct: problem.correct };
  const story = graphParts(problem, key).find((part) => part.story)?.story;
  const panels = data.panels.filter((panel) => panel.view in VIEWS && applies(panel, key));
  const empty = panels.filter((panel) => !panelRows(problem, panel, key));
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
    panels.filter((panel) => !empty.includes(panel)).map((panel) => {
      const shown = panelRows(problem, panel, key);
      return el("div", { class: "panel", "data-panel": panel.heading },
        el("h4", {}, panel.heading), panel.note && note(panel.note), VIEWS[panel.view](shown, problem, panel),
        shown.more > 0 && note(`${counted(shown.more, "more row")} are in the run's tables.`));
    }),
    nothing ? el("p", { class: "note reason" }, nothing) : empty.length > 0 && [
      el("h4", {}, "Not measured"),
      empty.map((panel) => el("p", { class: "note reason", "data-panel": panel.heading },
        el("b", {}, `${panel.heading}. `), whyEmpty(problem, panel, key)))]);
}

const rounded = (number) =>
  String(Number.isInteger(number) ? number : Number(Math.abs(number) < 1 ? number.toPrecision(2) : number.toFixed(2)));
const visible = (token) => token.replaceAll(" ", "␣").replaceAll("\n", "↵").replaceAll("\t", "⇥");
const heading = (name) => words(name).replace(/^./, (first) => first.toUpperCase());

function cellView(cell) {
  if (typeof cell === "boolean") return cell ? "yes" : "no";
  if (typeof cell === "number") return rounded(cell);
  if (Array.isArray(cell)) return cell.map((token) => el("code", {}, visible(token)));
  if (!cell || (cell.length <= FOLDED && !cell.includes("\n"))) return cell;
  return el("details", {}, el("summary", {}, "Show"), el("div", { class: "text" }, cell));
}

function tableView({ names, rows }) {
  const filled = (cells) => cells.filter((_, column) => rows.some((row) => row[column] !== null));
  return el("div", { class: "scroll rows" },
    table(filled(names).map(heading), rows.map((row) => filled(row).map(cellView))));
}

function barsView({ names, rows }, problem, panel) {
  const stretches = [...names.keys()].slice(1).filter((column) => rows.some((row) => typeof row[column] === "number"));
  const length = (row) => stretches.reduce((sum, column) => sum + Math.max(row[column], 0), 0);
  // One scale for the whole problem, so that a step's bars are short where its numbers are small.
  const longest = Object.keys(problem.panels[panel.heading]).flatMap((step) => panelRows(problem, panel, step).rows)
    .reduce((most, row) => Math.max(most, length(row)), 1e-9);
  const color = (place) => `background: ${data.theme.layout.colorway[place % data.theme.layout.colorway.length]}`;
  const tagged = (row) => row[names.indexOf("tag")];
  return [
    el("div", { class: "bars scroll" }, rows.map((row) => [
      el("span", {}, typeof row[0] === "number" ? `${heading(names[0])} ${row[0]}` : row[0], " ",
        tagged(row) && tag(tagged(row), "good")),
      el("div", { class: "track" }, stretches.map((column, place) => el("div", {
        style: `width: ${(100 * Math.max(row[column], 0)) / longest}%; ${color(place)}`,
        title: `${words(names[column])}: ${row[column]}`,
      }))),
      el("span", {}, cellView(row[stretches[0]])),
    ])),
    stretches.length > 1 && el("div", { class: "legend" }, stretches.map((column, place) =>
      el("span", {}, el("i", { style: color(place) }), words(names[column])))),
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
    yaxis: { title: { text: escaped(heading(names[y])) } },
  }, { responsive: true, displayModeBar: false }));
  return plot;
}
