// The boxes that figures are shown in. No figure goes without words on what it means.

// Each headline is a figure, the words that continue it, and what is good.
function showHeadlines(headlines) {
  byId("headlines").replaceChildren(
    ...headlines.map(([figure, label, meaning]) =>
      html(
        "div",
        { class: "card" },
        html("dt", {}, figure),
        html("dd", {}, label),
        html("dd", { class: "dim" }, meaning),
      ),
    ),
  );
}

// The first `wide` columns hold text and share the width that is left.
function tableOf(headings, rows, wide = 1) {
  const row = (tag, cells) =>
    html("tr", {}, ...cells.map((cell, i) => html(tag, { class: i < wide ? "wide" : "" }, cell)));
  return html(
    "table",
    {},
    html("thead", {}, row("th", headings)),
    html("tbody", {}, ...rows.map((cells) => row("td", cells))),
  );
}

function tableCard(title, meaning, headings, rows, wide) {
  return html(
    "section",
    { class: "card" },
    html("div", { class: "bar" }, html("h2", {}, title)),
    html("p", { class: "meaning dim" }, rows.length ? meaning : "The profile records none."),
    rows.length ? tableOf(headings, rows, wide) : "",
  );
}

const explained = (label, meaning) =>
  html("div", { class: "explained" }, label, html("div", { class: "dim" }, meaning));
