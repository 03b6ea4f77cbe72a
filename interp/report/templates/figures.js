const data = JSON.parse(document.getElementById("data").textContent);
const PLOT_OPTIONS = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [["resetScale2d", "toImage"]],
};

// A click on a mark becomes a "mark" event that names the columns and values behind it.
async function draw(plot) {
  unseen.unobserve(plot);
  const figure = data.figures[plot.dataset.figure];
  await Plotly.newPlot(plot, figure.data, figure.layout, PLOT_OPTIONS);
  plot.on("plotly_click", ({ points: [point] }) => {
    const meta = point.data.meta ?? {};
    const where = { ...meta.where };
    if (meta.x) where[meta.x] = point.x;
    if (meta.y) where[meta.y] = point.y;
    document.dispatchEvent(new CustomEvent("mark", { detail: { figure, where } }));
  });
}

// Figures are drawn as they come near the screen, so the page opens at once.
const unseen = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && draw(entry.target)),
  { rootMargin: "400px" },
);
document.querySelectorAll("[data-figure]").forEach((plot) => unseen.observe(plot));
addEventListener("beforeprint", () =>
  document.querySelectorAll("[data-figure]:empty").forEach(draw),
);
