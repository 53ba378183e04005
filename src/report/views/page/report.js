// Joins the parts. The URL's fragment holds all that is chosen, so that Back, Forward and a copied
// link all work: #0xADDRESS is an instruction, #function=0xADDRESS just a function, and `search`,
// `sort` and `blocks` may follow.

const model = new Model(JSON.parse(byId("data").textContent));

showHeader(model.report);
if (model.hasBranches) showRankings(model);
showFigures(model.report);

const map = new HeatMap(model, go);
const table = new FunctionTable(model, go);
const graph = new GraphView(model, go, (func) => map.reveal(func));
const neighbours = new Neighbours(model);
let view = {};

function parseView(fragment) {
  const fields = new URLSearchParams(fragment.slice(1));
  const isAddress = (text) => /^0x[0-9a-f]+$/i.test(text);
  const [exact, whole] = [[...fields.keys()].find(isAddress), fields.get("function")];
  const place = exact ? model.place(exact) : isAddress(whole) ? model.place(whole) : -1;
  const func = model.functionAt(place);
  return {
    func: func ?? model.profiled[0] ?? model.functions[0],
    place: func && exact ? place : undefined,
    search: fields.get("search") ?? "",
    sort: fields.get("sort") ?? "",
    blocks: fields.get("blocks") ?? "",
  };
}

function fragmentOf({ func, place, search, sort, blocks }) {
  const rest = new URLSearchParams(Object.entries({ search, sort, blocks }).filter(([, is]) => is));
  return [func ? model.link(func, place) : "#", `${rest}`].filter(Boolean).join("&");
}

function show(next) {
  view = next;
  table.show(view);
  graph.show(view);
  neighbours.show(view.func, graph.focus);
  map.mark(view.func);
}

// Only another function makes a step of the history.
function go(change) {
  const isStep = change.func && change.func !== view.func;
  const next = { ...view, ...(isStep && { blocks: "", place: undefined }), ...change };
  history[isStep ? "pushState" : "replaceState"](null, "", fragmentOf(next));
  show(next);
}

// A link keeps the search. One in a block first chooses its own line, which Back then returns to.
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const { func, place } = parseView(link.getAttribute("href"));
  if (link.dataset.from) go({ place: Number(link.dataset.from) });
  go({ func, place });
  graph.takeFocus();
});

addEventListener("popstate", () => show(parseView(location.hash)));
show(parseView(location.hash));
