// The console's building blocks: elements, figures and a live chart.

import { find } from "./common.js";

const WINDOW_MILLISECONDS = 60_000;

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {HTMLElement} target
 * @param {string} tone
 */
export function toned(target, tone) {
  target.dataset.tone = tone;
  return target;
}

/** @param {number} value */
export const figure = (value) => value.toLocaleString(undefined, { maximumFractionDigits: value < 10 ? 1 : 0 });

/** The latest value, over a line of the last minute. */
export class Chart {
  /** @type {{at: number, value: number}[]} */
  #points = [];
  #unit;
  #value = element("span", "");
  #remark = element("p", "remark");
  #top = element("p", "axis");
  #line = svg("polyline");
  #area = svg("polygon");

  /**
   * @param {string} id
   * @param {string} unit
   */
  constructor(id, unit) {
    this.#unit = unit;
    const plot = svg("svg");
    plot.setAttribute("viewBox", "0 0 100 100");
    plot.setAttribute("preserveAspectRatio", "none");
    plot.setAttribute("aria-hidden", "true");
    plot.append(this.#area, this.#line);
    const times = element("p", "axis", element("span", "", "a minute ago"), element("span", "", "now"));
    const latest = element("p", "figure", this.#value, element("small", "", unit));
    find(id, HTMLElement).append(latest, this.#remark, this.#top, plot, times);
  }

  /**
   * @param {number | null} value
   * @param {string} remark
   */
  add(value, remark) {
    const now = performance.now();
    this.#points = [...this.#points.filter(({ at }) => now - at < WINDOW_MILLISECONDS), { at: now, value: value ?? 0 }];
    const top = roundUp(Math.max(1, ...this.#points.map(({ value }) => value)));
    const x = (/** @type {number} */ at) => 100 - (100 * (now - at)) / WINDOW_MILLISECONDS;
    const line = this.#points.map(({ at, value }) => `${x(at)},${100 - (100 * value) / top}`).join(" ");
    this.#line.setAttribute("points", line);
    this.#area.setAttribute("points", `${x(this.#points[0]?.at ?? now)},100 ${line} 100,100`);
    this.#value.textContent = value === null ? "–" : figure(value);
    this.#remark.textContent = this.#remark.title = remark;
    this.#top.textContent = `${figure(top)} ${this.#unit}`;
  }
}

/** @param {string} tag */
function svg(tag) {
  return document.createElementNS("http://www.w3.org/2000/svg", tag);
}

/**
 * To a round number, so that the scale holds still.
 * @param {number} value
 */
function roundUp(value) {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * ([1, 2, 3, 5].find((step) => step * magnitude >= value) ?? 10);
}
