// Renders boxes, and converts pointer and keyboard events to box coordinates.

const MIN_BOX_SIDE = 0.03;
const SMALL_BOX_PIXELS = 56;
const KEYBOARD_STEP = 0.02;
const clamp = (value, minimum, maximum) => Math.min(Math.max(value, minimum), maximum);

const describeObject = ({ phrase, text }) => (!text || phrase.includes(text) ? phrase : `${phrase} "${text}"`);

function positionNode(node, [x0, y0, x1, y1]) {
  const fractions = { left: x0, top: y0, width: x1 - x0, height: y1 - y0 };
  for (const [side, fraction] of Object.entries(fractions)) node.style[side] = `${100 * fraction}%`;
}

// `handle` names the edges to move, by compass direction. If it is empty, the whole box moves.
function shiftBox([x0, y0, x1, y1], handle, dx, dy) {
  if (!handle) {
    [dx, dy] = [clamp(dx, -x0, 1 - x1), clamp(dy, -y0, 1 - y1)];
    [x0, y0, x1, y1] = [x0 + dx, y0 + dy, x1 + dx, y1 + dy];
  }
  if (handle.includes("w")) x0 = clamp(x0 + dx, 0, x1 - MIN_BOX_SIDE);
  if (handle.includes("n")) y0 = clamp(y0 + dy, 0, y1 - MIN_BOX_SIDE);
  if (handle.includes("e")) x1 = clamp(x1 + dx, x0 + MIN_BOX_SIDE, 1);
  if (handle.includes("s")) y1 = clamp(y1 + dy, y0 + MIN_BOX_SIDE, 1);
  return [x0, y0, x1, y1].map((value) => Math.round(1e4 * clamp(value, 0, 1)) / 1e4);
}

// Each node holds the `item` that it was rendered for, and its current `box`.
class BoxCanvas {
  constructor(root, { onSelect, onMove, onRemove, onRelease }) {
    Object.assign(this, { root, nodes: new Map(), drag: null });
    new ResizeObserver(() => this.updateDecorations()).observe(root);
    root.addEventListener("pointerdown", (event) => {
      const node = event.target.closest(".lg-box");
      if (!node) return onSelect(null);
      // A touch scrolls the page, unless it starts on the selected box.
      const isScroll = event.pointerType === "touch" && !node.matches(".lg-active");
      if (isScroll || event.button || this.drag) return;
      event.preventDefault();
      node.focus({ preventScroll: true });
      onSelect(node.item);
      node.setPointerCapture(event.pointerId);
      node.classList.add("lg-dragged");
      const handle = event.target.dataset.handle ?? "";
      this.drag = { node, handle, startBox: node.box, x: event.clientX, y: event.clientY };
    });
    root.addEventListener("pointermove", (event) => {
      if (!this.drag || !event.isPrimary) return;
      const { node, handle, startBox, x, y } = this.drag;
      const [dx, dy] = [event.clientX - x, event.clientY - y];
      if (node.box === startBox && Math.hypot(dx, dy) < 3) return; // below the drag threshold
      node.box = shiftBox(startBox, handle, dx / root.clientWidth, dy / root.clientHeight);
      positionNode(node, node.box);
    });
    root.addEventListener("pointercancel", () => {
      if (this.drag) this.drag.node.box = this.drag.startBox;
    });
    root.addEventListener("lostpointercapture", (event) => {
      if (event.target !== this.drag?.node) return;
      const { node, startBox } = this.drag;
      this.drag = null;
      node.classList.remove("lg-dragged");
      if (node.box === startBox) onRelease();
      else onMove(node.item, node.box);
    });
    root.addEventListener("focusin", (event) => onSelect(event.target.item));
    root.addEventListener("keydown", (event) => {
      const node = event.target;
      const directions = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
      if (event.key in directions) {
        event.preventDefault();
        const [dx, dy] = directions[event.key];
        node.box = shiftBox(node.box, event.shiftKey ? "se" : "", KEYBOARD_STEP * dx, KEYBOARD_STEP * dy);
        positionNode(node, node.box);
        onMove(node.item, node.box);
      } else if (event.key === "Delete" || event.key === "Backspace") {
        onRemove(node.item);
      }
    });
  }

  render({ layout, pinned }, colors) {
    this.root.style.setProperty("--aspect", layout.width / layout.height);
    this.root.querySelector(".lg-background").textContent = layout.background;
    const staleKeys = new Set(this.nodes.keys());
    // Smaller boxes get a higher z-index, so that every box can be clicked.
    [...layout.objects].sort((a, b) => computeArea(b.box) - computeArea(a.box)).forEach((item, rank) => {
      const node = this.nodes.get(item.key) ?? this.createNode(item.key);
      staleKeys.delete(item.key);
      Object.assign(node, { item, box: item.box, ariaLabel: describeObject(item) });
      node.style.setProperty("--color", colors[item.label]);
      node.style.zIndex = rank + 1;
      node.firstChild.textContent = describeObject(item);
      node.classList.toggle("lg-pinned", pinned.includes(item.key));
      positionNode(node, item.box);
    });
    for (const key of staleKeys) {
      this.nodes.get(key).remove();
      this.nodes.delete(key);
    }
    this.updateDecorations();
  }

  updateDecorations() {
    const { clientWidth: width, clientHeight: height } = this.root;
    for (const node of this.nodes.values()) {
      const [x0, y0, x1, y1] = node.box;
      node.classList.toggle("lg-small", Math.min((x1 - x0) * width, (y1 - y0) * height) < SMALL_BOX_PIXELS);
    }
    positionLabels([...this.nodes.values()], width, height);
  }

  setSelection(key) {
    for (const [nodeKey, node] of this.nodes) node.classList.toggle("lg-active", nodeKey === key);
  }

  createNode(key) {
    const node = Object.assign(createElement("div", "lg-box"), { tabIndex: 0, role: "button" });
    node.dataset.key = key;
    node.append(createElement("span", "lg-label"));
    for (const handle of ["nw", "ne", "sw", "se"]) {
      node.appendChild(createElement("i", "lg-handle")).dataset.handle = handle;
    }
    this.nodes.set(key, this.root.appendChild(node));
    return node;
  }

  renderHeatMap(rows = [], color = "") {
    const heatMap = this.root.querySelector(".lg-heat");
    const context = heatMap.getContext("2d");
    context.clearRect(0, 0, heatMap.width, heatMap.height);
    context.fillStyle = color;
    rows.forEach((row, y) => row.forEach((value, x) => {
      context.globalAlpha = 0.75 * value;
      context.fillRect(x, y, 1, 1);
    }));
  }
}

// Creates a read-only view of `layout`, over the image at `source` if given.
function createPreview(layout, colors, source) {
  const frame = createElement("span", "lg-preview");
  frame.style.setProperty("--aspect", layout.width / layout.height);
  if (source) frame.append(Object.assign(new Image(), { loading: "lazy", src: source, alt: layout.caption }));
  for (const item of layout.objects) {
    const box = frame.appendChild(createElement("i", ""));
    box.style.setProperty("--color", colors[item.label]);
    box.append(createElement("span", "lg-name", describeObject(item)));
    positionNode(box, item.box);
  }
  return frame;
}

function createThumbnail(content, ariaLabel, ariaPressed, onclick) {
  const button = Object.assign(createElement("button", "lg-thumbnail"), { ariaLabel, ariaPressed, onclick });
  button.append(content);
  return button;
}
