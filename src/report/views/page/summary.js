// The parts of the page that stand still: the verdict, the rankings and the tables of figures.

// What each figure is called, what it means, and what is good.
const QUALITY = {
  cfg_discontinuity: [
    "CFG discontinuity",
    "Counts in a function that no counted path from its entry leads to. Under 25% is good.",
  ],
  call_graph_gap: [
    "Call graph gap",
    "How far the calls to a function are from the counts at its entry. Lower is better; " +
      "BOLT's way to count overstates it.",
  ],
  cfg_gap_weighted: [
    "CFG gap, weighted",
    "How far what enters a block is from what leaves it, on average. 0% is perfect; it falls as " +
      "a recording gets longer.",
  ],
  cfg_gap_worst: [
    "CFG gap, worst",
    "The same for the worst hot block of a function. Lower is better.",
  ],
  exceptions_of_blocks: [
    "Exceptions, of blocks",
    "The share of block counts that is in exception handlers. Near 0% is usual.",
  ],
  exceptions_of_calls: [
    "Exceptions, of calls",
    "How often a call that may throw does so. Near 0% is usual.",
  ],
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
  showHeadlines([
    [compact(profile.heat), `${profile.unit} were recorded`, "More give a surer layout."],
    [
      grouped(profile.functions),
      `of ${grouped(binary.functions)} functions ran`,
      "Only these can be optimized.",
    ],
    [
      byteSize(hot.bytes),
      `of code runs 99% of the ${profile.unit}`,
      hot.bytes > 32 * 1024
        ? "More than a 32 KiB instruction cache holds, so layout matters."
        : "That fits a 32 KiB instruction cache, once it is packed.",
    ],
    [
      `${grouped(hot.pages.now)} → ${grouped(hot.pages.packed)}`,
      "pages hold it, now and if packed",
      "The larger the drop, the more there is to gain.",
    ],
  ]);
}

function showRankings(model) {
  const { calls, mispredicts } = model.report;
  const link = (name, href, { file, line } = {}) =>
    html("a", { href }, nameNode(name, file ? `${name}\n${file}:${line}` : name));
  const callRow = (call, i) => [
    link(call.caller, `#${call.address}`, call),
    model.calls[i] ? link(call.callee, model.link(model.calls[i].callee)) : nameNode(call.callee),
    grouped(call.count),
  ];
  const branchRow = (branch) => [
    link(branch.function, `#${branch.address}`, branch),
    `+0x${branch.offset.toString(16)}`,
    grouped(branch.mispredicts),
    percent(branch.mispredicts, branch.executed),
  ];
  byId("rankings").append(
    tableCard(
      "Hottest call edges",
      "Pairs that call each other most gain most from lying side by side.",
      ["Caller", "Callee", "Calls"],
      calls.map(callRow),
      2,
    ),
    tableCard(
      "Worst mispredicted branches",
      "Where the CPU guessed wrong most often. Near 0% is good; at 50% it cannot guess at all.",
      ["Function", "Offset", "Mispredicts", "Rate"],
      mispredicts.map(branchRow),
    ),
  );
}

function showFigures({ profile, footprint, quality, dyno_stats: dyno }) {
  const change = ({ now, packed }) => `${grouped(now)} → ${grouped(packed)}`;
  const footprintRows = [
    ["Code", "The least that runs this share.", (level) => byteSize(level.bytes)],
    ["64 B lines", "A first-level cache holds 512.", (level) => change(level.cache_lines)],
    ["4 KiB pages", "An instruction TLB holds 64 to 256.", (level) => change(level.pages)],
    ["2 MiB pages", "If code is on huge pages.", (level) => change(level.huge_pages)],
  ].map(([label, meaning, show]) => [explained(label, meaning), ...footprint.map(show)]);
  const qualityRows = [
    [
      explained(
        "Density",
        "How often each byte of the thinnest hot function was seen to run. Higher is better. " +
          "perf2bolt asks for 60; whether this profile is enough is in the verdict.",
      ),
      profile.density.toFixed(1),
    ],
    [
      explained("Stale counts", "Counts that do not fit this build. 0% is right; remap from 5%."),
      percent(profile.stale_counts, profile.counts, 2),
    ],
    ...Object.entries(quality?.functions ? QUALITY : {}).map(([key, words]) => [
      explained(...words),
      percent(quality[key], 100, 2),
    ]),
  ];
  const column = html(
    "div",
    { class: "cards" },
    tableCard(
      "Footprint of the hot code",
      "What it takes up now → what it would if it were packed. Fewer is better.",
      [`Of the ${profile.unit}`, ...footprint.map((level) => `${level.percent}%`)],
      footprintRows,
    ),
    tableCard(
      "Profile quality",
      "Gaps are those of the worst twentieth of the most often called functions.",
      ["Metric", "Value"],
      qualityRows,
    ),
  );
  byId("figures").append(column);
  if (dyno)
    byId("figures").append(
      tableCard(
        "Dyno-stats",
        "What ran, in BOLT's words. A good layout has fewer taken branches for the same instructions.",
        ["Event", "Count"],
        Object.entries(dyno).map(([label, count]) => [label, grouped(count)]),
      ),
    );
}
