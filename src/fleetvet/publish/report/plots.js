
const PLOT = { width: 420, height: 124, side: 12, top: 24, floor: 100 };
const BINS = 66;
const STEPS = 10000; // plots.py gives losses in these
const SHARES_OF_SPAN = ["compute", "exposed communication", "exposed memory", "idle"];

// As findings write them: model/parts.py and support/figures.py.
const percent = (share) => `${(100 * share).toFixed(Math.abs(share) < 0.1 ? 1 : 0)}%`;
const figure = (value) => value.toLocaleString("en", Math.abs(value) < 1e4 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 0 });
const scale = (low, high, from, to) => (value) => from + ((value - low) / (high - low)) * (to - from);
const line = (style, x1, y1, x2, y2) => svg("line", { class: style, x1, y1, x2, y2 });
const label = (x, y, anchor, text, style = "") => svg("text", { x, y, "text-anchor": anchor, class: style }, text);
const anchorAt = (x) => (x < 80 ? "start" : x > PLOT.width - 80 ? "end" : "middle");

function plot(kind, caption, description, ...shapes) {
  const about = { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": description };
  return html("figure", { class: kind }, html("figcaption", {}, caption), svg("svg", about, ...shapes));
}

function pointsOf({ steps, unit }) {
  let sum = 0;
  return steps.map((step) => (sum += step) * unit);
}

// The bulk of the points and the marks. A far outlier of another node would squeeze both into one bar.
function rangeOf(points, marks) {
  const at = (share) => points[Math.round(share * (points.length - 1))];
  const ends = [at(0.25), at(0.75), ...marks];
  const [low, high] = [Math.min(...ends), Math.max(...ends)];
  const near = [low, high, ...points.filter((it) => it >= 2 * low - high && it <= 2 * high - low)];
  const [least, most] = [Math.min(...near), Math.max(...near)];
  const margin = (most - least) / 25 || Math.abs(most) / 25 || 1;
  return [least - margin, most + margin];
}

function peersPlot(finding) {
  const peers = data.distributions[finding.peers];
  if (!peers) return null;
  const { width, side, top, floor } = PLOT;
  const points = pointsOf(peers);
  const told = peers.kind === "loss" ? percent : figure;
  const middle = (points[(points.length - 1) >> 1] + points[points.length >> 1]) / 2;
  const reference = finding.reference ?? middle;
  const [low, high] = rangeOf(points, [finding.value, reference]);
  const x = scale(low, high, side, width - side);
  const inside = points.filter((it) => it >= low && it < high);
  const bins = grouped(inside, (it) => Math.floor(scale(low, high, 0, BINS)(it)));
  const tallest = Math.max(...[...bins.values()].map((own) => own.length));
  const step = (width - 2 * side) / BINS;
  const bars = [...bins].map(([bin, own]) => {
    const height = Math.max(4, ((floor - top - 6) * own.length) / tallest);
    return svg("rect", { class: "bar", x: side + bin * step, y: floor - height, width: step - 1, height });
  });
  const [own, usual] = [x(finding.value), x(reference)];
  const ownText = `${finding.whose ?? "this node"} ${finding.valueText ?? told(finding.value)}`;
  const usualText = finding.referenceText ?? `median ${told(reference)}`;
  const among = `${peers.sampled ? "a sample of " : ""}${counted(peers.nodes, "node")} of ${finding.whose ? "their" : "its"} kind`;
  const outside = inside.length < points.length ? ", some off the scale" : "";
  return plot(
    "peers",
    `${peers.kind === "loss" ? "Speed lost" : finding.metric}, on ${among}${outside}`,
    `${ownText}, ${usualText}`,
    bars,
    line("axis", side, floor, width - side, floor),
    line("reference", usual, top, usual, floor + 6),
    label(usual, floor + 19, anchorAt(usual), usualText),
    line("own", own, top - 4, own, floor),
    svg("circle", { class: "own", cx: own, cy: floor, r: 4 }),
    label(own, top - 10, anchorAt(own), ownText, "own"),
  );
}

function historyPlot({ history = [], benchmark, device }) {
  const runs = history.flatMap((steps, run) => (steps === null ? [] : [{ run, loss: steps / STEPS }]));
  if (runs.length < 2) return null;
  const { width, side, top, floor } = PLOT;
  const losses = runs.map((it) => it.loss);
  const [best, worst] = [Math.min(0, ...losses), Math.max(0.01, ...losses)];
  const left = 64;
  const x = scale(0, history.length - 1, left, width - side);
  const y = scale(best, worst, top - 10, floor); // slower is lower
  const speed = (loss) => `${loss > 0 ? "−" : "+"}${percent(Math.abs(loss))}`;
  const drawn = plot(
    "history",
    `Speed of ${device || "the node"} in ${benchmark} against its reference, over ${counted(runs.length, "run")}`,
    `from ${speed(losses[0])} to ${speed(losses.at(-1))}`,
    line("reference", left, y(0), width - side, y(0)),
    floor - y(0) > 14 && label(left - 8, y(0) + 4, "end", "0%"),
    line("axis", left, floor, width - side, floor),
    label(left - 8, floor + 4, "end", speed(worst)),
    svg("polyline", { points: runs.map((it) => `${x(it.run)},${y(it.loss)}`).join(" ") }),
    runs.map(({ run, loss }) => {
      const now = run === history.length - 1;
      const about = { class: now ? "own" : "past", cx: x(run), cy: y(loss), r: now ? 4 : 2.5 };
      return svg("circle", about, svg("title", {}, `${data.dates[run]}: ${speed(loss)}`));
    }),
    label(left, floor + 19, "start", data.dates[0]),
    label(width - side, floor + 19, "end", data.dates.at(-1)),
  );
  drawn.append(pastValues("Each run's value", runs.map(({ run, loss }) => [data.dates[run], speed(loss)])));
  return drawn;
}

const spanOf = (rank) => rank.ns.reduce((sum, ns) => sum + ns);
const duration = (ns) => (ns >= 1e9 ? `${figure(ns / 1e9)} s` : `${figure(ns / 1e6)} ms`);

function rankRow(rank, longest) {
  const told = rank.ns.map((ns, part) => `${SHARES_OF_SPAN[part]} ${duration(ns)}`);
  const parts = rank.ns.map((ns, part) =>
    html("i", { class: `share share-${part}`, style: `width: ${(100 * ns) / longest}%`, title: told[part] }),
  );
  const place = html("a", { href: linkTo(rank.node) }, `${rank.node}, GPU ${rank.device}`);
  const computing = `${Math.round((100 * rank.ns[0]) / (spanOf(rank) || 1))}% compute of ${duration(spanOf(rank))}`;
  return html(
    "div",
    { class: "rank" },
    html("span", {}, rank.rank !== null && html("b", {}, `rank ${rank.rank} `), place),
    html("span", { class: "stack", role: "img", "aria-label": told.join(", ") }, parts),
    html("span", {}, computing, rank.straggler && html("span", { class: "badge warn" }, "straggler")),
  );
}

function jobPlot([job, ranks]) {
  const longest = Math.max(1, ...ranks.map(spanOf));
  const stragglers = ranks.filter((rank) => rank.straggler);
  const found = stragglers.length ? counted(stragglers.length, "straggler") : "no straggler named";
  const title = job === null ? "Traces without a rank" : `Job ${job + 1}: ${counted(ranks.length, "device")}, ${found}`;
  const rows = html("div", { class: "job" }, html("h3", {}, title));
  const page = 32;
  const ordered = ranks.length > page ? [...stragglers, ...ranks.filter((rank) => !rank.straggler)] : ranks;
  appendPaged(rows, ordered, (rank) => rankRow(rank, longest), page);
  return rows;
}

function drawTraces(section) {
  section.hidden = !data.ranks.length;
  const key = SHARES_OF_SPAN.map((name, part) => html("span", {}, html("i", { class: `share share-${part}` }), name));
  const jobs = html("div", {});
  appendPaged(jobs, [...grouped(data.ranks, (rank) => rank.job)], jobPlot, 8);
  const leftOut = data.moreRanks && quiet(`And ${thousands(data.moreRanks)} more, which fleetvet trace prints.`);
  filled(section, {}, [html("p", { class: "key" }, key), jobs, leftOut]);
}
