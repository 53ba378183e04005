// The page for an application of several files, from the data that pipeline/page.c writes.
// #file=PATH chooses the file whose details are shown.

const { program, files, comparison, minor_count, minor_percent } = JSON.parse(
  byId("data").textContent,
);

const baseName = (path) => path.split("/").at(-1);
const share = (value) => percent(value, 100, value < 1 ? 2 : 1);
const movedPercent = (file) => file.details?.groups.find(({ reason }) => !reason)?.percent ?? 0;

function showComparison() {
  if (!comparison) {
    byId("finding").textContent = "Not timed yet";
    byId("certainty").textContent = "hotweld compare tells whether these files are faster.";
    byId("runs").remove();
    return;
  }
  const { verdict, speedup, low, high, metric, commands } = comparison;
  const isClear = verdict === "faster" || verdict === "slower";
  byId("comparison").classList.add(isClear ? verdict : "same");
  byId("finding").textContent = isClear
    ? `${verdict === "faster" ? "Faster" : "Slower"}: ${speedup.toFixed(3)} times as fast`
    : "No measurable difference";
  byId("certainty").textContent = [
    `With 95% confidence, it is between ${low.toFixed(3)} and ${high.toFixed(3)} times as fast`,
    "as with the installed files; above 1 is good.",
    !isClear && comparison.timed_out && "Timing it for longer would narrow that.",
  ]
    .filter(Boolean)
    .join(" ");
  byId("method").textContent =
    `Each dot is the ${metric.replace("cpu_", "CPU ")} of one run, and ` +
    `${metric === "throughput" ? "higher" : "lower"} is better. The two took turns. ` +
    (comparison.output_checked
      ? "Their output and exit status were the same in every run."
      : "Their exit status was the same; their output was not checked.");
  drawRuns(commands, metric.endsWith("time"));
}

function drawRuns(sides, isTime) {
  const [least, greatest] = [Math.min, Math.max].map((of) =>
    of(...sides.flatMap(({ min, max }) => [min, max])),
  );
  const x = (value) => 100 + (470 * (value - least)) / (greatest - least || 1);
  const [scale, unit] = !isTime ? [1, ""] : greatest < 1 ? [1000, " ms"] : [1, " s"];
  const show = (value) => `${Number((value * scale).toPrecision(4))}${unit}`;
  sides.forEach(({ values, median }, side) => {
    const y = 30 + 48 * side;
    const dot = (value, i) => svg("circle", { cx: x(value), cy: y + ((i * 7) % 13) - 6, r: 3 });
    const anchor = x(median) > 500 ? "end" : "middle";
    byId("runs").append(
      svg(
        "g",
        { class: side ? "optimized" : "installed" },
        svg("text", { x: 12, y: y + 4 }, side ? "optimized" : "installed"),
        ...values.slice(0, 2000).map(dot),
        svg("path", { d: `M${x(median)} ${y - 12}v24` }),
        svg("text", { x: x(median), y: y - 16, "text-anchor": anchor }, `median ${show(median)}`),
      ),
    );
  });
}

function showFiles() {
  const bar = (value, moved) =>
    html(
      "span",
      { class: "share two", style: `--all: ${value}%; --fill: ${(value * moved) / 100}%` },
      share(value),
    );
  const rows = files.map((file) => [
    html(
      "a",
      { class: "code", href: `#${new URLSearchParams({ file: file.path })}`, title: file.path },
      baseName(file.path),
    ),
    bar(file.percent, movedPercent(file)),
    file.refusal ? "left as it is" : `${percent(movedPercent(file), 100, 0)} moved`,
  ]);
  const rest = 100 - minor_percent - sum(files, (file) => file.percent);
  if (minor_count)
    rows.push([`${minor_count} more, which ran too little`, bar(minor_percent, 0), "left"]);
  if (rest >= 0.05) rows.push(["code of the kernel's, such as the vDSO", bar(rest, 0), "left"]);
  byId("files").append(tableOf(["File", "Share", "Outcome"], rows));
}

