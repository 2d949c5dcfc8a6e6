// Holds the editor's state and its undo history. A view is `{ state, colors, segments }`.

const MAX_UNDO_STEPS = 200;
const MAX_STORED_STEPS = 30;
const createState = (fields = {}) => ({
  layout: { caption: "", width: 512, height: 512, background: "", negative: [], objects: [] },
  pinned: [], seed: null, keep: false, sized: false, source_objects: [], ...fields,
});

// Renames the fields of a view that storage version 1 wrote.
function migrateView(view) {
  if (view.state) return view;
  const roles = { thing: "object", relation: "relation", setting: "background" };
  const segments = view.pieces.map(({ text, role, colour }) => ({ text, role: roles[role], color: colour }));
  return { state: createState(view.work), colors: view.colours, segments };
}

class EditHistory {
  constructor(stored, onIdle) {
    this.view = stored ? migrateView(stored.view) : { state: createState(), colors: {}, segments: [] };
    Object.assign(this, { undoStack: stored?.past.map(migrateView) ?? [], redoStack: [], onIdle });
    Object.assign(this, { lastStep: Promise.resolve(), pendingCount: 0, isTyping: false, error: null });
  }

  get state() {
    return this.view.state;
  }

  toJSON() {
    return { view: this.view, past: this.undoStack.slice(-MAX_STORED_STEPS) };
  }

  // Runs `step` after all earlier steps. Resolves to whether it succeeded.
  enqueueStep(step) {
    this.pendingCount++;
    return (this.lastStep = this.lastStep.then(async () => {
      const failure = await Promise.resolve().then(step).then(() => null, (error) => error);
      this.error = failure ?? (this.pendingCount > 1 ? this.error : null);
      if (!--this.pendingCount) this.onIdle();
      return !failure;
    }));
  }

  async waitUntilIdle() {
    while (this.pendingCount) await this.lastStep;
  }

  pushView(view) {
    if (JSON.stringify(view.state) === JSON.stringify(this.state)) return;
    this.undoStack = [...this.undoStack.slice(-MAX_UNDO_STEPS), this.view];
    Object.assign(this, { view, redoStack: [], isTyping: false });
  }

  // Sets `fields` without calling the server.
  updateState(fields) {
    this.pushView({ ...this.view, state: { ...this.state, ...fields } });
  }

  async applyAction(action, parameters = {}, state = this.state) {
    this.pushView(await callServer("apply_action", { state, action, ...parameters }));
  }

  // Sets `fields` first, so that they apply offline, and takes the response in the same undo step.
  async applyOptimistically(fields, action, parameters = {}, state = { ...this.state, ...fields }) {
    this.updateState(fields);
    this.view = await callServer("apply_action", { state, action, ...parameters });
  }

  // Consecutive keystrokes form one undo step. Each is applied to the state before the first,
  // so that an incomplete word removes no box or pin.
  async setCaption(caption, isConsecutive) {
    const base = isConsecutive && this.isTyping ? this.undoStack.at(-1) : this.view;
    const view = await callServer("apply_action", { state: base.state, action: "caption", caption });
    if (base !== this.view) this.view = this.undoStack.pop();
    this.pushView(view);
    this.isTyping = this.view !== base;
  }

  restoreView(isUndo) {
    const [source, target] = isUndo ? [this.undoStack, this.redoStack] : [this.redoStack, this.undoStack];
    if (!source.length) return;
    target.push(this.view);
    Object.assign(this, { view: source.pop(), isTyping: false });
  }

  // Since `item` was rendered, its key may have changed with its label, or its box may have moved.
  findIndex(item) {
    const { objects } = this.state.layout;
    const hasSameKey = ({ key }) => key === item?.key;
    const hasSameBox = ({ box }) => `${box}` === `${item?.box}`;
    const predicates = [(other) => hasSameKey(other) && hasSameBox(other), hasSameBox, hasSameKey];
    return predicates.map((predicate) => objects.findIndex(predicate)).find((index) => index >= 0) ?? -1;
  }
}
