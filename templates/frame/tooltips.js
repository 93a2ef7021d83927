// Shows the tooltips of a chart's marks to a mouse, to a finger and to the keyboard.
const tip = Object.assign(document.createElement("div"), { id: "tip", role: "status" });
const ring = Object.assign(document.createElement("div"), { id: "ring" });
document.body.append(ring, tip);
let current = null;

const tipOf = (mark) => mark.__data__?.tooltip; // Vega keeps each mark's item on its element.

function centre(mark) {
  const { left, top, width, height } = mark.getBoundingClientRect();
  return [left + width / 2, top + height / 2];
}

function distance(mark, [x, y]) {
  const { left, right, top, bottom } = mark.getBoundingClientRect();
  return Math.hypot(Math.max(left - x, 0, x - right), Math.max(top - y, 0, y - bottom));
}

function nearest(marks, point) {
  const distances = marks.map((mark) => distance(mark, point));
  return marks[distances.lastIndexOf(Math.min(...distances))]; // The last is drawn in front.
}

// Beside the pointer if one is given, and else below the mark, which then gets a ring.
function showTip(mark, pointer) {
  current = mark;
  tip.textContent = mark ? tipOf(mark) : "";
  ring.hidden = !mark || !!pointer;
  if (!mark) return;
  const { left, top, width, height } = mark.getBoundingClientRect();
  const place = (node, x, y) => Object.assign(node.style, { left: `${x + scrollX}px`, top: `${y + scrollY}px` });
  place(ring, left, top);
  Object.assign(ring.style, { width: `${width}px`, height: `${height}px` });
  const [x, y] = pointer ?? [left + width / 2, top + height];
  const furthest = document.documentElement.clientWidth - tip.offsetWidth - 8;
  const fits = y + 16 + tip.offsetHeight < innerHeight;
  place(tip, Math.max(8, Math.min(x - tip.offsetWidth / 2, furthest)), fits ? y + 16 : (pointer ? y : top) - 12 - tip.offsetHeight);
}

function allowReading(plot) {
  const marks = () => {
    const { left, right } = plot.getBoundingClientRect();
    const inView = (box) => box.right >= left && box.left <= right;
    return [...plot.querySelectorAll(".role-mark > *")].filter((m) => tipOf(m) && inView(m.getBoundingClientRect()));
  };
  const at = (event) => [event.clientX, event.clientY];
  const onMouse = (type, act) => plot.addEventListener(type, (event) => event.pointerType === "mouse" && act(event));
  onMouse("pointermove", (event) => showTip(tipOf(event.target) ? event.target : null, at(event)));
  onMouse("pointerleave", () => showTip(null));
  plot.addEventListener("click", (event) => showTip(nearest(marks(), at(event))));
  plot.addEventListener("blur", () => showTip(null));
  plot.addEventListener("keydown", (event) => {
    const all = marks();
    const now = all.indexOf(current);
    const across = (sign) => {
      const from = now < 0 ? null : centre(current);
      return from ? (nearest(all.filter((mark) => sign * (centre(mark)[1] - from[1]) > 4), from) ?? current) : all[0];
    };
    const move = {
      ArrowRight: () => all[now + 1] ?? current,
      ArrowLeft: () => all[Math.max(now - 1, 0)],
      ArrowDown: () => across(1),
      ArrowUp: () => across(-1),
      Home: () => all[0],
      End: () => all.at(-1),
      Escape: () => null,
    }[event.key];
    if (!move || event.altKey || event.metaKey) return;
    event.preventDefault();
    showTip(move());
  });
}

showTip(null);
addEventListener("pointerdown", (event) => event.target.closest?.(".chart") || showTip(null));
