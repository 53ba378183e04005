// The lists under the graph: who calls the function and whom it calls, and every way into and out
// of the chosen block, also those that are not drawn.

class Neighbours {
  static MOST = 100;

  constructor(model) {
    this.model = model;
    for (const id of ["callers", "callees", "predecessors", "successors"]) roveIn(byId(id), "a");
  }

  show(func, block) {
    const { model } = this;
    const end = (side) => (edge) => [
      model.link(func, func.start + edge[side].offset),
      html("span", { class: "name code" }, edge[side].heading),
    ];
    this.list("predecessors", block?.ins, end("from"));
    this.list("successors", block?.outs, end("to"));
    if (func === this.func) return;
    this.func = func;
    const calls = (list) => (model.hasBranches && func ? (list ?? []) : undefined);
    this.list("callers", calls(func?.callers), ({ caller, place }) => [
      model.link(caller, place),
      nameNode(caller.name),
    ]);
    this.list("callees", calls(func?.callees), ({ callee }) => [
      model.link(callee),
      nameNode(callee.name),
    ]);
  }

  list(id, items, describe) {
    const section = byId(id).parentElement;
    section.hidden = !items;
    if (!items) return;
    const busiest = [...items].sort((a, b) => b.count - a.count).slice(0, Neighbours.MOST);
    section.querySelector("small").textContent =
      items.length > busiest.length
        ? `${busiest.length} of ${grouped(items.length)}`
        : items.length;
    byId(id).replaceChildren(
      ...busiest.map((item, i) => {
        const [href, label] = describe(item);
        const count = this.model.hasBranches ? compact(item.count) : "";
        return html("a", { href, tabindex: i ? -1 : 0 }, label, html("span", {}, count));
      }),
    );
    byId(id).scrollTo(0, 0);
  }
}
