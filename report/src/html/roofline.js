// Operations per second against operations per distinct byte. Each point lies under the roof for its own working set.
views.push((() => {
  const MARGIN = { left: 44, right: 14, top: 14, bottom: 34 };
  const MAX_LABELS = 12;
  const LABEL_HEIGHT = 12;
  const svg = byId("roofline");

  /** A logarithmic axis that covers `values` in whole decades. */
  function axis(values, from, to) {
    const logs = values.map(Math.log10);
    const low = Math.floor(logs.reduce((a, b) => Math.min(a, b)) - 0.1);
    const high = Math.ceil(logs.reduce((a, b) => Math.max(a, b)) + 0.1);
    const place = (value) => from + ((to - from) * (Math.log10(value) - low)) / (high - low);
    place.ticks = Array.from({ length: high - low + 1 }, (_, step) => 10 ** (low + step));
    return place;
  }

  const brief = (value) => `${Number(value.toPrecision(3))}`;
  const note = (x, y, anchor, text) => shape("text", { class: "axis", x, y, "text-anchor": anchor }, text);

  function drawAxes(x, y) {
    const [left, right, bottom, top] = [x(x.ticks[0]), x(x.ticks.at(-1)), y(y.ticks[0]), y(y.ticks.at(-1))];
    for (const tick of x.ticks) {
      svg.append(shape("path", { class: "grid", d: `M${x(tick)},${top}V${bottom}` }));
      svg.append(note(x(tick), bottom + 13, "middle", brief(tick)));
    }
    for (const tick of y.ticks) {
      svg.append(shape("path", { class: "grid", d: `M${left},${y(tick)}H${right}` }));
      svg.append(note(left - 5, y(tick) + 3, "end", brief(tick)));
    }
    svg.append(note((left + right) / 2, bottom + 27, "middle", "operations per distinct byte"));
    svg.append(note(left + 4, top + 10, "start", "GFLOP/s"));
  }

  function drawRoof(x, y, peak, bandwidth) {
    const start = Math.max(x.ticks[0], y.ticks[0] / bandwidth);
    const d = `M${x(start)},${y(start * bandwidth)} ${x(peak / bandwidth)},${y(peak)}H${x(x.ticks.at(-1))}`;
    svg.append(shape("path", { class: "roof", d, "data-roof": bandwidth }, shape("title", {}, `${brief(bandwidth)} GB/s`)));
  }

  /** Moves each point that another would hide a little to the side. */
  function spread(places) {
    const taken = new Map();
    for (const place of places) {
      const cell = `${Math.round(place.cx / 10)},${Math.round(place.cy / 10)}`;
      const earlier = taken.get(cell) ?? 0;
      taken.set(cell, earlier + 1);
      place.cx += 7 * Math.min(earlier, 8);
    }
  }

  /** Stacks the labels of the largest points so that none covers another, each with a line to its point. */
  function drawLabels(places, width, height) {
    const labelled = places.slice(0, Math.min(MAX_LABELS, (height - 60) / LABEL_HEIGHT)).sort((a, b) => a.cy - b.cy);
    let free = MARGIN.top + 24;
    labelled.forEach(({ region, cx, cy }, at) => {
      const y = Math.min(Math.max(cy + 4, free), height - MARGIN.bottom - 4 - LABEL_HEIGHT * (labelled.length - at - 1));
      const side = cx > 0.6 * width ? -1 : 1;
      const x = cx + 40 * side;
      const name = region.name.length > 22 ? `${region.name.slice(0, 21)}…` : region.name;
      svg.append(shape("path", { class: "leader", d: `M${cx},${cy} ${x - 2 * side},${y - 4}` }));
      svg.append(shape("text", { class: "label", x, y, "text-anchor": side > 0 ? "start" : "end" }, name));
      free = y + LABEL_HEIGHT;
    });
  }

  function describe(roofs, bandwidths) {
    const missing = new Map();
    for (const { point, name } of state.regions) if (typeof point === "string") missing.set(point, [...(missing.get(point) ?? []), name]);
    const some = (names) => names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${names.length - 3} more` : "");
    byId("not-drawn").textContent = [...missing].map(([why, names]) => `Not drawn (${why}): ${some(names)}.`).join(" ");
    byId("roofline-note").textContent = roofs
      ? `${brief(roofs.peak)} GFLOP/s; ${bandwidths.map(brief).join(", ")} GB/s`
      : "`flowprobe roofline` measures the roofs";
  }

  function draw() {
    const points = state.regions.filter(({ point }) => point?.x).sort((a, b) => b.share - a.share);
    const { roofs } = state.tree;
    const bandwidths = roofs ? [...new Set([roofs.memory, ...points.map(({ point }) => point.roof)])].filter(Boolean) : [];
    describe(roofs, bandwidths.sort((a, b) => a - b));
    svg.replaceChildren();
    const { width, height } = svg.getBoundingClientRect();
    if (!points.length) return svg.append(note(width / 2, height / 2, "middle", "No map with counted operations"));

    const ridges = bandwidths.map((bandwidth) => roofs.peak / bandwidth);
    const x = axis([...points.map(({ point }) => point.x), ...ridges], MARGIN.left, width - MARGIN.right);
    const y = axis([...points.map(({ point }) => point.y), ...(roofs ? [roofs.peak] : [])], height - MARGIN.bottom, MARGIN.top);
    drawAxes(x, y);
    for (const bandwidth of bandwidths) drawRoof(x, y, roofs.peak, bandwidth);
    const places = points.map((region) => ({ region, cx: x(region.point.x), cy: y(region.point.y) }));
    spread(places);
    drawLabels(places, width, height);
    for (const { region, cx, cy } of places) {
      const tip = shape("title", {}, `${summary(region)}\n${region.remark}`);
      svg.append(shape("circle", { cx, cy, r: 3 + 5 * Math.sqrt(region.share), fill: heat(region.share, 0.8), ...item(region) }, tip));
    }
  }

  function selectPoint(region) {
    highlight(svg, region);
    for (const roof of svg.querySelectorAll(".roof")) roof.classList.toggle("own", Number(roof.dataset.roof) === region.point?.roof);
  }

  selectOnClick(svg);
  window.addEventListener("resize", () => {
    draw();
    if (state.selected) selectPoint(state.selected);
  });
  return { draw, select: selectPoint };
})());
