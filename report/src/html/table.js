// The sortable table. Only the rows in sight exist, so its length does not matter.
views.push((() => {
  const ROW = 22;
  const view = byId("table");
  const [head, body] = [view.querySelector("thead"), view.querySelector("tbody")];
  /** Those that have something in them, each with its place among a region's cells. */
  let columns = [];
  let rows = [];
  let painted = null;
  let isTyping = false;

  function drawRow(region) {
    const label = element("td", {}, region.label, " ", element("small", {}, region.remark));
    if (state.sort === "id") label.style.paddingLeft = `${6 + 9 * Math.min(region.depth, 12)}px`;
    const cells = columns.map(({ at }) => element("td", {}, region.cells[at][0]));
    const row = element("tr", { ...item(region), title: `${region.path}\n${region.remark}` }, label, ...cells);
    row.classList.toggle("short", region.is_faint);
    row.classList.toggle("selected", region === state.selected);
    return row;
  }

  function paint() {
    const first = Math.min(Math.max(Math.floor(view.scrollTop / ROW) - 5, 0), rows.length);
    const shown = rows.slice(first, first + Math.ceil(view.clientHeight / ROW) + 10);
    // Selecting scrolls, and the scroll event then finds the rows in place.
    if (painted === `${first}+${shown.length}`) return;
    painted = `${first}+${shown.length}`;
    const spacer = (count) => element("tr", { style: `height:${ROW * count}px` });
    refill(body, "data-region", [spacer(first), ...shown.map(drawRow), spacer(rows.length - first - shown.length)]);
  }

  function drawHeading({ heading, key, width }) {
    const cell = element("th", { "data-key": key, tabindex: -1 }, heading);
    if (width) cell.style.width = `calc(${width}ch + 14px)`;
    if (key === state.sort) cell.setAttribute("aria-sort", state.sign > 0 ? "ascending" : "descending");
    const sort = key === state.sort && state.sign < 0 ? key : `-${key}`;
    cell.addEventListener("click", () => go({ sort: key === "id" ? "" : sort }));
    return cell;
  }

  function draw() {
    const widest = (at) => state.regions.reduce((most, region) => Math.max(most, region.cells[at][0].length), 0);
    const all = state.tree.columns.map(([heading, key], at) => ({ heading, key, at, width: widest(at) }));
    columns = all.filter(({ width }) => width).map((own) => ({ ...own, width: Math.max(own.width, own.heading.length + 2) }));
    const figures = columns.reduce((sum, { width }) => sum + width + 2, 0);
    view.querySelector("table").style.minWidth = `${figures + 24}ch`;
    byId("legend").replaceChildren(...(state.tree.legend ?? []).map((text) => element("li", {}, text)));
  }

  function arrange() {
    const matches = matcher(state.filter);
    const at = state.tree.columns.findIndex(([, key]) => key === state.sort);
    const value = (region) => (at < 0 ? region.id : (region.cells[at][1] ?? -Number.MAX_VALUE));
    rows = state.regions.filter((region) => region.names.some(matches)).sort((a, b) => state.sign * (value(a) - value(b)));
    refill(head, "data-key", [element("tr", {}, ...[{ heading: "region", key: "id" }, ...columns].map(drawHeading))]);
    byId("no-rows").textContent = rows.length || !state.filter ? "" : "No region passes the filter.";
    view.scrollTop = 0;
    painted = null;
    paint();
  }

  selectOnClick(body);
  useKeys(head);
  view.addEventListener("scroll", paint);
  body.addEventListener("focusin", () => requestAnimationFrame(paint));
  window.addEventListener("resize", paint);
  byId("search").addEventListener("blur", () => (isTyping = false));
  byId("search").addEventListener("input", (event) => {
    go({ filter: event.target.value }, isTyping);
    isTyping = true;
  });
  return {
    draw,
    arrange,
    select(region) {
      isTyping = false;
      const top = ROW * rows.indexOf(region);
      const hidden = top < view.scrollTop || top + 2 * ROW > view.scrollTop + view.clientHeight;
      if (hidden && top >= 0) view.scrollTop = top - view.clientHeight / 2;
      paint();
      highlight(body, region);
    },
  };
})());
