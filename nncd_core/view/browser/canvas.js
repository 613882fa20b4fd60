// Drawing that the views share. Lengths are in CSS pixels.

const INK = "#1f2328";
const FAINT = "#59636e";
const GRID = "#dde3e9";
const LIMB = "#8fa9c0";
const PAPER = "#f6f8fa";
const TICK_SPACING = 56; // at least
const LABEL_GAP = 8; // between labels, and from an edge
const LABEL_ROW = 24; // at the foot of a grid, kept for the labels of x
const [DIAMOND, SQUARE] = [1.35, 0.8]; // half-widths, in radii, that look as large as a dot

// Clears a canvas, with one of its pixels to each of the screen's.
function blank(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  const size = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
  const pen = canvas.getContext("2d");
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width, height);
  pen.font = "12px system-ui, sans-serif";
  pen.lineCap = pen.lineJoin = "round";
  return { pen, width, height };
}

function line(pen, colour, width, x0, y0, x1, y1) {
  pen.strokeStyle = colour;
  pen.lineWidth = width;
  pen.beginPath();
  pen.moveTo(x0, y0);
  pen.lineTo(x1, y1);
  pen.stroke();
}

// With a halo, so that it can be read over anything.
function label(pen, text, x, y, align = "center", colour = FAINT) {
  Object.assign(pen, { textAlign: align, textBaseline: "middle", lineWidth: 3 });
  Object.assign(pen, { strokeStyle: PAPER, fillStyle: colour });
  pen.strokeText(text, x, y);
  pen.fillText(text, x, y);
}

// Each kind has a shape of its own, so that colour is not the only sign.
function marker(pen, kind, x, y, r, colour = KINDS[kind].css) {
  if (kind === OUTLIER) {
    line(pen, colour, r / 2, x - r, y - r, x + r, y + r);
    line(pen, colour, r / 2, x - r, y + r, x + r, y - r);
    return;
  }
  pen.beginPath();
  if (kind === DOUBTFUL) {
    for (const [u, v] of [[1, 0], [0, 1], [-1, 0], [0, -1]]) {
      pen.lineTo(x + DIAMOND * r * u, y + DIAMOND * r * v);
    }
    pen.closePath();
  } else if (kind === UNSOLVED) {
    pen.rect(x - SQUARE * r, y - SQUARE * r, 2 * SQUARE * r, 2 * SQUARE * r);
  } else {
    pen.arc(x, y, r, 0, 2 * Math.PI);
  }
  const hollow = kind === FILLED_IN || kind === UNSOLVED;
  pen.fillStyle = hollow ? "white" : colour;
  pen.strokeStyle = hollow ? colour : "white";
  pen.lineWidth = hollow ? 1.6 : 0.8;
  pen.fill();
  pen.stroke();
}

// The smallest of 1, 2 and 5 times a power of ten that is at least `least`.
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

function multiples(step, low, high) {
  const first = Math.ceil(low / step);
  const count = Math.floor(high / step) - first + 1;
  return Array.from({ length: count }, (_, index) => (first + index) * step);
}

function tickText(value) {
  const rounded = +value.toPrecision(12);
  const size = Math.abs(rounded);
  return size >= 1e7 || (size > 0 && size < 1e-4) ? rounded.toExponential() : String(rounded);
}

// Ticks are [position, text].
function grid({ pen, width, height }, across, down) {
  for (const [x] of across) line(pen, GRID, 1, x, 0, x, height);
  for (const [y] of down) line(pen, GRID, 1, 0, y, width, y);
}

// Along the lower and left edges. A label that would touch another is left out.
function gridLabels({ pen, width, height }, across, down) {
  let free = 0;
  for (const [x, text] of across) {
    const half = pen.measureText(text).width / 2;
    if (x - half < free || x + half > width) continue;
    label(pen, text, x, height - 9);
    free = x + half + LABEL_GAP;
  }
  for (const [y, text] of down) {
    if (y > LABEL_GAP && y < height - LABEL_ROW) label(pen, text, 4, y, "left");
  }
}
