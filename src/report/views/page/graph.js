// One function's control-flow graph: boxes of disassembly, joined by edges as thick as their counts.

class GraphView {
  static LETTER = 6.63; // the width of one, in the font that style.css sets
  static LINE = 14;
  static CAP = 20;
  static PADDING = 8;
  static ARROW = 9;
  static LOOP = 34;
  static MOST_LETTERS = 64; // of an instruction
  static NAME_LETTERS = 32; // of a function that it names
  static FEW_BLOCKS = 16; // so few are all drawn at first
  static MANY_BLOCKS = 150; // and of more executed ones than this, only the hottest

  constructor(model, go, reveal) {
    this.model = model;
    this.go = go;
    this.frame = byId("graph");
    this.view = { x: 0, y: 0, scale: 1 };
    this.targets = new WeakMap(); // the place that a click on an element chooses
    onDrag(
      this.frame,
      (dx, dy) => this.pan(dx, dy),
      ({ target }) => {
        const place = this.targets.get(target.closest(".line") ?? target.closest("g"));
        if (!target.closest("a")) go({ place });
      },
    );
    this.listenToKeys();
    this.frame.addEventListener(
      "wheel",
      (event) => {
        event.preventDefault();
        const { left, top } = this.frame.getBoundingClientRect();
        this.zoom(1.25 ** notches(event), event.clientX - left, event.clientY - top);
      },
      { passive: false },
    );
    byId("graph-in").onclick = () => this.zoom(1.5);
    byId("graph-out").onclick = () => this.zoom(1 / 1.5);
    byId("graph-fit").onclick = () => this.fit();
    byId("graph-locate").onclick = () => reveal(this.func);
    byId("graph-blocks").onchange = ({ target }) => go({ blocks: target.value });
  }

  // Up and down follow the hottest edge, and left and right the addresses. With Shift they pan.
  listenToKeys() {
    const hottest = (edges, end) =>
      edges.filter(({ from, to }) => from !== to).sort((a, b) => b.count - a.count)[0]?.[end];
    const beside = (step) => (block) => this.drawn[this.drawn.indexOf(block) + step];
    const arrow = (dx, dy, next) => (event) => {
      if (event.shiftKey) return this.pan(-80 * dx, -80 * dy);
      const block = this.focus ? next(this.focus) : this.hottestBlock;
      if (block) this.go({ place: this.func.start + block.offset });
    };
    onKeys(this.frame, {
      ArrowDown: arrow(0, 1, (block) => hottest(block.outs, "to")),
      ArrowUp: arrow(0, -1, (block) => hottest(block.ins, "from")),
      ArrowRight: arrow(1, 0, beside(1)),
      ArrowLeft: arrow(-1, 0, beside(-1)),
      Enter: () => {
        const func = this.focus?.lines.find(
          (line) => line.target && line.place >= this.line.place,
        )?.target;
        if (func) this.go({ func });
      },
      Escape: () => this.go({ place: undefined }),
      "+": () => this.zoom(1.5),
      "-": () => this.zoom(1 / 1.5),
      0: () => this.fit(),
    });
  }

  takeFocus() {
    byId("graph-card").scrollIntoView({ block: "nearest" });
    this.frame.focus({ preventScroll: true });
  }

  // `place`, if it is given, is in the instruction to be marked. `blocks` says which are drawn.
  show({ func, place, blocks: choice }) {
    const isNew = func !== this.func || !func;
    if (isNew) this.open(func);
    const holds = (line) => line.place <= place && place < line.place + line.size;
    const before = this.line;
    this.focus = this.blocks.find((block) => block.lines.some(holds));
    this.line = this.focus?.lines.find(holds);
    this.explain(place);
    if (!this.blocks.length) return;
    const redraws =
      isNew || choice !== this.choice || (this.focus && !this.drawn.includes(this.focus));
    if (redraws) this.draw(choice);
    this.markFocus();
    // The lists below are still to come, and may take room from the frame.
    if (redraws) queueMicrotask(() => this.centreOn(this.focus ?? this.hottestBlock));
    else if (this.line && this.line !== before) queueMicrotask(() => this.bringIntoSight());
  }

  open(func) {
    this.func = func;
    this.graph = func && this.model.graphOf(func);
    this.blocks = this.graph?.blocks ?? [];
    byId("graph-name").replaceChildren(func ? nameNode(func.name) : "No functions");
    byId("graph-facts").textContent = func ? this.facts() : "";
    byId("graph-facts").title = func?.source ?? "";
    byId("graph-locate").disabled = !func;
    byId("graph-note").textContent = func ? this.whyNoGraph() : "";
    byId("graph-note").hidden = this.blocks.length > 0;
    byId("graph-blocks").hidden = this.blocks.length === 0;
    for (const id of ["graph-in", "graph-out", "graph-fit"])
      byId(id).disabled = !this.blocks.length;
    this.frame.toggleAttribute("hidden", this.blocks.length === 0);
    if (this.blocks.length) this.offerChoices();
  }

