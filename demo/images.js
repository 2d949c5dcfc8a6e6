// Generates images, and stores their history in IndexedDB.

const DATABASE_VERSION = 1;
const settingsForm = findElement(".lg-settings");
const statusElement = findElement("#status p");
let images = []; // the newest first
let selectedImage = null;
let activeJob = null;

const database = new Promise((resolve, reject) => {
  const request = indexedDB.open("layoutgen", DATABASE_VERSION);
  request.onupgradeneeded = () => request.result.createObjectStore("pictures", { keyPath: "id" });
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});

async function queryDatabase(method, value) {
  const transaction = (await database).transaction("pictures", "readwrite");
  const request = transaction.objectStore("pictures")[method](value);
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

const getSettings = () => Object.fromEntries(new FormData(settingsForm));

function setSettings(settings) {
  for (const field of settingsForm.querySelectorAll("input")) field.value = settings[field.name] ?? "";
  writeStorage("settings", getSettings());
}

function setActiveJob(job, message = "", isError = false) {
  activeJob = job;
  writeStorage("attempt", job, ["sessionStorage"]);
  findControl("generate").disabled = Boolean(job);
  findControl("cancel").disabled = !job;
  showProgress({ message }, isError);
}

function showProgress({ message, progress }, isError = false) {
  const progressBar = findElement("#status progress");
  progressBar.hidden = !activeJob;
  if (progress) progressBar.value = progress;
  else progressBar.removeAttribute("value");
  showMessage(message ?? (progress ? `Generating: ${Math.round(100 * progress)}%` : "Starting the model."), isError, statusElement);
}

// Starts `job`, or resumes it after a reload if it has a `jobId`.
async function generateImage(job) {
  const isActive = () => activeJob === job;
  setActiveJob(job);
  try {
    if (!job.jobId) {
      job.view = await flushFields();
      job.jobId = (await callServer("generate_image", { state: job.view.state, settings: getSettings() })).job_id;
      if (isActive()) setActiveJob(job);
    }
    const result = await pollJob({ queue: "images", job_id: job.jobId }, showProgress, isActive);
    if (!result) return;
    const image = { ...result, id: job.jobId, time: Date.now(), view: job.view, png: decodeBlob(result.png, "image/png") };
    const storageWarning = await queryDatabase("put", image).then(() => "", () => "This browser cannot keep the image: save it.");
    addImages([image]);
    if (isActive()) setActiveJob(null, `${describeResult(image)} ${storageWarning}`.trim());
  } catch (error) {
    if (isActive()) setActiveJob(null, error.message, true);
  }
}

function describeResult({ flagged, size, view: { state: { layout, sized } } }) {
  if (flagged) return "The safety checker blacked this image out.";
  if (!sized || `${size}` === `${[layout.width, layout.height]}`) return "";
  return `The model rounded ${layout.width} × ${layout.height} to ${size.join(" × ")}.`;
}

function addImages(added) {
  for (const image of added) Object.assign(image, { url: URL.createObjectURL(image.png), view: migrateView(image.view) });
  images = [...images, ...added].sort((a, b) => b.time - a.time);
  selectImage(images[0]);
}

function selectImage(image) {
  const createImagePreview = ({ view, url }) => createPreview(view.state.layout, view.colors, url);
  const container = findElement(".lg-history");
  const hadFocus = container.contains(document.activeElement);
  selectedImage = image;
  findElement("#generated").hidden = !image;
  container.replaceChildren(...images.map((other) => createThumbnail(
    createImagePreview(other),
    `${other.view.state.layout.caption}, seed ${other.settings.seed}`,
    other === image,
    () => selectImage(other),
  )));
  if (!image) return;
  if (hadFocus) container.children[images.indexOf(image)].focus();
  const { settings: { seed, steps }, size } = image;
  const description = createElement("figcaption", "", `Seed ${seed}, ${steps} steps, ${size.join(" × ")}`);
  findElement("#generated figure").replaceChildren(createImagePreview(image), description);
}

findControl("generate").onclick = () => generateImage({});
findControl("cancel").onclick = () => setActiveJob(null, "Cancelled.");
findControl("random").onclick = () => setSettings({ ...getSettings(), seed: "" });
findControl("save-image").onclick = () => saveFile(`layoutgen-${selectedImage.settings.seed}.png`, selectedImage.png);
findControl("restore").onclick = () => {
  const { view, settings } = selectedImage;
  setSettings(settings);
  replaceState(() => editHistory.pushView(view));
};
findControl("discard").onclick = () => {
  if (!confirm("Discard this image for good?")) return;
  queryDatabase("delete", selectedImage.id).catch(console.warn);
  URL.revokeObjectURL(selectedImage.url);
  images = images.filter((image) => image !== selectedImage);
  selectImage(images[0]);
};
settingsForm.oninput = () => writeStorage("settings", getSettings());

setSettings(readStorage("settings") ?? {});
queryDatabase("getAll").then(addImages, console.warn);
if (readStorage("attempt")?.jobId) generateImage(readStorage("attempt"));
capabilities.then(({ unavailable: { Generating } }) => {
  if (!Generating) return;
  setActiveJob(null, `${Generating} Saving and downloading work without it.`);
  findControl("generate").disabled = true;
});
