// The heading, the sections that the terminal has too, and start-up.
views.push({
  draw() {
    byId("sections").textContent = `${state.tree.sections ?? ""}${data.sections}`.trim();
    byId("sections-panel").hidden = !byId("sections").textContent;
  },
  select() {},
});

document.title = `${data.title} – flowprobe report`;
byId("title").textContent = data.title;
byId("subtitle").textContent = data.subtitle;
if (!data.regions.length) data.findings.push("No measured region ran.");
byId("findings").append(...data.findings.map((text) => element("li", {}, text)));
byId("provider").append(...data.trees.map(({ title }) => element("option", { value: title }, title)));
byId("provider").addEventListener("change", (event) => go({ provider: event.target.value }));
window.addEventListener("popstate", followAddress);
window.addEventListener("pageshow", (event) => event.persisted && followAddress());
followAddress();
