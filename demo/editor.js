// Binds the editor's controls, and renders its state.

const EXAMPLES = {
  "Rider": "a woman in a red hat riding a brown horse on the beach",
  "Counting": "three cups and a blue teapot on a wooden table",
  "Sides": "a wizard to the left of a dragon, under a full moon",
  "Kites": "two children flying kites in a park, no dogs",
  "Tags": "masterpiece, 1girl, (straw hat:1.2), holding a cat, garden, 8k",
};
const [captionField, phraseField] = [findControl("caption"), findControl("phrase")];
const sizeFields = [findControl("width"), findControl("height")];
const boundFields = [phraseField, ...sizeFields]; // like `captionField`, these show the state
const stored = readStorage("work");
const editHistory = new EditHistory(stored?.journal, renderEditor);
const dirtyFields = new Set(); // fields with unsubmitted text, which rendering does not overwrite
let selected = null;
let pendingCaptionStep = null;
let lastCaretPosition = null;
let previewTimer;
let revealedError = null;

const canvas = new BoxCanvas(findElement(".lg-canvas"), {
  onSelect(item) {
    submitPhrase();
    selected = item;
    renderSelection();
    renderHeatMap();
  },
  onMove: (item, box) => enqueueObjectStep(item, (index, { layout, pinned }) => {
    const objects = layout.objects.with(index, { ...layout.objects[index], box });
    const fields = { layout: { ...layout, objects }, pinned: [...new Set([...pinned, objects[index].key])] };
    return editHistory.applyOptimistically(fields, "move", { index, box }, editHistory.state);
  }),
  onRemove: removeObject,
  onRelease: renderEditor,
});

function enqueueObjectStep(item, step) {
  return editHistory.enqueueStep(() => editHistory.findIndex(item) < 0 || step(editHistory.findIndex(item), editHistory.state));
}

async function removeObject(item) {
  let carried = [];
  await enqueueObjectStep(item, async (index, { layout }) => {
    await editHistory.applyAction("remove", { index });
    selected = null;
    const boxes = editHistory.state.layout.objects.map(({ box }) => `${box}`);
    carried = layout.objects.filter(({ box }, other) => other !== index && !boxes.includes(`${box}`));
  });
  if (carried.length) showMessage(`Also deleted: ${carried.map(describeObject).join(", ")}.`);
}

function persistState() {
  writeStorage("work", { journal: editHistory, caption: captionField.value });
}

function renderEditor() {
  if (editHistory.pendingCount || canvas.drag) return;
  const { state, colors, segments, summary } = editHistory.view;
  const hadFocus = canvas.root.contains(document.activeElement);
  for (const name of ["caption", "width", "height"]) syncField(findControl(name), state.layout[name]);
  findElement(".lg-highlights").replaceChildren(...(dirtyFields.has(captionField) ? [captionField.value] : segments.map(createHighlight)));
  canvas.render(state, colors);
  renderSelection();
  if (hadFocus && !canvas.root.contains(document.activeElement)) {
    (canvas.nodes.get(selected?.key) ?? findElement(".lg-box"))?.focus({ preventScroll: true });
  }
  findControl("undo").disabled = !editHistory.undoStack.length && !dirtyFields.size;
  findControl("redo").disabled = !editHistory.redoStack.length;
  findControl("reset").disabled = !state.pinned.length;
  findControl("keep").checked = state.keep;
  for (const button of element.querySelectorAll("[data-size]")) {
    const [width, height] = button.dataset.size.split(" ");
    button.ariaPressed = Math.abs(width / height - state.layout.width / state.layout.height) < 0.02;
  }
  const { error } = editHistory;
  if (error && error !== revealedError) revealMessage(error.message, true);
  else showMessage(error?.message ?? (summary ? `${summary} ` : "") + describeLayout(state.layout), Boolean(error));
  revealedError = error;
  persistState();
  element.dispatchEvent(new CustomEvent("planned", { bubbles: true }));
  clearTimeout(previewTimer);
  previewTimer = setTimeout(() => Promise.all([renderHeatMap(), renderVariations()]), 150);
}

function syncField(field, value) {
  // A text area normalizes every line break to \n.
  if (field.value === `${value}`.replace(/\r\n?/g, "\n")) dirtyFields.delete(field);
  else if (!dirtyFields.has(field)) field.value = value;
}

