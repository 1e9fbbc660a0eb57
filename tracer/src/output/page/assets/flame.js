// The flame graph of the selection. A frame is a button: it zooms, and arrow keys lead to the next.

import { data, isChosen, rangeIn, rowsInRange, selection } from "./data.js";
import { byId, counted, duration, make, percent, showTip } from "./dom.js";

const FRAME_HEIGHT = 20;
/** Narrower frames appear on zooming in. */
const LEAST_SHARE = 0.003;

const flame = byId("flame");
const search = /** @type {HTMLInputElement} */ (byId("search"));
const measure = /** @type {HTMLSelectElement} */ (byId("measure"));

const parents = data.nodes.map(([parent]) => parent);
const names = data.nodes.map(([, name]) => data.texts[name]);
/** @type {number[][]} Each node's children, by name. Those of node 0 are the measures. */
const branches = data.nodes.map(() => []);
for (let node = 1; node < parents.length; node++) branches[parents[node]].push(node);
for (const nodes of branches) nodes.sort((a, b) => (names[a] < names[b] ? -1 : 1));

for (const root of branches[0]) {
  const isTime = data.nodes[root][2] === "time";
  measure.add(new Option(isTime ? "time in calls" : `${names[root]} samples`, String(root)));
}
measure.hidden = branches[0].length < 2;
let zoomed = Number(measure.value);

/** Each node's weight in the selection, with that of its descendants. */
function weigh() {
  const totals = parents.map(() => 0);
  for (const [, node, kind, weight] of rowsInRange(data.flames)) {
    if (kind === 0 || isChosen(kind - 1)) totals[node] += weight;
  }
  for (let node = totals.length - 1; node > 0; node--) totals[parents[node]] += totals[node];
  return totals;
}

/** @param {number} node */
function isMatch(node) {
  return search.value !== "" && names[node].toLowerCase().includes(search.value.toLowerCase());
}

/**
 * The weight under a root that has a matching frame, counted once.
 * @param {number[]} totals @param {number} root
 */
function matchedWeight(totals, root) {
  let weight = 0;
  const pending = [root];
  for (const node of pending) {
    if (isMatch(node)) weight += totals[node];
    else for (const child of branches[node]) pending.push(child);
  }
  return weight;
}

/** @param {number} node */
function focusFrame(node) {
  const button = document.getElementById(`frame-${node}`);
  button?.focus();
  return button !== null;
}

/** @param {KeyboardEvent} event @param {number} node */
function walk(event, node) {
  const siblings = branches[parents[node]];
  /** @type {Record<string, number[] | undefined>} */
  const ways = {
    ArrowUp: branches[node],
    ArrowDown: [parents[node]],
    ArrowLeft: siblings.slice(0, siblings.indexOf(node)).reverse(),
    ArrowRight: siblings.slice(siblings.indexOf(node) + 1),
  };
  if (ways[event.key]) event.preventDefault();
  ways[event.key]?.some(focusFrame);
}

/** @param {number} node @param {string} description */
function frameButton(node, description) {
  const button = make("button", "frame");
  const hash = [...names[node]].reduce((sum, letter) => sum + letter.charCodeAt(0), 0);
  button.id = `frame-${node}`;
  button.dataset.role = data.nodes[node][2];
  button.ariaLabel = description;
  button.tabIndex = node === zoomed ? 0 : -1;
  button.classList.toggle("match", isMatch(node));
  button.style.setProperty("--shade", String(hash % 16));
  button.addEventListener("pointermove", (event) => showTip(description, event));
  button.addEventListener("focus", () => {
    const { left, bottom } = button.getBoundingClientRect();
    if (button.matches(":focus-visible")) showTip(description, { clientX: left, clientY: bottom });
  });
  button.addEventListener("keydown", (event) => walk(event, node));
  button.addEventListener("click", () => {
    zoomed = node;
    drawFlame();
    focusFrame(node);
  });
  return button;
}

function flameHint() {
  const [from, to] = rangeIn(data.flames);
  if (selection.range !== null && to - from > selection.range[1] - selection.range[0]) {
    return `From ${duration(from)} to ${duration(to)}: stacks are kept in wider columns`;
  }
  const hasStacks = data.hasStacks || data.samples > 0;
  if (hasStacks) return "Click a frame to zoom, or use the arrow keys";
  return `No call has a stack. ${data.noStack}`;
}

export function drawFlame() {
  const totals = weigh();
  const root = Number(measure.value);
  byId("flame-hint").textContent = flameHint();
  byId("matched").textContent = "";
  flame.style.height = "";
  if (root === 0 || totals[root] === 0)
    return flame.replaceChildren(make("p", "empty", "No calls."));
  while (totals[zoomed] === 0) zoomed = parents[zoomed];

  const below = [];
  for (let node = parents[zoomed]; node !== 0; node = parents[node]) below.unshift(node);
  const placed = below.map((node, depth) => ({ node, depth, left: 0, share: 1 }));
  const above = [{ node: zoomed, depth: below.length, left: 0, share: 1 }];
  for (const frame of above) {
    let left = frame.left;
    for (const node of branches[frame.node]) {
      const share = totals[node] / totals[zoomed];
      if (share >= LEAST_SHARE) above.push({ node, depth: frame.depth + 1, left, share });
      left += share;
    }
  }
  const isTime = data.nodes[root][2] === "time";
  flame.replaceChildren();
  for (const { node, depth, left, share } of placed.concat(above)) {
    const amount = isTime ? duration(totals[node]) : counted(totals[node], "sample");
    const button = frameButton(
      node,
      `${names[node]}\n${amount}, ${percent(totals[node] / totals[root])}`,
    );
    if (share > 0.02) button.textContent = names[node];
    button.classList.toggle("below", depth < below.length);
    button.style.left = `${100 * left}%`;
    button.style.width = `${100 * share}%`;
    button.style.bottom = `${depth * FRAME_HEIGHT}px`;
    flame.append(button);
  }
  flame.style.height = `${(above[above.length - 1].depth + 1) * FRAME_HEIGHT}px`;
  if (search.value !== "") {
    byId("matched").textContent = `${percent(matchedWeight(totals, root) / totals[root])} matched`;
  }
}

/** Zooms out, and ends the search. */
export function resetFlame() {
  zoomed = Number(measure.value);
  search.value = "";
}

search.addEventListener("input", drawFlame);
measure.addEventListener("change", () => {
  zoomed = Number(measure.value);
  drawFlame();
});
