// What the screen says in each scene. A scene fills its side panel, and returns what the rest of the screen shows.

import { LapChart } from "/console/shared/chart.js";
import { gainToLoss } from "/console/shared/colours.js";
import { byId, counted, fill, html, markPressed, seconds, signed, svg } from "/console/shared/dom.js";

const ROWS = 8;
const ENDINGS = { out_of_time: "Time is up.", abandoned: "Timed out.", disconnected: "Disconnected.", closed: "Stopped." };
const ORDINALS = { one: "st", two: "nd", few: "rd", other: "th" };

const chart = new LapChart(byId("chart"));
const ordinal = (place) => place + ORDINALS[new Intl.PluralRules("en", { type: "ordinal" }).select(place)];
const span = (text, tone) => html("span", { class: tone }, text);
const person = (name) => html("bdi", { class: "human" }, name);
const inSeconds = (timeS) => [seconds(timeS), timeS != null && html("small", {}, "s")];
const toBeat = (view) => figure("Time to beat", inSeconds(view.champion_s), "machine");

const figure = (label, value, tone) => html("div", {}, html("dt", {}, label), html("dd", { class: tone }, value));

function race(view, { period }) {
  const { best, visitors, winners } = view.leaderboard[period];
  const row = (place, name, timeS, tone, lane) =>
    html("li", { class: tone }, span(String(place)), html("bdi", {}, name), lane && html("sup", {}, lane), html("b", {}, seconds(timeS)));
  const rows = Array.from({ length: ROWS }, (_, index) => {
    const entry = best[index];
    if (!entry) return row(index + 1, index === best.length ? "Your name here" : "", null, "vacant");
    const tone = entry.lap_time_s < entry.champion_s && "human";
    return row(index + 1, entry.name, entry.lap_time_s, tone, entry.control === "other_lane" && "lane 2");
  });
  if (view.champion_s !== null) {
    const faster = best.filter((entry) => entry.lap_time_s < view.champion_s).length;
    rows.splice(Math.min(faster, ROWS - 2), 0, row("", "The machine", view.champion_s, "machine"));
  }
  markPressed(byId("periods"), period);
  fill(byId("standings"), rows.slice(0, ROWS));
  const verb = `${visitors === 1 ? "visitor" : "visitors"} ${winners === 1 || visitors === 1 ? "has" : "have"} beaten it`;
  fill(byId("tally"), visitors ? [html("b", {}, `${winners} of ${visitors} `), verb] : [html("b", {}, "Be the first "), "to take it on"]);
  return {
    headline: [span("Can you beat "), span("the machine", "machine"), span("?")],
    subline: "This car taught itself how to race.",
    figures: [toBeat(view), figure("Last lap", inSeconds(view.last_lap_s))],
  };
}

function lesson({ lesson, ...view }) {
  const times = lesson.lap_times_s;
  const record = { timeS: lesson.practice ? null : view.champion_s, tone: "machine", label: "Champion" };
  chart.show(times.map((timeS) => ({ timeS, tone: "trial" })), [record]);
  const bestS = times.length ? Math.min(...times) : null;
  fill(byId("progress"), figure("First lap", inSeconds(times[0])), figure("Best so far", inSeconds(bestS), "trial"));
  const clock = `${Math.floor(lesson.spent_s / 60)}:${String(lesson.spent_s % 60).padStart(2, "0")}`;
  return {
    headline: [span("Watch it learn "), span("from nothing", "trial")],
    subline: lesson.practice ? "It has never raced this track." : "It learns from its own laps alone.",
    figures: [figure("Learning for", clock, "trial"), figure("Crashes", String(lesson.crashes))],
  };
}

function turn({ turn, ...view }) {
  const headToHead = turn.lane === 2;
  const bestS = turn.lap_times_s.length ? Math.min(...turn.lap_times_s) : null;
  const row = (_, index) => {
    const timeS = turn.lap_times_s[index];
    const tone = timeS === undefined ? "muted" : timeS < view.champion_s ? "good" : "human";
    const machine = headToHead && html("b", { class: "machine" }, seconds(turn.machine_lap_times_s[index]));
    return html("li", {}, span(`Lap ${index + 1}`), html("b", { class: tone }, seconds(timeS)), machine);
  };
  fill(byId("turn-laps"), Array.from({ length: view.laps }, row));
  return {
    headline: [person(turn.name), span(" vs ", "muted"), span("the machine", "machine")],
    subline: headToHead ? "Head to head, on the other lane." : "The dashed ring is the machine.",
    figures: [toBeat(view), figure("Your best", inSeconds(bestS), "human")],
  };
}

/** A bar for each sector: up where time was lost, down where it was gained. */
function sectorBars({ losses_s: lossesS }, colours) {
  const [up, down] = [Math.max(0, ...lossesS), Math.max(0, ...lossesS.map((lossS) => -lossS))];
  const scale = 1 / (up + down || 1);
  const bars = lossesS.map((lossS, index) =>
    svg("rect", { x: index + 0.1, width: 0.8, y: (up - Math.max(lossS, 0)) * scale, height: Math.abs(lossS) * scale + 0.02, fill: colours[index] }),
  );
  return svg("svg", { id: "sectors", viewBox: `0 0 ${lossesS.length} 1.02`, preserveAspectRatio: "none" }, bars);
}

function result({ result }, { startLine }) {
  const { entry, gap } = result;
  const subline = `${ENDINGS[result.ending] ?? ""} ${counted(entry.laps, "timed lap")}, ${counted(entry.crashes, "crash", "crashes")}.`;
  const figures = [figure("Time to beat", inSeconds(entry.champion_s), "machine"), figure("Your best", inSeconds(entry.lap_time_s), "human")];
  if (!gap) {
    const advice = "The machine is slow into the bends, so that it can be fast out of them. Try again!";
    fill(byId("result"), html("div", {}, html("h2", {}, "Your best lap"), html("p", { class: "giant muted" }, "No time")), html("p", { id: "verdict" }, advice));
    return { headline: [span("Hard luck, "), person(entry.name)], subline, figures };
  }
  const gapS = entry.lap_time_s - entry.champion_s;
  const [won, tone] = gapS < 0 ? [true, "good"] : [false, "bad"];
  const largestS = Math.max(...gap.losses_s.map(Math.abs)) || 1;
  const colours = gap.losses_s.map((lossS) => gainToLoss(0.5 + lossS / largestS / 2));
  const stretch = html("b", { class: tone }, `${seconds(Math.abs(gap.stretch_loss_s), 2)}\u00a0s`);
  fill(
    byId("result"),
    html("div", {}, html("h2", {}, won ? "Ahead of the machine" : "Behind the machine"), html("p", { id: "gap", class: `giant ${tone}` }, signed(gapS), html("small", {}, "s"))),
    html("h2", {}, "Time lost round the lap"),
    sectorBars(gap, colours),
    html("p", { id: "verdict" }, won ? "You gained " : "You lost ", stretch, " on the stretch marked in white."),
    result.place_today && html("p", { id: "place" }, span(ordinal(result.place_today), "human"), " place today"),
  );
  return {
    headline: won ? [person(entry.name), span(" beat the machine!")] : [span("Good drive, "), person(entry.name)],
    subline,
    figures,
    paint: { origin: startLine, colours, highlight: [startLine + gap.start, startLine + gap.end] },
  };
}

export const SCENES = { race, lesson, turn, result };
