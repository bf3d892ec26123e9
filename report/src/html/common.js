// The data, the selection that all views share, and helpers. Labels only ever become text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

/** Each view has `draw()`, which shows `state.regions`, and `select(region)`. */
const views = [];
const state = { regions: [], selected: null };

function select(region) {
  state.selected = region;
  for (const view of views) view.select(region);
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const element = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const shape = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("graph").namespaceURI, tag), attributes, children);

/** Moves the class `selected` to the node of `region` in `view`, and returns that node. */
function highlight(view, region) {
  for (const node of view.querySelectorAll(".selected")) node.classList.remove("selected");
  const node = view.querySelector(`[data-region="${region.id}"]`);
  node?.classList.add("selected");
  return node;
}

/** The region whose node an event happened on. */
const regionAt = (event) => data.regions[event.target.closest("[data-region]")?.dataset.region];

function selectOnClick(view) {
  view.addEventListener("click", (event) => regionAt(event) && select(regionAt(event)));
}

function scaled(value, units) {
  if (value === undefined) return "";
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit < units.length - 1; unit++) value /= 1000;
  return Number(Number(value).toPrecision(3)) + units[unit];
}
const time = (ns) => scaled(ns, [" ns", " µs", " ms", " s"]);
const bytes = (count) => scaled(count, [" B", " kB", " MB", " GB", " TB", " PB"]);
const amount = (count) => scaled(count, ["", "k", "M", "G", "T", "P"]);
const percent = (fraction) => (fraction === undefined ? "" : `${(100 * fraction).toFixed(1)}%`);
const boundSign = (region) => ({ at_most: "≤", at_least: "≥", rough: "≈" })[region.work] ?? "";
const title = ({ kind, name }) => (["copy", "alloc", "init"].includes(kind) ? name : `${kind} ${name}`);
const summary = (region) => `${title(region)}: ${time(region.total_ns)}, ${percent(region.share)}`;

/** Pale yellow for no time, red for all of it. */
function heat(share, alpha = 1) {
  const warmth = Math.sqrt(Math.min(Math.max(share, 0), 1));
  return `hsl(${52 - 44 * warmth} 95% ${93 - 30 * warmth}% / ${alpha})`;
}
