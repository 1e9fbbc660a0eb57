// Zooms and searches the frames that svg.rs has drawn.

const MARGIN = 10;
const WIDTH = 1180;
const CHAR_WIDTH = 7.3;
/** Positions are written with three decimals. */
const ROUNDING = 0.002;

/** @param {Element} group */
function readFrame(group) {
  const [title, rect, text] = group.children;
  const [x, y, width] = ["x", "y", "width"].map((name) => Number(rect.getAttribute(name)));
  const name = title.textContent.replace(/ \([^(]*\)$/, "");
  return { group, rect, text, name, x, y, width };
}

/** @typedef {ReturnType<typeof readFrame>} Drawn */

/** @param {Drawn} outer @param {Drawn} inner */
function spans(outer, inner) {
  return inner.x > outer.x - ROUNDING && inner.x + inner.width < outer.x + outer.width + ROUNDING;
}

/** @param {Drawn[]} frames @param {Drawn} target */
function zoom(frames, target) {
  for (const frame of frames) {
    const isBelow = frame.y > target.y;
    const isShown = isBelow ? spans(frame, target) : spans(target, frame);
    frame.group.classList.toggle("hidden", !isShown);
    const x = MARGIN + (isBelow ? 0 : ((frame.x - target.x) * WIDTH) / target.width);
    const width = isBelow ? WIDTH : (frame.width * WIDTH) / target.width;
    const room = Math.floor((width - 6) / CHAR_WIDTH);
    const shortened = room < 3 ? "" : `${frame.name.slice(0, room - 1)}…`;
    frame.rect.setAttribute("x", String(x));
    frame.rect.setAttribute("width", String(width));
    frame.text.setAttribute("x", String(x + 3));
    frame.text.textContent = frame.name.length <= room ? frame.name : shortened;
  }
}

const graphs = [...document.querySelectorAll(".graph")].map((graph) =>
  [...graph.querySelectorAll(".frame")].map(readFrame),
);
for (const frames of graphs) {
  for (const frame of frames) frame.group.addEventListener("click", () => zoom(frames, frame));
}

const searchButton = /** @type {Element} */ (document.querySelector("#search"));

/** @param {string} words */
function highlight(words) {
  for (const { group, name } of graphs.flat()) {
    group.classList.toggle("match", words !== "" && name.toLowerCase().includes(words));
  }
  const matches = document.querySelectorAll(".match").length;
  searchButton.textContent = words ? `${matches} frames have “${words}”` : "Search (/)";
}

function ask() {
  highlight((prompt("Highlight the frames that contain:") ?? "").toLowerCase());
}

highlight("");
searchButton.addEventListener("click", ask);
document.addEventListener("keydown", (event) => {
  if (event.key === "/") ask();
  if (event.key === "Escape") for (const frames of graphs) zoom(frames, frames[0]);
});