  explain(place) {
    const notice = [
      this.func?.stale &&
        `Stale: ${this.func.stale}% of this function's counts do not fit its code, so the counts ` +
          "of its blocks are missing or unreliable.",
      place !== undefined &&
        !this.focus &&
        this.blocks.length > 0 &&
        `No block on this page holds ${this.model.address(place)}: it did not run, or is padding.`,
    ];
    byId("graph-notice").textContent = notice.filter(Boolean).join(" ");
  }

  facts() {
    const { func, model } = this;
    return [
      func.heat && `${percent(func.heat, model.heat, 2)} of the ${model.unit}`,
      model.address(func.start),
      byteSize(func.size),
      func.source?.split("/").at(-1),
    ]
      .filter(Boolean)
      .join(" · ");
  }

  whyNoGraph() {
    const { drawn, heat, unit } = this.model;
    if (this.graph) return "This function has no graph: it is a PLT entry, or cannot be decoded.";
    const reason = !this.func.heat
      ? "The profile has no counts for this function."
      : `This page has room for the graphs of the ${grouped(drawn.length)} hottest functions, ` +
        `which hold ${percent(
          sum(drawn, (func) => func.heat),
          heat,
        )} of the ${unit}.`;
    return `${reason} To see it, run hotweld cfg with --function ${this.model.address(this.func.start)}.`;
  }

  offerChoices() {
    const { MANY_BLOCKS, FEW_BLOCKS } = GraphView;
    const all = this.blocks;
    const warm = all.filter((block) => block.count).sort((a, b) => b.count - a.count);
    const choices = [
      warm.length > MANY_BLOCKS && ["hottest", "Hottest blocks", warm.slice(0, MANY_BLOCKS)],
      warm.length > 0 && warm.length < all.length && ["counted", "Blocks with counts", warm],
      ["all", this.graph.isWhole ? "All blocks" : "Blocks with counts", all],
    ].filter(Boolean);
    this.choices = new Map(choices.map(([key, , blocks]) => [key, blocks]));
    byId("graph-blocks").replaceChildren(
      ...choices.map(([value, name, { length }]) =>
        html("option", { value }, `${name} (${length})`),
      ),
    );
    // Samples miss blocks that did run, which would leave the rest in pieces.
    const prefersAll = all.length <= (this.model.hasBranches ? FEW_BLOCKS : MANY_BLOCKS);
    this.usualChoice = prefersAll ? "all" : choices[0][0];
  }

  draw(choice) {
    this.choice = choice;
    byId("graph-blocks").value = this.choices.has(choice) ? choice : this.usualChoice;
    const chosen = new Set(this.choices.get(byId("graph-blocks").value));
    if (this.focus) chosen.add(this.focus);
    const blocks = (this.drawn = this.blocks.filter((block) => chosen.has(block)));
    for (const edge of this.graph.edges) edge.node = edge.isRouted = undefined;
    const edges = GraphView.thinOut(
      this.graph.edges.filter(({ from, to }) => chosen.has(from) && chosen.has(to)),
    );
    this.hottest = most(blocks, (block) => block.count);
    blocks.forEach((block) => this.measure(block));
    for (const edge of edges) {
      edge.weight = 1 + 20 * this.warmth(edge.count);
      if (edge.from === edge.to) edge.from.width = edge.from.boxWidth + 4 * GraphView.LOOP;
    }
    this.size = layOut(blocks, edges);
    this.hottestBlock = blocks.find((block) => block.count === this.hottest);
    for (const edge of edges) edge.node = this.drawEdge(edge);
    const drawing = document.createDocumentFragment();
    for (const edge of edges) if (edge.isRouted !== false) drawing.append(edge.node);
    for (const block of blocks) drawing.append((block.node = this.drawBlock(block)));
    byId("graph-scene").replaceChildren(drawing, svg("g", { id: "graph-front" }));
  }

  // An edge that finds no way between the blocks is shown only for the chosen block, in front.
  markFocus() {
    const { frame, focus, line } = this;
    for (const node of frame.querySelectorAll(".focus")) node.classList.remove("focus");
    const edges = focus ? [...focus.ins, ...focus.outs].filter((edge) => edge.node) : [];
    for (const item of focus ? [focus, line, ...edges] : []) item.node.classList.add("focus");
    frame.classList.toggle("has-focus", Boolean(focus));
    byId("graph-front").replaceChildren(
      ...edges.filter((edge) => edge.isRouted === false).map((edge) => edge.node),
    );
    const label = focus ? `, at block ${focus.heading} with count ${grouped(focus.count)}` : "";
    frame.setAttribute("aria-label", `Control-flow graph${label}`);
  }