function renderSelection() {
  selected = editHistory.state.layout.objects[editHistory.findIndex(selected)] ?? null;
  canvas.setSelection(selected?.key);
  findElement(".lg-selected").hidden = !selected;
  findElement(".lg-hint").hidden = Boolean(selected);
  syncField(phraseField, selected?.phrase ?? "");
  findControl("pin").textContent = editHistory.state.pinned.includes(selected?.key) ? "Unpin" : "Pin";
}

function explainEmptyLayout({ caption, background, negative }) {
  if (!caption.trim()) return "Type a caption to plan a layout. ";
  const advice = "Name or add an object. ";
  if (background) return `No boxes: the caption names only a background, ${background}. ${advice}`;
  if (negative.length) return `No boxes: the caption names only what to leave out. ${advice}`;
  return `No boxes: no object was found in the caption. ${advice}`;
}

function describeLayout(layout) {
  const formatList = (title, items = []) => (items.length ? `${title}: ${items.join(", ")}. ` : "");
  const explanation = layout.objects.length ? "" : explainEmptyLayout(layout);
  return explanation + formatList("Left out", layout.negative) + formatList("Could not meet", layout.unmet);
}

function createHighlight({ text, role, color }) {
  const node = createElement(role ? "mark" : "span", role ? `lg-${role}-mark` : "", text);
  node.style.setProperty("--color", color ?? "");
  return node;
}

async function renderHeatMap() {
  const [{ state, colors }, item] = [editHistory.view, selected];
  if (!item) return canvas.renderHeatMap();
  const { density } = await callServer("compute_heat_map", { state, index: editHistory.findIndex(item) }).catch(() => ({}));
  if (state === editHistory.state && item === selected) canvas.renderHeatMap(density, colors[item.label]);
}

async function renderVariations() {
  const { state, colors } = editHistory.view;
  const { variations = [] } = await callServer("sample_variations", { state }).catch(() => ({}));
  if (state !== editHistory.state) return;
  const container = findElement(".lg-variations");
  const focusedIndex = [...container.children].indexOf(document.activeElement);
  container.replaceChildren(...variations.map((variation, index) => createThumbnail(
    createPreview(variation.layout, colors),
    `Variation ${index + 1}`,
    JSON.stringify(variation.layout) === JSON.stringify(state.layout),
    () => editHistory.enqueueStep(() => editHistory.applyAction("replan", {}, { ...editHistory.state, seed: variation.seed, keep: false })),
  )));
  container.children[focusedIndex]?.focus();
}

function submitCaption(isConsecutive = true) {
  dirtyFields.add(captionField);
  findElement(".lg-highlights").textContent = captionField.value;
  persistState();
  if (pendingCaptionStep) return;
  pendingCaptionStep = editHistory.enqueueStep(() => {
    pendingCaptionStep = null;
    return editHistory.setCaption(captionField.value, isConsecutive);
  });
}

function submitPhrase() {
  const text = phraseField.value.trim();
  if (dirtyFields.delete(phraseField) && text) enqueueObjectStep(selected, (index) => editHistory.applyAction("rename", { index, phrase: text }));
}

function submitSize() {
  const size = Object.fromEntries(sizeFields.map((field) => {
    const isNumber = /^\s*\d+\s*$/.test(field.value); // the server rejects any other text
    if (isNumber) field.value = Number(field.value);
    return [field.name, isNumber ? Number(field.value) : field.value];
  }));
  editHistory.enqueueStep(() => editHistory.applyAction("resize", { ...size, sized: true }));
}

// Runs `step`, and then discards any unsubmitted text.
function replaceState(step) {
  return editHistory.enqueueStep(async () => {
    await step();
    dirtyFields.clear();
    selected = null;
  });
}

// Submits the dirty fields, and resolves to the resulting view. Rejects if a submission fails.
async function flushFields() {
  submitPhrase();
  const retries = [[[captionField], submitCaption], [sizeFields, submitSize]];
  await editHistory.waitUntilIdle();
  for (const [fields, retry] of retries) {
    if (!fields.some((field) => dirtyFields.has(field))) continue;
    retry();
    await editHistory.waitUntilIdle();
    if (editHistory.error) throw editHistory.error;
  }
  return editHistory.view;
}

function restoreView(isUndo) {
  editHistory.enqueueStep(() => {
    const discardsText = isUndo && dirtyFields.size; // rejected text is undone first
    dirtyFields.clear();
    if (!discardsText) editHistory.restoreView(isUndo);
  });
}

function loadExample(text) {
  const { layout: { width, height }, sized } = editHistory.state;
  const state = createState({ layout: { ...createState().layout, width, height }, sized });
  return editHistory.applyAction("caption", { caption: text }, state);
}