function drawMap(id, cells, size, cellSize, hottest) {
  const [columns, count] = [96, Math.ceil(size / cellSize)];
  const rows = Math.ceil(count / columns);
  const cell = ([at, heat, name]) => {
    const [x, y] = [at % columns, 2 * Math.floor(at / columns)];
    const node = svg("rect", { x, y, width: 1, height: 1.85, fill: cellColour(heat, hottest) });
    node.onpointermove = (event) =>
      showTooltip(event.clientX, event.clientY, name, [
        `${compact(heat)} instructions in this cell`,
      ]);
    node.onpointerleave = () => (byId("tooltip").hidden = true);
    return node;
  };
  const row = (_, i) => `M0 ${2 * i}h${Math.min(count - i * columns, columns)}v1.85H0z`;
  fill(
    byId(id),
    {
      viewBox: `0 0 ${columns} ${2 * rows}`,
      "aria-label": `${cells.length} of ${count} cells ran`,
    },
    [],
  ).replaceChildren(
    svg("path", { d: Array.from({ length: rows }, row).join(""), fill: MAP_COLOURS.cold[0] }),
    ...cells.map(cell),
  );
}

function showDetails(details) {
  const { groups, before, left, moved, cell_size: cellSize } = details;
  const change = ([was, is]) => `${compact(was)} → ${compact(is)}`;
  showHeadlines([
    [
      percent(movedPercent({ details }), 100, 0),
      "of its branches are in functions that were moved",
      "Near 100% is good. The rest runs as it did.",
    ],
    [change(details.pages), "pages run 99% of its instructions", "Fewer miss the TLB less often."],
    [change(details.cache_lines), "cache lines run those", "A first-level cache holds 512."],
    [
      change(details.taken_branches),
      "branches are taken",
      "For the recorded work. Fewer is better.",
    ],
  ]);
  const hottest = most([...before, ...left, ...moved], ([, heat]) => heat);
  byId("scale").textContent =
    `${byteSize(details.old_size)} of old code, ${byteSize(details.new_size)} of new · ` +
    `${byteSize(cellSize)} a cell`;
  drawMap("before", before, details.old_size, cellSize, hottest);
  drawMap("left", left, details.old_size, cellSize, hottest);
  drawMap("moved", moved, details.new_size, cellSize, hottest);

  const groupRow = ({ functions, reason, name, percent }) => [
    explained(
      reason ? `Left, because they ${reason}` : "Moved",
      html("span", { class: "code" }, `${functions > 1 ? "such as " : ""}${name}`),
    ),
    grouped(functions),
    share(percent),
  ];
  const funcRow = ({ name, reason, percent }) => [
    nameNode(name),
    share(percent),
    html(
      "span",
      reason ? { class: "left", title: `Among those that ${reason}` } : {},
      reason ? "left" : "moved",
    ),
  ];
  byId("fates").replaceChildren(
    tableCard(
      "What was moved, and what was left",
      "Functions that ran, with their share of this file's branches. What is left still works.",
      ["Outcome", "Functions", "Share"],
      [...groups].sort((a, b) => b.percent - a.percent).map(groupRow),
    ),
    tableCard(
      "Hottest functions",
      "By their share of this file's branches.",
      ["Function", "Share", "Outcome"],
      details.hottest.map(funcRow),
    ),
  );
}

function showChosenFile() {
  const path = new URLSearchParams(location.hash.slice(1)).get("file");
  const file =
    files.find((one) => one.path === path) ?? files.find((one) => one.details) ?? files[0];
  byId("files")
    .querySelectorAll("tbody tr")
    .forEach((row, i) => row.setAttribute("aria-selected", files[i] === file));
  byId("file-name").textContent = file.path;
  byId("refusal").textContent = `This file was left as it is: ${file.refusal}`;
  byId("refusal").hidden = !file.refusal;
  byId("details").hidden = !file.details;
  if (file.details) showDetails(file.details);
}

const others = files.length - 1;
byId("title").textContent =
  baseName(program) ||
  baseName(files[0].path) + (others ? ` and ${others} more file${others > 1 ? "s" : ""}` : "");
document.title = `${byId("title").textContent}: hotweld report`;
showComparison();
showFiles();
drawLegend(byId("map-legend"));
showChosenFile();
addEventListener("hashchange", showChosenFile);
