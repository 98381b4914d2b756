// The exhibition page. The registry decides what happens; this shows it, and answers when asked for a throttle.

import { heat } from "/console/shared/colours.js";
import { byId, fill, html, onButton, percent, say, seconds, signed } from "/console/shared/dom.js";
import { Link, keepSecretFromAddress } from "/console/shared/link.js";
import { TrackView, crashed } from "/console/shared/track.js";
import { Controls, hasGamepad, onGamepadButtons } from "./controls.js";
import { NameEntry } from "./entry.js";
import { SCENES } from "./scenes.js";
import { Stopwatch } from "./stopwatch.js";

const PERIOD_MS = 10_000;
const GREEN_MS = 900;
const WAIT_SHOWN_MS = 2500;
const WARNING_S = 10;

let view = null;
let frame = null;
let yours = false;
let unlocked = false;
let period = "today";
let greenUntilMs = 0;
let drivenAtMs = 0;

const stopwatch = new Stopwatch();
const controls = new Controls(byId("pad"));
const track = new TrackView(byId("track"), { exhibition: true, onFrame });
const entry = new NameEntry((name, lane) => link.send({ kind: "begin", name, lane }));
const unlock = () => link.send({ kind: "unlock", key: localStorage.getItem("key") ?? "" });
keepSecretFromAddress("key", unlock);

const link = new Link("/kiosk/screen", {
  onOpen: unlock,
  onMessage(message) {
    if ("asked_s" in message) return link.send({ kind: "throttle", asked_s: message.asked_s, ...controls.read() });
    if ("refused" in message) return entry.note(message.refused, "bad");
    if (message.view?.turn?.phase === "driving" && view?.turn?.phase === "lights") greenUntilMs = performance.now() + GREEN_MS;
    if (view?.turn?.phase !== "driving" || view.turn.crashed) controls.restartRamp();
    ({ view = view, yours = yours, unlocked = unlocked } = message);
    byId("offline").hidden = true;
    if (view) show();
  },
  onLost() {
    byId("offline").hidden = false;
    controls.release();
    entry.close();
  },
});

function show() {
  const scene = ["turn", "result", "lesson"].find((name) => view[name]) ?? "race";
  document.body.dataset.scene = scene;
  for (const panel of document.querySelectorAll("aside")) panel.hidden = panel.dataset.for !== scene;
  const shown = SCENES[scene](view, { period, startLine: frame?.car?.start_line ?? 0 });
  fill(byId("headline"), shown.headline);
  fill(byId("subline"), shown.subline);
  track.paint(shown.paint ?? null);
  fill(byId("figures"), shown.figures);
  controls.active = yours && view.turn?.lane === 1;
  byId("pad").hidden = !controls.active;
  if (view.turn && entry.isOpen) entry.close();
  showButtons(scene);
  showLive();
}

function howToDrive() {
  if (view.turn.lane === 2) return "Drive with the other lane's hand throttle.";
  if (view.hand_throttle) return "Squeeze the hand throttle. Let go to brake.";
  if (hasGamepad()) return "Squeeze the right trigger. Let go to brake.";
  const key = (name) => html("kbd", {}, name);
  return ["Hold ", key("Space"), " or ", key("1"), " to ", key("9"), ", or touch the bar. Let go to brake."];
}

function showButtons(scene) {
  const free = unlocked && !view.obstacle;
  const locked = "This screen only watches. To unlock it, press Open kiosk in the operator's console.";
  byId("challenge").hidden = !free;
  say(byId("show"), free && view.can_show && { race: "Watch it learn", lesson: "End the show" }[scene]);
  say(byId("leave"), yours ? "Give up" : unlocked && scene === "result" && "Done");
  say(byId("note"), yours && view.turn ? howToDrive() : unlocked ? view.obstacle : locked);
}

