// The service view: nozzle routines, focus and reports.

import { all, byId, confirmed, make, onPress, write } from "./page.js";
import { call, press } from "./rig.js";

const ROUTINES = {
  test: { name: "Nozzle test", does: "Each nozzle sprays in turn, from the left." },
  prime: { name: "Prime", does: "All nozzles spray for 5 s.", seconds: 5 },
  flush: { name: "Flush", does: "All nozzles spray for 30 s.", seconds: 30 },
};
const FILES = { html: "Report", geojson: "Map", csv: "Table" };
const KEEP_MS = 250;

let ticket = null;
let bestFocus = 0;

// The daemon stops by itself within a second of the last `keep`. This only makes it sooner.
export function leaveService() {
  if (ticket) navigator.sendBeacon("/api/disarm");
  ticket = null;
}

async function run(routine) {
  const { name, does, seconds } = ROUTINES[routine];
  if (!(await confirmed(`${does} Is everyone clear of the nozzles?`, `Start ${name.toLowerCase()}`))) return;
  const mine = (await press("/api/service/start", { routine, seconds, confirmed: true })).ticket;
  ticket = mine;
  if (document.hidden || byId("service").hidden) leaveService();
  try {
    while (ticket === mine && (await call("/api/service/keep", { ticket }, 1000)).running) {
      await new Promise((resolve) => setTimeout(resolve, KEEP_MS));
    }
  } finally {
    if (ticket === mine) ticket = null;
  }
}

function routineNews({ status, service_run: run }) {
  if (status.state === "service") return "Running. Disarm stops it.";
  const hint = status.speed_m_s ? "Stop the rig to use these." : "";
  if (!run) return hint;
  const name = ROUTINES[run.routine]?.name ?? "Jug test";
  return `${name}: ${run.ending}. ${(run.volume_ul / 1000).toFixed(0)} ml used. ${hint}`;
}

export function showService(view) {
  for (const button of all("[data-routine]")) button.disabled = view.status.state === "service";
  write("routine-news", routineNews(view));
  if (!view.light) return;
  const focus = Math.round(100 * view.light.sharpness);
  bestFocus = Math.max(bestFocus, focus);
  write("focus", String(focus));
  write("best-focus", `best ${bestFocus}`);
  write("board", view.light.board_level?.toFixed(0) ?? "Lost");
}

function logButton(log, place) {
  const when = log.utc_ms && new Date(log.utc_ms).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const button = make("button", { value: log.name, textContent: [when || log.name, ...log.fields].join(" · ") });
  button.setAttribute("aria-pressed", place === 0);
  button.onclick = () => button.setAttribute("aria-pressed", button.getAttribute("aria-pressed") !== "true");
  return button;
}

export async function enterService() {
  bestFocus = 0;
  const logs = await call("/api/logs", undefined, 20000);
  byId("logs").replaceChildren(...(logs.length ? logs.map(logButton) : ["Nothing is recorded yet."]));
}

onPress(byId("report"), async () => {
  const logs = all('#logs [aria-pressed="true"]').map((button) => button.value);
  if (!logs.length) throw new Error("Choose a record first.");
  byId("report").disabled = true;
  write("downloads", "Making the report…");
  let links = [];
  try {
    const paths = await call("/api/report", { logs }, 600000);
    links = paths.map((href) => make("a", { href, download: "", textContent: FILES[href.split(".").pop()] }));
  } finally {
    byId("downloads").replaceChildren(...links);
    byId("report").disabled = false;
  }
});

for (const button of all("[data-routine]")) onPress(button, () => run(button.dataset.routine));
addEventListener("pagehide", leaveService);
document.addEventListener("visibilitychange", () => document.hidden && leaveService());
