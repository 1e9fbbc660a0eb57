// A lane for each thread, over the selected range. The height of a colour is the share of that
// moment which the thread spent in that call.

import {
  colouredKinds,
  colourOf,
  data,
  isChosen,
  OTHER_COLOUR,
  rangeIn,
  rowsInRange,
} from "./data.js";
import {
  byId,
  drawTimeAxis,
  duration,
  make,
  moreButton,
  painted,
  percent,
  showTip,
  surface,
} from "./dom.js";

const IDLE = -1;
const IDLE_COLOUR = "#8791a340";
/** A narrower step would blur, so several are drawn as one. */
const LEAST_STEP_PIXELS = 2;

let maxLanes = 10;

/** @typedef {{thread: number, busy: number, cells: number[][]}} Lane */

/** The busiest first. */
function selectedLanes() {
  /** @type {Map<number, Lane>} */
  const lanes = new Map();
  for (const [column, thread, kindOrIdle, time] of rowsInRange(data.timeline)) {
    const kind = kindOrIdle - 1;
    if (!isChosen(kind)) continue;
    const lane = lanes.get(thread) ?? { thread, busy: 0, cells: [] };
    lane.busy += kind === IDLE ? 0 : time;
    lane.cells.push([column * data.timeline.width, kind, time]);
    lanes.set(thread, lane);
  }
  return [...lanes.values()].sort((a, b) => b.busy - a.busy);
}

/** @param {HTMLCanvasElement} canvas @param {Lane} lane @param {number} from @param {number} to */
function drawLane(canvas, lane, from, to) {
  const { pen, width, height } = surface(canvas);
  const least = (LEAST_STEP_PIXELS * (to - from)) / Math.max(1, width);
  const step = Math.ceil(least / data.timeline.width) * data.timeline.width;
  /** @type {Map<number, number>[]} For each step, the time of each kind. */
  const steps = Array.from({ length: Math.ceil((to - from) / step) }, () => new Map());
  for (const [start, kind, time] of lane.cells) {
    const times = steps[Math.floor((start - from) / step)];
    times.set(kind, (times.get(kind) ?? 0) + time);
  }
  /** @param {number} index */
  const x = (index) => Math.round(((index * step) / (to - from)) * width);
  steps.forEach((times, index) => {
    // The row of all further threads can hold more time than has passed.
    const whole = Math.max(
      step,
      [...times.values()].reduce((sum, time) => sum + time, 0),
    );
    let y = height;
    for (const [kind, time] of [...times].sort(([a], [b]) => b - a)) {
      const part = (height * time) / whole;
      y -= part;
      pen.fillStyle = kind === IDLE ? IDLE_COLOUR : colourOf(kind);
      pen.fillRect(x(index), y, x(index + 1) - x(index), part);
    }
  });
  canvas.addEventListener("pointermove", (event) => {
    const index = Math.floor(((event.offsetX / width) * (to - from)) / step);
    const times = [...(steps[index] ?? [])].sort(([, a], [, b]) => b - a).slice(0, 5);
    const lines = times.map(
      ([kind, time]) => `${percent(time / step)} ${data.kinds[kind] ?? "idle"}`,
    );
    showTip([`at ${duration(from + index * step, 4)}`, ...lines].join("\n"), event);
  });
}

/** @param {Lane[]} lanes */
function showLegend(lanes) {
  const kinds = new Set(lanes.flatMap((lane) => lane.cells.map(([, kind]) => kind)));
  const entries = colouredKinds
    .filter((kind) => kinds.delete(kind))
    .map((kind) => [data.kinds[kind], colourOf(kind)]);
  if (kinds.delete(IDLE)) entries.push(["idle", IDLE_COLOUR]);
  if (kinds.size > 0) entries.push(["other calls", OTHER_COLOUR]);
  byId("legend").replaceChildren(
    ...entries.map(([name, colour]) => make("span", "", painted("swatch", colour), name)),
  );
}

export function drawTimeline() {
  const lanes = selectedLanes();
  const list = byId("timeline");
  showLegend(lanes);
  if (lanes.length === 0) return list.replaceChildren(make("p", "empty", "No calls."));
  // The heat map's columns decide the ends, so that the two line up.
  const from = rangeIn(data.timeline)[0];
  const to = Math.max(rangeIn(data.timeline)[1], rangeIn(data.latency)[1]);
  list.replaceChildren();
  for (const lane of lanes.slice(0, maxLanes)) {
    const [name, pid, tid] = data.threads[lane.thread] ?? ["[other threads]", "", ""];
    const label = make("span", "", name, " ", make("span", "hint", String(tid)));
    label.title = `${name}, pid ${pid}, thread ${tid}: ${duration(lane.busy)}`;
    const canvas = make("canvas");
    list.append(make("div", "lane", label, canvas));
    drawLane(canvas, lane, from, to);
  }
  drawTimeAxis(surface(list.appendChild(make("canvas", "axis"))), from, to);
  if (lanes.length > maxLanes) {
    const showAll = () => {
      maxLanes = Infinity;
      drawTimeline();
    };
    list.append(moreButton(`Show all ${lanes.length} threads`, showAll));
  }
}