  // Threaded code has an edge from every handler to every other. Of those that a jump table never
  // took, only one to each block is drawn.
  static thinOut(edges) {
    const reached = new Set(edges.filter((edge) => edge.count).map((edge) => edge.to));
    return edges.filter(
      ({ from, to, count }) =>
        count || from.outs.length <= 2 || (!reached.has(to) && reached.add(to)),
    );
  }

  // From 0 to 1. The root keeps lukewarm code in sight.
  warmth(count) {
    return Math.sqrt(Math.min(count / this.hottest, 1) || 0);
  }

  // The pieces of a line: its address, its code, the function that it names, and what follows.
  piecesOf({ place, size, text, target, offset, tail }) {
    const { MOST_LETTERS, NAME_LETTERS } = GraphView;
    const [, code, comment] = target
      ? [, text.replace(/0x\w+ <$/, "<"), ""]
      : text.match(/^(.*?)((?:^| );.*)?$/s);
    return [
      size ? `${this.model.address(place).slice(2)}  ` : "",
      shortened(code, MOST_LETTERS),
      target
        ? briefName(target.name, NAME_LETTERS) + (offset ? `+0x${offset.toString(16)}` : "")
        : "",
      tail.startsWith(">") ? ">" : "",
      shortened(comment ?? "", MOST_LETTERS) + shortened(tail.replace(/^>/, ""), NAME_LETTERS),
    ];
  }

  measure(block) {
    const { LINE, CAP, PADDING, LETTER } = GraphView;
    for (const line of block.lines) line.pieces ??= this.piecesOf(line);
    const letters = Math.max(
      most(block.lines, (line) => line.pieces.join("").length),
      block.heading.length + grouped(block.count).length + 3,
    );
    block.width = block.boxWidth = letters * LETTER + 2 * PADDING;
    block.height = CAP + block.lines.length * LINE + PADDING;
  }

  drawLine(line, i) {
    const { LINE, CAP, PADDING } = GraphView;
    const [address, code, name, closer, comment] = line.pieces;
    const { target, offset, place } = line;
    const href = target && this.model.link(target, offset ? target.start + offset : undefined);
    line.node = svg(
      "text",
      { class: "line", x: PADDING, y: CAP + (i + 1) * LINE },
      svg("tspan", { class: "aside" }, address),
      line.size ? code : svg("tspan", { class: "aside" }, code),
      target
        ? svg("a", { href, tabindex: -1, "data-from": place }, svg("title", {}, target.name), name)
        : "",
      closer,
      svg("tspan", { class: "aside" }, comment),
    );
    this.targets.set(line.node, place);
    return line.node;
  }

  // At its corners, a block says how many of its edges that were taken are not drawn.
  drawBlock(block) {
    const { LINE, CAP, PADDING } = GraphView;
    const { boxWidth: width, height } = block;
    const tint = 0.04 + 0.66 * this.warmth(block.count);
    const isUnseen = (edge) => edge.count && (!edge.node || edge.isRouted === false);
    const more = (edges, word, y) => {
      const { length } = edges.filter(isUnseen);
      const place = { class: "more", x: width, y, "text-anchor": "end" };
      return length ? svg("text", place, `+${length} ${word}`) : "";
    };
    const node = svg(
      "g",
      {
        class: `block ${block.count ? "" : "cold"}`,
        transform: `translate(${block.x - width / 2} ${block.y})`,
      },
      svg("rect", { class: "box", width, height, rx: 3 }),
      svg("rect", { class: "cap", width, height: CAP, rx: 3, opacity: tint }),
      svg("rect", { class: "cap whole", width, height, opacity: tint }),
      svg("text", { class: "heading", x: PADDING, y: LINE }, block.heading),
      svg(
        "text",
        { class: "heading", x: width - PADDING, y: LINE, "text-anchor": "end" },
        grouped(block.count),
      ),
      ...block.lines.map((line, i) => this.drawLine(line, i)),
      more(block.ins, "in", -4),
      more(block.outs, "out", height + 11),
    );
    this.targets.set(node, this.func.start + block.offset);
    return node;
  }

