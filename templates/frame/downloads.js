// Saves a chart as SVG or PNG, with its title and key, and a table as CSV.
function download(name, content) {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function element(name, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

function picture(figure) {
  const plot = figure.querySelector(".plot svg").cloneNode(true);
  const style = getComputedStyle(figure);
  const choice = figure.querySelector("select")?.value;
  const title = figure.querySelector("h3").textContent + (choice ? ` (${choice})` : "");
  const key = [...figure.querySelectorAll(".key span")].map((entry) => [
    element("tspan", { fill: entry.firstChild.style.color }, entry.firstChild.textContent),
    element("tspan", {}, `${entry.lastChild.textContent}\u2003`),
  ]);
  const top = key.length ? 60 : 42;
  const keyLength = figure.querySelector(".key")?.textContent.length ?? 0;
  const width = Math.max(+plot.getAttribute("width"), 8 * title.length, 7 * keyLength) + 32;
  const height = +plot.getAttribute("height") + top + 16;
  Object.entries({ x: 16, y: top }).forEach(([name, value]) => plot.setAttribute(name, value));
  const whole = element(
    "svg",
    { width, height, "font-family": style.fontFamily },
    element("rect", { width, height, fill: "var(--paper)" }),
    element("text", { x: 16, y: 28, fill: "var(--ink)", "font-size": 14, "font-weight": 600 }, title),
    element("text", { x: 16, y: 48, fill: "var(--muted)", "font-size": 12 }, ...key.flat()),
    plot,
  );
  for (const part of whole.querySelectorAll("*")) {
    for (const paint of ["fill", "stroke"]) {
      const name = part.getAttribute(paint)?.match(/^var\((.+)\)$/)?.[1];
      if (name) part.setAttribute(paint, style.getPropertyValue(name).trim());
    }
  }
  return new XMLSerializer().serializeToString(whole);
}

async function raster(svg) {
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(svg)}`;
  await image.decode();
  const canvas = Object.assign(document.createElement("canvas"), { width: 2 * image.width, height: 2 * image.height });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

// A spreadsheet would run text that starts like a formula, so such text gets an apostrophe.
const quoted = (text) => `"${text.replace(/^(?=[=+\-@])/, "'").replaceAll('"', '""')}"`;

function words(cell) {
  const copy = cell.cloneNode(true);
  copy.querySelectorAll("small, i").forEach((part) => part.remove());
  return copy.textContent.trim().replace(/^–$/, ""); // A dash is a figure that is missing.
}

// Figures are exact, and what stands in small print below them gets a column of its own.
function csv(table) {
  const [head, ...body] = [...table.rows].map((row) => [...row.cells]);
  const aside = (cell) =>
    [cell.dataset.value && cell.querySelector(".status"), cell.querySelector("small")]
      .filter(Boolean)
      .map(words)
      .join("; ");
  const noted = head.map((_, i) => body.some((cells) => cells[i] && aside(cells[i])));
  const line = (cells, note) =>
    cells.flatMap((cell, i) => [cell.dataset.value ?? quoted(words(cell)), ...(noted[i] ? [quoted(note(cell))] : [])]);
  const lines = [line(head, (cell) => `${words(cell)} note`.trim()), ...body.map((cells) => line(cells, aside))];
  return `\ufeff${lines.join("\r\n")}\r\n`;
}

const makers = {
  svg: (figure) => new Blob([picture(figure)], { type: "image/svg+xml" }),
  png: (figure) => raster(picture(figure)),
  csv: (block) => new Blob([csv(block.querySelector("table"))], { type: "text/csv" }),
};
for (const button of document.querySelectorAll("[data-save]")) {
  const [block, kind] = [button.closest(".chart, .table"), button.dataset.save];
  button.hidden = false;
  button.addEventListener("click", async () => download(`${block.id}.${kind}`, await makers[kind](block)));
}
