// The code as rows of cells, read like text. Zooming halves the bytes in a cell.

// The address space without its large holes. A "position" is a distance along it.
class PackedSpace {
  static HOLE = 1 << 16;

  constructor(functions) {
    this.pieces = [{ start: 0, position: 0 }];
    let end = 0;
    for (const func of functions) {
      if (func.start - end > PackedSpace.HOLE)
        this.pieces.push({ start: func.start, position: this.position(end) + 256 });
      end = Math.max(end, func.start + func.size);
    }
    this.length = Math.max(this.position(end), 1);
  }

  position(place) {
    const piece = this.pieces[rank(this.pieces, (p) => p.start, place) - 1];
    return piece.position + place - piece.start;
  }

  place(position) {
    const piece = this.pieces[rank(this.pieces, (p) => p.position, position) - 1];
    return piece.start + position - piece.position;
  }
}

class HeatMap {
  static CELL_WIDTH = 6;
  static CELL_HEIGHT = 12;
  static MARGIN = 88; // for the addresses

  constructor(model, go) {
    this.model = model;
    this.space = new PackedSpace(model.functions);
    this.canvas = byId("map");
    this.start = 0; // the position of the first cell
    this.level = 0; // how often the whole has been halved
    this.selected = null;
    this.cursor = 0; // the cell that the keys act on
    this.listen(go);
    drawLegend(byId("map-legend"));
    this.resize();
  }

  listen(go) {
    const open = (cell) => {
      const { func, place } = this.contentsOf(cell);
      if (func) go({ func, place });
    };
    this.listenToKeys(open);
    let turned = 0;
    this.canvas.addEventListener(
      "wheel",
      (event) => {
        if (this.level === 0 && notches(event) < 0) return; // the page scrolls
        event.preventDefault();
        turned += notches(event);
        const steps = Math.trunc(turned);
        turned -= steps;
        if (steps) this.zoom(steps, this.cellAt(event));
        this.pointAt(event);
      },
      { passive: false },
    );
    onDrag(
      this.canvas,
      (dx, dy) => this.pan(dy),
      (event) => open((this.cursor = this.cellAt(event))),
    );
    this.canvas.addEventListener("pointermove", (event) => this.pointAt(event));
    this.canvas.addEventListener("pointerleave", () => (byId("tooltip").hidden = true));
    byId("map-in").onclick = () => this.zoom(1, this.cellOfInterest());
    byId("map-out").onclick = () => this.zoom(-1, this.cellOfInterest());
    byId("map-all").onclick = () => this.zoom(-this.level, 0);
    new ResizeObserver(() => this.resize()).observe(this.canvas);
  }

  listenToKeys(open) {
    const move = (columns, rows) => () => {
      const cell = this.cursor + columns + rows * this.columns;
      const beyond = Math.sign(cell - clamp(cell, 0, this.cells - 1));
      if (beyond) this.moveTo(this.start + beyond * this.columns * this.cellBytes);
      this.showCursor(cell - beyond * this.columns);
    };
    const zoom = (steps) => () => {
      this.zoom(steps, this.cursor);
      this.showCursor(this.cursor);
    };
    onKeys(this.canvas, {
      ArrowRight: move(1, 0),
      ArrowLeft: move(-1, 0),
      ArrowDown: move(0, 1),
      ArrowUp: move(0, -1),
      Enter: () => open(this.cursor),
      "+": zoom(1),
      "-": zoom(-1),
      0: zoom(-Infinity),
    });
    this.canvas.addEventListener("focus", () => {
      if (this.canvas.matches(":focus-visible")) this.showCursor(this.cellOfInterest());
    });
    this.canvas.addEventListener("blur", () => {
      byId("tooltip").hidden = true;
      this.draw();
    });
  }

  showCursor(cell) {
    this.cursor = cell;
    this.draw();
    this.canvas.scrollIntoView({ block: "nearest" });
    const [[x, y], box] = [this.cornerOf(cell), this.canvas.getBoundingClientRect()];
    this.describe(cell, box.x + x, box.y + y);
  }

  resize() {
    const { clientWidth, clientHeight } = this.canvas;
    if (clientWidth === this.width) return;
    this.width = clientWidth;
    this.canvas.width = clientWidth * devicePixelRatio;
    this.canvas.height = clientHeight * devicePixelRatio;
    this.columns = Math.max(Math.floor((clientWidth - HeatMap.MARGIN - 8) / HeatMap.CELL_WIDTH), 1);
    this.rows = Math.floor(clientHeight / HeatMap.CELL_HEIGHT) - 1;
    this.cells = this.columns * this.rows;
    this.dragged = 0;
    this.moveTo(this.start);
  }

