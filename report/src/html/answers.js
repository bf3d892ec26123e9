// The advice, and the hottest functions and lines. Each leads to its region.
views.push((() => {
  const view = byId("answers");

  function drawAdvice({ gain, message, region }) {
    return element("p", item(data.regions[region]), element("strong", {}, gain), " ", message);
  }

  function drawShare({ label, figures, share, change, region }) {
    const cells = [change ?? "", ...figures].map((text) => element("span", {}, text));
    const row = element("div", { ...item(data.regions[region]), title: label }, element("code", {}, label), ...cells);
    row.style.background = `linear-gradient(90deg, ${heat(share)} ${100 * share}%, transparent 0)`;
    return row;
  }

  const part = (title, nodes) => (nodes.length ? [element("h3", {}, title), ...nodes] : []);
  const advice = data.advice.map(drawAdvice);
  refill(view, "data-region", [
    ...part("Advice", advice.length ? advice : [element("p", {}, "Nothing was found that would gain 5% of the run.")]),
    ...part("Hottest functions", data.functions.map(drawShare)),
    ...part("Hottest lines", data.lines.slice(0, data.listed).map(drawShare)),
  ]);
  selectOnClick(view);
  return { draw() {}, select() {} };
})());
