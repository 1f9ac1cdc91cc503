// The current item, large. With a server it is the scan itself, in layers, on which one can draw.

const SMALLEST_VIEW = 16, SMALLEST_CLOSE_UP = 160, WHOLE_PIXELS = 1600; // in the scan's pixels
const viewer = byId("viewer"), scanView = byId("scan");
let viewed = null; // { item, id, width, height, view: { x, y, width, height } }

function showViewerProblem(text) {
  Object.assign(byId("viewer-problem"), { textContent: text ?? "", hidden: !text });
}

/** Opens on a finding, by its number; or on the whole scan. */
function openViewer(item, number) {
  selectItem(item);
  if (!viewer.open) viewer.showModal();
  if (viewed?.item !== item) view(item);
  if (scanView && details.has(ids[item])) zoomTo(findingsOf(item)[number]?.box);
}

function view(item) {
  const id = ids[item], [width, height] = details.get(id)?.size ?? [];
  viewed = { item, id, width, height, outlines: [] };
  byId("viewer-item").replaceChildren(card(item));
  showViewerProblem(width ? null : "There is no picture of this item.");
  if (!scanView) {
    byId("stage").querySelector("figure")?.remove();
    return byId("stage").prepend((width && figureOf(item)) || "");
  }
  for (const image of scanView.querySelectorAll("image")) setPicture(image, "");
  byId("layer-outline").replaceChildren();
  if (!width) return;
  for (const layer of ["expected", "heat"]) {
    const offered = details.get(id).layers;
    byId(`show-${layer}`).parentElement.hidden = !offered;
    byId(`show-${layer}`).checked &&= offered;
  }
  loadLayer("whole", "scan", { x: 0, y: 0, width, height }, WHOLE_PIXELS);
  loadOutlines(viewed);
}

// Layers.

function setPicture(image, url) {
  URL.revokeObjectURL(image.getAttribute("href"));
  image.request = null;
  image.style.display = url ? "" : "none";
  if (url) image.setAttribute("href", url);
}

async function loadLayer(name, layer, region, size) {
  const image = byId(`layer-${name}`), path = `layer?${query({ id: viewed.id, basis: details.get(viewed.id).basis, layer, size, ...region })}`;
  image.request = path;
  try {
    const picture = await (await ask(path, { signal: AbortSignal.timeout(6 * PATIENCE_MS) })).blob();
    if (image.request === path) setPicture(setAttributes(image, { ...region, preserveAspectRatio: "none" }), URL.createObjectURL(picture));
  } catch (error) {
    if (image.request === path) showViewerProblem(error.message);
  }
}

const loadLayers = debounced(() => {
  if (!viewed?.view) return;
  const { view, width, height } = viewed, x = Math.max(Math.floor(view.x), 0), y = Math.max(Math.floor(view.y), 0);
  const region = { x, y, width: Math.min(Math.ceil(view.x + view.width), width) - x, height: Math.min(Math.ceil(view.y + view.height), height) - y };
  const size = Math.min(Math.ceil(Math.max(scanView.clientWidth, scanView.clientHeight) * devicePixelRatio), 4096);
  showViewerProblem(null);
  for (const layer of ["scan", "expected", "heat"]) {
    if (layer === "scan" || byId(`show-${layer}`).checked) loadLayer(layer, layer, region, size);
    else setPicture(byId(`layer-${layer}`), "");
  }
}, 80);

async function loadOutlines(target) {
  drawOutlines();
  const response = await ask(`outlines?${query({ id: target.id, basis: details.get(target.id).basis })}`).catch(() => null);
  target.outlines = (await response?.json()) ?? []; // without them, boxes are drawn
  if (viewed === target) drawOutlines();
}

function drawOutlines() {
  if (!scanView || !viewed?.width) return;
  const shapes = findingsOf(viewed.item).map(({ box: { x, y, width, height }, struck, drawn }, n) => {
    const path = (!drawn && viewed.outlines[n]) || `M${x} ${y}h${width}v${height}h${-width}z`;
    return shape("path", { d: path, class: struck ? "struck" : drawn ? "drawn" : "" });
  });
  byId("layer-outline").replaceChildren(...(byId("show-outline").checked ? shapes : []));
}

// Moving about.

