// The regions as bars, each under the one around it and as wide as its time.
views.push((() => {
  const ROW = 20;
  const LEAST_WIDTH = 0.0005;
  const view = byId("flame");
  let starts = new Map();
  let focus = null;
  let rows = 1;
  let extraBar = null;

  /** Where a region's bar starts and ends, as fractions of the view. */
  function extent(region) {
    const [from, span] = focus ? [starts.get(focus), focus.share || 1] : [0, 1];
    const start = starts.get(region) - from;
    return [Math.max(start / span, 0), Math.min((start + region.share) / span, 1)];
  }

  function drawBar(region) {
    const [left, right] = extent(region);
    const bar = element("div", { ...item(region), title: summary(region) }, region.name);
    bar.style.cssText = `left:${100 * left}%;width:max(${100 * (right - left)}%,2px);top:${ROW * region.depth}px`;
    bar.style.background = heat(region.share, 0.9);
    return bar;
  }

  /** Highlights a region's bar and returns it. One that is too narrow to be drawn gets a bar while it is selected. */
  function markBar(region) {
    if (extraBar?.dataset.region !== String(region.id)) extraBar?.remove();
    if (!highlight(view, region)) view.append((extraBar = drawBar(region)));
    view.style.height = `${ROW * Math.max(rows, region.depth + 1)}px`;
    return highlight(view, region);
  }

  function zoom(region) {
    focus = region;
    const bars = document.createDocumentFragment();
    rows = 1;
    for (const each of state.regions.filter(isDrawn)) {
      bars.append(drawBar(each));
      rows = Math.max(rows, each.depth + 1);
    }
    view.style.height = `${ROW * rows}px`;
    refill(view, "data-region", [bars]);
    if (state.selected) markBar(state.selected);
  }

  function isDrawn(region) {
    const [left, right] = extent(region);
    return right - left >= LEAST_WIDTH;
  }

  selectOnClick(view);
  view.addEventListener("dblclick", (event) => zoom(regionAt(event)));
  view.addEventListener("keydown", (event) => ["+", "-"].includes(event.key) && zoom(event.key === "+" ? regionAt(event) : null));
  byId("unzoom").addEventListener("click", () => zoom(null));

  return {
    draw() {
      starts = new Map();
      const free = new Map([[null, 0]]);
      for (const region of state.regions) {
        const start = free.get(region.parent);
        starts.set(region, start);
        free.set(region.id, start).set(region.parent, start + region.share);
      }
      zoom(null);
    },
    select(region) {
      if (focus && !isDrawn(region)) zoom(null);
      view.scrollTop = markBar(region).offsetTop + 2 * ROW - view.clientHeight;
    },
  };
})());
