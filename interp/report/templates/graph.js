// A problem's true graph and the model's, back to back, so that a difference breaks the symmetry.
const ROW = 30;
const GUTTER = 14;
const TRUE_NODES = ["live", "dead"];

const GRAPH = data.panels.find((panel) => panel.view === "graph");

// A step's nodes and the edges that lead to it.
function graphParts(problem, step) {
  const { names, rows = [] } = (GRAPH && panelRows(problem, GRAPH, step)) ?? {};
  return rows.map((row) => Object.fromEntries(names.map((name, i) => [name, row[i] ?? undefined])));
}

const firstMistake = (problem) =>
  problem.steps.find(({ step }) => graphParts(problem, step).some((part) => part.note))?.step;

function graphView(problem, room) {
  const steps = [...problem.steps, { step: ANSWER }];
  const found = steps.flatMap((row) => graphParts(problem, row.step).map((part) => ({ ...part, row })));
  if (!found.length) return null;
  // An edge from the prompt names its source, which gets a row above the steps.
  const given = [...new Set(found.filter((part) => part.source === 0).map((part) => part.label))].sort();
  const rows = [...given.map((label) => ({ step: `prompt: ${label}`, label })), ...steps];
  const places = new Map(rows.map((row, place) => [row.step, place]));
  const parts = found.map((part) => ({ ...part, place: places.get(part.row.step),
    source: part.source === 0 ? `prompt: ${part.label}` : part.source }));
  const edges = parts.filter((part) => places.has(part.source));
  const nodes = parts.filter((part) => part.source === undefined);
  const width = Math.min(Math.max(room, 320), 560);
  const longestLabel = Math.max(...nodes.map((node) => node.label.length));
  const pill = Math.min(Math.max(7.3 * longestLabel + 16, 92), 0.29 * width);
  const hasTruth = nodes.some((part) => TRUE_NODES.includes(part.kind));
  const first = nodes.find((node) => node.note);
  // Where there is room, the arcs leave some for the words beside the first mistake.
  const spare = width / 2 - GUTTER - pill - (first && width > 440 ? 40 : 8);
  const longest = Math.max(4, ...edges.map((edge) => Math.abs(edge.place - places.get(edge.source))));
  const y = (place) => ROW * (place + 0.5);

  function arc({ kind, source, place, row, weight }) {
    const { side } = data.edges[kind];
    const x = side * (GUTTER + pill);
    const [from, to] = [y(places.get(source)) + 4, y(place) - 4];
    const out = x + side * (10 + (4 / 3) * (spare - 10) * (Math.abs(place - places.get(source)) / longest) ** 0.7);
    const band = kind === "attributed";
    const end = band ? x : x + side * 6;
    return svg("g", { class: `edge ${kind}`, "data-source": source, "data-target": row.step },
      svg("path", { d: `M${x} ${from}C${out} ${from} ${out} ${to} ${end} ${to}`,
        style: band ? `stroke-width: ${11 * weight}` : undefined }),
      !band && svg("polygon", { points: `${x},${to} ${x + side * 8},${to - 4} ${x + side * 8},${to + 4}` }));
  }

  function node({ kind, label, place }) {
    const centre = (TRUE_NODES.includes(kind) ? -1 : 1) * (GUTTER + pill / 2);
    const size = Math.min(12, (pill - 8) / (0.61 * label.length));
    return svg("g", { class: `node ${kind}` },
      svg("rect", { x: centre - pill / 2, y: y(place) - 11, width: pill, height: 22, rx: 6 }),
      svg("text", { x: centre, y: y(place), "font-size": size }, label));
  }

  // Free text has no true graph, which leaves room for its sentences. Their ends hold the values.
  function sentence(step, place) {
    const [text, fits] = [[...wording(problem, step).replace(/\s+/g, " ")], Math.floor((width / 2 - GUTTER) / 6.7)];
    const shown = text.length > fits ? ["…", ...text.slice(1 - fits)] : text;
    return svg("text", { class: "sentence", x: -GUTTER, y: y(place) }, shown.join(""));
  }

  const stripe = (place, kind) =>
    svg("rect", { class: kind, x: -width / 2, y: ROW * place, width, height: ROW, rx: 6 });
  const kinds = Object.keys(data.edges).filter((kind) => edges.some((edge) => edge.kind === kind));
  const picture = svg("svg", { viewBox: `${-width / 2} 0 ${width} ${ROW * rows.length}`, width },
    first && stripe(first.place, "first-mistake"),
    kinds.map((kind) => edges.filter((edge) => edge.kind === kind).map(arc)),
    rows.map((row, place) => {
      if (place < given.length) return [hasTruth && "live", "prompt"].map((kind) => kind && node({ kind, label: row.label, place }));
      const own = nodes.filter((part) => part.place === place);
      return svg("g", { ...choosable(row.step),
        "aria-label": `${words(row.step)}: ${own.map((part) => part.label).join(", against ")}` },
        stripe(place, "stripe"),
        hasTruth && row.step !== ANSWER && svg("text", { class: "number", y: y(place) }, row.step),
        !hasTruth && sentence(row.step, place),
        own.map(node));
    }),
    first && svg("text", { class: "call", y: y(first.place) - 6 },
      svg("tspan", { x: width / 2 - 5 }, "first"),
      svg("tspan", { x: width / 2 - 5, dy: 12 }, "mistake")));
  // Pointing at a step picks out the edges that lead to it.
  picture.onpointerover = picture.onpointerleave = ({ target, type }) => {
    const step = type === "pointerover" && target.closest("[data-step]")?.dataset.step;
    for (const edge of picture.querySelectorAll(".edge")) {
      edge.classList.toggle("faint", Boolean(step) && edge.dataset.target !== step);
    }
  };

  const key = (kind, sample, text) => el("span", {},
    svg("svg", { viewBox: "0 0 22 12", width: 22 }, svg("g", { class: kind }, sample)), text);
  const hasOwn = edges.some((edge) => ["used", "wrong", "attributed"].includes(edge.kind) &&
    edge.row.step !== ANSWER) || first;
  return el("div", { class: "graph" },
    el("div", { class: "sides" },
      el("h4", {}, hasTruth ? "The procedure" : "What it wrote"), el("h4", {}, "What the model did")),
    el("div", { class: "picture" }, picture),
    el("div", { class: "legend" },
      kinds.map((kind) => key(`edge ${kind}`, svg("path", { d: "M1 6H21" }), data.edges[kind].words)),
      Object.entries({ error: "new error", inherited: "wrong value", dead: "dead step" })
        .filter(([kind]) => nodes.some((part) => part.kind === kind))
        .map(([kind, text]) => key(`node ${kind}`, svg("rect", { x: 1, y: 1, width: 20, height: 10, rx: 3 }), text))),
    first && el("p", { class: "story" }, el("b", {}, `${heading(first.note)}. `), first.story,
      el("code", {}, wording(problem, first.row.step).slice(0, 300))),
    !hasOwn && problem.steps.some((step) => isWritten(step) && step.operands?.length) &&
      note(GRAPH.note));
}

function showFirstMistake(holder) {
  const stripe = holder.querySelector(".first-mistake");
  if (stripe) reveal(stripe, stripe.closest(".picture"));
}
