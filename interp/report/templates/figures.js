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
  const each = (layout.height - 30) / layout.grid.rows + (layout.yaxis.categoryarray ? 40 : 0);
  const series = layout.showlegend ? 22 : 0;
  layout.grid = { ...layout.grid, rows: axes.length, columns: 1, ygap: 95 / each };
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

// A click on a mark becomes a "mark" event, with the figure and the mark's row in its numbers.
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
    modeBarButtons: [["resetScale2d", "toImage"]],
    toImageButtonOptions: { format: "svg", filename: name },
  });
  plot.on("plotly_click", ({ points: [point] }) => {
    if (!data.figures[name].marks?.[point.customdata]) return;
    document.dispatchEvent(new CustomEvent("mark", { detail: `${name}:${point.customdata}` }));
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
  plots.forEach(draw);
  unfolded = [...document.querySelectorAll(".findings details:not([open])")];
  unfolded.forEach((details) => (details.open = true));
});
addEventListener("afterprint", () => {
  printing = false;
  unfolded.forEach((details) => (details.open = false));
  drawWhenSeen();
});

// A saved figure is the same from any screen: light, and at full width.
for (const button of document.querySelectorAll("[data-save]")) {
  const filename = button.dataset.save;
  const { data: traces, layout } = data.figures[filename];
  button.onclick = () => Plotly.downloadImage(structuredClone({ data: traces, layout }),
    { format: "svg", filename, width: SAVED_WIDTH, height: layout.height ?? 450 });
}

// The menu of figures closes on any click but the one that opens it.
addEventListener("click", ({ target }) =>
  target.closest("#menu summary") || document.getElementById("menu")?.removeAttribute("open"));
