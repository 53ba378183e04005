// Unpacks the data that html.c writes. Places are distances from `base`, because an address may be
// too large for a JavaScript number.

// Cuts a flat list into records of as many items as `make` has parameters.
function unpack(flat, make) {
  const width = make.length;
  return Array.from({ length: flat.length / width }, (_, i) =>
    make(...flat.slice(i * width, (i + 1) * width)),
  );
}

class Model {
  constructor(data) {
    this.report = data.report;
    this.unit = data.report.profile.unit;
    this.heat = data.report.profile.heat;
    this.hasBranches = data.report.profile.kind === "branches";
    this.base = BigInt(data.base);
    this.functions = Model.unpackFunctions(data); // all of them, by address
    this.profiled = Model.unpackRows(data, this.functions); // hottest first
    this.spans = Model.unpackSpans(data);
    this.calls = Model.unpackCalls(data, this.functions); // most frequent first
    this.drawn = this.profiled.slice(0, data.graphs.length);
    this.drawn.forEach((func, i) => (func.packedGraph = data.graphs[i]));
  }

  static unpackFunctions(data) {
    let [start, name] = [0, ""];
    return unpack(data.functions, (distance, size, shared, rest) => {
      start += distance;
      name = name.slice(0, shared) + rest;
      return { start, size, name, heat: 0 };
    });
  }

  static unpackRows(data, functions) {
    const sources = unpack(data.sources, (file, line) =>
      file ? `${data.files[file - 1]}:${line}` : "",
    );
    const rows = unpack(data.rows, (id, heat, calls, mispredicts, executedBytes, stale, name) => {
      const executedShare = stale || !executedBytes ? -1 : executedBytes / functions[id].size;
      return Object.assign(functions[id], { heat, calls, mispredicts, executedShare, stale, name });
    });
    return rows.map((func, i) => Object.assign(func, { source: sources[i] }));
  }

  static unpackCalls(data, functions) {
    return unpack(data.calls, (from, to, count, offset) => {
      const [caller, callee] = [functions[from], functions[to]];
      const call = { caller, callee, count, place: caller.start + offset };
      (caller.callees ??= []).push(call);
      (callee.callers ??= []).push(call);
      return call;
    });
  }

  static unpackSpans(data) {
    let start = 0;
    return unpack(data.spans, (distance, size, heat) => ({
      start: (start += distance),
      size,
      heat,
    }));
  }

  // The blocks and edges of a function, or null if the page had no room for them.
  graphOf(func) {
    if (!func.packedGraph) return null;
    const [blockCount, packedBlocks, packedEdges] = func.packedGraph;
    const blocks = unpack(packedBlocks, (offset, count, flags, code) => ({
      offset,
      count,
      ins: [],
      outs: [],
      heading: `+0x${offset.toString(16)}${flags & 1 ? " entry" : flags & 2 ? " landing pad" : ""}`,
      lines: this.unpackCode(code, func.start + offset),
    }));
    const edges = unpack(packedEdges, (from, to, count, mispredicts) => ({
      from: blocks[from],
      to: blocks[to],
      count,
      mispredicts,
    }));
    for (const edge of edges) {
      edge.from.outs.push(edge);
      edge.to.ins.push(edge);
    }
    return { blocks, edges, isWhole: blocks.length === blockCount };
  }

  // A line is an instruction, or a comment on the one before it, which has no size. It may name a
  // `target` function, between `text` and `tail`.
  unpackCode(code, next) {
    let place = next;
    return code
      .split("\n")
      .filter(Boolean)
      .map((line) => {
        const size = line.startsWith(";") ? 0 : parseInt(line[0], 16);
        if (size) [place, next] = [next, next + size];
        const [text, target, tail = ""] = line.slice(size ? 1 : 0).split("\t");
        const [id, offset] = target?.split("+").map(Number) ?? [];
        return { place, size, text, target: this.functions[id], offset, tail };
      });
  }

  // The fragment of a URL for a function, or for a place in it.
  link(func, place) {
    return place === undefined
      ? `#function=${this.address(func.start)}`
      : `#${this.address(place)}`;
  }

  address(place) {
    return `0x${(this.base + BigInt(Math.floor(place))).toString(16)}`;
  }

  place(address) {
    return Number(BigInt(address) - this.base);
  }

  // The functions that have code from `start` up to `end`.
  functionsIn(start, end) {
    const startOf = (func) => func.start;
    const first = Math.max(rank(this.functions, startOf, start) - 1, 0);
    return this.functions
      .slice(first, rank(this.functions, startOf, end - 1))
      .filter((func) => func.start + func.size > start);
  }

  functionAt(place) {
    return this.functionsIn(place, place + 1)[0];
  }
}
