// The menu, the way from an alert to its figures, and tables on a narrow screen.
const menu = document.querySelector("nav");
menu.addEventListener("click", () => menu.hidePopover());

// Takes the alert's number along to its figures, with a link back.
for (const link of document.querySelectorAll("a[data-scope]")) {
  link.addEventListener("click", () => {
    const target = document.getElementById(link.getAttribute("href").slice(1));
    const block = target.closest(".chart, .table, section");
    const finding = link.nextElementSibling.content.firstElementChild.cloneNode(true);
    document.querySelector(".finding")?.remove();
    block.insertBefore(finding, block.querySelector(":scope > :not(figcaption, summary, h2, h3)"));
    const select = block.matches(".chart") ? block.querySelector("select") : null;
    const view = [...(select?.options ?? [])].find((option) => option.value.toLowerCase() === link.dataset.scope);
    if (view && !view.selected) {
      view.selected = true;
      select.dispatchEvent(new Event("change"));
    }
  });
}

// A cell's text without its small print and signs. A dash is a figure that is missing.
function words(cell) {
  const copy = cell.cloneNode(true);
  copy.querySelectorAll("small, i").forEach((part) => part.remove());
  return copy.textContent.trim().replace(/^–$/, "");
}

// A table that is too wide for a phone shows each row as a block, with the heads beside the figures.
function stackTables() {
  const tables = [...document.querySelectorAll(".scroll > table")];
  tables.forEach((table) => table.classList.remove("stacked"));
  for (const table of tables.filter(({ parentNode: box }) => box.scrollWidth > box.clientWidth)) {
    const heads = [...table.rows[0].cells].map(words);
    for (const cell of table.querySelectorAll("td")) {
      cell.dataset.head = heads[cell.cellIndex];
      cell.classList.toggle("long", cell.textContent.length > 60 || (!cell.matches(".aside") && words(cell).length > 15));
    }
    table.classList.add("stacked");
  }
}
stackTables();
addEventListener("resize", stackTables);
addEventListener("toggle", stackTables, true);
