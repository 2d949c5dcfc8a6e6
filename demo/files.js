// Saves, exports and loads layouts.

// Adds the editor's state to the layout's `extras`, from which `loadFile` restores it.
function serializeLayout({ layout, pinned, sized }, extraFields = {}) {
  const saved = { ...(pinned.length && { pinned }), ...(sized && { sized }), ...extraFields };
  if (!Object.keys(saved).length) return layout;
  return { ...layout, extras: { ...layout.extras, [props.extras_key]: saved } };
}

// Serializes the current boxes with the typed caption and size, which the server has not planned.
function serializeDraft() {
  const { state } = editHistory;
  const [width, height] = sizeFields.map((field) => Number(field.value));
  const isValidSide = (side) => Number.isInteger(side) && side >= props.min_side && side <= props.max_side;
  const isResized = sizeFields.some((field) => dirtyFields.has(field)) && [width, height].every(isValidSide);
  const caption = captionField.value;
  const layout = { ...state.layout, caption, ...(isResized && { width, height }) };
  const extraFields = dirtyFields.has(captionField) ? { planned_caption: state.layout.caption } : {};
  return serializeLayout({ ...state, layout, sized: state.sized || isResized }, extraFields);
}

async function saveLayout() {
  const saveJson = (layout) => saveFile("layout.json", new Blob([`${JSON.stringify(layout)}\n`]));
  try {
    saveJson(serializeLayout((await flushFields()).state));
  } catch (error) {
    if (!(error instanceof ConnectionError)) return revealMessage(`Nothing was saved. ${error.message}`, true);
    saveJson(serializeDraft());
    revealMessage(`${error.message} The file has your text and the boxes on screen.`);
  }
}

async function downloadLayout() {
  try {
    const [{ state }, format] = [await flushFields(), findElement("select").value];
    const layout = format === "json" ? serializeLayout(state) : state.layout;
    const file = await callServer("export_file", { layout, format });
    saveFile(file.name, decodeBlob(file.base64));
  } catch (error) {
    revealMessage(`Nothing was saved. ${error.message}`, true);
  }
}

async function describeModel(fileModel) {
  const { model } = await capabilities;
  if (!model || model === fileModel) return `It was made with ${fileModel}.`;
  return `It was made with ${fileModel}, but this demo runs ${model}: the image will differ.`;
}

async function loadFile(file) {
  let message = "";
  await replaceState(async () => {
    const { layout, saved, count, settings } = await callServer("load_layout", { file: await encodeUpload(file) });
    const pinned = Array.isArray(saved.pinned) ? layout.objects.map(({ key }) => key).filter((key) => saved.pinned.includes(key)) : [];
    const state = createState({ layout, pinned, sized: Boolean(settings ?? saved.sized), keep: true });
    if (typeof saved.planned_caption === "string") {
      const planned = { ...state, layout: { ...layout, caption: saved.planned_caption }, keep: false };
      // The parser may reject the caption, which was saved without validation.
      await editHistory.applyAction("caption", { caption: layout.caption }, planned)
        .catch(() => editHistory.applyAction("show", {}, state));
    } else {
      await editHistory.applyAction("show", {}, state);
    }
    if (settings) setSettings(settings);
    if (settings?.model) message = await describeModel(settings.model);
    if (count > 1) message = `This is the first of its ${count} layouts.`;
  });
  if (message) revealMessage(message);
}

findElement("select").append(...props.formats.map((format) => new Option(format)));
findControl("save").onclick = saveLayout;
findControl("download").onclick = downloadLayout;
bindFileInput(findControl("load"), findControl("layout-file"), findElement(".lg-editor"), loadFile);
document.addEventListener("keydown", (event) => {
  if (!(event.ctrlKey || event.metaKey) || event.key !== "s") return;
  event.preventDefault();
  saveLayout();
});
