// Saves a chart as SVG or PNG, a table as CSV and a config or command as text, each to stand alone.
function download(name, content) {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// The headline of a page that fails or is unverified, without which its figures would pass for sound.
const doubt = () => document.querySelector("#verdict:has(> .error, > .unverified)")?.textContent.trim();

// The plot under its title, note and key, with the titles of its axes and the page that it is from.
function picture(figure) {
  const plot = figure.querySelector(".plot svg").cloneNode(true);
  const style = getComputedStyle(figure);
  const said = (selector) => figure.querySelector(selector).textContent.trim();
  const choice = figure.querySelector("select")?.value;
  const [xTitle, yTitle] = charts.get(figure).drawing.axes;
  const room = +plot.getAttribute("width");
  const parts = [];
  let y = 12;
  const write = (text, size, look = {}, symbol = []) => {
    for (const line of text ? wrap(text, room - 16 * symbol.length, size, look["font-weight"]) : []) {
      y += size + 5;
      parts.push(element("text", { x: 16, y, fill: muted, "font-size": size, ...look }, ...symbol.splice(0), line));
    }
  };
  write(said("h3") + (choice ? ` (${choice})` : ""), 14, { fill: ink, "font-weight": 600 });
  write(said(".note"), 12);
  for (const { firstChild: sign, lastChild: label } of figure.querySelectorAll(".key span")) {
    write(label.textContent, 12, {}, [element("tspan", { fill: sign.style.color }, sign.textContent)]);
  }
  y += 6;
  write(yTitle, 11, { class: "y-title" });
  Object.entries({ x: 16, y: y + 4, overflow: "visible" }).forEach(([name, value]) => plot.setAttribute(name, value));
  y += +plot.getAttribute("height") + 2;
  write(xTitle, 11, { class: "x-title", x: 16 + room / 2, "text-anchor": "middle" });
  y += 6;
  write(document.querySelector(".facts").textContent, 10);
  write(doubt(), 10);
  const [width, height] = [room + 32, y + 14];
  const paper = element("rect", { width, height, fill: "var(--paper)" });
  const whole = element("svg", { width, height, "font-family": style.fontFamily }, paper, ...parts, plot);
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

// What a cell adds to its figure, by the name of the column that this gets.
function extras(cell) {
  const figures = JSON.parse(cell.dataset.figures ?? "{}");
  const asides = [cell.dataset.value && cell.querySelector(".status"), !cell.dataset.figures && cell.querySelector("small")];
  const note = asides.filter(Boolean).map(words).join("; ");
  return note ? { ...figures, note } : figures;
}

// Figures are exact and plain. The last column has the table's title, which names what they measure.
function csv(block) {
  const [head, ...body] = [...block.querySelector("table").rows].map((row) => [...row.cells]);
  const title = (block.querySelector("h3, summary") ?? block.closest("section, main").querySelector("h1, h2")).textContent;
  const field = (value) => (typeof value === "string" ? quoted(value) : (value ?? ""));
  const columns = head.flatMap((top, i) => {
    const more = body.map((cells) => (cells[i] ? extras(cells[i]) : {}));
    const own = body.map(({ [i]: cell }) => cell && (cell.dataset.value ?? quoted(words(cell))));
    const named = (name) => [`${words(top)} ${name}`.trim(), ...more.map((extra) => extra[name])].map(field);
    return [[quoted(words(top)), ...own], ...[...new Set(more.flatMap(Object.keys))].map(named)];
  });
  if (doubt()) columns.push(["Headline", ...body.map(doubt)].map(quoted));
  columns.push(["Table", ...body.map(() => title)].map(quoted));
  return `\ufeff${columns[0].map((_, row) => columns.map((column) => column[row])).join("\r\n")}\r\n`;
}

const makers = {
  svg: (figure) => new Blob([picture(figure)], { type: "image/svg+xml" }),
  png: (figure) => raster(picture(figure)),
  csv: (block) => new Blob([csv(block)], { type: "text/csv" }),
};
const plainText = (block) => new Blob([`${block.querySelector("pre").textContent.trimEnd()}\n`]);
for (const button of document.querySelectorAll("[data-save]")) {
  const [block, kind] = [button.closest(".chart, .table, .text"), button.dataset.save];
  const name = `${block.dataset.name ?? block.id}.${kind}`;
  button.hidden = false;
  button.addEventListener("click", async () => download(name, await (makers[kind] ?? plainText)(block)));
}

// By way of the selection, as a notebook's frame may not use navigator.clipboard.
for (const button of document.querySelectorAll("[data-copy]")) {
  button.hidden = false;
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(button.closest(".text").querySelector("pre"));
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}
