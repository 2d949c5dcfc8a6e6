// Defines the utilities that all scripts share. Gradio supplies `element`, `props` and `server`.
// User text is inserted only through `textContent`, never as HTML.

const STORAGE_VERSION = 2;
const CANCEL_RETRY_COUNT = 150; // one a second; the server then stops the job by itself
const findElement = (selector) => element.querySelector(selector);
const findControl = (name) => findElement(`[name=${name}]`);
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const toSentence = (text) => text.replace(/([^.?])$/, "$1.");

class ConnectionError extends Error {}

function createElement(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function showMessage(text, isError = false, target = findElement(".lg-message")) {
  target.textContent = text;
  target.classList.toggle("lg-error", isError);
}

// Like `showMessage`, and scrolls to the message, which is far from most controls on a phone.
function revealMessage(text, isError = false) {
  showMessage(text, isError);
  findElement(".lg-message").scrollIntoView({ block: "nearest" });
}

async function callServer(name, request = {}) {
  const response = await server[name](request).catch(() => null);
  if (!response) throw new ConnectionError("The server does not answer.");
  if (response.error) throw new Error(toSentence(response.error));
  return response;
}

// Resolves to the result of `job`, or to undefined once `isActive()` is false.
async function pollJob(job, onProgress, isActive) {
  try {
    for (let delay = 50; isActive(); delay = Math.min(2 * delay, 400)) {
      const response = await callServer("poll_job", job).catch((error) => {
        if (!(error instanceof ConnectionError)) throw error;
        return { message: `${error.message} Trying again.` };
      });
      if (!isActive()) return;
      if (response.result) return response.result;
      const position = response.queue_position;
      onProgress(position ? { message: `Waiting in the queue, with ${position} ahead.` } : response);
      await sleep(delay);
    }
  } finally {
    cancelJob(job);
  }
}

// Retries while the server is unreachable, so that a job cancelled offline ends on reconnection.
async function cancelJob(job) {
  for (let attempt = 0; attempt < CANCEL_RETRY_COUNT; attempt++) {
    const error = await callServer("cancel_job", job).then(() => null, (failure) => failure);
    if (!(error instanceof ConnectionError)) return;
    await sleep(1000);
  }
}

const capabilities = callServer("get_capabilities").catch(() => ({ unavailable: {}, model: "" }));

// A tab restores from `sessionStorage`, and a new tab from `localStorage`. Both may be disabled.
function writeStorage(name, value, stores = ["sessionStorage", "localStorage"]) {
  try {
    const text = JSON.stringify({ version: STORAGE_VERSION, value });
    for (const store of stores) window[store].setItem(`layoutgen.${name}`, text);
  } catch (error) {
    console.warn(error);
  }
}

function readStorage(name) {
  try {
    const key = `layoutgen.${name}`;
    const { version, value } = JSON.parse(sessionStorage.getItem(key) ?? localStorage.getItem(key));
    return version <= STORAGE_VERSION ? value : null;
  } catch {
    return null;
  }
}

function decodeBlob(base64, type = "application/octet-stream") {
  return new Blob([Uint8Array.from(atob(base64), (character) => character.charCodeAt(0))], { type });
}

function saveFile(name, blob) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function encodeUpload(file) {
  if (file.size > props.max_upload_bytes) {
    throw new Error(`${file.name} is larger than the limit of ${props.max_upload_bytes / 1e6} MB.`);
  }
  const reader = new FileReader();
  await new Promise((resolve) => Object.assign(reader, { onloadend: resolve }).readAsDataURL(file));
  if (reader.error) throw new Error(`${file.name} cannot be read.`);
  return { name: file.name, base64: reader.result.split(";base64,")[1] ?? "" };
}

// Calls `onFile` with a file that is selected through `button` or dropped on `dropArea`.
function bindFileInput(button, input, dropArea, onFile) {
  button.onclick = () => input.click();
  input.onchange = () => {
    if (input.files.length) onFile(input.files[0]);
    input.value = ""; // so that selecting the same file fires `change` again
  };
  dropArea.ondragover = (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  };
  dropArea.ondrop = (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    onFile(event.dataTransfer.files[0]);
  };
}

function openTab(name) {
  for (const panel of element.querySelectorAll("[data-tab]")) {
    panel.hidden = panel.dataset.tab !== name;
    findControl(panel.dataset.tab).ariaSelected = !panel.hidden;
  }
}

for (const tab of element.querySelectorAll("[role=tab]")) tab.onclick = () => openTab(tab.name);
