// Runs at the end of a report page, clicks through it, and leaves what it saw in the element `seen`.
{
  const click = (node) => node.dispatchEvent(new MouseEvent("click", { bubbles: true }));
  const all = (selector) => [...document.querySelectorAll(selector)];
  const panels = ["graph", "flame", "table", "roofline"];
  const selection = () => panels.map((panel) => document.querySelector(`#${panel} .selected`)?.dataset.region);
  const seen = { selections: [] };

  panels.forEach((panel, turn) => {
    click(document.querySelector(`#${panel} [data-region="${2 + (turn % 2)}"]`));
    seen.selections.push(selection());
  });
  click(document.querySelector('#table [data-region="2"]'));
  seen.heading = document.getElementById("selected").textContent;
  seen.code = all("#code .own").map((line) => line.textContent);
  click(document.querySelector('th[data-key="self_ns"]'));
  seen.sorted = all("#table [data-region]").map((row) => row.dataset.region);
  click(document.querySelector("#graph .toggle"));
  seen.boxesWhenClosed = all("#graph rect").length;
  click(document.querySelector('#flame [data-region="3"]'));
  seen.reopened = selection()[0];
  // The copy is too short for a bar, and has one only while it is selected.
  seen.bars = [4, 3].map((region) => {
    click(document.querySelector(`#table [data-region="${region}"]`));
    return [selection()[1], all("#flame div").length];
  });
  seen.markup = all("b").length;

  const result = Object.assign(document.createElement("output"), { id: "seen" });
  result.textContent = [...new TextEncoder().encode(JSON.stringify(seen))].join();
  document.body.append(result);
}
