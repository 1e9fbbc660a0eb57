// A row for each call in the selected range. It is where a call is chosen.

import { colourOf, data, rowsInRange, select, selection } from "./data.js";
import { bar, byId, count, duration, make, moreButton, painted } from "./dom.js";

const RANKS = [500, 900, 990, 999];

let maxCalls = 12;

/** @typedef {{kind: number, calls: number, errors: number, total: number, max: number,
 *   cells: number[][]}} Sums */

/** The most time first. */
function sumsByKind() {
  /** @type {Sums[]} */
  const all = data.kinds.map((_, kind) => ({
    kind,
    calls: 0,
    errors: 0,
    total: 0,
    max: 0,
    cells: [],
  }));
  for (const [, kind, bucket, calls, errors, total, max] of rowsInRange(data.latency)) {
    const sums = all[kind];
    sums.calls += calls;
    sums.errors += errors;
    sums.total += total;
    sums.max = Math.max(sums.max, max);
    sums.cells.push([bucket, calls, max]);
  }
  return all.filter((sums) => sums.calls > 0).sort((a, b) => b.total - a.total);
}

/**
 * The longest duration in the bucket that the call of this rank lies in.
 * @param {Sums} sums @param {number} thousandths
 */
function percentile({ calls, cells }, thousandths) {
  let rank = Math.ceil((calls * thousandths) / 1000);
  const found = cells
    .sort(([a], [b]) => a - b)
    .find(([, inCell]) => {
      rank -= inCell;
      return rank <= 0;
    });
  return Math.max(...cells.filter(([bucket]) => bucket === found?.[0]).map(([, , max]) => max));
}

/** @param {string[]} headings @param {(Node | string)[][]} rows */
function table(headings, rows) {
  const head = make("tr", "", ...headings.map((heading) => make("th", "", heading)));
  const body = rows.map((row) => make("tr", "", ...row.map((cell) => make("td", "", cell))));
  return make("table", "", make("thead", "", head), make("tbody", "", ...body));
}

/** @param {number} kind */
function chooser(kind) {
  const button = make("button", "call", painted("swatch", colourOf(kind)), data.kinds[kind]);
  button.id = `call-${kind}`;
  button.ariaPressed = String(selection.kind === kind);
  button.addEventListener("click", () => {
    select({ kind: selection.kind === kind ? null : kind });
    document.getElementById(button.id)?.focus();
  });
  return button;
}

export function showPercentiles() {
  const all = sumsByKind();
  const rows = all
    .slice(0, maxCalls)
    .map((sums) => [
      chooser(sums.kind),
      count(sums.calls),
      sums.errors > 0 ? make("span", "bad", count(sums.errors)) : "",
      duration(sums.total),
      bar([[sums.total / all[0].total, colourOf(sums.kind)]]),
      ...RANKS.map((rank) => duration(percentile(sums, rank))),
      duration(sums.max),
    ]);
  const headings = ["call", "count", "errors", "total", "", "p50", "p90", "p99", "p99.9", "max"];
  const list = byId("percentiles");
  list.replaceChildren(rows.length > 0 ? table(headings, rows) : make("p", "empty", "No calls."));
  const short = data.short.toSorted(([, , a], [, , b]) => b - a);
  if (short.length > 0) {
    const heading = `calls under ${duration(data.threshold ?? 0)}, in the whole run`;
    const totals = short
      .slice(0, maxCalls)
      .map(([kind, calls, total]) => [
        make("code", "", data.kinds[kind]),
        count(calls),
        duration(total),
        duration(total / Math.max(1, calls)),
      ]);
    list.append(table([heading, "count", "total", "mean"], totals));
  }
  if (Math.max(all.length, short.length) > maxCalls) {
    const showAll = () => {
      maxCalls = Infinity;
      showPercentiles();
    };
    list.append(moreButton("Show all calls", showAll));
  }
}
