// The data and helpers. Labels only ever become text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const element = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const shape = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("graph").namespaceURI, tag), attributes, children);

/** The attributes of something that stands for `region`, and that arrows can reach. */
const item = (region) => ({ "data-region": region.id, tabindex: -1 });
const summary = (region) => `${region.label}: ${region.figures}`;

/** Makes `node`, or else the first item, the one of `view` that Tab leads to. */
function setTabStop(view, node) {
  for (const other of view.querySelectorAll('[tabindex="0"]')) other.setAttribute("tabindex", -1);
  (node ?? view.querySelector("[tabindex]"))?.setAttribute("tabindex", 0);
}

/** Moves the class `selected` to the node that `selector` finds in `view`, and returns that node. */
function mark(view, selector) {
  for (const node of view.querySelectorAll(".selected")) node.classList.remove("selected");
  const node = view.querySelector(selector);
  node?.classList.add("selected");
  setTabStop(view, node);
  return node;
}
const highlight = (view, region) => mark(view, `[data-region="${region.id}"]`);

/** Replaces what `view` holds. The focus stays with the node that has the same `attribute`. */
function refill(view, attribute, nodes) {
  const focused = view.contains(document.activeElement) && document.activeElement.getAttribute(attribute);
  view.replaceChildren(...nodes);
  const again = focused && view.querySelector(`[${attribute}="${focused}"]`);
  setTabStop(view, again || view.querySelector(".selected"));
  if (again) again.focus({ preventScroll: true });
}

/** The region whose node an event happened on. */
const regionAt = (event) => data.regions[event.target.closest("[data-region]")?.dataset.region];

/** Arrows, Home and End move among the items of `view`, and Enter and Space click on one. */
function useKeys(view) {
  view.addEventListener("keydown", (event) => {
    const items = [...view.querySelectorAll("[tabindex]")];
    const at = items.indexOf(event.target);
    if (at < 0 || event.altKey || event.ctrlKey || event.metaKey) return;
    const steps = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1, Home: -at, End: items.length - 1 - at };
    if (event.key in steps) {
      const next = items[at + steps[event.key]] ?? event.target;
      setTabStop(view, next);
      next.focus();
    } else if (["Enter", " "].includes(event.key)) {
      event.target.dispatchEvent(new MouseEvent("click", { bubbles: true }));
    } else return;
    event.preventDefault();
  });
}

function selectOnClick(view) {
  useKeys(view);
  view.addEventListener("click", (event) => regionAt(event) && select(regionAt(event)));
}

/** Pale yellow for no time, red for all of it. */
function heat(share, alpha = 1) {
  const warmth = Math.sqrt(Math.min(Math.max(share, 0), 1));
  return `hsl(${52 - 44 * warmth} 95% ${93 - 30 * warmth}% / ${alpha})`;
}
