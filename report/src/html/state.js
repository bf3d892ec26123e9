// What is shown. The address holds all of it, so that reloading, Back and a copied link give the same view.

/** Each view has `draw()`, which shows `state.regions`, `select(region)`, and perhaps `arrange()` for a new order or filter. */
const views = [];
const state = { tree: null, regions: [], selected: null, filter: "", sort: "id", sign: 1 };
/** The parameters of the address: `provider`, `site`, `filter` and `sort`. */
let wanted = {};

const siteOf = (region) => `${region.module}.${region.site}`;

/** Whether a pattern matches, as for `--filter`: `*` is any text and `?` a letter, and without those any part may match. */
function matcher(pattern) {
  const letters = [...(/[*?]/.test(pattern) ? pattern : `*${pattern}*`)];
  return (name) => {
    const text = [...name];
    let [at, from, star, resume] = [0, 0, -1, 0];
    while (from < text.length) {
      if (letters[at] === "*") [star, resume, at] = [at, from, at + 1];
      else if (letters[at] === "?" || letters[at] === text[from]) [at, from] = [at + 1, from + 1];
      else if (star < 0) return false;
      else [at, from] = [star + 1, ++resume];
    }
    return letters.slice(at).every((letter) => letter === "*");
  };
}

function show() {
  const before = { ...state };
  state.tree = data.trees.find((tree) => tree.title === wanted.provider) ?? data.trees[0] ?? { first: 0, count: 0, columns: [] };
  state.regions = data.regions.slice(state.tree.first, state.tree.first + state.tree.count);
  const hottest = state.regions.reduce((best, next) => (next.self_ns > best.self_ns ? next : best), state.regions[0]);
  state.selected = state.regions.find((region) => siteOf(region) === wanted.site) ?? hottest;
  state.filter = wanted.filter ?? "";
  const key = wanted.sort?.replace(/^-/, "");
  const isKnown = state.tree.columns.some(([, own]) => own === key);
  [state.sort, state.sign] = isKnown ? [key, wanted.sort.startsWith("-") ? -1 : 1] : ["id", 1];

  const changed = (...keys) => keys.some((name) => state[name] !== before[name]);
  for (const view of views) {
    if (changed("tree")) view.draw();
    if (changed("tree", "filter", "sort", "sign")) view.arrange?.();
    if (state.selected && (changed("selected", "tree") || !changed("filter", "sort", "sign"))) view.select(state.selected);
  }
  // A browser puts back what these held before, whatever the address says.
  byId("provider").value = state.tree.title;
  if (byId("search").value !== state.filter) byId("search").value = state.filter;
}

/** Takes a step that Back undoes, or with `amends` changes the last one. */
function go(changes, amends = false) {
  const entries = Object.entries({ ...wanted, ...changes }).filter(([, value]) => value);
  const address = `#${new URLSearchParams(entries)}`;
  wanted = Object.fromEntries(entries);
  try {
    if (address !== (location.hash || "#")) history[amends ? "replaceState" : "pushState"](null, "", address);
  } catch {
    // A notebook's frame has no address of its own.
  }
  show();
}

/** Also changes to its provider, if the one that is shown lacks its site. */
function select(region) {
  const isShown = state.regions.some((own) => siteOf(own) === siteOf(region));
  const provider = isShown ? wanted.provider : data.trees.findLast((tree) => tree.first <= region.id).title;
  go({ site: siteOf(region), provider });
}

function followAddress() {
  wanted = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  show();
}
