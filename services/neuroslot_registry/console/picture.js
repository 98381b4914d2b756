// The live panel: the picture, what is painted on the track, the car's readings, and moving the start line.

import { danger, heat } from "./shared/colours.js";
import { byId, counted, fill, html, markPressed, onButton, percent, sentence, signed } from "./shared/dom.js";
import { wrap } from "./shared/lane.js";
import { TrackView, crashed } from "./shared/track.js";

const READOUT_MS = 150;

/** Each gives a colour scale, the share of it for every stretch of the lap, and the labels of its two ends. */
const LAYERS = {
  throttle: ({ throttle }) => ({ scale: heat, shares: throttle, ends: ["0", "100%"] }),
  speed({ speed }) {
    const [low, high] = [Math.min, Math.max].map((pick) => pick(...speed.filter((value) => value !== null)));
    const shares = speed.map((value) => (value === null ? null : (value - low) / (high - low || 1)));
    return { scale: heat, shares, ends: low <= high ? [low.toFixed(2), `${high.toFixed(2)} laps/s`] : ["slow", "fast"] };
  },
  failures({ failure_density: density, crashes }) {
    const [low, high] = [Math.min(...density), Math.max(...density)];
    const shares = density.map((value) => (value - low) / (high - low || 1));
    return { scale: danger, shares, ends: ["safe", `risky (${counted(crashes, "crash", "crashes")})`] };
  },
};

export class PicturePanel {
  framesPerS = 0;
  #layer = "throttle";
  #profile = null;
  #readoutAtMs = 0;

  /** `onLink` is told, with every message, whether the registry is heard. */
  constructor(operator, onLink) {
    const onFrame = (frame) => {
      onLink(frame !== null);
      this.#showReadout(frame);
    };
    this.view = new TrackView(byId("track"), { onFrame });
    onButton(byId("layers"), ({ value }) => {
      this.#layer = value;
      this.showProfile(this.#profile);
    });
    const pick = (picking) => (byId("move-line").ariaPressed = byId("track").classList.toggle("picking", picking));
    byId("move-line").onclick = () => pick() && operator.toast("Click the track where laps should begin.", "machine");
    byId("track").onclick = (event) => {
      if (!byId("track").classList.contains("picking") || !this.view.lane) return;
      pick(false);
      operator.send("PUT", "/start-line", { body: { position: this.view.positionAt(event) }, done: "The start line is moved." });
    };
    this.showProfile(null);
    this.#showReadout(null);
  }

  showProfile(profile) {
    this.#profile = profile;
    markPressed(byId("layers"), this.#layer);
    const layer = profile && LAYERS[this.#layer]?.(profile);
    const painted = layer?.shares.some((share) => share !== null);
    byId("legend").hidden = !painted;
    this.view.paint(painted ? { origin: 0, colours: layer.shares.map((share) => (share === null ? null : layer.scale(share))) } : null);
    if (!painted) return;
    fill(byId("legend-low"), layer.ends[0]);
    fill(byId("legend-high"), layer.ends[1]);
    byId("legend-scale").style.background = layer.scale.gradient;
  }

  #showReadout(frame) {
    const car = frame?.car;
    if (car && performance.now() - this.#readoutAtMs < READOUT_MS) return;
    this.#readoutAtMs = performance.now();
    const followed = car?.status === "on_track" || car?.status === "hidden";
    const readings = {
      Car: car && html("span", { class: crashed(car) && "bad" }, car.hand ? "Under a hand" : sentence(car.status.replace("_", " "))),
      Throttle: car && percent(frame.throttle),
      Speed: followed && `${Math.abs(car.speed).toFixed(2)} laps/s`,
      Slip: followed && `${signed((car.slip_rad * 180) / Math.PI, 0)}°`,
      Lap: followed && percent(wrap(car.position - car.start_line)),
      Camera: car && `${Math.round(this.framesPerS)} frames/s`,
    };
    const cell = ([label, value]) => html("div", {}, html("dt", {}, label), html("dd", {}, value || "–"));
    fill(byId("readout"), Object.entries(readings).map(cell));
  }
}