/** Shows `width` of the scan's pixels across the screen, around a centre that stays on the scan. */
function look(centreX, centreY, width) {
  const aspect = scanView.clientHeight / scanView.clientWidth, clamp = (value, least, most) => Math.min(Math.max(value, least), most);
  width = clamp(width, SMALLEST_VIEW, 1.05 * Math.max(viewed.width, viewed.height / aspect));
  const height = width * aspect;
  viewed.view = { x: clamp(centreX, 0, viewed.width) - width / 2, y: clamp(centreY, 0, viewed.height) - height / 2, width, height };
  scanView.setAttribute("viewBox", Object.values(viewed.view).join(" "));
  scanView.classList.toggle("enlarged", width < scanView.clientWidth / 6);
  loadLayers();
}

function zoomTo(box = { x: 0, y: 0, width: viewed.width, height: viewed.height }) {
  const fitting = (width, height) => Math.max(width, (height * scanView.clientWidth) / scanView.clientHeight);
  const width = Math.max(2 * fitting(box.width, box.height), fitting(SMALLEST_CLOSE_UP, SMALLEST_CLOSE_UP));
  look(box.x + box.width / 2, box.y + box.height / 2, width);
}

/** Zooms by a factor while a point of the scan stays where it is, and then slides by dx, dy. */
function zoomBy(factor, about, dx = 0, dy = 0) {
  if (!viewed?.view) return;
  const { x, y, width, height } = viewed.view, centre = { x: x + width / 2, y: y + height / 2 }, fixed = about ?? centre;
  look(fixed.x + (centre.x - fixed.x) / factor - dx, fixed.y + (centre.y - fixed.y) / factor - dy, width / factor);
}

const onScan = (event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(scanView.getScreenCTM().inverse());

// Dragging, pinching and drawing.

const pointers = new Map();
let corner = null; // where a box that is being drawn began

function setDrawing(on) {
  byId("draw").ariaPressed = on;
  scanView.classList.toggle("drawing", on);
  setAttributes(byId("drawn"), { width: 0, height: 0 });
  corner = null;
}

function boxTo(point) {
  const span = (from, to, most) => [from, to].sort((a, b) => a - b).map((end) => Math.min(Math.max(Math.round(end), 0), most));
  const [x, right] = span(corner.x, point.x, viewed.width), [y, bottom] = span(corner.y, point.y, viewed.height);
  return { x, y, width: right - x, height: bottom - y };
}

function drag(event) {
  const before = pointers.get(event.pointerId);
  if (!before) return;
  pointers.set(event.pointerId, event);
  if (corner) return setAttributes(byId("drawn"), boxTo(onScan(event)));
  const other = [...pointers.values()].find((each) => each !== event), from = onScan(before), to = onScan(event);
  const apart = (one) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) || 1;
  if (other) zoomBy(apart(event) / apart(before), onScan(other));
  else zoomBy(1, null, to.x - from.x, to.y - from.y);
}

function release(event) {
  pointers.delete(event.pointerId);
  if (!corner) return;
  const box = boxTo(onScan(event));
  if (event.type === "pointerup" && box.width && box.height) addBox(viewed.item, { ...box, label: null });
  setDrawing(false);
}

function wireViewer() {
  byId("viewer-close").onclick = () => viewer.close();
  byId("viewer-previous").onclick = () => move(-1);
  byId("viewer-next").onclick = () => move(1);
  viewer.onclose = () => { viewed = null; };
  if (!scanView) return;
  byId("zoom-in").onclick = () => zoomBy(2);
  byId("zoom-out").onclick = () => zoomBy(0.5);
  byId("zoom-whole").onclick = () => viewed.width && zoomTo();
  byId("draw").onclick = () => setDrawing(byId("draw").ariaPressed !== "true");
  byId("show-outline").onchange = drawOutlines;
  byId("show-expected").onchange = byId("show-heat").onchange = loadLayers;
  byId("brightness").oninput = ({ target }) => { byId("lit").style.filter = `brightness(${target.value})`; };
  scanView.onpointerdown = (event) => {
    if (!viewed?.view) return;
    scanView.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, event);
    if (scanView.classList.contains("drawing")) corner ??= onScan(event);
  };
  scanView.onpointermove = drag;
  scanView.onpointerup = scanView.onpointercancel = release;
  scanView.addEventListener("wheel", (event) => {
    event.preventDefault();
    zoomBy(2 ** (-event.deltaY / 300), onScan(event));
  });
  window.addEventListener("resize", () => zoomBy(1));
}
