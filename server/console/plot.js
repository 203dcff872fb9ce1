// A spectrum with its spread.
import { $, shape } from "./page.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [32, 288, 18, 130];

export function plotSpectrum({ wavelengths, mean, sd, blocks, simulated }) {
  const [first, last] = [wavelengths[0], wavelengths.at(-1)];
  const highest = Math.max(0.1, ...mean.map((value, band) => value + sd[band])) * 1.05;
  const x = (nm) => LEFT + ((RIGHT - LEFT) * (nm - first)) / (last - first || 1);
  const y = (value) => BOTTOM - ((BOTTOM - TOP) * Math.max(value, 0)) / highest;
  let [line, spread] = ["", ""];
  mean.forEach((value, band) => {
    if (value === null) return;
    line += `${band && mean[band - 1] !== null ? "L" : "M"}${x(wavelengths[band])} ${y(value)}`;
    spread += `M${x(wavelengths[band])} ${y(value - sd[band])}V${y(value + sd[band])}`;
  });
  const what = line ? `Reflectance${blocks > 1 ? ", mean ± SD" : ", 5 × 5 pixels"}` : "No valid values here";
  $("plot").replaceChildren(
    shape("text", { x: LEFT, y: 10 }, what + (simulated ? " (SIMULATED)" : "")),
    ...[0, highest / 2, highest].flatMap((value) => [
      shape("line", { x1: LEFT, x2: RIGHT, y1: y(value), y2: y(value) }),
      shape("text", { x: LEFT - 4, y: y(value) + 3, "text-anchor": "end" }, value.toFixed(highest > 10 ? 0 : 2)),
    ]),
    ...[first, (first + last) / 2, last].map((nm, index) =>
      shape("text", { x: x(nm), y: 145, "text-anchor": ["start", "middle", "end"][index] }, `${Math.round(nm)} nm`)),
    shape("path", { class: "sd", d: spread }),
    shape("path", { class: "mean", d: line }),
  );
}
