"use strict";

const bytes = (text) => Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
const stepsOf = (entry) => new Uint16Array(bytes(entry.steps).buffer);

function prepare(canvas, entry, side) {
  canvas.width = Math.max(1, Math.round(side * Math.min(1, entry.aspect)));
  canvas.height = Math.max(1, Math.round(side / Math.max(1, entry.aspect)));
  return canvas.getContext("2d");
}

function cellRect(canvas, d, cell) {
  const edge = (index, size) => Math.floor((index * size) / d);
  const [row, column] = [Math.floor(cell / d), cell % d];
  const [left, top] = [edge(column, canvas.width), edge(row, canvas.height)];
  return [left, top, edge(column + 1, canvas.width) - left, edge(row + 1, canvas.height) - top];
}

function cellsWhere(canvas, entry, test) {
  const path = new Path2D();
  stepsOf(entry).forEach((step, cell) => test(step) && path.rect(...cellRect(canvas, entry.d, cell)));
  return path;
}

function drawBoxes(pen, entry) {
  const { width, height } = pen.canvas;
  Object.assign(pen, { strokeStyle: "#19f58c", lineWidth: Math.max(width, height) / 240 + 0.5 });
  for (const [left, top, right, bottom] of entry.boxes) {
    pen.strokeRect(left * width, top * height, (right - left) * width, (bottom - top) * height);
  }
}

function drawUntested(pen, entry) {
  const { width, height } = pen.canvas;
  pen.save();
  pen.clip(cellsWhere(pen.canvas, entry, (step) => step > entry.ordered));
  Object.assign(pen, { fillStyle: "#0005", strokeStyle: "#fff4", lineWidth: 1 });
  pen.fillRect(0, 0, width, height);
  pen.beginPath();
  for (let x = 0; x < width + height; x += 14) {
    pen.moveTo(x, 0);
    pen.lineTo(x - height, height);
  }
  pen.stroke();
  pen.restore();
}

function drawHeat(canvas, entry, photo, colours, side) {
  const pen = prepare(canvas, entry, side);
  pen.filter = entry.hasHeat ? "saturate(0.4) brightness(0.85)" : "none";
  pen.drawImage(photo, 0, 0, canvas.width, canvas.height);
  pen.filter = "none";
  bytes(entry.heat).forEach((heat, cell) => {
    pen.fillStyle = `rgba(${colours[heat]}, ${0.65 * Math.sqrt(heat / 255)})`;
    if (heat) pen.fillRect(...cellRect(canvas, entry.d, cell));
  });
  if (entry.ordered && entry.hasHeat) drawUntested(pen, entry);
  drawBoxes(pen, entry);
  if (side < 600) return;
  const font = `bold ${Math.min(32, (0.6 * side) / entry.d)}px sans-serif`;
  Object.assign(pen, { font, textAlign: "center", textBaseline: "middle" });
  Object.assign(pen, { fillStyle: "#fff", strokeStyle: "#000", lineWidth: 4 });
  entry.numbered.forEach((cell, index) => {
    const [left, top, width, height] = cellRect(canvas, entry.d, cell);
    pen.strokeText(index + 1, left + width / 2, top + height / 2);
    pen.fillText(index + 1, left + width / 2, top + height / 2);
  });
}

function meanColour(photo) {
  const pen = new OffscreenCanvas(64, 64).getContext("2d");
  pen.drawImage(photo, 0, 0, 64, 64);
  const sums = [0, 0, 0, 0];
  pen.getImageData(0, 0, 64, 64).data.forEach((value, index) => (sums[index % 4] += value));
  return `rgb(${sums.slice(0, 3).map((sum) => sum / 64 ** 2)})`;
}

function drawMasked(canvas, entry, photo, now) {
  const pen = prepare(canvas, entry, 960);
  const whole = [0, 0, canvas.width, canvas.height];
  pen.drawImage(photo, ...whole);
  pen.save();
  pen.clip(cellsWhere(canvas, entry, (step) => (step <= now) === (entry.mode === "deletion")));
  if (entry.fill === "blur") {
    pen.filter = `blur(${0.04 * 960}px)`;
    pen.drawImage(photo, ...whole);
  } else {
    pen.fillStyle = entry.fill === "mean" ? meanColour(photo) : "#000";
    pen.fillRect(...whole);
  }
  pen.restore();
  drawBoxes(pen, entry);
}

function drawCurve(canvas, entry, now) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const x = (step) => 40 + ((width - 48) * step) / (entry.rewards.length - 1);
  const y = (value) => height - 8 - (height - 30) * value;
  const line = (points, strokeStyle, lineWidth, dashes = []) => {
    Object.assign(pen, { strokeStyle, lineWidth });
    pen.setLineDash(dashes);
    pen.beginPath();
    points.forEach((point) => pen.lineTo(...point));
    pen.stroke();
  };
  Object.assign(pen, { font: "12px sans-serif", fillStyle: "#555", textBaseline: "middle" });
  pen.fillText("reward (solid) and class score (dotted), by step", 40, 8);
  for (const value of [0, 0.5, 1]) {
    line([[40, y(value)], [width - 8, y(value)]], "#ddd", 1);
    pen.fillText(value.toFixed(1), 12, y(value));
  }
  line(entry.classScores.map((value, step) => [x(step), y(value)]), "#555", 1.2, [2, 3]);
  line(entry.rewards.map((value, step) => [x(step), y(value)]), "#2b2d8e", 2);
  line([[x(now), y(0)], [x(now), y(1)]], "#f08a24", 2);
}
