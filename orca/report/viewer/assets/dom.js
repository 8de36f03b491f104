// Building elements. A string child always becomes a text node; the page's policy forbids parsing one as markup.

/** el("div.row.bad", {title, onclick}, ...children). Children may be nested arrays; false and null are left out. */
function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  return fill(document.createElement(tag), classes, children);
}

function svg(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

function fill(node, classes, children) {
  node.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node[name] = value;
    else if (name === "style") Object.assign(node.style, value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) node.append(child);
  }
  return node;
}

const byId = (id) => document.getElementById(id);

/** A closed <details> whose content is built when it is first opened. */
function folded(summary, build) {
  const node = el("details", el("summary", summary));
  node.addEventListener("toggle", () => node.append(build()), { once: true });
  return node;
}

/** Draws a long list a batch at a time, as its end comes near. */
function gradually(items, draw, batch = 40) {
  const end = el("div.more");
  const list = el("div.stack", items.slice(0, batch).map(draw), end);
  let drawn = batch;
  const observer = new IntersectionObserver((entries) => {
    if (!entries.at(-1).isIntersecting) return;
    end.before(...items.slice(drawn, (drawn += batch)).map(draw));
    observer.unobserve(end);
    if (drawn < items.length) observer.observe(end);
    else end.remove();
  });
  if (drawn < items.length) observer.observe(end);
  else end.remove();
  return list;
}

function empty(title, hint) {
  return el("div.empty", el("h2", title), el("p", hint));
}

function table(headers, rows) {
  return el("table", el("thead", el("tr", headers.map((name) => el("th", name)))), el("tbody", rows));
}

/** A command line with a button that copies it. */
function commandLine(text, purpose) {
  const code = el("code", text);
  const copy = el("button.button", "Copy");
  copy.onclick = async () => {
    getSelection().selectAllChildren(code);
    await navigator.clipboard.writeText(text);
    copy.textContent = "Copied";
  };
  return el("div.command", purpose && el("span.muted", purpose), code, copy);
}

const count = new Intl.NumberFormat("en-US").format;
const plural = (n, word) => `${count(n)} ${word}${n === 1 ? "" : "s"}`;
const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumFractionDigits: 1 }).format;
const dollars = (cost) => (cost === null ? "–" : `$${cost.toFixed(cost >= 1 ? 2 : 4)}`);
const sum = (items, pick) => items.reduce((total, item) => total + pick(item), 0);

function duration(ms) {
  const seconds = Math.round(ms / 1000);
  if (seconds < 60) return ms < 1000 ? `${Math.round(ms)}ms` : `${(ms / 1000).toFixed(1)}s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes}m ${seconds % 60}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(key(item))) groups.set(key(item), []);
    groups.get(key(item)).push(item);
  }
  return groups;
}