/** A headline, a detail and a tone for the middle of the picture, if anything needs saying. */
function banner() {
  const { turn } = view;
  if (frame?.countdown_s) return [`The car moves in ${Math.ceil(frame.countdown_s)} s`, "Keep your hands off the track.", "bad"];
  if (crashed(frame?.car) && !view.result) return ["Put the car back", "Set it in its slot, then take your hand away.", "bad"];
  if (turn?.crashed) return ["Put the car back", "Set it in its slot, then drive on.", "bad"];
  if (frame?.car && frame.waiting_for && performance.now() - drivenAtMs > WAIT_SHOWN_MS && !view.result) {
    return ["Paused", `Waiting for ${frame.waiting_for}.`, "human"];
  }
  if (!turn) return null;
  if (turn.phase === "grid") return ["Get ready", "The car is coming to the grid.", "human"];
  if (turn.phase !== "driving") return null;
  if (turn.must_release) return ["Let go first", "Then drive on. The clock starts at the line.", "human"];
  return turn.time_left_s <= WARNING_S && [`${turn.time_left_s} s left`, "Drive on, or the turn ends.", "human"];
}

/** All that changes with every picture. */
function showLive() {
  const message = banner();
  say(byId("banner"), message && [html("strong", {}, message[0]), html("span", {}, message[1])]);
  byId("banner").className = message?.[2] ?? "";

  const [lit, green] = [view.turn?.lights ?? 0, performance.now() < greenUntilMs];
  byId("lights").hidden = !(lit || green) || Boolean(message);
  [...byId("lights").children].forEach((light, index) => (light.className = green ? "go" : index < lit ? "on" : ""));

  const throttle = frame?.throttle ?? 0;
  fill(byId("throttle"), percent(throttle));
  const level = controls.active ? Math.max(controls.read().throttle, view.turn.control === "hand_throttle" ? throttle : 0) : 0;
  byId("pad-level").style.scale = `1 ${1 - level}`;
  byId("pad").classList.toggle("pressed", level > 0);
  byId("pad").ariaValueNow = Math.round(level * 100);
  showClock();
}

function showClock() {
  const [{ turn }, car] = [view, frame?.car];
  const driving = turn?.phase === "driving";
  const lap = stopwatch.update(car?.time_s, driving && (turn.lane === 2 ? car?.rival : car), view.champion_splits_s);
  track.ghost = lap && turn.lane === 1 ? lap.ghost : null;
  if (!turn) return;
  const number = Math.min(turn.lap_times_s.length + 1, view.laps);
  fill(byId("lap-name"), lap ? `Lap ${number} of ${view.laps}` : turn.phase === "stopping" ? "Finished" : driving ? "Warm-up" : "On the grid");
  fill(byId("clock"), seconds(lap?.elapsedS ?? (turn.phase === "stopping" ? (turn.lap_times_s.at(-1) ?? 0) : 0), 2));
  byId("clock").classList.toggle("muted", !lap);
  fill(byId("delta"), lap && html("span", { class: lap.behindS < 0 ? "good" : "bad" }, signed(lap.behindS, 2)));
}

function onFrame(newest) {
  frame = newest;
  if (!frame?.waiting_for || crashed(frame.car)) drivenAtMs = performance.now();
  if (view) showLive();
}

function challenge() {
  if (byId("challenge").hidden || entry.isOpen) return;
  entry.open(view);
}

/** Browsers allow this only in answer to a touch or a key. */
function takeOverScreen() {
  if (!unlocked || document.fullscreenElement || entry.isOpen) return;
  document.documentElement.requestFullscreen?.().catch(console.warn);
  navigator.wakeLock?.request().catch(console.warn);
}

const leave = () => link.send({ kind: yours ? "quit" : "dismiss" });

byId("pad").style.background = heat.gradient.replace("90deg", "0deg");
byId("challenge").onclick = challenge;
byId("leave").onclick = leave;
byId("show").onclick = () => link.send({ kind: view.lesson ? "end_show" : "begin_show" });
onButton(byId("periods"), ({ value }) => {
  period = value;
  show();
});
setInterval(() => (period = period === "today" ? "all_time" : "today"), PERIOD_MS);
onGamepadButtons(
  () => (entry.isOpen ? byId("go").click() : challenge()),
  () => (entry.isOpen ? entry.close() : leave()),
);
addEventListener("keydown", (event) => {
  if (entry.isOpen || event.repeat) return;
  if (event.code === "Escape") leave();
  if (event.key === "Enter" && document.activeElement !== byId("show")) {
    event.preventDefault();
    takeOverScreen();
    challenge();
  }
});
addEventListener("pointerup", takeOverScreen);
