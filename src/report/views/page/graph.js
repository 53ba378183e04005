// One function's control-flow graph: boxes of disassembly, joined by edges as thick as their counts.

class GraphView {
  static LETTER = 6.63; // the width of one, in the font that style.css sets
  static LINE = 14;
  static CAP = 20;
  static PADDING = 8;
  static ARROW = 9;
  static LOOP = 34;
  static MOST_LETTERS = 84;
  static FEW_BLOCKS = 16; // so few are all drawn at first
  static MANY_BLOCKS = 150; // and of more executed ones than this, only the hottest

  constructor(model, reveal) {
    this.model = model;
    this.frame = byId("graph");
    this.view = { x: 0, y: 0, scale: 1 };
    onDrag(this.frame, (dx, dy) => this.look(this.view.x + dx, this.view.y + dy, this.view.scale));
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
    byId("graph-blocks").onchange = () => this.draw();
  }

  // `place`, if it is given, is in the block that should be in sight.
  show(func, place) {
    this.func = func;
    this.graph = this.model.graphOf(func);
    const blocks = this.graph?.blocks ?? [];
    const startOf = (block) => func.start + block.offset;
    this.focus = place === undefined ? null : blocks[rank(blocks, startOf, place) - 1];
    Object.assign(byId("graph-name"), { textContent: func.name, title: func.name });
    Object.assign(byId("graph-facts"), { textContent: this.facts(), title: func.source ?? "" });
    byId("graph-note").textContent = this.whyNoGraph();
    byId("graph-note").hidden = blocks.length > 0;
    byId("graph-blocks").hidden = blocks.length === 0;
    this.frame.toggleAttribute("hidden", blocks.length === 0);
    if (blocks.length === 0) return;
    this.offerChoices();
    this.draw();
  }

  facts() {
    const { func, model } = this;
    return [
      func.stale && "stale",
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
    const all = this.graph.blocks;
    const warm = all.filter((block) => block.count).sort((a, b) => b.count - a.count);
    const choices = [
      warm.length > MANY_BLOCKS && ["Hottest blocks", warm.slice(0, MANY_BLOCKS)],
      warm.length > 0 && warm.length < all.length && ["Blocks with counts", warm],
      [this.graph.isWhole ? "All blocks" : "Blocks with counts", all],
    ].filter(Boolean);
    this.choices = choices.map(([, blocks]) => blocks);
    const menu = byId("graph-blocks");
    menu.replaceChildren(
      ...choices.map(([name, blocks]) => html("option", {}, `${name} (${blocks.length})`)),
    );
    // Samples miss blocks that did run, which would leave the rest in pieces.
    const prefersAll = all.length <= (this.model.hasBranches ? FEW_BLOCKS : MANY_BLOCKS);
    menu.selectedIndex = prefersAll ? choices.length - 1 : 0;
  }

  draw() {
    const chosen = new Set(this.choices[byId("graph-blocks").selectedIndex]);
    if (this.focus) chosen.add(this.focus);
    const blocks = this.graph.blocks.filter((block) => chosen.has(block));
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
    const drawing = document.createDocumentFragment();
    for (const edge of edges) drawing.append(this.drawEdge(edge));
    for (const block of blocks) drawing.append(this.drawBlock(block));
    byId("graph-scene").replaceChildren(drawing);
    this.centreOn(this.focus ?? blocks.find((block) => block.count === this.hottest));
  }

  // Threaded code has an edge from every handler to every other. Of those that a jump table never
  // took, only one to each block is drawn.
  static thinOut(edges) {
    const reached = new Set(edges.filter((edge) => edge.count).map((edge) => edge.to));
    return edges.filter(
      ({ from, to, count }) =>
        count || from.successors <= 2 || (!reached.has(to) && reached.add(to)),
    );
  }

  // From 0 to 1. The root keeps lukewarm code in sight.
  warmth(count) {
    return Math.sqrt(Math.min(count / this.hottest, 1) || 0);
  }

  measure(block) {
    const { LETTER, LINE, CAP, PADDING, MOST_LETTERS } = GraphView;
    const role = block.isEntry ? " entry" : block.isLandingPad ? " landing pad" : "";
    block.heading = `+0x${block.offset.toString(16)}${role}`;
    block.lines = block.lines.map((line) => shortened(line, MOST_LETTERS));
    const letters = Math.max(
      most(block.lines, (line) => line.length),
      block.heading.length + grouped(block.count).length + 3,
    );
    block.width = block.boxWidth = letters * LETTER + 2 * PADDING;
    block.height = CAP + block.lines.length * LINE + PADDING;
  }

  drawBlock(block) {
    const { LINE, CAP, PADDING } = GraphView;
    const { boxWidth: width, height } = block;
    const tint = 0.04 + 0.66 * this.warmth(block.count);
    const text = (line, i) => {
      const [, address, code, comment] = line.match(/^([0-9a-f]+ )?(.*?)((?:^| );.*)?$/s);
      return svg(
        "text",
        { x: PADDING, y: CAP + (i + 1) * LINE },
        svg("tspan", { class: "aside" }, address ?? ""),
        code,
        svg("tspan", { class: "aside" }, comment ?? ""),
      );
    };
    return svg(
      "g",
      {
        class: `block ${block.count ? "" : "cold"} ${block === this.focus ? "focus" : ""}`,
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
      ...block.lines.map(text),
    );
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
      { class: `edge ${kind} ${edge.isRouted === false ? "behind" : ""}` },
      svg("path", { d: path, "stroke-width": 1 + 4.5 * warmth, opacity: 0.5 + 0.5 * warmth }),
    );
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
    if (edge.from.successors <= 4 || edge.count >= edge.from.count / 8)
      group.append(svg("text", { x, y }, compact(edge.count)));
    return group;
  }

  look(x, y, scale) {
    this.view = { x, y, scale };
    this.frame.classList.toggle("far", scale < 0.35);
    byId("graph-scene").setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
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
    const { clientWidth, clientHeight } = this.frame;
    const scale = Math.max(this.fittingScale, 0.85);
    const [width, height] = [this.size.width * scale, this.size.height * scale];
    const x = clientWidth / 2 - (width < clientWidth ? width / 2 : block.x * scale);
    const y = clientHeight / 2 - (block.y + Math.min(block.height, clientHeight) / 2) * scale;
    this.look(
      x,
      height < clientHeight
        ? (clientHeight - height) / 2
        : clamp(y, clientHeight - height - 16, 16),
      scale,
    );
  }
}
