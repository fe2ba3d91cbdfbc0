
// Finding nodes. A name, rack, verdict or node set means exactly that; anything else is looked for in the nodes' text.

const FILTERS = {
  all: () => true,
  ...Object.fromEntries(VERDICTS.map((verdict) => [verdict, (node) => node.verdict === verdict])),
  ...Object.fromEntries(["new", "still bad", "recovered"].map((change) => [change, (node) => node.change === change])),
  drained: (node) => node.drained,
  waived: (node) => node.waived,
};
const filterNamed = (name) => (Object.hasOwn(FILTERS, name) ? FILTERS[name] : null);
const BLOCK = data.nodes.some((node) => node.rack) ? "rack" : "group";
const blockOf = (node) => node[BLOCK] ?? (BLOCK === "rack" ? "no rack" : "no results");

function searchText({ name, rack, group, drained, causes = [], findings = [], incidents = [] }) {
  const found = findings.flatMap((it) => [it.check, it.device, it.metric, it.message, it.waiver]);
  return [name, rack, group, drained, ...causes, ...found, ...incidents.map((it) => it.id)].join("\n").toLowerCase();
}

// Whether digits are in ranges such as 01-04,09. Their padding counts, as it does in a host name.
function isInRanges(digits, ranges) {
  return ranges.split(",").some((range) => {
    const [, first, last = first, step = 1] = range.match(/^(\d+)(?:-(\d+)(?:\/(\d+))?)?$/) ?? [];
    const number = Number(digits);
    const isPaddedAlike = first !== undefined && String(number).padStart(first.length, "0") === digits;
    return isPaddedAlike && number >= first && number <= last && (number - first) % step === 0;
  });
}

// `pieces` are texts and ranges by turns, as in ["gpu", "01-04", ""]. Nothing is expanded, so a set may have any size.
function fitsTerm(name, [text, ranges, ...rest]) {
  if (ranges === undefined) return name === text;
  if (!name.startsWith(text)) return false;
  const tail = name.slice(text.length);
  const digits = tail.match(/^\d*/)[0];
  for (let length = digits.length; length > 0; length--)
    if (isInRanges(digits.slice(0, length), ranges) && fitsTerm(tail.slice(length), rest)) return true;
  return false;
}

function inNodeSet(nodeSet) {
  const tidy = nodeSet.replace(/\s*([[,!-])\s*/g, "$1").replace(/\s+]/g, "]");
  const terms = [...tidy.matchAll(/(!?)((?:[^[,!\s]|\[[^\]]*\])+)/g)].map(([, sign, term]) => [!sign, term.split(/[[\]]/)]);
  return (node) => terms.findLast(([, pieces]) => fitsTerm(node.name.toLowerCase(), pieces))?.[0] ?? false;
}

// The first reading that some node answers to.
function firstMatch(readings) {
  for (const keeps of readings) {
    const found = data.nodes.filter(keeps);
    if (found.length) return found;
  }
  return [];
}

function matchesOf(typed) {
  const words = typed.toLowerCase();
  if (filterNamed(words) && !data.nodes.some((node) => node.name === typed)) return data.nodes.filter(filterNamed(words));
  return firstMatch([
    (node) => node.name === typed,
    (node) => node.name.toLowerCase() === words,
    (node) => `${BLOCK}:${blockOf(node)}`.toLowerCase() === words,
    (node) => [node.rack, node.group].some((name) => name?.toLowerCase() === words),
    /\s/.test(words.replace(/\s*,\s*|\[[^\]]*\]/g, "")) ? () => false : inNodeSet(words),
    (node) => (node.text ??= searchText(node)).includes(words),
  ]);
}

// The phrase as it was typed where some node has it, so that "GPU 3" is not every GPU with a 3 in its figures.
// Else the nodes that answer to every word; else, for names in a row, those nodes.
function search(phrase) {
  if (!phrase) return data.nodes;
  const whole = matchesOf(phrase);
  if (whole.length || !/\s/.test(phrase)) return whole;
  const listed = data.nodes.filter(inNodeSet(phrase.toLowerCase()));
  const words = phrase.split(/\s+/);
  if (listed.length >= words.length) return listed;
  const perWord = words.map((word) => new Set(matchesOf(word)));
  return data.nodes.filter((node) => perWord.every((found) => found.has(node)));
}
