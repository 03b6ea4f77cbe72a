// Figures: drawn as they near the screen, in the page's scheme and at its width.
const data = JSON.parse(document.getElementById("data").textContent);
const NARROW = matchMedia("screen and (max-width: 760px)");
const DARK = matchMedia("screen and (prefers-color-scheme: dark)");
const TOUCH = matchMedia("(any-pointer: coarse)");
const PAPER_WIDTH = 880;
const SAVED_WIDTH = 1000;
let printing = false;

// A copy of a figure, or of its layout, with the dark scheme's colors if they apply.
const inScheme = (figure) => JSON.parse(JSON.stringify(figure), function (key, value) {
  const isColor = /color/.test(key) || (Array.isArray(this) && /^#[0-9A-F]{6}$/.test(value));
  return (DARK.matches && !printing && isColor && typeof value === "string" &&
    data.theme.dark[value]) || value;
});

const wrapped = (text) => String(text).replace(/(.{1,22})(?: +|$)/g, "$1<br>").replace(/<br>$/, "");

// Panels that stand side by side go one under another, each with its own labels.
function stackIfNarrow(layout) {
  if (!NARROW.matches || printing || !layout.meta?.themed) return;
  const axes = Object.keys(layout).filter((key) => /^yaxis\d*$/.test(key));
  const given = (layout.height - 30) / layout.grid.rows;
  const each = layout.yaxis.categoryarray ? given + 30 : Math.min(given, layout.coloraxis ? 300 : 250);
  const series = layout.showlegend ? 22 : 0;
  layout.grid = { ...layout.grid, rows: axes.length, columns: 1, ygap: 85 / each };
  layout.height = each * axes.length + 30 + series;
  layout.margin = { ...layout.margin, r: 10, t: layout.margin.t + series };
  for (const key of axes) {
    const axis = layout[key];
    if (axis.showticklabels === false) {
      Object.assign(axis, { showticklabels: true, title: layout.yaxis.title });
    }
    if (axis.categoryarray) {
      Object.assign(axis, { title: undefined, tickfont: { size: 10 },
        tickvals: axis.categoryarray, ticktext: axis.categoryarray.map(wrapped) });
    }
  }
}

let touched = false;
addEventListener("pointerdown", ({ pointerType }) => (touched = pointerType === "touch"), true);

async function draw(plot) {
  unseen.unobserve(plot);
  const name = plot.dataset.figure;
  const given = { data: data.figures[name].data, layout: data.figures[name].layout };
  // A user's figure keeps its own colors, since only the theme's have dark counterparts.
  const figure = given.layout.meta?.themed ? inScheme(given) : structuredClone(given);
  const { layout } = figure;
  // Dragging would zoom the figure in place of scrolling the page.
  if (NARROW.matches || TOUCH.matches) layout.dragmode = false;
  stackIfNarrow(layout);
  if (NARROW.matches) delete layout.width;
  if (printing) layout.width = PAPER_WIDTH;
  plot.style.height = `${layout.height ?? 450}px`;
  await Plotly.newPlot(plot, figure.data, layout, {
    responsive: !printing,
    displaylogo: false,
    displayModeBar: layout.dragmode === false ? false : "hover",
    modeBarButtons: [["resetScale2d"]],
  });
  // A finger cannot hover, so its tap shows the value, and a second one leads to the problems.
  plot.on("plotly_click", ({ points: [{ customdata: row }] }) => {
    const mark = marksOf(name).find((mark) => mark.row === row);
    if (!mark) return;
    if (!touched) return explore(name, row);
    const readout = plot.nextElementSibling;
    fill(readout, el("b", {}, mark.value), ` ${markWords(mark)} `, exploreButton(name, row));
    readout.hidden = false;
  });
}

const plots = [...document.querySelectorAll("[data-figure]")];
const unseen = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && draw(entry.target)),
  { rootMargin: "400px" },
);
function drawWhenSeen() {
  for (const plot of plots) {
    // Its final height from the start, so that links to what lies below it land in place.
    const layout = structuredClone(data.figures[plot.dataset.figure].layout);
    stackIfNarrow(layout);
    plot.style.height = `${layout.height ?? 450}px`;
    unseen.unobserve(plot);
    unseen.observe(plot);
  }
}
drawWhenSeen();
for (const query of [NARROW, DARK]) query.onchange = () => printing || drawWhenSeen();

let unfolded = [];
addEventListener("beforeprint", () => {
  printing = true;
  unfolded = [...document.querySelectorAll(":is(#findings, #figures > details):not([open])")];
  unfolded.forEach((details) => (details.open = true));
  plots.forEach(draw);
});
addEventListener("afterprint", () => {
  printing = false;
  unfolded.forEach((details) => (details.open = false));
  drawWhenSeen();
});

// A saved figure is the same from any screen: light, at full width, with its title and whole legend.
for (const save of document.querySelectorAll("[data-save]")) {
  const filename = save.dataset.save;
  save.onclick = () => {
    const { data: traces, saved: layout } = structuredClone(data.figures[filename]);
    const legendWidth = [...new Set(traces.map(({ name }) => name ?? ""))].map((name) => 60 + 7 * name.length);
    const perRow = Math.max(1, Math.floor(SAVED_WIDTH / Math.max(...legendWidth)));
    const height = (layout.height ?? 450) + 20 * Math.floor(legendWidth.length / perRow);
    layout.legend = { ...layout.legend, maxheight: height };
    Plotly.downloadImage({ data: traces, layout }, { format: "svg", filename, width: SAVED_WIDTH, height });
  };
}
