// The table of profiled functions. Rows are added as they scroll into view.

class FunctionTable {
  static BATCH = 200;

  constructor(model, go) {
    this.model = model;
    this.go = go;
    this.columns = this.makeColumns();
    this.body = byId("functions").tBodies[0];
    this.selected = null;
    this.rowOf = new Map();
    this.makeHeadings();

    const pane = byId("functions").parentElement;
    pane.addEventListener("scroll", () => {
      if (pane.scrollHeight - pane.scrollTop < 3 * pane.clientHeight) this.addRows();
    });
    byId("search").addEventListener("input", ({ target }) => go({ search: target.value }));
    roveIn(this.body, "tr");
    onKeys(this.body, {
      Enter: ({ target }) => target.click(),
      " ": ({ target }) => target.click(),
    });
  }

  makeColumns() {
    const { heat, unit, profiled, hasBranches } = this.model;
    const name = (func) => {
      const node = nameNode(func.name, `${func.name}\n${func.source}`.trim());
      if (func.stale) node.prepend(html("span", { class: "stale" }, "stale"));
      return node;
    };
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
        style: "minor",
        show: (func) => compact(func.mispredicts),
      },
      { title: "Bytes", key: "size", show: (func) => compact(func.size), style: "minor" },
      {
        title: "Ran",
        hint: "the part of its code that has counts; not known where it is stale or has no graph",
        key: "executedShare",
        show: (func) => (func.executedShare < 0 ? "–" : percent(func.executedShare, 1, 0)),
      },
      {
        title: "Address",
        key: "start",
        style: "least",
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
      // Choosing the same column again reverses the order.
      column.heading.onclick = () => {
        const rising = column === this.sortedBy ? !this.rising : column.rising;
        this.go({ sort: `${rising ? "" : "-"}${column.key}` });
      };
    }
    byId("functions").tHead.append(html("tr", {}, ...this.columns.map((column) => column.heading)));
  }

  show({ func, search, sort }) {
    if (search !== this.search || sort !== this.sort) {
      [this.search, this.sort] = [search, sort];
      if (byId("search").value !== search) byId("search").value = search;
      this.sortBy(sort);
      this.refill();
    }
    if (func !== this.selected) this.mark(func);
  }

  // `sort` is the key of a column, after a minus for falling order.
  sortBy(sort) {
    const column = this.columns.find(({ key }) => key === sort.replace("-", ""));
    this.sortedBy?.heading.removeAttribute("aria-sort");
    this.sortedBy = column ?? this.columns[1];
    this.rising = Boolean(column) && !sort.startsWith("-");
    this.sortedBy.heading.setAttribute("aria-sort", this.rising ? "ascending" : "descending");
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
    this.functions = this.matching(this.search).sort(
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
      const tabindex = this.rowOf.size ? -1 : 0;
      const row = html("tr", { tabindex, "aria-selected": func === this.selected }, ...cells);
      row.onclick = () => this.go({ func, place: undefined });
      this.rowOf.set(func, row);
      this.body.append(row);
    }
  }

  // Scrolls the table, but not the page, to the function's row.
  mark(func) {
    const [row, pane] = [this.rowOf.get(func), byId("functions").parentElement];
    this.rowOf.get(this.selected)?.setAttribute("aria-selected", false);
    this.selected = func;
    if (!row) return;
    row.setAttribute("aria-selected", true);
    makeStop(this.body, row);
    const top = row.offsetTop - row.offsetHeight; // the headings cover a row
    pane.scrollTop = clamp(pane.scrollTop, top + 2 * row.offsetHeight - pane.clientHeight, top);
  }
}
