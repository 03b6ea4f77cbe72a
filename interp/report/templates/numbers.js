// A figure's marks in words: for its table of numbers, a tap on a phone, and the explorer.
const plainText = (markup) => new DOMParser().parseFromString(markup, "text/html").body.textContent;

// The theme gives each mark its row in the figure's numbers, and lines for its place and value.
function marksOf(name) {
  const figure = data.figures[name];
  if (!figure.layout.meta?.themed) return [];
  return (figure.read ??= figure.data.filter((trace) => trace.customdata).flatMap((trace) => {
    const title = figure.layout.annotations?.find(({ xref }) => xref === `${trace.xaxis} domain`);
    const [panel, series] = [title?.text, trace.name].map((markup) => plainText(markup ?? ""));
    const rows = trace.customdata.flat();
    const texts = plainText(trace.hovertext.flat().map((text) => `${text}`.replaceAll("<br>", "\uE000")).join("\uE001"));
    return texts.split("\uE001").map((text, at) => {
      const [place, value, note] = text.split("\uE000");
      return { row: rows[at], panel, series, place, value, note };
    }).filter(({ row }) => row !== null);
  }));
}

const markWords = ({ panel, series, place }) => present([panel, series, place]).join(" · ");

function explore(name, row) {
  if (data.figures[name].marks?.[row]) document.dispatchEvent(new CustomEvent("mark", { detail: `${name}:${row}` }));
}

const exploreButton = (name, row) =>
  data.figures[name].marks?.[row] && button("Problems", () => explore(name, row), { "data-row": row });

function numbersTable(name) {
  const marks = marksOf(name);
  if (marks.length) {
    return table(["Mark", "Value (95% interval)", "Note", ""],
      marks.map((mark) => [markWords(mark), mark.value, mark.note, exploreButton(name, mark.row)]));
  }
  const columns = Object.entries(data.figures[name].columns);
  const text = (cell) => (typeof cell === "number" ? rounded(cell) : String(cell ?? ""));
  return table(columns.map(([key]) => heading(key)),
    columns[0][1].map((_, row) => columns.map(([, cells]) => text(cells[row]))));
}

for (const fold of document.querySelectorAll("[data-numbers]")) {
  const fillTable = () => fill(fold.querySelector(".rows"), numbersTable(fold.dataset.numbers));
  fold.addEventListener("toggle", fillTable, { once: true });
}
