
// The map and the list of nodes, which one search and one filter narrow together.

const LARGE_FLEET = 600;
const FEW_HITS = 200;
const inNaturalOrder = new Intl.Collator("en", { numeric: true }).compare;
const mapBlocks = [];
let drawnList = null;

function mapCell(node) {
  const title = `${node.name}: ${node.verdict}${node.causes ? `\n${node.causes[0]}` : ""}`;
  // The list is the keyboard's way to a node; thousands of tab stops would be a trap.
  node.cell = html("a", { class: `cell ${node.verdict}`, href: linkTo(node.name), title, tabindex: -1 });
  return node.cell;
}

function drawMap() {
  const byRack = BLOCK === "rack";
  const groups = grouped(data.nodes, blockOf);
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
    const heading = html("button", { class: "plain", title: `Show only ${name}` }, name);
    const only = `${BLOCK}:${name}`;
    heading.onclick = () => changeView({ q: readView().q === only ? "" : only, node: "", in: "" });
    const block = html("div", { class: wide ? "block wide" : "block" }, html("h3", {}, heading, count), cells);
    mapBlocks.push([block, nodes]);
    return block;
  });
  filled(byId("map"), { class: large ? "large" : "" }, blocks);
  const key = VERDICTS.map((verdict) => html("span", {}, html("i", { class: `cell ${verdict}` }), verdict));
  const order = `${byRack ? "by rack" : "by peer group"}${large && names.length > 1 ? ", most failures first" : ""}`;
  byId("map-key").append(order, html("span", { class: "key" }, key));
}

// Blocks without a hit make way, so that the hits are in view on any screen.
function narrowMap(matching) {
  const [map, shown] = [byId("map"), new Set(matching)];
  const isNarrowed = shown.size < data.nodes.length;
  for (const node of data.nodes) node.cell.classList.toggle("dimmed", !shown.has(node));
  for (const [block, nodes] of mapBlocks) block.hidden = shown.size > 0 && !nodes.some((node) => shown.has(node));
  map.classList.toggle("narrowed", isNarrowed);
  map.classList.toggle("few", isNarrowed && shown.size <= FEW_HITS);
  map.scrollTop = 0;
  const first = isNarrowed && map.querySelector(".cell:not(.dimmed)");
  if (first) map.scrollTop = first.getBoundingClientRect().top - map.getBoundingClientRect().top - map.clientHeight / 2;
}

function drawList(phrase, filter, linked) {
  const matching = search(phrase).filter(FILTERS[filter]);
  const total = data.nodes.length;
  byId("matches").textContent =
    matching.length === total ? counted(total, "node") : `${thousands(matching.length)} of ${thousands(total)} match`;
  for (const button of byId("filters").children) button.setAttribute("aria-pressed", button.value === filter);
  const list = byId("nodes");
  list.replaceChildren(matching.length ? "" : quiet("No node matches."));
  const notPassing = matching.filter((node) => node.verdict !== "pass").length;
  appendPaged(list, matching, nodeRow, Math.max(Math.min(Math.max(notPassing, 10), 30), matching.indexOf(linked) + 1));
  if (!linked && (matching.length === 1 || notPassing)) list.firstElementChild.open = true;
  narrowMap(matching);
}

function drawView() {
  const view = readView();
  const [phrase, filter] = [view.q?.trim() ?? "", filterNamed(view.filter) ? view.filter : "all"];
  const linked = view.in === "list" ? nodeNamed(view.node) : undefined;
  if (byId("search").value.trim() !== phrase) byId("search").value = phrase;
  if (drawnList !== (drawnList = `${filter} ${phrase}`) || (linked && !linked.row?.isConnected)) drawList(phrase, filter, linked);
  showInList(linked);
  showInDialog(linked?.row?.isConnected ? undefined : view.node);
}

function drawFilters() {
  for (const [name, keeps] of Object.entries(FILTERS)) {
    const count = data.nodes.filter(keeps).length;
    const button = html("button", { value: name }, `${name} `, html("b", {}, thousands(count)));
    button.onclick = () => changeView({ filter: name === "all" ? "" : name, node: "", in: "" });
    if (count) byId("filters").append(button);
  }
}

// On paper there is no "Show more", and a search must not hide a node that is bad.
function drawForPrint() {
  const row = (node) => html("div", { class: "node" }, html("div", { class: "heading" }, nodeHeading(node)));
  const rows = data.nodes.filter((node) => node.verdict !== "pass").map(row);
  byId("printed").replaceChildren(html("h2", {}, `${counted(rows.length, "node")} not passing`));
  for (const one of rows) byId("printed").append(one);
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
drawTraces(byId("traces"));
document.querySelectorAll("#fleet dd").forEach((about, number) => about.append(peersPlot(data.fleet[number]) ?? ""));
if (byId("copy")) offerCopy(byId("copy"));
byId("search").oninput = () => changeView({ q: byId("search").value.trim(), node: "", in: "" }, "search");
byId("undrawn").remove();
byId("map-section").hidden = byId("nodes-section").hidden = false;
addEventListener("popstate", drawView);
addEventListener("beforeprint", drawForPrint);
drawView();
if (location.hash && !readView().node) byId("map-section").scrollIntoView();