  get cellBytes() {
    return Math.ceil(this.space.length / this.cells / 2 ** this.level);
  }

  moveTo(start) {
    const last = Math.max(this.space.length - this.cells * this.cellBytes, 0);
    this.start = clamp(Math.round(start), 0, last);
    this.draw();
  }

  // The hottest code in `cell` stays there.
  zoom(steps, cell) {
    const deepest = Math.max(Math.ceil(Math.log2(this.space.length / this.cells)), 0);
    const span = this.hottestIn(cell);
    const anchor =
      span?.size <= this.cellBytes
        ? this.space.position(span.start) + span.size / 2
        : this.start + (cell + 0.5) * this.cellBytes;
    this.level = clamp(this.level + steps, 0, deepest);
    this.moveTo(anchor - (cell + 0.5) * this.cellBytes);
  }

  // Dragging moves by whole rows, so that the picture slides instead of reflowing.
  pan(dy) {
    this.dragged += dy / HeatMap.CELL_HEIGHT;
    const rows = Math.trunc(this.dragged);
    this.dragged -= rows;
    if (rows) this.moveTo(this.start - rows * this.columns * this.cellBytes);
  }

  mark(func) {
    this.selected = func;
    this.draw();
  }

  // Zooms in until `func` takes up a good part of the map.
  reveal(func) {
    this.zoom(Math.floor(Math.log2(this.space.length / (4 * func.size))) - this.level, 0);
    this.moveTo(this.space.position(func.start) + (func.size - this.cells * this.cellBytes) / 2);
    this.canvas.scrollIntoView({ block: "nearest" });
  }

  cellOf(place) {
    return Math.floor((this.space.position(place) - this.start) / this.cellBytes);
  }

  placeOf(cell) {
    return this.space.place(this.start + cell * this.cellBytes);
  }

  cellOfInterest() {
    const cell = this.selected ? this.cellOf(this.selected.start) : -1;
    return cell >= 0 && cell < this.cells ? cell : this.cells >> 1;
  }

  cellAt({ offsetX, offsetY }) {
    const column = Math.floor((offsetX - HeatMap.MARGIN) / HeatMap.CELL_WIDTH);
    const row = Math.floor(offsetY / HeatMap.CELL_HEIGHT - 0.5);
    return clamp(row, 0, this.rows - 1) * this.columns + clamp(column, 0, this.columns - 1);
  }

  cornerOf(cell) {
    return [
      HeatMap.MARGIN + (cell % this.columns) * HeatMap.CELL_WIDTH,
      (Math.floor(cell / this.columns) + 0.5) * HeatMap.CELL_HEIGHT,
    ];
  }

  spansIn(start, end) {
    const [spans, startOf] = [this.model.spans, (span) => span.start];
    return spans
      .slice(Math.max(rank(spans, startOf, start) - 1, 0), rank(spans, startOf, end - 1))
      .filter((span) => span.start + span.size > start);
  }

  hottestIn(cell) {
    const spans = this.spansIn(this.placeOf(cell), this.placeOf(cell + 1));
    return spans.reduce((a, b) => (b.heat > a.heat ? b : a), spans[0]);
  }

  // A cell stands for the function of its hottest code, or if it has none, for its first function.
  contentsOf(cell) {
    const [start, end] = [this.placeOf(cell), this.placeOf(cell + 1)];
    const functions = this.model.functionsIn(start, end);
    const span = this.hottestIn(cell);
    const func = span ? this.model.functionAt(span.start) : functions[0];
    const place = Math.max(start, (span ?? func)?.start ?? 0);
    return { func, place, others: functions.length - 1 };
  }

  pointAt(event) {
    if (event.offsetX < HeatMap.MARGIN) byId("tooltip").hidden = true;
    else this.describe(this.cellAt(event), event.clientX, event.clientY);
  }

  describe(cell, x, y) {
    const { func, place, others } = this.contentsOf(cell);
    byId("tooltip").hidden = true;
    if (!func) return;
    const { heat, unit } = this.model;
    const facts = [
      this.model.address(place),
      func.heat ? `the function has ${percent(func.heat, heat, 2)} of the ${unit}` : "no counts",
      others > 0 && `${others} more in this cell`,
    ];
    showTooltip(x, y, func.name, facts);
  }

