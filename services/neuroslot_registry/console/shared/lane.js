// A lane in the picture, and the shapes that are drawn along it. Positions are in laps.

import { colour } from "./colours.js";

export const wrap = (position) => position - Math.floor(position);
export const lapsBetween = (from, to) => wrap(to - from + 0.5) - 0.5;

export class Lane {
  /** `points` is a closed loop, evenly spaced in position from 0 on. */
  constructor(points) {
    this.points = points;
  }

  at(position) {
    const place = wrap(position) * this.points.length;
    const [[x, y], [nextX, nextY]] = [0, 1].map((ahead) => this.points[(Math.floor(place) + ahead) % this.points.length]);
    return [x + (nextX - x) * (place % 1), y + (nextY - y) * (place % 1)];
  }

  headingRad(position) {
    const [[x, y], [nextX, nextY]] = [this.at(position - 0.003), this.at(position + 0.003)];
    return Math.atan2(nextY - y, nextX - x);
  }

  nearest(x, y) {
    const distances = this.points.map((point) => Math.hypot(point[0] - x, point[1] - y));
    return distances.indexOf(Math.min(...distances)) / this.points.length;
  }

  stroke(pen, from, to, style, width) {
    const steps = Math.max(1, Math.ceil((to - from) * 300));
    pen.beginPath();
    for (let step = 0; step <= steps; step++) pen.lineTo(...this.at(from + ((to - from) * step) / steps));
    Object.assign(pen, { strokeStyle: style, lineWidth: width, lineCap: "round", lineJoin: "round" });
    pen.stroke();
  }

  /** One lap in equal stretches, from `origin` on. A null colour leaves its stretch bare. */
  paint(pen, colours, origin, width) {
    this.stroke(pen, 0, 1, `${colour.night}c0`, width * 1.5);
    colours.forEach((style, index) => {
      const from = origin + index / colours.length;
      if (style) this.stroke(pen, from, from + 1 / colours.length, style, width);
    });
  }

  /** A chequered line across the lane. */
  drawStartLine(pen, position, size) {
    pen.save();
    pen.translate(...this.at(position));
    pen.rotate(this.headingRad(position));
    for (let square = 0; square < 12; square++) {
      const [row, column] = [square >> 1, square & 1];
      pen.fillStyle = (row + column) % 2 ? colour.night : colour.text;
      pen.fillRect((column - 1) * size, (row - 3) * size, size, size);
    }
    pen.restore();
  }
}

/** Rings a car without covering it. */
export function drawRing(pen, [x, y], radius, style, dashed = false) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  for (const [strokeStyle, lineWidth] of [[`${colour.night}a0`, radius * 0.3], [style, radius * 0.16]]) {
    Object.assign(pen, { strokeStyle, lineWidth }).stroke();
    pen.setLineDash(dashed ? [radius * 0.3, radius * 0.4] : []);
  }
  pen.setLineDash([]);
}

/** A needle along the car's heading, and a wedge between that and the lane's: the slip angle. */
export function drawSlip(pen, [x, y], laneRad, slipRad, length) {
  pen.beginPath();
  pen.moveTo(x, y);
  pen.arc(x, y, length, laneRad, laneRad + slipRad, slipRad < 0);
  Object.assign(pen, { fillStyle: `${colour.bad}d0` }).fill();
  pen.beginPath();
  pen.moveTo(x, y);
  pen.lineTo(x + length * Math.cos(laneRad + slipRad), y + length * Math.sin(laneRad + slipRad));
  Object.assign(pen, { strokeStyle: colour.text, lineWidth: length / 24, lineCap: "round" }).stroke();
}
