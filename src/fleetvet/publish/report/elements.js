// The scripts are joined into one module, in the order that page.py gives.
// Text from the data only ever becomes a text node or an attribute's value, never markup.

const VERDICTS = ["fail", "unknown", "warn", "pass"];
const byId = (id) => document.getElementById(id);
const thousands = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${thousands(number)} ${noun}${number === 1 ? "" : "s"}`;

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const badge = (verdict) => html("span", { class: `badge ${verdict}` }, verdict);
const quiet = (text) => html("p", { class: "quiet" }, text);
const linkTo = (name) => `#${new URLSearchParams({ node: name })}`;

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// A page of items at a time, so that thousands of them cost nothing until they are asked for.
function appendPaged(parent, items, draw, page) {
  parent.append(...items.slice(0, page).map(draw));
  const rest = items.slice(page);
  if (!rest.length) return;
  const more = html("button", { class: "more" }, `Show more (${thousands(rest.length)} left)`);
  more.onclick = () => {
    more.remove();
    appendPaged(parent, rest, draw, Math.min(4 * page, 1000));
  };
  parent.append(more);
}

// What a mouse would show on hovering, for a keyboard, a finger and a screen reader. Newest first.
function pastValues(summary, rows) {
  const lines = rows.map((cells) => html("tr", {}, cells.map((cell) => html("td", {}, cell)))).reverse();
  return html("details", { class: "past-values" }, html("summary", {}, summary), html("table", {}, lines));
}

async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

const data = await unpack(byId("data").textContent);
