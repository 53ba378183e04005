// What every part of the page uses: elements, numbers and dragging. Text from the binary reaches the
// page only as text nodes and attribute values, never as markup.

const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
const most = (items, of) => items.reduce((best, item) => Math.max(best, of(item)), 0);

// In items sorted by `keyOf`, the number whose key is at most `key`.
function rank(items, keyOf, key) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (keyOf(items[middle]) <= key) low = middle + 1;
    else high = middle;
  }
  return low;
}

const grouped = new Intl.NumberFormat("en").format;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 })
  .format;
const percent = (part, whole, digits = 1) =>
  `${(whole ? (100 * part) / whole : 0).toFixed(digits)}%`;

const shortened = (text, letters) =>
  text.length > letters ? `${text.slice(0, letters - 1)}…` : text;

function byteSize(bytes) {
  const scale = clamp(Math.floor(Math.log2(bytes) / 10), 0, 3);
  return `${Number((bytes / 1024 ** scale).toFixed(1))} ${["B", "KiB", "MiB", "GiB"][scale]}`;
}

// Reports each step of a drag on `node`. A press that hardly moves is a click instead.
function onDrag(node, drag, click = () => {}) {
  let last = null;
  let travelled = 0;
  node.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    [last, travelled] = [event, 0];
    node.setPointerCapture(event.pointerId);
  });
  node.addEventListener("pointermove", (event) => {
    if (!last) return;
    const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
    travelled += Math.hypot(dx, dy);
    last = event;
    drag(dx, dy);
  });
  node.addEventListener("pointerup", (event) => {
    if (last && travelled < 4) click(event);
  });
  node.addEventListener("lostpointercapture", () => (last = null));
}

// How far a wheel event turns, in notches of a mouse wheel; positive is away from the user.
const notches = (event) =>
  -event.deltaY / (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 100 : 3);
