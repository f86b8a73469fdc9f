// The state, the figures and the main buttons.

import { showState, unitNames } from "./alarm.js";
import { showBoom } from "./boom.js";
import { disarmAlarms, guardLeaving, isDisarming } from "./disarm.js";
import { pickNotInForce, showFields } from "./fields.js";
import { onJobStarted, showJob } from "./job.js";
import { showMap } from "./map.js";
import { all, byId, confirmed, dropQuestion, isDryRun, make, onPress, sleep, titleOf, write } from "./page.js";
import { showPhotos } from "./photos.js";
import { showPictures, watched } from "./pictures.js";
import { showReports } from "./reports.js";
import { call, latest, press, tellTime } from "./rig.js";
import { enterService, leaveService, showService } from "./service.js";

const POLL_MS = 200;
const LOST_MS = 1500;
const LOW_TANK = 0.1;
const NEAR_TOP_SPEED = 0.9;
const NO_CONTACT = "Stop, or press its own button.";
const FALLOW_QUESTIONS = {
  fallow: ["This job is fallow. It sprays EVERY plant, and would kill a crop.", "Spray every plant"],
  row: ["Plants stand in a drilled row here. If it is a crop, fallow will KILL it.", "No crop: spray it"],
};

let lostAdvice = null; // null while there is a link
let hasToldTime = false;
let pollFailed = false;

function showLost(advice) {
  lostAdvice = advice;
  hasToldTime = false; // the daemon may restart meanwhile
  byId("arm").disabled = true;
  const lost = { id: "lost", message: "The rig may still be spraying.", advice, isLocal: true };
  showState("lost", "No link", "", [...disarmAlarms(), lost]);
}

// What the status says beyond its alarms. On a boom with alarms, each unit's tile says the rest.
function otherNews({ message, alarms, units, problems }) {
  const whole = units.length && alarms.length ? Object.values(problems).join(" ") : message;
  const said = alarms.flatMap((alarm) => [alarm.message, alarm.advice]).filter(Boolean);
  const rest = said.reduce((text, sentence) => text.replaceAll(sentence, ""), whole);
  return rest.replace(/(^|Units? [\d, ]+: )Spraying\./g, "").replace(/Units? [\d, ]+:\s*(?=Unit|$)/g, "").trim();
}

function jobNews(job) {
  if (!job) return "No job started.";
  return [job.field, job.product, ...(job.products ?? []).map(({ name }) => name)].filter(Boolean).join(" · ");
}

function showStatus({ status, job, waiting_units: waiting }) {
  const waitingPick = pickNotInForce({ job });
  // The rig's own button or another phone can still arm it.
  const alarms = [...disarmAlarms(), ...(waitingPick && status.armed ? [waitingPick] : []), ...status.alarms];
  const news = otherNews(status) || (alarms.length ? "" : jobNews(job));
  showState(isDryRun(status) ? "dry-run" : status.state, titleOf(status), news, alarms);
  byId("fallow").hidden = !status.fallow;
  const isArmed = status.armed && !waiting.length;
  byId("arm").disabled = isArmed || status.state === "service" || isDisarming();
  byId("arm").classList.toggle("wordy", !isArmed && (waiting.length > 0 || status.dry_run));
  write("arm", isArmed ? "Armed" : waiting.length ? `Arm ${unitNames(waiting)}` : status.dry_run ? "Arm dry run" : "Arm");
  guardLeaving(status.armed || status.state === "service");
}

function showFigures(view) {
  const { speed_m_s: speed, top_speed_m_s: top } = view.status;
  write("speed", (3.6 * speed).toFixed(1));
  write("top-speed", `of ${(3.6 * top).toFixed(1)} km/h`);
  byId("speed-bar").value = speed / top;
  byId("speed-figure").classList.toggle("warning", speed > NEAR_TOP_SPEED * top);
  const isLow = view.tank_l !== null && view.tank_l < LOW_TANK * view.full_tank_l;
  write("tank-title", isLow ? "Tank low" : "Tank");
  write("tank", view.tank_l?.toFixed(view.full_tank_l > 200 ? 0 : 1) ?? "?");
  write("full-tank", view.tank_l === null ? "until refilled" : `of ${view.full_tank_l} L`);
  byId("tank-bar").value = view.tank_l / view.full_tank_l;
  byId("tank-figure").classList.toggle("warning", isLow);
  const inHectares = view.area_m2 >= 1000;
  write("area", inHectares ? (view.area_m2 / 10000).toFixed(2) : view.area_m2.toFixed(0));
  write("area-unit", inHectares ? "ha" : "m²");
  write("litres", view.litres.toFixed(view.litres < 1 ? 3 : view.litres < 10 ? 2 : view.litres < 100 ? 1 : 0));
  write("saving", view.saving_pct === null ? "–" : String(Math.floor(view.saving_pct)));
}

