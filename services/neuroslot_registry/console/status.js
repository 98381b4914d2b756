// The run at a glance: its state, what the operator should do next, the figures and the services.

import { byId, counted, fill, html, markPressed, seconds, sentence } from "./shared/dom.js";
import { crashed } from "./shared/track.js";

export const SLOT_CAR = "slotcar";

const MODES = {
  train: ["Training", "Candidates get trial laps, and a faster one becomes the champion."],
  race: ["Racing", "Only the champion drives."],
  kiosk: ["Exhibiting", "Visitors can challenge the champion. Use Open kiosk on their screen."],
};

function state(status) {
  const version = status.driving_version;
  if (!status.running) return ["Stopped", "muted"];
  if (status.game !== SLOT_CAR) return ["Running", "good"];
  if (status.countdown_s > 0) return ["About to move", "human"];
  if (status.services.controller.waiting_for) return ["Waiting", "human"];
  if (status.visitor) return ["A visitor has the car", "human"];
  if (status.show) return ["Show: learning from nothing", "trial"];
  if (!status.track_id) return ["Mapping the track", "machine"];
  if (!version) return ["Creeping", "machine"];
  if (version === status.pinned_version) return [`Pinned version ${version} drives`, "human"];
  return version === status.champion_version ? [`Champion ${version} drives`, "good"] : [`Version ${version} on trial`, "trial"];
}

/** A headline, a detail and a tone. There is always one, so that the buttons below never move under the pointer. */
function guidance(status, unlocked) {
  const { car, services } = status;
  const press = unlocked ? "press Start" : "unlock the controls and press Start";
  if (status.game !== SLOT_CAR) return [`This rig plays ${status.game}`, "It has no camera. Its policies and laps are below.", "muted"];
  if (status.countdown_s > 0) {
    return [`The car moves in ${Math.ceil(status.countdown_s)} s`, "An interrupted run is resuming. Stop cancels it.", "bad"];
  }
  if (!car) return ["No picture yet", `Waiting for ${services.vision.waiting_for || "the camera"}.`, "human"];
  if (!status.running && !status.track_id) {
    return [`Place the car on its lane, then ${press}`, "It creeps round to map the track, then teaches itself to race.", "machine"];
  }
  if (!status.running) return ["Stopped", `Check that the track is clear, then ${press}.`, "machine"];
  if (crashed(car)) return ["Put the car back on its lane", "Power is off. It drives on by itself when your hand is clear.", "bad"];
  if (services.controller.waiting_for) return ["Power is off", `Waiting for ${services.controller.waiting_for}.`, "human"];
  if (!status.track_id) return ["Mapping the track", "The car creeps for a few laps while the camera learns its lane.", "machine"];
  if (status.pinned_version !== null && status.mode !== "kiosk") return ["Pinned", "No other policy drives until you unpin this one.", "muted"];
  if (status.champion_version !== null || status.pinned_version !== null) return [...MODES[status.mode], "muted"];
  if (status.mode === "race") return ["There is no champion to race", "Choose Train, and the car will learn this track.", "human"];
  return ["Learning the track", "The car creeps until the first policy is ready for its trial.", "machine"];
}

function service(name, { healthy, waiting_for: waitingFor, warnings }) {
  const notes = [waitingFor && `waiting for ${waitingFor}`, ...warnings].filter(Boolean).map(sentence);
  const tone = !healthy ? "bad" : warnings.length ? "human" : "good";
  const text = notes.join(". ") || (healthy ? "Working" : "Not answering");
  const label = html("b", { class: tone }, html("span", {}, sentence(name)));
  return html("li", { "data-service": name }, label, html("span", { class: tone === "good" ? "muted" : tone }, text));
}

export function showStatus(status, unlocked) {
  const [text, tone] = state(status);
  fill(byId("state"), text);
  byId("state").className = `pill ${tone}`;

  const [headline, detail, urgency] = guidance(status, unlocked);
  fill(byId("guide"), html("strong", {}, headline), html("span", {}, detail));
  byId("guide").className = urgency;

  byId("run").disabled = !unlocked;
  // A car that was stuck needs a fresh start although the run never stopped.
  byId("start").disabled = status.running && !status.services.controller?.waiting_for;
  markPressed(byId("modes"), status.mode);
  fill(byId("services"), Object.entries(status.services).map(([name, health]) => service(name, health)));
}

export function showRigs(rigs, shown) {
  byId("rigs").hidden = rigs.length < 2;
  fill(byId("rigs"), rigs.map(({ name }) => html("option", { selected: name === shown }, name)));
}

export function showFigures({ records, laps, crashes, transitions }, lastLap) {
  const figure = (id, label, value, note, tone) =>
    html("div", { id }, html("dt", {}, label), html("dd", {}, html("b", { class: tone }, value), note));
  const by = lastLap && { human: "by a person", creep: "creeping", policy: `by version ${lastLap.policy_version}` }[lastLap.driver];
  fill(
    byId("figures"),
    figure("last-lap", "Last lap, s", seconds(lastLap?.time_s), by ?? "none yet"),
    figure("best-lap", "Best lap, s", seconds(records.best_s), records.champion_s ? `champion's mean ${seconds(records.champion_s)}` : "no champion yet", "machine"),
    figure("totals", "Laps", laps.toLocaleString("en"), `${counted(crashes, "crash", "crashes")}, ${counted(transitions, "step")}`),
  );
}
