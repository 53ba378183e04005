// C++ and Rust names are long, and it is the last word before the parameters that tells them apart.

function splitName(name) {
  const text = name.replaceAll("(anonymous namespace)::", "");
  let [depth, start, end] = [0, 0, text.length];
  for (const { 0: token, index } of text.matchAll(/\boperator(?:\(\)|[^\w\s(]+)|::|[<>(){}]/g)) {
    if (token === "::" && depth === 0) [start, end] = [index + 2, text.length];
    if (token === "(" && depth === 0 && index > start) end = Math.min(end, index);
    depth += "<({".includes(token) - ">)}".includes(token);
  }
  return { scope: text.slice(0, start), base: text.slice(start, end), rest: text.slice(end) };
}

// Where room is short, the parameters go first, and then the start of the scope.
function nameNode(name, title = name) {
  const { scope, base, rest } = splitName(name);
  return html(
    "span",
    { class: "name code", title },
    html("span", { class: "scope" }, html("bdi", {}, scope)),
    html("span", { class: "base" }, base),
    html("span", { class: "rest" }, rest),
  );
}

function briefName(name, letters) {
  const { scope, base } = splitName(name);
  const room = letters - base.length;
  if (scope.length <= Math.max(room, 0)) return shortened(scope + base, letters);
  return room > 4 ? `…${scope.slice(1 - room)}${base}` : shortened(base, letters);
}
