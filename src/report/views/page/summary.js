// The parts of the page that stand still: the verdict, the rankings and the tables of figures.

const QUALITY_LABELS = {
  cfg_discontinuity: "CFG discontinuity",
  call_graph_gap: "Call graph flow conservation gap",
  cfg_gap_weighted: "CFG flow conservation gap, weighted",
  cfg_gap_worst: "CFG flow conservation gap, worst",
  exceptions_of_blocks: "Exception handling, of all block counts",
  exceptions_of_calls: "Exception handling, of calls that may throw",
};

function showHeader({ binary, profile, verdict, footprint }) {
  const hot = footprint.find((level) => level.percent === 99);
  document.title = `${binary.path.split("/").at(-1)}: hotweld report`;
  byId("binary").textContent = binary.path;
  byId("identity").textContent = [
    binary.arch,
    profile.kind === "branches" ? "branch profile" : "plain samples",
    binary.build_id && `build-id ${binary.build_id}`,
  ]
    .filter(Boolean)
    .join(" · ");
  byId("verdict").append(
    ...verdict.map(({ level, text }) =>
      html("li", { class: level }, html("span", { class: "level" }, level), text),
    ),
  );
  const headlines = [
    [compact(profile.heat), `${profile.unit} in the profile`],
    [grouped(profile.functions), `of ${grouped(binary.functions)} functions have counts`],
    [byteSize(hot.bytes), `of code holds 99% of the ${profile.unit}`],
    [`${grouped(hot.pages.now)} → ${grouped(hot.pages.packed)}`, "pages for it, now and if packed"],
  ];
  byId("headlines").append(
    ...headlines.map(([figure, label]) =>
      html("div", { class: "card" }, html("dt", { class: "dim" }, label), html("dd", {}, figure)),
    ),
  );
}

// A titled table. The first `wide` columns hold text and share the width that is left.
function tableCard(title, headings, rows, wide = 1) {
  const row = (tag, cells) =>
    html("tr", {}, ...cells.map((cell, i) => html(tag, { class: i < wide ? "wide" : "" }, cell)));
  const content = rows.length
    ? html(
        "table",
        {},
        html("thead", {}, row("th", headings)),
        html("tbody", {}, ...rows.map((cells) => row("td", cells))),
      )
    : html("p", { class: "bar dim" }, "The profile records none.");
  return html(
    "section",
    { class: "card" },
    html("div", { class: "bar" }, html("h2", {}, title)),
    content,
  );
}

function showRankings({ calls, mispredicts }) {
  const link = (text, { address, file, line }) =>
    html(
      "a",
      { class: "code", href: `#${address}`, title: file ? `${text}\n${file}:${line}` : text },
      text,
    );
  const callRow = (call) => [
    link(call.caller, call),
    html("span", { class: "code", title: call.callee }, call.callee),
    grouped(call.count),
  ];
  const branchRow = (branch) => [
    link(branch.function, branch),
    `+0x${branch.offset.toString(16)}`,
    grouped(branch.mispredicts),
    percent(branch.mispredicts, branch.executed),
  ];
  byId("rankings").append(
    tableCard("Hottest call edges", ["Caller", "Callee", "Calls"], calls.map(callRow), 2),
    tableCard(
      "Worst mispredicted branches",
      ["Function", "Offset", "Mispredicts", "Rate"],
      mispredicts.map(branchRow),
    ),
  );
}

function showFigures({ profile, footprint, quality, dyno_stats: dyno }) {
  const change = ({ now, packed }) => `${grouped(now)} → ${grouped(packed)}`;
  const footprintRows = [
    ["Code", (level) => byteSize(level.bytes)],
    ["64 B lines", (level) => change(level.cache_lines)],
    ["4 KiB pages", (level) => change(level.pages)],
    ["2 MiB pages", (level) => change(level.huge_pages)],
  ].map(([label, show]) => [label, ...footprint.map(show)]);
  const qualityRows = [
    ["Density", profile.density.toFixed(1)],
    ["Stale counts", percent(profile.stale_counts, profile.counts, 2)],
    ...Object.entries(quality?.functions ? QUALITY_LABELS : {}).map(([key, label]) => [
      label,
      percent(quality[key], 100, 2),
    ]),
  ];
  const column = html(
    "div",
    { class: "cards" },
    tableCard(
      "Footprint of the hot code, now and if packed",
      [`Of the ${profile.unit}`, ...footprint.map((level) => `${level.percent}%`)],
      footprintRows,
    ),
    tableCard("Profile quality", ["Metric", "Value"], qualityRows),
  );
  byId("figures").append(column);
  if (dyno)
    byId("figures").append(
      tableCard(
        "Dyno-stats",
        ["Event", "Count"],
        Object.entries(dyno).map(([label, count]) => [label, grouped(count)]),
      ),
    );
}