// Submits the form's text to `action`, and restores the text if that fails.
function bindTextForm(form, action, parameter) {
  form.onsubmit = async (event) => {
    event.preventDefault();
    const field = form.querySelector("input");
    const text = field.value;
    if (!text.trim()) return;
    field.value = "";
    const isApplied = await editHistory.enqueueStep(() => editHistory.applyAction(action, { [parameter]: text }));
    if (!isApplied) field.value ||= text;
  };
}

// Typing at another caret position starts a new undo step.
captionField.onbeforeinput = (event) => {
  if (event.inputType.startsWith("history")) event.preventDefault(); // `editHistory` handles undo
  if (captionField.selectionStart !== lastCaretPosition || captionField.selectionEnd !== lastCaretPosition) lastCaretPosition = null;
};
captionField.oninput = () => {
  submitCaption(lastCaretPosition !== null);
  lastCaretPosition = captionField.selectionEnd;
};
for (const field of boundFields) field.oninput = () => dirtyFields.add(field);
phraseField.onchange = submitPhrase;
for (const field of sizeFields) field.onchange = submitSize;
for (const [name, text] of Object.entries(EXAMPLES)) {
  const button = findElement(".lg-examples").appendChild(createElement("button", "", name));
  button.title = text;
  button.onclick = () => replaceState(() => loadExample(text));
}
for (const button of element.querySelectorAll("[data-size]")) {
  const [width, height] = button.dataset.size.split(" ").map(Number);
  button.onclick = () => editHistory.enqueueStep(async () => {
    await editHistory.applyAction("resize", { width, height, sized: false });
    for (const field of sizeFields) dirtyFields.delete(field);
  });
}
bindTextForm(findElement(".lg-instruct"), "instruct", "instruction");
bindTextForm(findElement(".lg-add"), "add", "phrase");
findControl("pin").onclick = () => enqueueObjectStep(selected, (index, { layout, pinned }) => {
  const { key } = layout.objects[index];
  if (pinned.includes(key)) return editHistory.applyOptimistically({ pinned: pinned.filter((other) => other !== key) }, "replan");
  return editHistory.updateState({ pinned: [...pinned, key] });
});
findControl("delete").onclick = () => removeObject(selected);
findControl("reset").onclick = () => editHistory.enqueueStep(() => editHistory.applyOptimistically({ pinned: [] }, "replan"));
findControl("keep").onchange = ({ target: { checked } }) => editHistory.enqueueStep(() => editHistory.updateState({ keep: checked }));
findControl("undo").onclick = () => restoreView(true);
findControl("redo").onclick = () => restoreView(false);

// Tab moves the focus from a box through its controls to the next box.
findElement(".lg-main").addEventListener("keydown", (event) => {
  const { key, shiftKey, target } = event;
  const box = canvas.nodes.get(selected?.key);
  const isForward = key === "Tab" && !shiftKey;
  let next = null;
  if (target === box && (isForward || key === "Enter")) next = phraseField;
  if (target === phraseField && (key === "Escape" || (key === "Tab" && shiftKey))) next = box;
  if (target === findControl("delete") && isForward) next = box?.nextElementSibling;
  if (!next) return;
  event.preventDefault();
  if (key === "Escape") dirtyFields.delete(phraseField);
  next.focus();
  if (next === phraseField) phraseField.select();
});

// Overrides the browser's undo, which would change the caption from anywhere on the page.
document.addEventListener("keydown", (event) => {
  const key = event.key?.toLowerCase();
  const hasNativeUndo = event.target.matches("input:not([type=checkbox]), [name=query]") && event.target.value;
  const usesEditHistory = boundFields.includes(event.target) ? !dirtyFields.has(event.target) : !hasNativeUndo;
  if (!(event.ctrlKey || event.metaKey) || event.altKey || !["y", "z"].includes(key) || !usesEditHistory) return;
  event.preventDefault();
  if (findElement(".lg-editor").hidden) return;
  restoreView(key === "z" && !event.shiftKey);
});

window.layoutgen = { layout: () => editHistory.state.layout };
if (stored) {
  captionField.value = stored.caption;
  dirtyFields.add(captionField);
  renderEditor();
  if (dirtyFields.has(captionField)) submitCaption();
} else {
  editHistory.enqueueStep(() => loadExample(EXAMPLES.Rider).then(() => editHistory.undoStack.pop()));
}