  // The path of an edge, which stops short for its arrow, and the place of its label.
  static pathOf(edge) {
    const { ARROW, LOOP, CAP } = GraphView;
    if (edge.from === edge.to) {
      const { x, y, boxWidth, height } = edge.from;
      const [side, top, bottom] = [x + boxWidth / 2, y + CAP / 2, y + height - CAP / 2];
      return {
        path: `M${side} ${bottom}C${side + LOOP} ${bottom} ${side + LOOP} ${top} ${side + ARROW} ${top}`,
        label: [side + LOOP, y + height / 2],
      };
    }
    const points = (edge.isBack ? [...edge.points].reverse() : edge.points).map((point) => [
      ...point,
    ]);
    const [end, sign] = [points.at(-1), edge.isBack ? -1 : 1];
    end[1] -= sign * ARROW;
    if (edge.isBack) points.at(-2)[1] = Math.max(points.at(-2)[1], end[1] + 1);
    const steps = points.slice(1).map(([x, y], i) => {
      const middle = (points[i][1] + y) / 2;
      return `C${points[i][0]} ${middle} ${x} ${middle} ${x} ${y}`;
    });
    return {
      path: `M${points[0].join(" ")}${steps.join("")}`,
      label: [points[0][0] + 7, points[0][1] + (edge.isBack ? -8 : 14)],
    };
  }

  drawEdge(edge) {
    const {
      path,
      label: [x, y],
    } = GraphView.pathOf(edge);
    const warmth = this.warmth(edge.count);
    const kind = !edge.count ? "cold" : edge.isBack ? "back" : "";
    const group = svg(
      "g",
      { class: `edge ${kind}` },
      svg("path", { d: path, "stroke-width": 1 + 4.5 * warmth, opacity: 0.5 + 0.5 * warmth }),
    );
    this.targets.set(group, this.func.start + edge.to.offset);
    if (!edge.count) return group;
    const missed = edge.mispredicts ? `, ${grouped(edge.mispredicts)} mispredicted` : "";
    group.append(
      svg(
        "title",
        {},
        `${edge.from.heading} to ${edge.to.heading}: ` +
          `${grouped(edge.count)} (${percent(edge.count, edge.from.count)})${missed}`,
      ),
    );
    if (edge.from.outs.length <= 4 || edge.count >= edge.from.count / 8)
      group.append(svg("text", { x, y }, compact(edge.count)));
    return group;
  }

  look(x, y, scale) {
    this.view = { x, y, scale };
    this.frame.classList.toggle("far", scale < 0.35);
    byId("graph-scene").setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  }

  pan(dx, dy) {
    this.look(this.view.x + dx, this.view.y + dy, this.view.scale);
  }

  // Moves the marked line to the middle, unless it can be seen.
  bringIntoSight() {
    if (!this.focus) return;
    const { x, y, scale } = this.view;
    const { clientWidth, clientHeight } = this.frame;
    const [left, top] = [x + this.focus.x * scale, y + this.depthOf(this.focus) * scale];
    const margin = Math.min((this.focus.boxWidth * scale) / 2, clientWidth / 2);
    this.pan(
      left < margin || left > clientWidth - margin ? clientWidth / 2 - left : 0,
      top < 30 || top > clientHeight - 20 ? clientHeight / 2 - top : 0,
    );
  }

  // The `y` that should be seen of a block: its marked line, or else the middle of its top part.
  depthOf(block) {
    const line = block.lines.indexOf(this.line);
    if (line >= 0) return block.y + GraphView.CAP + (line + 1) * GraphView.LINE;
    return block.y + Math.min(block.height, this.frame.clientHeight) / 2;
  }

  // The point at `x` and `y` of the frame stays where it is.
  zoom(factor, x = this.frame.clientWidth / 2, y = this.frame.clientHeight / 2) {
    const { view } = this;
    const scale = clamp(view.scale * factor, Math.min(this.fittingScale, 0.2), 3);
    const change = scale / view.scale;
    this.look(x - (x - view.x) * change, y - (y - view.y) * change, scale);
  }

  get fittingScale() {
    const { clientWidth, clientHeight } = this.frame;
    return Math.min(
      (clientWidth - 32) / this.size.width,
      (clientHeight - 32) / this.size.height,
      1,
    );
  }

  fit() {
    const scale = this.fittingScale;
    this.look(
      (this.frame.clientWidth - this.size.width * scale) / 2,
      (this.frame.clientHeight - this.size.height * scale) / 2,
      scale,
    );
  }

  // Shows `block` at a size that can be read, or the whole graph if that fits.
  centreOn(block) {
    if (!this.drawn.includes(block)) return; // another function has been opened since
    const { clientWidth, clientHeight } = this.frame;
    const scale = Math.max(this.fittingScale, 0.85);
    const [width, height] = [this.size.width * scale, this.size.height * scale];
    const x = clientWidth / 2 - (width < clientWidth ? width / 2 : block.x * scale);
    const y = clientHeight / 2 - this.depthOf(block) * scale;
    this.look(
      x,
      height < clientHeight
        ? (clientHeight - height) / 2
        : clamp(y, clientHeight - height - 16, 16),
      scale,
    );
  }
}
