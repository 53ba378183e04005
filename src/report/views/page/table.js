// The table of profiled functions. Rows are added as they scroll into view.

class FunctionTable {
  static BATCH = 200;

  constructor(model, select) {
    this.model = model;
    this.select = select;
    this.columns = this.makeColumns();
    this.body = byId("functions").tBodies[0];
    this.selected = null;
    this.rowOf = new Map();
    this.makeHeadings();

    const pane = byId("functions").parentElement;
    pane.addEventListener("scroll", () => {
      if (pane.scrollHeight - pane.scrollTop < 3 * pane.clientHeight) this.addRows();
    });
    byId("search").addEventListener("input", () => this.refill());
    this.sortBy(this.columns[1]);
  }

  makeColumns() {
    const { heat, unit, profiled, hasBranches } = this.model;
    const name = (func) =>
      html(
        "span",
        { class: "code", title: `${func.name}\n${func.source}`.trim() },
        func.stale ? html("span", { class: "stale" }, "stale") : "",
        func.name,
      );
    const share = (func) =>
      html(
        "span",
        {
          class: "share",
          style: `--fill: ${percent(func.heat, profiled[0].heat)}`,
          title: `${grouped(func.heat)} ${unit}`,
        },
        percent(func.heat, heat, 2),
      );
    return [
      { title: "Function", key: "name", show: name, rising: true, style: "wide" },
      { title: "Share", key: "heat", show: share },
      hasBranches && { title: "Calls", key: "calls", show: (func) => compact(func.calls) },
      profiled.some((func) => func.mispredicts) && {
        title: "Mispred.",
        hint: "mispredicted branches",
        key: "mispredicts",
        show: (func) => compact(func.mispredicts),
      },
      { title: "Bytes", key: "size", show: (func) => compact(func.size) },
      {
        title: "Ran",
        hint: "the part of its code that has counts",
        key: "executedShare",
        show: (func) => percent(func.executedShare, 1, 0),
      },
      {
        title: "Address",
        key: "start",
        show: (func) => this.model.address(func.start),
        rising: true,
      },
    ].filter(Boolean);
  }

  makeHeadings() {
    for (const column of this.columns) {
      column.heading = html(
        "th",
        { class: column.style ?? "" },
        html("button", { title: column.hint ?? "" }, column.title),
      );
      column.heading.onclick = () => this.sortBy(column);
    }
    byId("functions").tHead.append(html("tr", {}, ...this.columns.map((column) => column.heading)));
  }

  // Choosing the same column again reverses the order.
  sortBy(column) {
    this.rising = column === this.sortedBy ? !this.rising : Boolean(column.rising);
    this.sortedBy?.heading.removeAttribute("aria-sort");
    this.sortedBy = column;
    column.heading.setAttribute("aria-sort", this.rising ? "ascending" : "descending");
    this.refill();
  }

  // A function must match every word, by its name or its file or by holding that address.
  matching(query) {
    const tests = query
      .toLowerCase()
      .split(/\s+/)
      .filter(Boolean)
      .map((word) => {
        const holder = /^0x[0-9a-f]+$/.test(word) && this.model.functionAt(this.model.place(word));
        return (func) =>
          func === holder || `${func.name} ${func.source}`.toLowerCase().includes(word);
      });
    return this.model.profiled.filter((func) => tests.every((test) => test(func)));
  }

  refill() {
    const [{ key }, sign] = [this.sortedBy, this.rising ? 1 : -1];
    const { profiled, heat, unit } = this.model;
    this.functions = this.matching(byId("search").value).sort(
      (a, b) => sign * ((a[key] > b[key]) - (a[key] < b[key])),
    );
    byId("matches").textContent =
      this.functions.length === profiled.length
        ? `${grouped(profiled.length)} with counts`
        : `${grouped(this.functions.length)} of ${grouped(profiled.length)}, with ` +
          `${percent(
            sum(this.functions, (func) => func.heat),
            heat,
          )} of the ${unit}`;
    this.rowOf.clear();
    this.body.replaceChildren();
    byId("functions").parentElement.scrollTop = 0;
    this.addRows();
  }

  addRows() {
    for (const func of this.functions.slice(
      this.rowOf.size,
      this.rowOf.size + FunctionTable.BATCH,
    )) {
      const cells = this.columns.map((column) =>
        html("td", { class: column.style ?? "" }, column.show(func)),
      );
      const row = html("tr", { tabindex: 0, "aria-selected": func === this.selected }, ...cells);
      row.onclick = () => this.select(func);
      row.onkeydown = (event) => event.key === "Enter" && this.select(func);
      this.rowOf.set(func, row);
      this.body.append(row);
    }
  }

  mark(func) {
    this.rowOf.get(this.selected)?.setAttribute("aria-selected", false);
    this.rowOf.get(func)?.setAttribute("aria-selected", true);
    this.selected = func;
  }
}
