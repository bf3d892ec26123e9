// The sortable table. Only the rows in sight exist, so its length does not matter.
views.push((() => {
  const ROW = 22;
  const view = byId("table");
  const [head, body] = [view.querySelector("thead"), view.querySelector("tbody")];
  const sum = (ns, region) => (region.estimate ? "~" : "") + time(ns);
  const rate = (value, region) => (value ? boundSign(region) + amount(value) : "");
  const columns = [
    ["region", "id", (_, region) => title(region) + (region.too_short ? " !" : "")],
    ["calls", "count", (count, region) => (region.method === "samples" ? "samples" : amount(count))],
    ["total", "total_ns", sum],
    ["self", "self_ns", sum],
    ["share", "share", percent],
    ["median", "median_ns", time],
    ["p99", "p99_ns", time],
    ["imbal.", data.processes.ranks > 1 ? "rank_imbalance" : "thread_imbalance", percent],
    ["GB/s", "gb_per_s", rate],
    ["GFLOP/s", "gflop_per_s", rate],
    ["writes", "writes", (names) => names.join(", ")],
  ];
  let order = { key: "id", sign: 1 };
  let rows = [];
  let painted = null;

  function drawRow(region) {
    const cells = columns.map(([, key, format]) => element("td", {}, format(region[key], region)));
    if (order.key === "id") cells[0].style.paddingLeft = `${6 + 9 * Math.min(region.depth, 12)}px`;
    const row = element("tr", { "data-region": region.id, title: region.path }, ...cells);
    row.classList.toggle("short", region.too_short);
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
    body.replaceChildren(spacer(first), ...shown.map(drawRow), spacer(rows.length - first - shown.length));
  }

  function draw() {
    const wanted = byId("search").value.toLowerCase();
    const words = (region) => [title(region), region.source ?? "", ...region.writes];
    const value = (region) => (order.key === "writes" ? region.writes.join() : (region[order.key] ?? -1));
    rows = state.regions.filter((region) => words(region).some((word) => word.toLowerCase().includes(wanted)));
    rows.sort((a, b) => order.sign * ((value(a) > value(b)) - (value(a) < value(b))));
    head.replaceChildren(element("tr", {}, ...columns.map(drawHeading)));
    view.scrollTop = 0;
    painted = null;
    paint();
  }

  function drawHeading([name, key]) {
    const cell = element("th", { "data-key": key }, name);
    if (key === order.key) cell.setAttribute("aria-sort", order.sign > 0 ? "ascending" : "descending");
    cell.addEventListener("click", () => {
      const rising = key === "id" || key === "writes";
      order = { key, sign: key === order.key && key !== "id" ? -order.sign : rising ? 1 : -1 };
      draw();
    });
    return cell;
  }

  selectOnClick(body);
  view.addEventListener("scroll", paint);
  window.addEventListener("resize", paint);
  byId("search").addEventListener("input", draw);

  return {
    draw,
    select(region) {
      if (!rows.includes(region)) {
        byId("search").value = "";
        draw();
      }
      const top = ROW * rows.indexOf(region);
      const hidden = top < view.scrollTop || top + 2 * ROW > view.scrollTop + view.clientHeight;
      if (hidden) view.scrollTop = top - view.clientHeight / 2;
      paint();
      highlight(body, region);
    },
  };
})());