  // Calls `visit` with each cell in view that `item` touches, and the bytes that it has there.
  eachCellOf(item, visit) {
    const bytes = this.cellBytes;
    const start = this.space.position(item.start) - this.start;
    const end = Math.min(start + item.size, this.cells * bytes);
    for (let cell = Math.max(Math.floor(start / bytes), 0); cell * bytes < end; cell++)
      visit(cell, Math.min(end, (cell + 1) * bytes) - Math.max(start, cell * bytes));
  }

  // The colour of each cell. Neighbouring cold functions differ in shade where they can be told apart.
  colours(functions, spans) {
    const colours = new Array(this.cells);
    const shaded = functions.length < this.cells / 4;
    functions.forEach((func, i) =>
      this.eachCellOf(func, (cell) => (colours[cell] = MAP_COLOURS.cold[shaded ? i % 2 : 0])),
    );
    const heat = new Float64Array(this.cells);
    for (const span of spans)
      this.eachCellOf(span, (cell, bytes) => (heat[cell] += (span.heat * bytes) / span.size));
    const hottest = most(heat, (value) => value);
    heat.forEach((value, cell) => {
      if (value) colours[cell] = cellColour(value, hottest);
    });
    return colours;
  }

  draw() {
    const { CELL_WIDTH, CELL_HEIGHT } = HeatMap;
    const pen = this.canvas.getContext("2d");
    const [start, end] = [this.placeOf(0), this.placeOf(this.cells)];
    const functions = this.model.functionsIn(start, end);
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.fillStyle = MAP_COLOURS.back;
    pen.fillRect(0, 0, this.canvas.clientWidth, this.canvas.clientHeight);
    this.colours(functions, this.spansIn(start, end)).forEach((colour, cell) => {
      pen.fillStyle = colour;
      pen.fillRect(...this.cornerOf(cell), CELL_WIDTH, CELL_HEIGHT - 1);
    });
    pen.font = `9px ${getComputedStyle(this.canvas).getPropertyValue("--mono")}`;
    pen.textBaseline = "top";
    this.drawAddresses(pen);
    this.drawNames(pen, functions);
    this.drawMark(pen);
    pen.strokeStyle = MAP_COLOURS.mark;
    if (this.canvas.matches(":focus-visible"))
      pen.strokeRect(...this.cornerOf(this.cursor), CELL_WIDTH, CELL_HEIGHT - 1);
    byId("map-range").textContent =
      `${this.model.address(start)} to ${this.model.address(end)} · ${byteSize(this.cellBytes)} a cell`;
  }

  drawAddresses(pen) {
    pen.fillStyle = MAP_COLOURS.text;
    for (let row = 0; row < this.rows; row += 2) {
      const cell = row * this.columns;
      pen.fillText(
        this.model.address(this.placeOf(cell)),
        12,
        this.cornerOf(cell)[1] + 1,
        HeatMap.MARGIN - 18,
      );
    }
  }

  // Names each function that is wide enough, in the first row where it has room.
  drawNames(pen, functions) {
    const [leastCells, letter] = [16, pen.measureText("m").width];
    const isWorthNaming = (func) =>
      func.size >= leastCells * this.cellBytes && (func.heat || functions.length < this.cells / 8);
    for (const func of functions.filter(isWorthNaming)) {
      let cell = Math.max(this.cellOf(func.start), 0);
      const toEdge = () => this.columns - (cell % this.columns);
      if (toEdge() < leastCells) cell += toEdge();
      const room = Math.min(toEdge(), this.cellOf(func.start + func.size) - cell);
      if (room < leastCells || cell >= this.cells) continue;
      const text = briefName(func.name, Math.floor((room * HeatMap.CELL_WIDTH - 6) / letter));
      const [x, y] = this.cornerOf(cell);
      pen.fillStyle = MAP_COLOURS.plate;
      pen.fillRect(x, y, text.length * letter + 6, HeatMap.CELL_HEIGHT - 1);
      pen.fillStyle = MAP_COLOURS.name;
      pen.fillText(text, x + 3, y + 1.5);
    }
  }

  // Underlines the selected function.
  drawMark(pen) {
    if (!this.selected) return;
    pen.fillStyle = MAP_COLOURS.mark;
    this.eachCellOf(this.selected, (cell) => {
      const [x, y] = this.cornerOf(cell);
      pen.fillRect(x, y + HeatMap.CELL_HEIGHT - 2, HeatMap.CELL_WIDTH, 2);
    });
  }
}
