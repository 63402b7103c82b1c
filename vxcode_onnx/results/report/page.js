// Users' text reaches the page through textContent alone.
const byId = (id) => document.getElementById(id);
const { title, colours, entries } = JSON.parse(byId("data").textContent);
const photoData = document.querySelectorAll(".photo");
const PAGE = 48;
const FILTERS = ["label", "mode", "kind"];
const SORT_KEYS = {
  reliance: (entry) => -(entry.reliance ?? -2),
  faithfulness: (entry) => (entry.auc === null ? 2 : entry.mode === "insertion" ? entry.auc : 1 - entry.auc),
  weakest: (entry) => entry.score,
  strongest: (entry) => -entry.score,
  smallest: (entry) => entry.area,
  label: (entry) => entry.label,
  image: (entry) => entry.image,
};
let listed = [];
let opened = null;

function photoOf(entry) {
  const source = `data:image/webp;base64,${photoData[entry.photo].textContent}`;
  return new Promise((resolve) => {
    const photo = Object.assign(new Image(), { onload: () => resolve(photo), src: source });
  });
}

function append(parent, tag, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }));
}

function addCards() {
  const gallery = byId("gallery");
  for (const entry of listed.slice(gallery.children.length, gallery.children.length + PAGE)) {
    const card = Object.assign(append(gallery, "button"), { className: "card" });
    const canvas = append(card, "canvas");
    append(card, "b", `${entry.label} ${entry.score.toFixed(2)}`);
    const quality = entry.auc === null ? "partial" : `AUC ${entry.auc.toFixed(2)}`;
    const context = entry.reliance === null ? "" : ` · context ${entry.reliance.toFixed(2)}`;
    append(card, "small", `${entry.mode} ${quality}${context}`);
    append(card, "small", [entry.kind, entry.image].filter(Boolean).join(" · "));
    card.onclick = () => showDetail(entry);
    photoOf(entry).then((photo) => drawHeat(canvas, entry, photo, colours, 360));
  }
  // Observing afresh asks again whether the end is in view.
  endOfGallery.disconnect();
  if (gallery.children.length < listed.length) endOfGallery.observe(byId("more"));
}

function list() {
  const words = byId("search").value.toLowerCase();
  const key = SORT_KEYS[byId("sort").value];
  listed = entries
    .filter((entry) => FILTERS.every((name) => ["", entry[name]].includes(byId(name).value)))
    .filter((entry) => `${entry.label} ${entry.image}`.toLowerCase().includes(words))
    .sort((a, b) => (key(a) > key(b)) - (key(a) < key(b)));
  byId("count").textContent = `${listed.length} of ${entries.length} explanations`;
  byId("gallery").replaceChildren();
  addCards();
}

async function showDetail(entry) {
  opened = { entry, photo: await photoOf(entry) };
  for (const name of ["question", "subtitle", "sighting"]) byId(name).textContent = entry[name];
  const context = entry.reliance === null ? "" : `reliance on context ${entry.reliance.toFixed(2)}`;
  byId("source").textContent = [entry.image, entry.model, entry.kind, context].filter(Boolean).join(" · ");
  const legend = entry.ordered ? "Numbered cells came first. Hatched ones were not tested." : "";
  byId("legend").textContent = entry.hasHeat ? `Yellow is hottest. ${legend}` : "There is no heat map.";
  byId("shown").textContent = `What the model sees at this step${entry.ordered ? "" : ", coarsened"}.`;
  byId("previous").disabled = listed.indexOf(entry) < 1;
  byId("next").disabled = entry === listed.at(-1);
  if (!byId("detail").open) byId("detail").showModal();
  Object.assign(byId("slider"), { max: entry.rewards.length - 1, value: entry.numbered.length });
  drawHeat(byId("heat"), entry, opened.photo, colours, 960);
  showStep();
}

function showStep() {
  const { entry, photo } = opened;
  const step = byId("slider").valueAsNumber;
  drawMasked(byId("masked"), entry, photo, step);
  drawCurve(byId("curve"), entry, step);
  const isCells = entry.ordered && step <= entry.ordered;
  const amount = isCells ? `${step} cell${step === 1 ? "" : "s"}` : `${Math.round(100 * entry.shares[step])}% of the image`;
  const verb = entry.mode === "insertion" ? "inserted" : "deleted";
  const [reward, iou, score] = [entry.rewards, entry.ious, entry.classScores].map((all) => all[step].toFixed(3));
  byId("readout").textContent = `${amount} ${verb}: reward ${reward} (IoU ${iou}, class score ${score})`;
}

const endOfGallery = new IntersectionObserver(([end]) => end.isIntersecting && addCards(), { rootMargin: "600px" });
document.title = byId("title").textContent = `Why these boxes? ${title}`;
for (const name of FILTERS) {
  const values = [...new Set(entries.map((entry) => entry[name]))].filter(Boolean).sort();
  values.forEach((value) => byId(name).add(new Option(value, value)));
  byId(name).parentElement.hidden = !values.length;
}
byId("controls").oninput = list;
byId("controls").onsubmit = (event) => event.preventDefault();
byId("slider").oninput = showStep;
byId("close").onclick = () => byId("detail").close();
byId("previous").onclick = () => showDetail(listed[listed.indexOf(opened.entry) - 1]);
byId("next").onclick = () => showDetail(listed[listed.indexOf(opened.entry) + 1]);
list();
if (entries.length === 1) showDetail(entries[0]);
