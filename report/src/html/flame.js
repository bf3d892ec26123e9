// The regions as bars, each under the one around it and as wide as its time.
views.push((() => {
  const ROW = 20;
  const LEAST_WIDTH = 0.0005;
  const view = byId("flame");
  let starts = new Map();
  let focus = null;

  function redraw() {
    const [from, span] = focus ? [starts.get(focus), focus.share || 1] : [0, 1];
    const bars = document.createDocumentFragment();
    let rows = 1;
    for (const region of state.regions) {
      const left = Math.max((starts.get(region) - from) / span, 0);
      const right = Math.min((starts.get(region) + region.share - from) / span, 1);
      if (right - left < LEAST_WIDTH && region !== state.selected) continue;
      const bar = element("div", { "data-region": region.id, title: summary(region) }, region.name);
      bar.style.cssText = `left:${100 * left}%;width:max(${100 * (right - left)}%,2px);top:${ROW * region.depth}px`;
      bar.style.background = heat(region.share, 0.9);
      bars.append(bar);
      rows = Math.max(rows, region.depth + 1);
    }
    view.style.height = `${ROW * rows}px`;
    view.replaceChildren(bars);
  }

  function zoom(region) {
    focus = region;
    redraw();
    if (state.selected) highlight(view, state.selected);
  }

  selectOnClick(view);
  view.addEventListener("dblclick", (event) => zoom(regionAt(event)));
  byId("unzoom").addEventListener("click", () => zoom(null));

  return {
    draw() {
      starts = new Map();
      const free = new Map([[undefined, 0]]);
      for (const region of state.regions) {
        const start = free.get(region.parent);
        starts.set(region, start);
        free.set(region.id, start).set(region.parent, start + region.share);
      }
      zoom(null);
    },
    select(region) {
      if (!highlight(view, region)) zoom(null);
      const bar = highlight(view, region);
      if (bar) view.scrollTop = bar.offsetTop + 2 * ROW - view.clientHeight;
    },
  };
})());
