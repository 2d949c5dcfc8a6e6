// Positions each box's label where it covers no other label and no small box.

const MIN_LABEL_WIDTH = 96; // pixels that a label may take, however narrow its box is
const MAX_COVERED_FRACTION = 0.25; // of the area of any box
const BORDER_WIDTH = 2;

const computeArea = ([x0, y0, x1, y1]) => Math.max(x1 - x0, 0) * Math.max(y1 - y0, 0);
const computeIntersectionArea = (a, b) => computeArea(a.map((edge, i) => (i < 2 ? Math.max : Math.min)(edge, b[i])));

// Returns the rectangles to try, best first: the corners inside `box`, then those outside it.
function listLabelPositions([x0, y0, x1, y1], width, height) {
  const origins = [
    ...[y0, y1 - height, y0 - height, y1].flatMap((y) => [[x0, y], [x1 - width, y]]),
    ...[y0, y1 - height].flatMap((y) => [[x1, y], [x0 - width, y]]),
  ];
  return origins.map(([x, y]) => [x, y, x + width, y + height]);
}

// A label with no free position is hidden until its box is hovered or selected.
function positionLabels(nodes, canvasWidth, canvasHeight) {
  const entries = nodes.map((node) => ({
    label: node.firstChild,
    box: node.box.map((edge, i) => edge * (i % 2 ? canvasHeight : canvasWidth)),
  })).sort((a, b) => computeArea(a.box) - computeArea(b.box));
  for (const { label, box } of entries) label.style.maxWidth = `${Math.max(box[2] - box[0], MIN_LABEL_WIDTH)}px`;
  const candidates = entries.map(({ label, box }) => listLabelPositions(box, label.offsetWidth, label.offsetHeight));
  const occupied = [];
  const isOnCanvas = ([x0, y0, x1, y1]) => x0 > -1 && y0 > -1 && x1 < canvasWidth + 1 && y1 < canvasHeight + 1;
  const isFree = (rectangle) => isOnCanvas(rectangle)
    && occupied.every((other) => !computeIntersectionArea(rectangle, other))
    && entries.every(({ box }) => computeIntersectionArea(rectangle, box) <= MAX_COVERED_FRACTION * computeArea(box));
  entries.forEach(({ label, box }, index) => {
    const position = candidates[index].find(isFree);
    if (position) occupied.push(position);
    const [x, y] = position ?? candidates[index].find(isOnCanvas) ?? box;
    label.classList.toggle("lg-collapsed", !position);
    Object.assign(label.style, { left: `${x - box[0] - BORDER_WIDTH}px`, top: `${y - box[1] - BORDER_WIDTH}px` });
  });
}
