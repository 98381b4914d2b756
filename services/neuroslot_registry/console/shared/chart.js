// Lap times in the order in which they were driven. Sizes follow the container's font size.

import { fill, seconds, svg } from "./dom.js";

const SLOWEST_SHOWN = 2.5; // times the fastest: a creeping lap would flatten all the others

function roundStep(span, ticks) {
  const magnitude = 10 ** Math.floor(Math.log10(span / ticks));
  return [1, 2, 5, 10].map((factor) => factor * magnitude).find((step) => span / step <= ticks);
}

export class LapChart {
  #svg = svg("svg", { role: "img", "aria-label": "Lap times" });
  #data = { laps: [], records: [] };

  constructor(container) {
    this.container = container;
    container.append(this.#svg);
    new ResizeObserver(() => this.#draw()).observe(container);
  }

  /** `laps` are {timeS, tone, title}, oldest first; `records` are {timeS, tone, label}. A tone is a CSS class. */
  show(laps, records) {
    const data = { laps, records: records.filter((record) => record.timeS != null) };
    if (JSON.stringify(data) === JSON.stringify(this.#data)) return;
    this.#data = data;
    this.#draw();
  }

  #draw() {
    const { laps, records } = this.#data;
    const { clientWidth: width, clientHeight: height } = this.container;
    const em = parseFloat(getComputedStyle(this.container).fontSize);
    if (!laps.length) {
      const middle = { x: width / 2, y: height / 2, "text-anchor": "middle", class: "muted" };
      return fill(this.#svg, svg("text", middle, "Waiting for the first lap"));
    }
    if (!height) return;
    const times = [...laps, ...records].map((item) => item.timeS);
    const fastest = Math.min(...times);
    const slowest = Math.min(Math.max(...times, fastest * 1.05), fastest * SLOWEST_SHOWN);
    const [low, high] = [fastest - (slowest - fastest) * 0.16, slowest + (slowest - fastest) * 0.06];
    const left = 3.2 * em;
    const x = (index) => Math.round(left + em + ((width - left - 1.5 * em) * index) / Math.max(laps.length - 1, 9));
    const y = (timeS) => Math.round((height * (high - Math.min(timeS, slowest))) / (high - low));
    const across = (timeS) => svg("line", { x1: left, x2: width, y1: y(timeS), y2: y(timeS) });

    const step = roundStep(high - low, Math.max(2, height / (2.6 * em)));
    const digits = Math.max(0, -Math.floor(Math.log10(step)));
    const grid = [];
    for (let tick = Math.ceil(low / step) * step; tick <= slowest; tick += step) {
      const place = { x: left - 0.5 * em, y: y(tick), dy: "0.35em", "text-anchor": "end" };
      grid.push(across(tick), svg("text", place, `${seconds(tick, digits)} s`));
    }

    let bestS = Infinity;
    const best = laps.map((lap, index) => {
      if (lap.tone !== "human") bestS = Math.min(bestS, lap.timeS);
      return index ? `H${x(index)}V${y(bestS)}` : `M${x(0)},${y(bestS)}`;
    });
    const radius = em * (laps.length > 100 ? 0.22 : 0.3);
    const dots = laps.map(({ timeS, tone, title }, index) =>
      svg("circle", { cx: x(index), cy: y(timeS), r: radius, class: tone }, title && svg("title", {}, title)),
    );
    // Labels take turns at the two ends, so that records that are close together stay legible.
    const lines = records.map(({ timeS, tone, label }, index) => {
      const end = index % 2 ? { x: width, "text-anchor": "end", dy: "-0.45em" } : { x: left + 0.4 * em, dy: "1.15em" };
      const text = svg("text", { ...end, y: y(timeS) }, `${label} ${seconds(timeS, 2)} s`);
      return svg("g", { class: `record ${tone}` }, across(timeS), text);
    });
    const curve = svg("path", { class: "best machine", d: best.join("") });
    fill(this.#svg, svg("g", { class: "grid muted" }, grid), curve, lines, svg("g", {}, dots));
  }
}
