// The rig's list of fields: adding to it, and picking one for the next job.

import { byId, confirmed, make, onPress, write } from "./page.js";
import { call } from "./rig.js";

const ASK_EVERY_MS = 3000;
const MOST_BYTES = 8 << 20;
const choice = byId("field-choice");
let fields = [];
let askedMs = -Infinity;
let isJobOpen = false;

export const pickedField = () => choice.value;

// A picked boundary is part of the job's form. The rig knows nothing of it until the job is started.
export function pickNotInForce({ job }) {
  const field = job === null && fields.find((field) => field.id === choice.value);
  if (!field) return null;
  const advice = "Under Job, tap Start job, or pick no boundary.";
  return { id: "picked-field", message: `The boundary ${field.name} is not in force.`, advice, isLocal: true };
}

const label = (field) => [field.name, field.parcel_id, `${field.area_ha.toFixed(2)} ha`].filter(Boolean).join(", ");
const here = () => fields.find((field) => field.here);

function showChoice() {
  byId("field-pick").hidden = isJobOpen;
  byId("field-remove").disabled = !choice.value;
  byId("field-offer").hidden = isJobOpen || !here() || here().id === choice.value;
  write("field-here", here()?.name ?? "");
}

function pick(id) {
  choice.value = id;
  write("field-news", "");
  const field = fields.find((field) => field.id === id);
  const form = byId("job-form").elements;
  form.field.value = field?.name ?? "";
  form.parcel_id.value = field?.parcel_id ?? "";
  form.field_area_ha.value = field?.area_ha.toFixed(4) ?? "";
  showChoice();
}

async function refreshList() {
  askedMs = performance.now();
  const before = JSON.stringify(fields.map(label));
  fields = await call("/api/fields", undefined, 30000);
  // A list that is made again would close under the operator's finger.
  if (JSON.stringify(fields.map(label)) !== before) {
    const picked = choice.value;
    choice.replaceChildren(choice.options[0], ...fields.map((field) => make("option", { value: field.id, text: label(field) })));
    choice.value = fields.some((field) => field.id === picked) ? picked : "";
  }
  showChoice();
}

export function showFields(view) {
  isJobOpen = view.job !== null;
  if (isJobOpen) {
    choice.value = "";
    write("field-news", "");
  }
  showChoice();
  if (!isJobOpen && !byId("job").hidden && performance.now() - askedMs > ASK_EVERY_MS) refreshList().catch(() => {});
}

function asBase64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve([file.name, reader.result.split(",").at(-1)]);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
}

async function upload() {
  const files = [...byId("field-files").files];
  byId("field-files").value = "";
  if (files.reduce((bytes, file) => bytes + file.size, 0) > MOST_BYTES) throw new Error("That is over the limit of 8 MiB.");
  if (!files.length) return;
  write("field-news", "Reading…");
  try {
    const { added, remarks } = await call("/api/fields/add", { files: Object.fromEntries(await Promise.all(files.map(asBase64))) }, 120000);
    await refreshList();
    if (added.length === 1) pick(added[0]);
    write("field-news", [added.length === 1 ? "Added 1 field." : `Added ${added.length} fields.`, ...remarks].join(" "));
  } catch (error) {
    write("field-news", error.message);
  }
}

onPress(byId("field-files"), upload, "change");
onPress(byId("field-add"), () => byId("field-files").click());
onPress(choice, () => pick(choice.value), "change");
onPress(byId("field-take"), () => pick(here().id));
onPress(byId("field-remove"), async () => {
  const id = choice.value;
  if (!(await confirmed(`Remove ${choice.selectedOptions[0].text} from the list?`, "Remove"))) return;
  await call("/api/fields/remove", { id });
  pick("");
  await refreshList();
});
