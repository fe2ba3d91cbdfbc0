
// The map and the list of nodes, which one search and one filter narrow together.

const LARGE_FLEET = 600;
const FILTERS = {
  all: () => true,
  ...Object.fromEntries(VERDICTS.map((verdict) => [verdict, (node) => node.verdict === verdict])),
  ...Object.fromEntries(["new", "still bad", "recovered"].map((change) => [change, (node) => node.change === change])),
  drained: (node) => node.drained,
  waived: (node) => node.waived,
};
const inNaturalOrder = new Intl.Collator("en", { numeric: true }).compare;
let chosenFilter = "all";

function mapCell(node) {
  const title = `${node.name}: ${node.verdict}${node.causes ? `\n${node.causes[0]}` : ""}`;
  // The list is the keyboard's way to a node; thousands of tab stops would be a trap.
  node.cell = html("a", { class: `cell ${node.verdict}`, href: linkTo(node.name), title, tabindex: -1 });
  return node.cell;
}

function drawMap() {
  const byRack = data.nodes.some((node) => node.rack);
  const groups = grouped(data.nodes, (node) => (byRack ? (node.rack ?? "no rack") : (node.group ?? "no results")));
  const failingIn = (name) => groups.get(name).filter(FILTERS.fail).length;
  const large = data.nodes.length > LARGE_FLEET;
  const names = [...groups.keys()].sort(inNaturalOrder);
  // Only the top of a large map is in view, so that is where the trouble goes.
  if (large) names.sort((one, other) => failingIn(other) - failingIn(one));
  const blocks = names.map((name) => {
    const nodes = groups.get(name).sort((one, other) => inNaturalOrder(one.name, other.name));
    const failing = failingIn(name);
    const count = html("span", { class: "quiet" }, failing ? `\u00a0· ${thousands(failing)} fail` : "");
    const cells = html("div", { class: "cells" }, nodes.map(mapCell));
    const wide = nodes.length > (byRack ? 128 : 16);
    return html("div", { class: wide ? "block wide" : "block" }, html("h3", {}, name, count), cells);
  });
  filled(byId("map"), { class: large ? "large" : "" }, blocks);
  const key = VERDICTS.map((verdict) => html("span", {}, html("i", { class: `cell ${verdict}` }), verdict));
  const order = `${byRack ? "by rack" : "by peer group"}${large && names.length > 1 ? ", most failures first" : ""}`;
  byId("map-key").append(order, html("span", { class: "key" }, key));
}

function searchText({ name, rack, group, drained, causes = [], findings = [] }) {
  const found = findings.flatMap((it) => [it.check, it.device, it.metric, it.message, it.waiver]);
  return [name, rack, group, drained, ...causes, ...found].join("\n").toLowerCase();
}

// The phrase as it was typed where some node has it, so that "GPU 3" is not every GPU with a 3 in its figures.
function search(nodes, phrase) {
  const having = (words) => nodes.filter((it) => words.every((word) => (it.text ??= searchText(it)).includes(word)));
  const exact = phrase ? having([phrase]) : nodes;
  return exact.length ? exact : having(phrase.split(/\s+/));
}

function drawList() {
  const matching = search(data.nodes, byId("search").value.trim().toLowerCase()).filter(FILTERS[chosenFilter]);
  const total = data.nodes.length;
  byId("matches").textContent =
    matching.length === total ? "worst first" : `${thousands(matching.length)} of ${thousands(total)} match`;
  for (const button of byId("filters").children) button.setAttribute("aria-pressed", button.value === chosenFilter);
  const list = byId("nodes");
  list.replaceChildren(matching.length ? "" : quiet("No node matches."));
  const notPassing = matching.filter((node) => node.verdict !== "pass").length;
  appendPaged(list, matching, nodeRow, Math.min(Math.max(notPassing, 10), 30));
  if (matching.length === 1 || notPassing) list.firstElementChild.open = true;
  const shown = new Set(matching);
  for (const node of data.nodes) node.cell.classList.toggle("dimmed", !shown.has(node));
}

function drawFilters() {
  for (const [name, keeps] of Object.entries(FILTERS)) {
    const count = data.nodes.filter(keeps).length;
    const button = html("button", { value: name }, `${name} `, html("b", {}, thousands(count)));
    button.onclick = () => {
      chosenFilter = name;
      drawList();
    };
    if (count) byId("filters").append(button);
  }
}

function offerCopy(button) {
  button.hidden = false;
  button.onclick = () => {
    getSelection().selectAllChildren(byId("node-set"));
    // navigator.clipboard is absent on a plain http server, which is where reports often lie.
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  };
}

drawMap();
drawFilters();
drawList();
drawTraces(byId("traces"));
if (byId("copy")) offerCopy(byId("copy"));
byId("search").oninput = drawList;
byId("undrawn").remove();
byId("map-section").hidden = byId("nodes-section").hidden = false;
addEventListener("hashchange", showLinkedNode);
showLinkedNode();
