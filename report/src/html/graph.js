// The graph as nested boxes, coloured by time. It opens where the time is.
views.push((() => {
  const HEAD = 22;
  const PAD = 10;
  const FIRST_BOXES = 60;
  const svg = byId("graph");
  const ruler = document.createElement("canvas").getContext("2d");
  ruler.font = "11px system-ui, sans-serif";
  let module = null;
  let boxes = [];
  let roots = [];
  let size = { width: 1, height: 1 };
  let camera = { x: 0, y: 0, zoom: 1 };
  let clicking = false;

  function load(index) {
    module = index;
    const { outline } = data.modules[index];
    const regions = new Map(state.regions.filter((r) => r.module === index).map((region) => [region.site, region]));
    boxes = outline.map((item, id) => ({ ...item, id, region: regions.get(item.site), children: [], inner: 0 }));
    roots = [];
    for (const box of boxes) {
      box.parent = boxes[box.parent];
      box.next = (box.next ?? []).map((id) => boxes[id]);
      (box.parent?.children ?? roots).push(box);
    }
    for (const box of boxes.toReversed()) {
      box.share = box.region?.share ?? box.inner;
      if (box.parent) box.parent.inner += box.share;
    }
    let room = FIRST_BOXES;
    for (const box of boxes.toSorted((a, b) => b.share - a.share)) {
      const wanted = box.kind !== "map" && box.share > 0.01 && box.children.length <= room;
      box.open = !box.parent || (box.parent.open && wanted);
      if (box.open) room -= box.children.length;
    }
  }

  function measure(box) {
    const label = box.label.length > 36 ? `${box.label.slice(0, 35)}…` : box.label;
    box.text = box.region ? `${label}  ${box.region.figures.split(", ").at(-1)}` : label;
    box.width = ruler.measureText(box.text).width + 2 * PAD + (box.children.length ? 12 : 0);
    box.height = HEAD;
    if (!box.open || !box.children.length) return;
    box.children.forEach(measure);
    const inside = layOut(box.children);
    box.width = Math.max(box.width, inside.width + 2 * PAD);
    box.height += inside.height + PAD;
    inside.moveBy((box.width - inside.width) / 2, HEAD);
  }

  function drawBox(box) {
    const isOpen = box.open && box.children.length > 0;
    const rx = box.kind === "access" ? HEAD / 2 : 3;
    const tip = shape("title", {}, box.region ? summary(box.region) : `${box.kind} ${box.label}`);
    const rect = shape("rect", { width: box.width, height: box.height, rx }, tip);
    if (box.region || (box.share > 0 && !isOpen)) rect.style.fill = heat(box.share, isOpen ? 0.1 : 1);
    const group = shape("g", { transform: `translate(${box.x},${box.y})`, "data-box": box.id, tabindex: -1 }, rect);
    if (["access", "region"].includes(box.kind)) group.classList.add(box.kind);
    if (box.region) {
      group.classList.add("measured");
      group.dataset.region = box.region.id;
    }
    group.append(shape("text", { x: PAD + (box.children.length ? 12 : 0), y: 15 }, box.text));
    if (box.children.length) group.append(shape("text", { x: 6, y: 16, class: "toggle" }, isOpen ? "−" : "+"));
    if (!isOpen) return group;
    for (const child of box.children) {
      for (const next of child.next) group.append(shape("path", { class: "edge", d: edgePath(child, next) }));
    }
    for (const child of box.children) group.append(drawBox(child));
    return group;
  }

  function redraw() {
    roots.forEach(measure);
    size = roots.length ? layOut(roots) : size;
    const arrow = { id: "arrow", viewBox: "0 0 6 6", refX: 6, refY: 3, markerWidth: 6, markerHeight: 6, orient: "auto" };
    const marker = shape("marker", arrow, shape("path", { d: "M0,0 6,3 0,6", fill: "#6b7686" }));
    refill(svg, "data-box", [marker, shape("g", {}, ...roots.map(drawBox))]);
    look(camera);
  }

  function look(to) {
    camera = to;
    svg.lastChild?.setAttribute("transform", `translate(${to.x},${to.y}) scale(${to.zoom})`);
  }

  function fit(leastZoom) {
    const { width, height } = svg.getBoundingClientRect();
    const zoom = Math.max(Math.min((width - 16) / size.width, (height - 16) / size.height, 1.2), leastZoom);
    look({ x: (width - zoom * size.width) / 2, y: 8, zoom });
  }

  /** Where the middle of a box's heading is on the screen. */
  function spot(box) {
    let [x, y] = [Math.min(box.width / 2, 100), HEAD / 2];
    for (let outer = box; outer; outer = outer.parent) [x, y] = [x + outer.x, y + outer.y];
    return { x: camera.x + camera.zoom * x, y: camera.y + camera.zoom * y };
  }

  function moveTo(box, target) {
    const now = spot(box);
    look({ ...camera, x: camera.x + target.x - now.x, y: camera.y + target.y - now.y });
  }

  function reveal(box) {
    const closed = [];
    for (let outer = box.parent; outer; outer = outer.parent) if (!outer.open) closed.push(outer);
    for (const outer of closed) outer.open = true;
    if (closed.length) redraw();
    const { width, height } = svg.getBoundingClientRect();
    const { x, y } = spot(box);
    const inView = (at, length) => (at > 8 && at < length - 20 ? at : length / 2);
    moveTo(box, { x: inView(x, width), y: inView(y, height) });
  }

  function toggle(box) {
    const before = spot(box);
    box.open = !box.open;
    redraw();
    moveTo(box, before);
    if (state.selected) highlight(svg, state.selected);
  }

  useKeys(svg);
  svg.addEventListener("keydown", (event) => {
    const box = boxes[event.target.dataset.box];
    if (box && (event.key === "-" ? box.open : ["+", "Enter"].includes(event.key) && !box.open)) toggle(box);
  });
  // Chromium makes a drawing a stop for Tab once it listens for the focus.
  byId("graph-panel").addEventListener("focusin", ({ target }) => {
    if (target.dataset.box && target.matches(":focus-visible")) reveal(boxes[target.dataset.box]);
  });
  svg.addEventListener("pointerdown", () => (clicking = true));
  svg.addEventListener("pointermove", (event) => {
    if (!event.buttons) return;
    clicking &&= Math.hypot(event.movementX, event.movementY) < 2;
    look({ ...camera, x: camera.x + event.movementX, y: camera.y + event.movementY });
  });
  svg.addEventListener("click", (event) => {
    if (event.isTrusted && !clicking) return;
    if (event.target.classList.contains("toggle")) toggle(boxes[event.target.parentNode.dataset.box]);
    else if (regionAt(event)) select(regionAt(event));
  });
  svg.addEventListener("wheel", (event) => {
    event.preventDefault();
    const { left, top } = svg.getBoundingClientRect();
    const [x, y, factor] = [event.clientX - left, event.clientY - top, Math.exp(-event.deltaY / 500)];
    look({ x: x + (camera.x - x) * factor, y: y + (camera.y - y) * factor, zoom: camera.zoom * factor });
  });
  byId("fit").addEventListener("click", () => fit(0));

  return {
    draw() {
      module = null;
    },
    select(region) {
      if (region.module !== module) {
        load(region.module);
        redraw();
        fit(0.8);
      }
      // Copies and allocations are not boxes, so the box around them stands in.
      for (let shown = region; shown; shown = data.regions[shown.parent]) {
        const box = boxes.find((candidate) => candidate.region === shown);
        if (!box) continue;
        reveal(box);
        highlight(svg, shown);
        return;
      }
      highlight(svg, region);
    },
  };
})());
