// Joins the parts. A function is selected in all of them at once, and #0xADDRESS links to one.

const model = new Model(JSON.parse(byId("data").textContent));

showHeader(model.report);
if (model.hasBranches) showRankings(model.report);
showFigures(model.report);

const map = new HeatMap(model, select);
const table = new FunctionTable(model, select);
const graph = new GraphView(model, (func) => map.reveal(func));

function select(func, place) {
  map.mark(func);
  table.mark(func);
  graph.show(func, place);
  history.replaceState(null, "", `#${model.address(func.start)}`);
}

// Returns whether the fragment of the URL names a place in a function.
function followLink() {
  const place = /^#0x[0-9a-f]+$/i.test(location.hash) ? model.place(location.hash.slice(1)) : -1;
  const func = model.functionAt(place);
  if (func) select(func, place === func.start ? undefined : place);
  return Boolean(func);
}

addEventListener("hashchange", () => {
  if (followLink()) byId("graph").parentElement.scrollIntoView({ block: "nearest" });
});

const first = model.profiled[0] ?? model.functions[0];
if (!followLink() && first) select(first);
