// The live picture, with the lane and the cars drawn on it. It draws only when a picture arrives.

import { colour, heat } from "./colours.js";
import { html, say } from "./dom.js";
import { Lane, drawRing, drawSlip, lapsBetween } from "./lane.js";
import { Link, get } from "./link.js";

export const HUMAN = -1;
export const crashed = (car) => car?.status === "off_track" || car?.status === "lost";

const WIDEST_CANVAS_PX = 1600;
const LANE_REFRESH_MS = 3000; // The camera may be bumped.
const TRAIL_S = 1.6;

export class TrackView {
  lane = null;
  /** A position at which to draw the machine's pace, or null. */
  ghost = null;
  #canvas = html("canvas", { role: "img", "aria-label": "The track, live" });
  #veil = html("p", { class: "veil" }, "Connecting…");
  #overlay = document.createElement("canvas");
  #overlayOf = "";
  #paint = null;
  #map = null;
  #mapAskedMs = -Infinity;
  #frame = null;
  #decoding = false;
  #trail = [];
  #fit = new DOMMatrix();

  /**
   * `exhibition` fills the view with the lane, dims the picture and gives the car a trail in its throttle's colours.
   * `onFrame` gets every message of the live feed, and null when that is lost.
   */
  constructor(container, { exhibition = false, onFrame }) {
    Object.assign(this, { container, exhibition });
    container.append(this.#canvas, this.#veil);
    new ResizeObserver(([{ contentRect: box }]) => {
      const density = Math.min(devicePixelRatio, WIDEST_CANVAS_PX / box.width);
      this.size = { width: Math.round(box.width * density), height: Math.round(box.height * density) };
    }).observe(container);
    new Link("/live", {
      onMessage: (message) => {
        if (message instanceof Blob) return this.#show(message, this.#frame);
        this.#frame = message;
        say(this.#veil, !message.car && "No picture from the camera");
        onFrame(message);
      },
      onLost: () => {
        say(this.#veil, "No picture: the connection is lost");
        onFrame(null);
      },
    });
  }

  /** Null for the bare lane, or `colours` for equal stretches from `origin` on, perhaps with a `highlight` [from, to]. */
  paint(paint) {
    this.#paint = paint;
  }

  /** The position on the lane that is nearest to a pointer event. */
  positionAt({ clientX, clientY }) {
    const box = this.#canvas.getBoundingClientRect();
    const density = this.#canvas.width / box.width;
    const { x, y } = this.#fit.inverse().transformPoint({ x: (clientX - box.x) * density, y: (clientY - box.y) * density });
    return this.lane.nearest(x, y);
  }

  async #show(jpeg, frame) {
    if (this.#decoding || document.hidden || !this.size?.height) return;
    this.#decoding = true;
    try {
      this.#followLane(frame.car.track_id);
      const picture = await createImageBitmap(jpeg);
      this.#draw(picture, frame);
      picture.close();
    } finally {
      this.#decoding = false;
    }
  }

  async #followLane(trackId) {
    if (trackId !== this.#map?.track_id) this.lane = this.#map = null;
    if (!trackId || performance.now() - this.#mapAskedMs < (this.#map ? LANE_REFRESH_MS : 500)) return;
    this.#mapAskedMs = performance.now();
    const map = await get("/lane").catch(() => this.#map);
    if (JSON.stringify(map) === JSON.stringify(this.#map)) return;
    [this.#map, this.lane, this.#overlayOf] = [map, new Lane(map.points), ""];
  }

  #draw(picture, frame) {
    const { car, width_px: width, height_px: height } = frame;
    const pen = this.#canvas.getContext("2d", { alpha: false });
    const overlayOf = JSON.stringify([this.size, width, height, Boolean(this.lane), car.start_line, this.#paint]);
    if (overlayOf !== this.#overlayOf) {
      this.#overlayOf = overlayOf;
      for (const canvas of [this.#canvas, this.#overlay]) Object.assign(canvas, this.size);
      this.#chooseFit(width, height);
      this.#drawOverlay(car.start_line);
    }
    pen.setTransform(this.#fit);
    pen.drawImage(picture, 0, 0, width, height);
    pen.resetTransform();
    pen.drawImage(this.#overlay, 0, 0);
    pen.setTransform(this.#fit);
    if (this.exhibition && this.lane && !this.#paint) this.#drawTrail(pen, frame);
    this.#drawCars(pen, frame);
    this.container.dataset.frame = car.frame;
  }

  #chooseFit(width, height) {
    const points = this.exhibition && this.lane ? this.lane.points : [[0, 0], [width, height]];
    const [[left, right], [top, bottom]] = [0, 1].map((axis) => {
      const values = points.map((point) => point[axis]);
      return [Math.min(...values), Math.max(...values)];
    });
    const margin = points.length > 2 ? 0.14 * Math.max(right - left, bottom - top) : 0;
    const zoom = Math.min(this.size.width / (right - left + margin), this.size.height / (bottom - top + margin));
    const shift = [this.size.width - (left + right) * zoom, this.size.height - (top + bottom) * zoom];
    this.#fit = new DOMMatrix([zoom, 0, 0, zoom, shift[0] / 2, shift[1] / 2]);
    this.frameBox = [0, 0, width, height];
    this.unit = Math.max(right - left + margin, bottom - top + margin) / 100;
  }

  /** All that stays the same from one picture to the next. It also masks what lies outside the picture. */
  #drawOverlay(startLine) {
    const [pen, { lane, unit }, paint] = [this.#overlay.getContext("2d"), this, this.#paint];
    pen.fillStyle = "#04060a";
    pen.fillRect(0, 0, this.size.width, this.size.height);
    pen.setTransform(this.#fit);
    pen.clearRect(...this.frameBox);
    if (!lane) return;
    pen.fillStyle = this.exhibition ? "#050c1c70" : "#050c1c38";
    pen.fillRect(...this.frameBox);
    if (this.#map.rival_points?.length) new Lane(this.#map.rival_points).stroke(pen, 0, 1, `${colour.human}70`, unit * 0.18);
    if (paint?.highlight) {
      lane.stroke(pen, ...paint.highlight, colour.text, unit * 5);
      lane.stroke(pen, ...paint.highlight, colour.night, unit * 3.8);
    }
    if (paint) lane.paint(pen, paint.colours, paint.origin, unit * (this.exhibition ? 1.7 : 0.8));
    else lane.stroke(pen, 0, 1, `${colour.machine}${this.exhibition ? "70" : "ff"}`, unit * 0.25);
    lane.drawStartLine(pen, startLine, unit * (this.exhibition ? 0.8 : 0.55));
  }

  #drawTrail(pen, { car, throttle }) {
    const recent = (step) => car.time_s >= step.timeS && car.time_s - step.timeS < TRAIL_S;
    const now = { timeS: car.time_s, position: car.position, throttle };
    this.#trail = crashed(car) ? [] : [...this.#trail.filter(recent), now];
    this.#trail.slice(1).forEach((step, index) => {
      const before = this.#trail[index];
      const moved = lapsBetween(before.position, step.position);
      const width = this.unit * 1.5 * (1 - (car.time_s - step.timeS) / TRAIL_S);
      if (moved > 0.0005 && moved < 0.3) this.lane.stroke(pen, before.position, before.position + moved, heat(before.throttle), width);
    });
  }

  #drawCars(pen, { car, driver }) {
    const radius = this.unit * (this.exhibition ? 2.8 : 2.2);
    if (this.lane && this.ghost !== null) drawRing(pen, this.lane.at(this.ghost), radius * 0.7, colour.machine, true);
    if (car.rival?.x_px != null) {
      drawRing(pen, [car.rival.x_px, car.rival.y_px], radius, crashed(car.rival) ? colour.bad : colour.human);
    }
    const point = car.x_px != null ? [car.x_px, car.y_px] : this.lane?.at(car.position);
    if (!point) return;
    const style = crashed(car) ? colour.bad : driver === HUMAN ? colour.human : colour.machine;
    drawRing(pen, point, radius, style, car.status === "hidden" || car.status === "lost");
    if (this.lane && car.status === "on_track" && !this.exhibition) {
      drawSlip(pen, point, this.lane.headingRad(car.position), car.slip_rad, radius * 2.6);
    }
  }
}
