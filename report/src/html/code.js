// The selected region's figures and its generated code.
views.push((() => {
  const CONTEXT_LINES = 12;
  const MAX_LINES = 600;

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
      byId("selected").textContent = region.label;
      byId("facts").textContent = [region.figures, region.remark, ...region.facts].filter(Boolean).join(" · ");
      showCode(region);
    },
  };
})());
