// The audible alarm. A browser lets a page make sound only after a tap.

import { byId } from "./page.js";

const audio = new AudioContext();
let cause = null;
let silenced = null;

function beep() {
  if (cause === null || cause === silenced) return;
  if (navigator.userActivation?.hasBeenActive) navigator.vibrate?.(300);
  if (audio.state !== "running") return;
  const tone = new OscillatorNode(audio, { type: "square", frequency: 2000 });
  tone.frequency.setValueAtTime(1500, audio.currentTime + 0.25);
  tone.connect(new GainNode(audio, { gain: 0.5 })).connect(audio.destination);
  tone.start();
  tone.stop(audio.currentTime + 0.5);
}

// Silence holds for one cause: another one sounds again. Null is no alarm.
export function setAlarm(newCause) {
  const isNew = newCause !== cause;
  cause = newCause;
  if (isNew) {
    silenced = null;
    beep();
  }
  document.body.classList.toggle("alarm", cause !== null);
  byId("sound").hidden = audio.state === "running";
  byId("silence").hidden = cause === null || cause === silenced || audio.state !== "running";
}

byId("silence").addEventListener("click", () => (silenced = cause));
document.addEventListener("click", () => audio.resume(), { capture: true });
setInterval(beep, 1000);
