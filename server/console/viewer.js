// The image: what it shows, zoom and pan, and picking points by pointer or keyboard.
import { $, all, on } from "./page.js";

const stage = $("stage");
const view = { rows: 1, cols: 1, zoom: 1, x: 0.5, y: 0.5, cursor: null };
export const picks = new EventTarget();
export const cursor = () => view.cursor;
export const pixelsPerPoint = () => 1 / scale();
export const fromBase64 = (png) => png && `data:image/png;base64,${png}`;

const scale = () => view.zoom * Math.min(stage.clientWidth / view.cols, stage.clientHeight / view.rows);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const announce = (type, point) => picks.dispatchEvent(new CustomEvent(type, { detail: point }));

function place() {
  const [width, height] = [view.cols * scale(), view.rows * scale()];
  const keepInView = (at, visible) => clamp(at, Math.min(0.5, visible / 2), Math.max(0.5, 1 - visible / 2));
  view.x = keepInView(view.x, stage.clientWidth / width);
  view.y = keepInView(view.y, stage.clientHeight / height);
  Object.assign($("picture").style, {
    width: `${width}px`,
    height: `${height}px`,
    left: `${stage.clientWidth / 2 - view.x * width}px`,
    top: `${stage.clientHeight / 2 - view.y * height}px`,
  });
  $("picture").classList.toggle("magnified", scale() > 3);
  announce("moved");
}

/** With no arguments it shows nothing. `kind` picks the legend. */
export function show({ base, layer, shape, simulated, provisional, live, kind } = {}) {
  if ($("base").src.startsWith("blob:")) URL.revokeObjectURL($("base").src);
  if (shape && (shape[0] !== view.rows || shape[1] !== view.cols)) {
    Object.assign(view, { rows: shape[0], cols: shape[1], zoom: 1, cursor: null });
  }
  if (base) $("base").src = base;
  if (layer) $("layer").src = layer;
  $("layer").hidden = !layer;
  $("picture").hidden = !base;
  $("empty").hidden = Boolean(base);
  $("drawing").setAttribute("viewBox", `0 0 ${view.cols} ${view.rows}`);
  $("mark-simulated").hidden = !simulated;
  $("mark-live").hidden = !live;
  $("mark-provisional").hidden = !provisional;
  $("mark-provisional").textContent = provisional ?? "";
  stage.classList.toggle("is-provisional", Boolean(provisional));
  for (const key of all("#legend [data-for]")) key.hidden = key.dataset.for !== kind;
  place();
}

function pointOf(event) {
  const box = $("picture").getBoundingClientRect();
  return [(event.clientX - box.left) / scale(), (event.clientY - box.top) / scale()];
}

function zoom(factor, [x, y] = view.cursor ?? [view.x * view.cols, view.y * view.rows]) {
  const before = view.zoom;
  view.zoom = clamp(before * factor, 1, 32);
  view.x = x / view.cols + ((view.x - x / view.cols) * before) / view.zoom;
  view.y = y / view.rows + ((view.y - y / view.rows) * before) / view.zoom;
  place();
}

let press = null;
on("picture", "pointerdown", (event) => {
  press = { left: event.clientX, top: event.clientY, x: view.x, y: view.y, dragged: false };
  $("picture").setPointerCapture(event.pointerId);
});
on("picture", "pointermove", (event) => {
  if (!press) return;
  const [right, down] = [event.clientX - press.left, event.clientY - press.top];
  press.dragged ||= Math.hypot(right, down) > 4;
  view.x = press.x - right / scale() / view.cols;
  view.y = press.y - down / scale() / view.rows;
  if (press.dragged) place();
});
on("picture", "pointerup", (event) => {
  if (press && !press.dragged) announce("pick", (view.cursor = pointOf(event)));
  press = null;
});
on("picture", "dblclick", () => announce("finish"));
on(stage, "wheel", (event) => {
  event.preventDefault();
  if (!$("picture").hidden) zoom(event.deltaY < 0 ? 1.25 : 0.8, pointOf(event));
});
on(stage, "keydown", (event) => {
  const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  const [x, y] = view.cursor ?? [view.cols / 2, view.rows / 2];
  if (step) {
    const distance = (event.shiftKey ? 2 : 20) / scale();
    view.cursor = [clamp(x + step[0] * distance, 0, view.cols - 1), clamp(y + step[1] * distance, 0, view.rows - 1)];
    [view.x, view.y] = [view.cursor[0] / view.cols, view.cursor[1] / view.rows];
    place();
  } else if (event.key === "Enter") announce(event.shiftKey ? "finish" : "pick", (view.cursor = [x, y]));
  else if ("+=-".includes(event.key)) zoom(event.key === "-" ? 1 / 1.5 : 1.5);
  else return;
  event.preventDefault();
});
on("zoom-in", "click", () => zoom(1.5));
on("zoom-out", "click", () => zoom(1 / 1.5));
on("zoom-fit", "click", () => zoom(0));
new ResizeObserver(place).observe(stage);
show();
