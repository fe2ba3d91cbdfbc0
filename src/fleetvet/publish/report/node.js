
// One node: its line in the list, and all that is known of it.

const tag = (text) => text && html("span", { class: "tag" }, text);

function facts(known) {
  const given = Object.entries(known).filter(([, value]) => value);
  return html("p", { class: "facts" }, given.map(([name, value]) => html("span", {}, html("b", {}, name), " ", value)));
}

function verdictStrip(node) {
  const cells = [...node.past, node.verdict[0]].map((initial, run) => {
    const verdict = VERDICTS.find((it) => it[0] === initial);
    return html("i", { class: `cell ${verdict ?? "absent"}`, title: `${data.dates[run]}: ${verdict ?? "not in the run"}` });
  });
  const caption = html("b", {}, `Verdicts since ${data.dates[0]}`);
  return html("p", { class: "facts" }, caption, html("span", { class: "cells strip" }, cells));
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

function nodeRow(node) {
  const row = html("details", { class: "node" }, html("summary", {}, nodeHeading(node)));
  row.addEventListener("toggle", () => row.append(nodeDetails(node)), { once: true });
  return row;
}

// The address names the node, so that a link to it can be passed on.
function showLinkedNode() {
  const dialog = byId("dialog");
  const name = new URLSearchParams(location.hash.slice(1)).get("node");
  const node = data.nodes.find((it) => it.name === name);
  if (!node) return dialog.close();
  const close = html("button", {}, "Close");
  close.onclick = () => dialog.close();
  dialog.onclick = (event) => event.target === dialog && dialog.close();
  dialog.onclose = () => dialog.open || history.replaceState(null, "", location.href.split("#")[0]);
  const title = html("h2", {}, badge(node.verdict), html("span", { class: "name" }, node.name), tag(node.change), close);
  const causes = (node.causes ?? []).map((cause) => html("p", {}, cause));
  dialog.replaceChildren(html("div", {}, title, causes, nodeDetails(node)));
  if (!dialog.open) dialog.showModal();
}
