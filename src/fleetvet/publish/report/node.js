
// One node: its line in the list, and all that is known of it.

const tag = (text) => text && html("span", { class: "tag" }, text);

function facts(known) {
  const given = Object.entries(known).filter(([, value]) => value);
  return html("p", { class: "facts" }, given.map(([name, value]) => html("span", {}, html("b", {}, name), " ", value)));
}

function verdictStrip(node) {
  const verdicts = [...node.past, node.verdict[0]].map((initial) => VERDICTS.find((it) => it[0] === initial));
  const told = verdicts.map((verdict) => verdict ?? "not in the run");
  const cells = verdicts.map((verdict, run) =>
    html("i", { class: `cell ${verdict ?? "absent"}`, title: `${data.dates[run]}: ${told[run]}` }),
  );
  const caption = html("b", {}, `Verdicts since ${data.dates[0]}`);
  const strip = html("span", { class: "facts" }, caption, html("span", { class: "cells strip" }, cells));
  return pastValues(strip, told.map((verdict, run) => [data.dates[run], verdict]));
}

function incidentLine({ id, opened, message, closed, closedBy, closesWhen }) {
  const title = closed ? "Recovered from" : "Open incident";
  const rest = closed ? `From ${opened} to ${closed}; closed: ${closedBy}.` : `Since ${opened}; these are its first figures. ${closesWhen}`;
  const below = html("span", { class: "quiet below" }, `Incident ${id}. ${rest}`);
  return html("p", { class: "incident" }, html("b", {}, `${title}: `), message, below);
}

function findingCard(finding) {
  return html(
    "article",
    { class: `finding of-${finding.waiver ? "info" : finding.severity}` },
    html("p", {}, badge(finding.severity), tag(finding.waiver && "waived"), " ", finding.message),
    finding.action && html("p", { class: "action" }, finding.action),
    html("div", { class: "plots" }, peersPlot(finding), historyPlot(finding)),
    facts({ Waiver: finding.waiver, Check: finding.check, Threshold: finding.threshold, Evidence: finding.evidence }),
  );
}

function coverageLine({ parts, references, measured_at }) {
  const when = `${measured_at.slice(0, 16).replace("T", " ")} UTC`;
  return facts({ Checked: parts.join(", "), Against: references.join(", ") || "nothing", Measured: when });
}

function nodeDetails(node) {
  return html(
    "div",
    { class: "details" },
    facts({ "Peer group": node.group, Rack: node.rack, "Age of evidence": node.age, "Drained for": node.drained }),
    (node.incidents ?? []).map(incidentLine),
    data.coverages[node.coverage].map(coverageLine),
    node.past && verdictStrip(node),
    (node.findings ?? []).map(findingCard),
    node.moreFindings && quiet(`findings.csv has ${counted(node.moreFindings, "more finding")} for this node.`),
    !node.findings && !node.moreFindings && html("p", {}, "No findings."),
  );
}

function nodeHeading(node) {
  const causes = (node.causes ?? []).map((cause) => html("span", { class: "below" }, cause));
  const more = node.moreCauses && html("span", { class: "quiet below" }, `and ${thousands(node.moreCauses)} more`);
  return [
    html("span", {}, badge(node.verdict)),
    html("b", { class: "name" }, node.name),
    html("span", { class: "causes" }, causes, more),
    html(
      "span",
      { class: "tags quiet" },
      [node.change, node.drained && "drained", node.waived && "waived"].map(tag),
      node.age && html("span", { title: "The age of its newest evidence" }, `${node.age} old`),
    ),
  ];
}

const nodeNamed = (name) => data.nodes.find((node) => node.name === name);
let linkedRow = null;

function nodeRow(node) {
  const heading = html("summary", { class: "heading" }, nodeHeading(node));
  const row = (node.row = html("details", { class: "node" }, heading));
  row.addEventListener("toggle", () => row.append(nodeDetails(node)), { once: true });
  heading.onclick = (event) => {
    if (row.open && row !== linkedRow) return;
    event.preventDefault();
    if (row.open) return closeNode("list");
    linkedRow = null; // a row that is open stays so, for comparison
    changeView({ node: node.name, in: "list" }, "list");
  };
  return row;
}

function showInList(node) {
  if (linkedRow && linkedRow !== node?.row && !readView().node) linkedRow.open = false;
  linkedRow = node?.row ?? null;
  if (!linkedRow || linkedRow.open) return;
  linkedRow.open = true;
  const { top, bottom } = linkedRow.getBoundingClientRect();
  if (top < 0 || bottom > innerHeight) linkedRow.scrollIntoView();
}

function showInDialog(name) {
  const dialog = byId("dialog");
  dialog.onclose = null;
  if (!name) return dialog.close();
  const node = nodeNamed(name);
  const close = html("button", {}, "Close");
  close.onclick = () => closeNode("dialog");
  dialog.onclick = (event) => {
    if (event.target === dialog) closeNode("dialog");
  };
  dialog.onclose = () => !dialog.open && closeNode("dialog");
  const title = html("h2", {}, node && badge(node.verdict), html("span", { class: "name" }, name), tag(node?.change), close);
  const absent = "This run has no node of that name. It may have been retired, renamed or mistyped.";
  const lines = (node ? (node.causes ?? []) : [absent]).map((line) => html("p", {}, line));
  dialog.replaceChildren(html("div", {}, title, lines, node && nodeDetails(node)));
  if (!dialog.open) dialog.showModal();
}
