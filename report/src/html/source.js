// The user's own program, with each line's share of the time and the advice for it.
views.push((() => {
  const view = byId("source");
  let shownFile = null;

  function drawLine(number, text, time, advice) {
    const share = element("span", { title: time?.figures.join(" ") ?? "" }, time?.figures[1] ?? "");
    const line = element("div", { "data-line": number }, share, element("code", {}, text), element("em", {}, time?.change ?? ""));
    if (time) share.style.background = heat(time.share);
    const region = time?.region ?? advice[0]?.region;
    if (region !== undefined) fill(line, item(data.regions[region]), []);
    return [line, ...advice.map(({ gain, message }) => element("p", {}, `${gain} ${message}`))];
  }

  function load(index) {
    shownFile = index;
    const { name, lines } = data.files[index];
    const times = new Map(data.lines.filter(({ place }) => place?.[0] === index).map((own) => [own.place[1], own]));
    const adviceAt = (number) => data.advice.filter(({ region }) => `${data.regions[region].place}` === `${index},${number}`);
    const numbers = lines?.map((_, at) => at + 1) ?? [...times.keys()].sort((a, b) => a - b);
    byId("file").textContent = lines ? name : `${name} was not found; give it with --source`;
    view.replaceChildren();
    for (const number of numbers) view.append(...drawLine(number, lines?.[number - 1] ?? "", times.get(number), adviceAt(number)));
  }

  selectOnClick(view);
  if (!data.files.length) byId("file").textContent = "the graph names none";
  return {
    draw() {},
    select(region) {
      const [index, number] = region.place ?? [shownFile ?? 0, 0];
      if (index !== shownFile && data.files.length) load(index);
      const line = mark(view, `[data-line="${number}"]`);
      if (line && !line.hasAttribute("data-region")) line.removeAttribute("tabindex"), setTabStop(view, null);
      const isHidden = line && Math.abs(line.offsetTop - view.scrollTop - view.clientHeight / 2) > view.clientHeight / 2 - 20;
      if (isHidden) view.scrollTop = line.offsetTop - view.clientHeight / 3;
    },
  };
})());
