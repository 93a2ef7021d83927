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

const ruler = document.createElement("canvas").getContext("2d");
const LINE = 13;

// The text as lines of at most `width` pixels. Only a word that is longer than a line is broken.
function wrap(text, width, size, weight = 400) {
  ruler.font = `${weight} ${size}px ${config.font}`;
  const fits = (part) => ruler.measureText(part.trimEnd()).width <= width;
  const lines = [""];
  for (const part of text.split(/(?<=\s)/).flatMap((word) => (fits(word) ? [word] : [...word]))) {
    if (lines.at(-1) && !fits(lines.at(-1) + part)) lines.push("");
    lines[lines.length - 1] += part;
  }
  return lines;
}

function element(name, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

// Vega cuts a label at its limit. This wraps it instead, and returns how many more lines the rows
// and the x axis then need.
function wrapLabels(canvas) {
  const more = { rows: 0, axis: 0 };
  for (const label of canvas.querySelectorAll("text")) {
    const { text, limit, fontSize, fontWeight, align, opacity } = label.__data__;
    if (!limit || opacity === 0 || !label.textContent.endsWith("…")) continue;
    const lines = wrap(String(text), limit, fontSize, fontWeight);
    const first = align === "right" ? (-LINE * (lines.length - 1)) / 2 : 0;
    label.replaceChildren(...lines.map((line, n) => element("tspan", { x: 0, dy: n ? LINE : first }, line)));
    const place = align === "center" ? "axis" : "rows";
    more[place] = Math.max(more[place], lines.length - 1);
  }
  return more;
}

function showHeadline(headline) {
  if (!headline) return;
  const [status, first, rest] = headline;
  const html = (tag, textContent, className = "") => Object.assign(document.createElement(tag), { textContent, className });
  const parts = rest.split("`").map((part, i) => (i % 2 ? html("code", part) : part));
  document.getElementById("verdict").replaceChildren(html("span", first, status), " ", ...parts);
}

class Chart {
  constructor(figure) {
    this.figure = figure;
    this.plot = figure.querySelector(".plot");
    this.select = figure.querySelector("select");
    this.drawing = JSON.parse(figure.querySelector("script").textContent);
    this.span = this.drawing.zoom && (Object.values(this.drawing.views)[0].params.span ?? this.drawing.zoom);
    this.shortest = 0;
    this.done = Promise.resolve();
    this.select?.addEventListener("change", () => this.draw());
    this.select?.addEventListener("change", () => showHeadline(this.drawing.views[this.select.value].headline));
    allowReading(this.plot);
    if (this.span) this.allowZoom();
  }

  spec(more = { rows: 0, axis: 0 }) {
    const { spec: given, views, height } = this.drawing;
    const spec = structuredClone(typeof given === "string" ? specs[given] : given);
    const { data, params, note } = this.select ? views[this.select.value] : Object.values(views)[0];
    const margin = this.span && ((this.span[1] - this.span[0]) / 100 || 1); // Room for the marks at the ends.
    const values = this.span ? { ...params, span: [this.span[0] - margin, this.span[1] + margin] } : params;
    this.shortest = 4 * (params.unit ?? params.grain ?? 1);
    this.figure.querySelector("[data-note]").textContent = note;
    for (const param of spec.params ?? []) param.value = values[param.name] ?? param.value;
    spec.datasets ??= {};
    for (const [name, columns] of Object.entries(data)) spec.datasets[name] = rows(columns);
    if (spec.config) delete spec.config.view;
    const autosize = { type: "fit-x", contains: "padding" };
    const padding = { top: 4, bottom: 2 + LINE * more.axis, left: 0, right: 2 };
    return { ...spec, width: this.width, height: height * (1 + 0.7 * more.rows), autosize, padding };
  }

  // One after another, so that a slow drawing never covers a later one.
  draw() {
    this.width = this.plot.clientWidth || 600;
    return (this.done = this.done.then(async () => {
      const canvas = document.createElement("div");
      const options = { config, renderer: "svg", actions: false, ast: true, defaultStyle: false, tooltip: () => {} };
      let drawn = await vegaEmbed(canvas, this.spec(), options);
      const more = wrapLabels(canvas);
      if (more.rows || more.axis) {
        drawn.finalize();
        drawn = await vegaEmbed(canvas, this.spec(more), options);
        wrapLabels(canvas);
      }
      if (this.plot.contains(current)) showTip(null);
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
    const length = Math.min(Math.max(to - from, this.shortest, (last - first) / 2000), last - first);
    const start = Math.min(Math.max((from + to - length) / 2, first), last - length);
    this.span = [start, start + length];
    this.draw();
  }

  allowZoom() {
    // In lengths of the span, from its start. Zooming keeps the middle of the view.
    const moves = { in: [0.25, 0.75], out: [-0.5, 1.5], earlier: [-0.5, 0.5], later: [0.5, 1.5], reset: [-1e4, 1e4] };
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
        this.zoomTo(...[left, right].map((x) => +view.scale("x").invert(x - view.origin()[0])));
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
