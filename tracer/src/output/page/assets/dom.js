// The parts that the sections are built of. Text enters the page only as text nodes, never as markup.

/** The pixels to the left of the heat map and of the timeline, for their labels. */
export const GUTTER = 150;

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} className @param {(Node | string)[]} children
 */
export function make(tag, className = "", ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/** @param {string} className @param {string} background */
export function painted(className, background) {
  const element = make("span", className);
  element.style.background = background;
  return element;
}

/** @param {[share: number, colour: string][]} parts */
export function bar(parts) {
  const pieces = parts.map(([share, colour]) => {
    const piece = painted("", colour);
    piece.style.width = `${100 * share}%`;
    return piece;
  });
  return make("span", "bar", ...pieces);
}

/** @param {string} label @param {() => void} action */
export function moreButton(label, action) {
  const button = make("button", "more", label);
  button.addEventListener("click", action);
  return button;
}

/** @param {number} nanoseconds @param {number} figures */
export function duration(nanoseconds, figures = 3) {
  const rounded = Number(nanoseconds.toPrecision(figures));
  const power = [3, 2, 1].find((power) => rounded >= 1000 ** power) ?? 0;
  const value = Number((rounded / 1000 ** power).toPrecision(figures));
  return `${value}\u00a0${["ns", "µs", "ms", "s"][power]}`;
}

/** @param {number} number */
export function count(number) {
  return number.toLocaleString("en");
}

/** @param {number} number @param {string} noun */
export function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {number} share */
export function percent(share) {
  return `${(100 * share).toFixed(1)}%`;
}

/** @param {string} text @param {{clientX: number, clientY: number}} at */
export function showTip(text, { clientX, clientY }) {
  const tip = byId("tip");
  tip.textContent = text;
  tip.hidden = text === "";
  tip.style.left = `${Math.max(0, Math.min(clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.min(clientY + 16, innerHeight - tip.offsetHeight - 4)}px`;
}

/**
 * Clears a canvas, and gives it the screen's resolution.
 * @param {HTMLCanvasElement} canvas
 */
export function surface(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  return { pen, width, height };
}

/**
 * A colour of the style sheet, as the present theme has it.
 * @param {string} name
 */
export function themed(name) {
  const probe = document.body.appendChild(make("span"));
  probe.style.color = `var(--${name})`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

/**
 * Draws round times along the foot of a canvas.
 * @param {ReturnType<typeof surface>} surface @param {number} from @param {number} to
 */
export function drawTimeAxis({ pen, width, height }, from, to) {
  const rough = Math.max(1, ((to - from) * 90) / Math.max(90, width - GUTTER));
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  pen.fillStyle = themed("faint");
  pen.textAlign = "center";
  pen.textBaseline = "alphabetic";
  for (let time = Math.ceil(from / step) * step; time <= to; time += step) {
    const x = GUTTER + ((time - from) / (to - from)) * (width - GUTTER);
    pen.fillRect(Math.round(x), height - 20, 1, 4);
    if (x < width - 20) pen.fillText(time === 0 ? "0" : duration(time, 6), x, height - 3);
  }
}
