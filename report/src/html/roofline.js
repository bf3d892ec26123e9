// Operations per second against operations per distinct byte, under the machine's limits.
views.push((() => {
  const MARGIN = { left: 44, right: 14, top: 14, bottom: 34 };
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

  const tickLabel = (tick) => (tick < 0.001 ? tick.toExponential(0) : amount(tick));
  const note = (x, y, anchor, text) => shape("text", { class: "axis", x, y, "text-anchor": anchor }, text);

  function drawAxes(x, y) {
    const [left, right, bottom, top] = [x(x.ticks[0]), x(x.ticks.at(-1)), y(y.ticks[0]), y(y.ticks.at(-1))];
    for (const tick of x.ticks) {
      svg.append(shape("path", { class: "grid", d: `M${x(tick)},${top}V${bottom}` }));
      svg.append(note(x(tick), bottom + 13, "middle", tickLabel(tick)));
    }
    for (const tick of y.ticks) {
      svg.append(shape("path", { class: "grid", d: `M${left},${y(tick)}H${right}` }));
      svg.append(note(left - 5, y(tick) + 3, "end", tickLabel(tick)));
    }
    svg.append(note((left + right) / 2, bottom + 27, "middle", "operations per distinct byte"));
    svg.append(note(left + 4, top + 10, "start", "GFLOP/s"));
  }

  function drawRoof(x, y, peak, bandwidth, classes) {
    const start = Math.max(x.ticks[0], y.ticks[0] / bandwidth);
    const corners = `${x(start)},${y(start * bandwidth)} ${x(peak / bandwidth)},${y(peak)}`;
    svg.append(shape("path", { class: classes, d: `M${corners}H${x(x.ticks.at(-1))}` }));
  }

  function draw() {
    const counted = state.regions.filter((region) => region.intensity > 0 && region.gflop_per_s > 0);
    const maps = counted.filter((region) => ["map", "node"].includes(region.kind));
    // A graph from Fortran may have loops only.
    const points = (maps.length ? maps : counted.filter((r) => r.kind === "region")).sort((a, b) => b.share - a.share);
    const machine = state.regions[0]?.clock === "host" ? data.machine : null;
    const levels = machine?.bandwidth.map((level) => level.gb_per_s) ?? [];
    const [peak, memory, cache] = [machine?.peak_gflop_per_s, levels.at(-1), Math.max(...levels)];
    byId("roofline-note").textContent = machine
      ? `${amount(peak)} GFLOP/s, memory ${amount(memory)} GB/s, cache ${amount(cache)} GB/s`
      : "`flowprobe roofline` measures the CPU's roofs";
    svg.replaceChildren();
    const { width, height } = svg.getBoundingClientRect();
    if (!points.length) return svg.append(note(width / 2, height / 2, "middle", "No map with counted operations"));

    const ridges = machine ? [peak / memory, peak / cache] : [];
    const x = axis([...points.map((r) => r.intensity), ...ridges], MARGIN.left, width - MARGIN.right);
    const y = axis([...points.map((r) => r.gflop_per_s), ...(machine ? [peak] : [])], height - MARGIN.bottom, MARGIN.top);
    drawAxes(x, y);
    if (machine) {
      drawRoof(x, y, peak, cache, "roof cache");
      drawRoof(x, y, peak, memory, "roof");
    }
    for (const region of points) {
      const place = { cx: x(region.intensity), cy: y(region.gflop_per_s), r: 3 + 9 * Math.sqrt(region.share) };
      const tip = shape("title", {}, `${summary(region)}\n${region.verdict ?? ""}`);
      svg.append(shape("circle", { ...place, fill: heat(region.share, 0.9), "data-region": region.id }, tip));
    }
  }

  function selectPoint(region) {
    const point = highlight(svg, region);
    if (point) svg.append(point);
  }

  selectOnClick(svg);
  window.addEventListener("resize", () => {
    draw();
    if (state.selected) selectPoint(state.selected);
  });
  return { draw, select: selectPoint };
})());
