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
function onDrag(node, drag, click) {
  let last = null;
  let isDrag = false;
  node.addEventListener("pointerdown", (event) => {
    [last, isDrag] = [event.button === 0 && event, false];
  });
  node.addEventListener("pointermove", (event) => {
    if (!last || !event.buttons) return;
    const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
    isDrag ||= Math.hypot(dx, dy) >= 4;
    if (!isDrag) return;
    node.setPointerCapture(event.pointerId);
    last = event;
    drag(dx, dy);
  });
  node.addEventListener("pointerup", () => (last = null));
  node.addEventListener("click", (event) => isDrag || click(event));
}

// Runs the action that has the name of a key, and leaves every other key to the browser.
function onKeys(node, actions) {
  node.addEventListener("keydown", (event) => {
    if (!actions[event.key] || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    actions[event.key](event);
  });
}

// Makes the items of a list one stop for Tab, within which the arrows move.
function roveIn(list, selector) {
  const move = (steps) => (event) => {
    const items = [...list.querySelectorAll(selector)];
    items[clamp(items.indexOf(event.target) + steps, 0, items.length - 1)]?.focus();
  };
  const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: 15, PageUp: -15, End: 1e9, Home: -1e9 };
  Object.assign(steps, { ArrowRight: 1, ArrowLeft: -1 });
  onKeys(list, Object.fromEntries(Object.entries(steps).map(([key, by]) => [key, move(by)])));
  list.addEventListener(
    "focusin",
    ({ target }) => target.matches(selector) && makeStop(list, target),
  );
}

function makeStop(list, item) {
  for (const other of list.querySelectorAll("[tabindex='0']")) other.tabIndex = -1;
  item.tabIndex = 0;
}

// How far a wheel event turns, in notches of a mouse wheel; positive is away from the user.
const notches = (event) =>
  -event.deltaY / (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 100 : 3);

// Beside a point of the window. `facts` that are false are left out.
function showTooltip(x, y, title, facts) {
  const tooltip = byId("tooltip");
  tooltip.hidden = false;
  tooltip.replaceChildren(
    html("b", { class: "code" }, title),
    html("div", { class: "dim" }, facts.filter(Boolean).join(" · ")),
  );
  const left = Math.min(x + 14, innerWidth - tooltip.offsetWidth - 24);
  const top = y + 18 + tooltip.offsetHeight < innerHeight ? y + 18 : y - 8 - tooltip.offsetHeight;
  Object.assign(tooltip.style, { left: `${Math.max(left, 0)}px`, top: `${top}px` });
}
