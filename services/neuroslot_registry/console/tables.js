// The policies, the history and the visitors, with what the operator can do to them.

import { byId, fill, html, onButton, seconds, sentence, signed } from "./shared/dom.js";

const TONES = { champion: "machine", promoted: "machine", candidate: "trial", entered: "trial", rolled_back: "bad", pinned: "human" };

const words = (name) => sentence(name.replace("_", " "));
const number = (value, tone = "") => html("td", { class: `number ${tone}` }, String(value));
const nothing = (text) => html("tr", {}, html("td", { colspan: 8 }, text));
const button = (label, value, enabled) => html("button", { name: label, value, disabled: !enabled }, label);

function when(iso) {
  const moment = new Date(iso);
  const today = moment.toDateString() === new Date().toDateString();
  const format = today ? { timeStyle: "medium", hourCycle: "h23" } : { month: "short", day: "numeric" };
  return html("time", { datetime: iso, title: moment.toLocaleString() }, moment.toLocaleString(undefined, format));
}

export function bindTables(operator) {
  onButton(byId("policies"), ({ name, value: version }) => {
    if (name === "Promote") operator.send("POST", `/policies/${version}/promote`, { done: `Version ${version} is the champion.` });
    if (name === "Pin") operator.send("POST", `/policies/${version}/pin`, { done: `Only version ${version} drives now.` });
    if (name === "Unpin") operator.send("DELETE", "/pin", { done: "The champion drives again." });
  });
  byId("roll-back").onclick = () => operator.send("POST", "/rollback", { done: "The previous champion is back." });
  onButton(byId("visitors"), (remove) => {
    if (!confirm(`Remove this turn of ${remove.closest("tr").querySelector("bdi").textContent} for good?`)) return;
    operator.send("DELETE", `/kiosk/entries/${remove.value}`, { done: "The entry is removed." });
  });
  byId("download").onclick = async () => {
    const response = await operator.send("GET", "/kiosk/entries.csv");
    if (response) html("a", { href: URL.createObjectURL(await response.blob()), download: "visitors.csv" }).click();
  };
}

export function showPolicies(policies, status, unlocked) {
  const free = unlocked && status.pinned_version === null;
  const row = ({ version, ...policy }) => {
    const here = policy.track_id === status.track_id;
    const pill = (name) => html("span", { class: `pill ${TONES[name] ?? "muted"}`, title: policy.reason }, words(name));
    return html(
      "tr",
      { "data-version": version, class: status.running && !status.show && version === status.driving_version && "driving" },
      html("td", { title: policy.origin }, html("b", {}, String(version))),
      html("td", {}, pill(here || !status.track_id ? policy.state : "other_track"), policy.pinned && pill("pinned")),
      html("td", { class: "muted" }, policy.kind),
      number(policy.laps),
      number(seconds(policy.best_lap_s)),
      number(seconds(policy.mean_lap_s)),
      number(policy.crashes, policy.crashes ? "bad" : "muted"),
      html(
        "td",
        {},
        button("Promote", version, free && here && version !== status.champion_version),
        policy.pinned ? button("Unpin", version, unlocked) : button("Pin", version, unlocked && here),
      ),
    );
  };
  fill(byId("policies"), policies.length ? policies.map(row) : nothing("The learner has not registered a policy yet."));
  byId("roll-back").disabled = !free || status.champion_version === null;
}

export function showHistory(history) {
  const item = ({ at, kind, version, reason }) => {
    const title = html("b", { class: TONES[kind] }, version === null ? words(kind) : `${words(kind)} ${version}`);
    return html("li", {}, when(at), html("p", {}, title, html("span", { class: "muted" }, reason)));
  };
  fill(byId("history"), history.length ? history.map(item) : html("li", { class: "muted empty" }, "Nothing has happened yet."));
}

export function showVisitors(entries) {
  const row = (entry) => {
    const gapS = entry.lap_time_s === null ? null : entry.lap_time_s - entry.champion_s;
    return html(
      "tr",
      { "data-entry": entry.id },
      html("td", {}, html("bdi", {}, entry.name)),
      html("td", {}, when(entry.driven_at)),
      html("td", { class: "muted" }, words(entry.control)),
      number(seconds(entry.lap_time_s)),
      number(gapS === null ? "–" : signed(gapS), gapS < 0 ? "good" : "muted"),
      number(entry.crashes),
      html("td", {}, button("Remove", entry.id, true)),
    );
  };
  fill(byId("visitors"), entries.length ? entries.map(row) : nothing("No visitors' turns to show."));
}
