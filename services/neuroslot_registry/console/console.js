// The operator's console. It follows the status, and fetches the longer lists only when that shows a change.

import { Operator } from "./operator.js";
import { PicturePanel } from "./picture.js";
import { LapChart } from "./shared/chart.js";
import { byId, fill, onButton, seconds, sentence } from "./shared/dom.js";
import { get, repeat } from "./shared/link.js";
import { SLOT_CAR, showFigures, showRigs, showStatus } from "./status.js";
import { bindTables, showHistory, showPolicies, showVisitors } from "./tables.js";

const STATUS_MS = 400;
const LISTS_MS = 5000;
const CHART_LAPS = 300;
const PAGE = 50;
const MOST_POLICIES = 1000;

let policiesWanted = PAGE;
let listsOf = "";
let lastLap = null;

const operator = new Operator(refetchLists);
const picture = new PicturePanel(operator, showLink);
const chart = new LapChart(byId("chart"));

function refetchLists() {
  listsOf = "";
}

function showLink(heard) {
  if (heard === byId("offline").hidden) return;
  byId("offline").hidden = heard;
  if (heard) return operator.check();
  fill(byId("state"), "Not connected");
  byId("state").className = "pill bad";
}

/** The newest, and before them the champion and the pin if those are older. */
async function fetchPolicies(status) {
  const newest = await get(`/policies?limit=${policiesWanted}`);
  const listed = (version) => version === null || newest.some((policy) => policy.version === version);
  const older = [...new Set([status.pinned_version, status.champion_version])].filter((version) => !listed(version));
  byId("older-policies").hidden = newest.length < policiesWanted || policiesWanted >= MOST_POLICIES;
  return [...(await Promise.all(older.map((version) => get(`/policies/${version}`)))), ...newest];
}

function showLaps(laps, policies, records) {
  const trials = new Set(policies.filter(({ state }) => state === "candidate" || state === "rejected").map(({ version }) => version));
  const dot = ({ time_s: timeS, driver, policy_version: version }) => ({
    timeS,
    tone: { human: "human", creep: "muted" }[driver] ?? (trials.has(version) ? "trial" : "machine"),
    title: `${seconds(timeS)} s, ${driver === "policy" ? `version ${version}` : driver}`,
  });
  chart.show(laps.map(dot).reverse(), [
    { timeS: records.human_s, tone: "human", label: "Best person" },
    { timeS: records.constant_s, tone: "muted", label: "Constant throttle" },
  ]);
}

async function showLists(status) {
  const [rigs, policies, history, laps, profile, entries] = await Promise.all([
    get("/rigs"),
    fetchPolicies(status),
    get(`/history?limit=${2 * PAGE}`),
    status.track_id ? get(`/laps?limit=${CHART_LAPS}&track_id=${status.track_id}`) : [],
    status.track_id ? get("/profile") : null,
    operator.unlocked ? get(`/kiosk/entries?name=${encodeURIComponent(byId("visitor-search").value)}`, operator.token) : [],
  ]);
  [lastLap] = laps;
  showRigs(rigs, status.rig);
  showFigures(status, lastLap);
  showPolicies(policies, status, operator.unlocked);
  showHistory(history);
  showLaps(laps, policies, status.records);
  picture.showProfile(profile);
  showVisitors(entries);
  const exhibits = entries.length || byId("visitor-search").value || status.mode === "kiosk";
  byId("visitors-panel").hidden = !(operator.unlocked && exhibits && rigs.some(({ name, own }) => own && name === status.rig));
}

bindTables(operator);
byId("start").onclick = () => operator.send("POST", "/run/start");
byId("stop").onclick = () => operator.send("POST", "/run/stop");
onButton(byId("modes"), ({ value }) => operator.send("PUT", "/mode", { body: { mode: value } }));
byId("rigs").onchange = ({ target }) => (location.search = new URLSearchParams({ rig: target.value }));
byId("visitor-search").oninput = refetchLists;
byId("older-policies").onclick = () => {
  policiesWanted = Math.min(2 * policiesWanted, MOST_POLICIES);
  refetchLists();
};

operator.check();
repeat(STATUS_MS, async () => {
  if (document.hidden) return;
  const status = await get("/status").catch((error) => {
    if ([404, 422].includes(error.status)) fill(byId("offline"), `${sentence(error.message)}.`); // no such rig
    throw error;
  });
  showStatus(status, operator.unlocked);
  showFigures(status, lastLap);
  byId("picture-panel").hidden = status.game !== SLOT_CAR;
  picture.framesPerS = status.frames_per_s;
  byId("move-line").disabled = !operator.unlocked || !status.track_id;

  const { laps, crashes, running, mode, track_id: track, visitor } = status;
  const versions = [status.driving_version, status.champion_version, status.pinned_version, status.candidate_versions];
  const now = JSON.stringify([laps, crashes, running, mode, track, visitor, versions, Math.floor(performance.now() / LISTS_MS)]);
  if (now === listsOf) return;
  listsOf = now;
  await showLists(status);
});