function showChoices(view) {
  byId("offer").hidden = !view.offers_dry_run || view.status.dry_run;
  byId("dry-run-start").disabled = view.status.dry_run;
  for (const button of all("[data-sensitivity]")) {
    button.setAttribute("aria-pressed", button.dataset.sensitivity === view.sensitivity);
  }
  byId("simulator").hidden = !view.levers.length;
  if (!byId("levers").children.length) {
    for (const label of view.levers) {
      const button = byId("levers").appendChild(make("button", { textContent: label }));
      onPress(button, () => call(`/api/lever?${new URLSearchParams({ label })}`, {}));
    }
  }
}

async function refresh() {
  const askedMs = performance.now();
  const view = await call(`/api/view?watch=${watched()}`, undefined, LOST_MS);
  if (askedMs < latest.askedMs) return;
  Object.assign(latest, { view, askedMs });
  if (!hasToldTime) tellTime();
  hasToldTime = true;
  lostAdvice = null;
  for (const show of [showStatus, showFigures, showChoices, showBoom, showPictures, showPhotos, showMap]) show(view);
  for (const show of [showFields, showJob, showService, showReports]) show(view);
}

async function poll() {
  for (;;) {
    try {
      await refresh();
      pollFailed = false;
    } catch (error) {
      pollFailed = true;
      if (error.status === 401) showLost(error.message);
      else if (error.status === 503) showLost(NO_CONTACT);
    }
    await sleep(POLL_MS);
  }
}

function checkContact() {
  // A hidden page is woken seldom, so there silence alone proves nothing.
  const isSilent = performance.now() - latest.askedMs > LOST_MS && (pollFailed || !document.hidden);
  if (isSilent || lostAdvice) showLost(lostAdvice ?? NO_CONTACT);
}

// Fallow would kill a crop, so the rig arms only with an answer to one of these.
async function answerForArming() {
  const { fallow, reason, units } = latest.view.status;
  if (!fallow) return {};
  const about = [reason, ...units.map((unit) => unit.reason)].includes("drilled-row") ? "row" : "fallow";
  return (await confirmed(...FALLOW_QUESTIONS[about])) && { confirmed: about };
}

function checkPick() {
  const waitingPick = pickNotInForce(latest.view);
  if (waitingPick) throw new Error(`${waitingPick.message} ${waitingPick.advice}`);
}

async function arm() {
  checkPick();
  const answer = await answerForArming();
  if (answer) await press("/api/arm", answer);
}

async function startDryRun() {
  checkPick();
  const answer = await answerForArming();
  if (!answer) return;
  const seen = { ...answer, seen_s: latest.view.seen_s }; // as of this press, so that a Disarm in between wins
  await call("/api/dry-run", { on: true });
  await call("/api/arm", seen);
  document.querySelector("main").scrollTop = 0;
}

async function openTab(name) {
  dropQuestion();
  if (name !== "service") leaveService();
  for (const button of all("[data-tab]")) {
    button.setAttribute("aria-pressed", button.dataset.tab === name);
    byId(button.dataset.tab).hidden = button.dataset.tab !== name;
  }
  document.querySelector("main").scrollTop = 0;
  if (name === "service") await enterService();
}

onPress(byId("arm"), arm);
onPress(byId("offer-start"), startDryRun);
onPress(byId("dry-run-start"), startDryRun);
onPress(byId("dry-run-end"), () => press("/api/dry-run", { on: false }));
onPress(byId("refill"), async () => {
  if (await confirmed("Is the tank full?", "Yes, full")) await call("/api/refill", {});
});
for (const button of all("[data-sensitivity]")) {
  onPress(button, () => call("/api/sensitivity", { sensitivity: button.dataset.sensitivity }));
}
for (const button of all("[data-tab]")) onPress(button, () => openTab(button.dataset.tab));
onJobStarted(() => openTab("drive"));
setInterval(checkContact, 100);
poll();
