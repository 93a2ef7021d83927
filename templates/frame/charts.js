// Draws each figure.chart when it nears the screen, and again when its size or controls change.
const specs = JSON.parse(document.getElementById("specs").textContent);
const [ink, muted, line] = ["ink", "muted", "line"].map((name) => `var(--${name})`);
const type = { labelColor: muted, labelFontSize: 11, titleColor: muted, titleFontWeight: 400 };
const config = {
  aria: false, // A figure is one image with a title; the tables give its figures.
  background: null,
  font: getComputedStyle(document.body).fontFamily,
  view: { stroke: null },
  axis: { ...type, domainColor: muted, tickColor: muted, gridColor: line, tickSize: 4, labelPadding: 4 },
  legend: { ...type, orient: "top" },
  header: { ...type, labelColor: ink },
  text: { color: ink },
  rule: { color: muted },
  mark: { color: "var(--series1)" },
  range: { category: [0, 1, 2, 3, 4, 5, 6, 7].map((n) => `var(--series${n})`) },
};

function rows(columns) {
  const names = Object.keys(columns);
  return (columns[names[0]] ?? []).map((_, i) => Object.fromEntries(names.map((n) => [n, columns[n][i]])));
}

class Chart {
  constructor(figure) {
    this.figure = figure;
    this.plot = figure.querySelector(".plot");
    this.select = figure.querySelector("select");
    this.drawing = JSON.parse(figure.querySelector("script").textContent);
    this.span = this.drawing.zoom && (Object.values(this.drawing.views)[0].params.span ?? this.drawing.zoom);
    this.done = Promise.resolve();
    this.select?.addEventListener("change", () => this.draw());
    if (this.span) this.allowZoom();
  }

  get spec() {
    const { spec: given, views, height } = this.drawing;
    const spec = structuredClone(typeof given === "string" ? specs[given] : given);
    const { data, params, note } = this.select ? views[this.select.value] : Object.values(views)[0];
    const values = this.span ? { ...params, span: this.span } : params;
    this.figure.querySelector("[data-note]").textContent = note;
    for (const param of spec.params ?? []) param.value = values[param.name] ?? param.value;
    spec.datasets ??= {};
    for (const [name, columns] of Object.entries(data)) spec.datasets[name] = rows(columns);
    if (spec.config) delete spec.config.view;
    const autosize = { type: "fit-x", contains: "padding" };
    return { ...spec, width: this.width, height, autosize, padding: { top: 4, bottom: 2, left: 0, right: 2 } };
  }

  // One after another, so that a slow drawing never covers a later one.
  draw() {
    this.width = this.plot.clientWidth || 600;
    return (this.done = this.done.then(async () => {
      const canvas = document.createElement("div");
      const options = { config, renderer: "svg", actions: false, ast: true, defaultStyle: false };
      const drawn = await vegaEmbed(canvas, this.spec, options);
      this.drawn?.finalize();
      this.drawn = drawn;
      this.plot.replaceChildren(canvas);
      this.figure.dataset.drawn = (+this.figure.dataset.drawn || 0) + 1;
    }));
  }

  drawOnce() {
    return this.width ? this.done : this.draw();
  }

  zoomTo(from, to) {
    const [first, last] = this.drawing.zoom;
    const length = Math.min(Math.max(to - from, (last - first) / 2000), last - first);
    const start = Math.min(Math.max(from, first), last - length);
    this.span = [start, start + length];
    this.draw();
  }

  allowZoom() {
    // In lengths of the span, from its start. Zooming in keeps the end, where the test is.
    const moves = { in: [0.5, 1], out: [-0.5, 1.5], earlier: [-0.5, 0.5], later: [0.5, 1.5], reset: [-1e4, 1e4] };
    const move = (shares) => this.zoomTo(...shares.map((s) => this.span[0] + s * (this.span[1] - this.span[0])));
    for (const button of this.figure.querySelectorAll("[data-zoom]")) {
      button.addEventListener("click", () => move(moves[button.dataset.zoom]));
    }
    const brush = Object.assign(document.createElement("div"), { className: "brush" });
    const at = (event) => event.clientX - this.plot.getBoundingClientRect().left;
    const range = (event) => [grabbed, at(event)].sort((a, b) => a - b);
    let grabbed = null;
    const release = () => ((grabbed = null), brush.remove());
    this.plot.classList.add("zooms");
    this.plot.addEventListener("dblclick", () => move(moves.reset));
    this.plot.addEventListener("pointerdown", (event) => (grabbed = event.button ? null : at(event)));
    this.plot.addEventListener("pointermove", (event) => {
      if (grabbed === null) return;
      const [left, right] = range(event);
      Object.assign(brush.style, { left: `${left}px`, width: `${right - left}px` });
      this.plot.append(brush);
    });
    addEventListener("pointercancel", release);
    addEventListener("pointerup", (event) => {
      const [left, right] = range(event);
      if (grabbed !== null && right - left > 8 && this.drawn) {
        const { view } = this.drawn;
        move([left, right].map((x) => (x - view.origin()[0]) / view.width()));
      }
      release();
    });
  }
}

const charts = new Map([...document.querySelectorAll("figure.chart")].map((f) => [f, new Chart(f)]));
const nearing = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && charts.get(entry.target).drawOnce()),
  { rootMargin: "400px" },
);
charts.forEach((_, figure) => nearing.observe(figure));

let resizing;
addEventListener("resize", () => {
  clearTimeout(resizing);
  const refit = (chart) => chart.width && chart.width !== chart.plot.clientWidth && chart.draw();
  resizing = setTimeout(() => charts.forEach(refit), 150);
});

let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not([open], :has(thead th:nth-child(10)))")]; // Wider ones do not fit.
  folded.forEach((details) => (details.open = true));
  charts.forEach((chart) => chart.drawOnce());
});
addEventListener("afterprint", () => folded.forEach((details) => (details.open = false)));
