// Implements the Photos tab: annotation of a photo, and search by text.

let photoFile = null; // the most recently selected file
let photoLayout = null;

// Returns a function that runs a job and cancels the previous one.
function createJobRunner(statusElement, defaultMessage) {
  let latestJob;
  return async (submitJob, onResult) => {
    const job = (latestJob = {});
    const isActive = () => job === latestJob;
    const onProgress = ({ message = defaultMessage }) => showMessage(message, false, statusElement);
    try {
      onProgress({});
      const result = await pollJob({ queue: "photos", ...await submitJob() }, onProgress, isActive);
      if (result) showMessage(onResult(result), false, statusElement);
    } catch (error) {
      if (isActive()) showMessage(error.message, true, statusElement);
    }
  };
}

const runAnnotationJob = createJobRunner(findElement("#annotation [role=status]"), "Reading the photo.");
const runSearchJob = createJobRunner(findElement("#search [role=status]"), "Searching.");
const toJpegUrl = (base64) => `data:image/jpeg;base64,${base64}`;

function readPhoto(file) {
  photoFile = file;
  findControl("open").disabled = true;
  findElement("#annotated").replaceChildren();
  runAnnotationJob(async () => {
    if (!file) throw new Error("Choose a photo first.");
    return callServer("annotate_photo", { file: await encodeUpload(file), concepts: findControl("concepts").value });
  }, ({ jpeg, layout, missing_labels: missingLabels }) => {
    const labels = [...new Set(layout.objects.map(({ label }) => label))];
    const colors = Object.fromEntries(labels.map((label, index) => [label, props.palette[index % props.palette.length]]));
    findElement("#annotated").replaceChildren(createPreview(layout, colors, toJpegUrl(jpeg)), createElement("figcaption", "", file.name));
    photoLayout = layout;
    findControl("open").disabled = !labels.length;
    if (missingLabels.length) return `Not found in this photo: ${missingLabels.join(", ")}.`;
    return labels.length ? `Found: ${labels.join(", ")}.` : "No everyday object was found: name what to look for.";
  });
}

function createHitButton({ name, base64, concepts }) {
  const button = Object.assign(createElement("button", "", name), { title: [name, ...concepts].join(", ") });
  button.prepend(Object.assign(new Image(), { src: toJpegUrl(base64), alt: "" }));
  button.onclick = () => {
    findControl("concepts").value = ""; // it applied to the previous photo
    readPhoto(new File([decodeBlob(base64)], name));
    findElement("#annotation").scrollIntoView({ block: "nearest" });
  };
  return button;
}

bindFileInput(findControl("choose"), findControl("photo-file"), findElement(".lg-photos"), readPhoto);
document.addEventListener("paste", ({ clipboardData: { files } }) => {
  if (files.length && !findElement(".lg-photos").hidden) readPhoto(files[0]);
});
findElement("#annotation form").onsubmit = (event) => {
  event.preventDefault();
  readPhoto(photoFile);
};
findControl("open").onclick = () => {
  replaceState(() => editHistory.applyAction("show", {}, createState({ layout: photoLayout, keep: true })));
  openTab("layout");
};
findControl("search").onclick = () => runSearchJob(() => callServer("search_photos", { text: findControl("query").value }), ({ hits }) => {
  findElement("#hits").replaceChildren(...hits.map(createHitButton));
  return hits.length ? "Click a photo to read its layout." : "The indexed photos are no longer there.";
});
capabilities.then(({ unavailable }) => {
  for (const [selector, message] of [["#annotation", unavailable["Reading photos"]], ["#search", unavailable.Search]]) {
    if (!message) continue;
    showMessage(message, false, findElement(`${selector} [role=status]`));
    for (const button of element.querySelectorAll(`${selector} button`)) button.disabled = true;
  }
});
