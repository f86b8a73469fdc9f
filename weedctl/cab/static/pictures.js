// The cameras, and the photos of a dry run.

import { all, byId, make, write } from "./page.js";

const OLD_S = 3;
const GIVE_UP_MS = 3000;
const shown = new Map(); // by view: the serial last asked for, and until when it may be loading

const figuresInSight = () => (document.hidden ? [] : all("figure").filter((figure) => figure.offsetParent));

export const watched = () => figuresInSight().map((figure) => figure.dataset.view);

export function showPictures(view) {
  all('[data-view="row"]')[0].hidden = !view.has_row_camera;
  for (const figure of figuresInSight()) {
    const name = figure.dataset.view;
    const picture = view.pictures[name];
    // At a crawl, pictures are rightly far apart.
    const oldS = OLD_S + (view.status.speed_m_s > 0.05 ? 1 / view.status.speed_m_s : 0);
    figure.classList.toggle("old", !picture || picture.age_s > oldS);
    const image = figure.firstElementChild;
    const last = shown.get(name);
    if (!picture || last?.serial === picture.serial) continue;
    if (last && !image.complete && performance.now() < last.untilMs) continue;
    shown.set(name, { serial: picture.serial, untilMs: performance.now() + GIVE_UP_MS });
    image.src = `/pictures/${name}?${picture.serial}`;
  }
  showPhotos(view);
}

// New photos go at the end, so that the one being looked at stays where it is.
function showPhotos(view) {
  const count = view.photos_taken;
  const last = count > view.photos.length ? `, the last ${view.photos.length} shown` : "";
  write("photo-count", count ? `${count} in the row${last}.` : "Nothing in the row yet.");
  const gallery = byId("photos");
  const wanted = new Set(view.photos.map(String));
  for (const image of [...gallery.children]) if (!wanted.delete(image.dataset.serial)) image.remove();
  // One at a time: a browser has few connections, and Disarm must find one free.
  const [next] = wanted;
  if (next && gallery.offsetParent && (gallery.lastElementChild?.complete ?? true)) {
    gallery.append(make("img", { src: `/photos/${next}`, alt: "What it would have sprayed" }));
    gallery.lastElementChild.dataset.serial = next;
  }
}

for (const cameras of all(".cameras")) cameras.addEventListener("click", () => cameras.classList.toggle("large"));
