// The data that _page.py wrote, and what the reader has chosen to see of it.

const element = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

// In the order of `Kind` in _scene.py. The colours stay apart for colour-blind readers.
const [SEEN, DOUBTFUL, FILLED_IN, OUTLIER, UNSOLVED] = [0, 1, 2, 3, 4];
const KINDS = [
  { name: "seen", rgb: [31, 111, 180] },
  { name: "doubtful depth", rgb: [230, 159, 0] },
  { name: "filled in", rgb: [119, 119, 119] },
  { name: "outlier", rgb: [214, 39, 40] },
  { name: "not solved", rgb: [122, 62, 157] },
].map((kind) => ({ ...kind, css: `rgb(${kind.rgb})` }));

const [NEAR_LIGHTENING, FAR_DARKENING] = [0.75, 0.65]; // short of white and black, so the hue shows
const DIGITS = 5; // of a length, about as many as tracks have
const MOST_DECIMALS = 9; // beyond these, an exponent is easier to read

function unpack(text, ArrayType) {
  if (text === null) return null;
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return new ArrayType(bytes.buffer);
}

const scene = JSON.parse(element("data").textContent);
for (const [ArrayType, keys] of [
  [Float64Array, ["centroids"]],
  [Float32Array, ["points", "depthStd", "images", "tracks", "durations"]],
  [Uint16Array, ["edges", "triangles"]],
  [Uint8Array, ["kinds", "colours"]],
]) {
  for (const key of keys) scene[key] = unpack(scene[key], ArrayType);
}
const FRAMES = scene.numbers.length;
const POINTS = scene.names.length;
const isSolved = (frame) => !Number.isNaN(scene.centroids[3 * frame]);

const { box } = scene; // each axis's range in 3D, in radii about the centroid

const state = {
  frame: Math.max(0, scene.numbers.findIndex((_, frame) => isSolved(frame))),
  shown: KINDS.map(() => true),
  mirror: false,
  video: true,
  colours: true,
  surface: true,
  followed: -1, // a point, or -1
  hovered: -1,
};

// A cell is a point in the frame that is shown.
const cellOf = (point) => state.frame * POINTS + point;
const kindOf = (point) => scene.kinds[cellOf(point)];
const isRejected = (kind) => kind === OUTLIER || kind === UNSOLVED;
const depthSign = () => (state.mirror ? -1 : 1);

// Coordinates in the result's unit: as `result.points`, `result.images` and the input have them.
function exported(point, axis) {
  const offset = scene.radius * scene.points[3 * cellOf(point) + axis];
  return scene.centroids[3 * state.frame + axis] + offset;
}

function inImage(values, point, axis) {
  return scene.bounds[0][axis] + scene.imageUnit * values[2 * cellOf(point) + axis];
}

const modelled = (point, axis) =>
  scene.images ? inImage(scene.images, point, axis) : exported(point, axis);
const tracked = (point, axis) => (scene.tracks ? inImage(scene.tracks, point, axis) : NaN);

// Each point's red, green and blue: its kind's, and lighter towards the camera.
function shadeByDepth(rgb) {
  const [near, far] = box[2];
  for (let point = 0; point < POINTS; point++) {
    const share = (scene.points[3 * cellOf(point) + 2] - near) / (far - near);
    const depth = Number.isNaN(share) ? 0.5 : clamp(state.mirror ? 1 - share : share, 0, 1);
    const light = Math.max(0, 1 - 2 * depth) * NEAR_LIGHTENING;
    const dark = Math.max(0, 2 * depth - 1) * FAR_DARKENING;
    const base = KINDS[kindOf(point)].rgb;
    for (let c = 0; c < 3; c++) {
      rgb[3 * point + c] = base[c] + light * (255 - base[c]) - dark * base[c];
    }
  }
}

const ownColours = () => (state.colours ? scene.colours : null);

// A length, with the decimals that `size` has at DIGITS digits.
function lengthText(value, size) {
  const decimals = DIGITS - 1 - Math.floor(Math.log10(size));
  if (decimals < -1 || decimals > MOST_DECIMALS) return value.toPrecision(DIGITS);
  return value.toFixed(Math.max(0, decimals));
}

// What is known of a point in the frame that is shown, as phrases that follow its name.
function describe(point) {
  const kind = kindOf(point);
  const phrases = [KINDS[kind].name];
  if (kind !== UNSOLVED) {
    const text = (axis) => `${"xyz"[axis]} ${lengthText(exported(point, axis), scene.radius)}`;
    phrases.push([0, 1, 2].map(text).join(", ") + (state.mirror ? " (before mirroring)" : ""));
    const spread = scene.depthStd && scene.radius * scene.depthStd[cellOf(point)];
    phrases.push(scene.depthStd ? `depth ± ${+spread.toPrecision(2)}` : "uncertainty not estimated");
  }
  if (isRejected(kind) && !Number.isNaN(tracked(point, 0))) {
    const away = Math.hypot(...scene.tracks.subarray(2 * cellOf(point), 2 * cellOf(point) + 2));
    const text = (axis) => lengthText(tracked(point, axis), scene.imageUnit * (1 + away));
    phrases.push(`tracked at ${text(0)}, ${text(1)}`);
  }
  return phrases;
}
