// The selected region's figures and code, the heading, and start-up.
views.push((() => {
  const CONTEXT_LINES = 12;
  const MAX_LINES = 600;

  function facts(region) {
    const sign = boundSign(region);
    const rank = (name, at) => `${name} ${time(at.ns)} (rank ${at.rank})`;
    return [
      region.verdict,
      region.writes.length > 0 && `writes ${region.writes.join(", ")}`,
      region.source,
      region.bytes > 0 && `${sign}${bytes(region.bytes)} accessed`,
      region.distinct_bytes > 0 && `${bytes(region.distinct_bytes)} distinct`,
      region.flops > 0 && `${sign}${amount(region.flops)} operations`,
      region.work === "at_most" && "the work depends on the data",
      region.estimate && `estimated from ${amount(region.sampled)} of ${amount(region.count)} calls`,
      region.method === "samples" && `from ${amount(region.samples)} samples`,
      region.share_error && `share ±${percent(region.share_error)}`,
      ...(region.callees ?? []).map((callee) => `${callee.name} ${time(callee.self_ns)}`),
      region.too_short && "too short to trust beside the probe's cost",
      region.launch_only && "only the launch was timed",
      region.ranks > 1 &&
        `${region.ranks} ranks: ${["min", "median", "max"].map((name) => rank(name, region[`rank_${name}`])).join(", ")}`,
      ...Object.entries(region.counters ?? {}).map(([name, count]) => `${name} ${amount(count)}`),
      ...Object.entries(region.joules ?? {}).map(([zone, joules]) => `${zone} ${amount(joules)} J`),
    ].filter(Boolean);
  }

  function showCode(region) {
    const [index, first, last] = region.lines ?? [];
    const unit = data.modules[region.module].code[index];
    const view = byId("code");
    byId("unit").textContent = unit ? `${unit.name}, lines ${first} to ${last}` : "";
    view.replaceChildren();
    if (!unit) return;
    unit.lines ??= unit.text.split("\n");
    const start = Math.max(first - CONTEXT_LINES, 1);
    const end = Math.min(last + CONTEXT_LINES, start + MAX_LINES, unit.lines.length);
    const own = unit.lines[first - 1] ?? "";
    const margin = new RegExp(`^ {0,${own.length - own.trimStart().length}}`);
    for (let line = start; line <= end; line++) {
      const attributes = { "data-line": line, class: line >= first && line <= last ? "own" : "" };
      view.append(element("div", attributes, unit.lines[line - 1].replace(margin, "")));
    }
    if (end < last) view.append(element("div", {}, `… and ${last - end} more lines`));
    view.scrollTop = (view.querySelector(".own")?.offsetTop ?? 0) - 20;
  }

  return {
    draw() {},
    select(region) {
      byId("selected").textContent = title(region);
      byId("facts").textContent = facts(region).join(" · ");
      showCode(region);
    },
  };
})());

const providerOf = (region) => `${region.provider} (${region.clock} clock)`;

function showProvider() {
  state.regions = data.regions.filter((region) => providerOf(region) === byId("provider").selectedOptions[0].textContent);
  state.selected = null;
  for (const view of views) view.draw();
  if (state.regions.length) select(state.regions.reduce((best, next) => (next.self_ns > best.self_ns ? next : best)));
}

{
  const { modules, processes } = data;
  const name = modules.length === 1 ? modules[0].graph : `${modules.length} graphs`;
  document.title = `${name} – flowprobe report`;
  byId("title").textContent = name;
  byId("subtitle").textContent = processes.ranks > 1 ? `summed over ${processes.ranks} ranks` : `on ${processes.host}`;
  const hottest = (data.lines ?? []).slice(0, 5).map((line) => `${line.file}:${line.line} ${percent(line.share)}`);
  if (hottest.length) data.findings.unshift(`Hottest lines: ${hottest.join(", ")}`);
  if (!data.regions.length) data.findings.push("No measured region ran.");
  byId("findings").append(...data.findings.map((text) => element("li", {}, text)));
  byId("provider").append(...[...new Set(data.regions.map(providerOf))].map((text) => element("option", {}, text)));
  byId("provider").addEventListener("change", showProvider);
  showProvider();
}
