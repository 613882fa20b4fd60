// What the 2D and the 3D view share: moving by mouse, touch and keys, and picking a point.

const [SMALL_MARKER, LARGE_MARKER] = [3.2, 4.5]; // radii
const CROWDED = 60; // points, above which large markers would overlap
const MARKER_RADIUS = POINTS > CROWDED ? SMALL_MARKER : LARGE_MARKER;
const PICK_RADIUS = 12; // how far a click or a finger may miss a point
const RING_RADIUS = 9; // clear of the largest marker
const NAME_OFFSET = 14; // clear of the ring
const CLICK_SLOP = 4; // a press that moves further than this is a drag
const KEY_STEP = 20; // an arrow key acts as a drag this long
const ZOOM_STEP = 1.25; // for a key, or a notch of the wheel
const [WHEEL_NOTCH, WHEEL_LINE] = [100, 30]; // in pixels; some mice count in lines
const ZOOM_RANGE = [0.05, 200];
const MIDDLE_BUTTON = 4; // its bit in `event.buttons`
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

class Panel {
  zoom = 1;
  pan = [0, 0]; // from the panel's centre to the subject's
  pointer = null; // where the mouse rests over the panel
  pressed = new Map(); // the last position of each finger or button that is down
  spots = new Float64Array(3 * POINTS); // x, y and depth of each point as drawn; NaN if hidden
  travelled = 0; // since the last press
  dotRadius = MARKER_RADIUS; // of the points as drawn
  raster = new Raster();

  constructor(id) {
    this.canvas = element(id);
    this.message = element(`${id}-message`);
    const on = (type, handle) =>
      this.canvas.addEventListener(type, (event) => (handle(event), redraw()), { passive: false });
    on("pointerdown", (event) => this.press(event));
    on("pointermove", (event) => this.move(event));
    on("pointerup", (event) => this.release(event));
    on("lostpointercapture", (event) => this.pressed.delete(event.pointerId));
    on("pointerleave", () => (this.pointer = null));
    on("dblclick", () => this.reset());
    on("keydown", (event) => this.key(event));
    on("wheel", (event) => {
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode ? WHEEL_LINE : 1);
      this.zoomAbout(ZOOM_STEP ** (-pixels / WHEEL_NOTCH), event.offsetX, event.offsetY);
    });
    new ResizeObserver(redraw).observe(this.canvas);
  }

  reset() {
    [this.zoom, this.pan] = [1, [0, 0]];
  }

  shift(dx, dy) {
    this.pan = [this.pan[0] + dx, this.pan[1] + dy];
  }

  drag(dx, dy) {
    this.shift(dx, dy);
  }

  zoomAbout(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const zoom = clamp(this.zoom * factor, ...ZOOM_RANGE);
    const fixed = [x - this.canvas.clientWidth / 2, y - this.canvas.clientHeight / 2];
    this.pan = fixed.map((at, axis) => at + ((this.pan[axis] - at) * zoom) / this.zoom);
    this.zoom = zoom;
  }

  press(event) {
    if (event.button > 1) return; // the right button has the browser's menu, which saves the picture
    this.canvas.setPointerCapture(event.pointerId); // a drag goes on beyond the panel's edge
    this.pressed.set(event.pointerId, [event.offsetX, event.offsetY]);
    this.travelled = 0;
  }

  move(event) {
    const [x, y] = [event.offsetX, event.offsetY];
    const last = this.pressed.get(event.pointerId);
    this.pointer = last ? null : [x, y];
    if (!last) return;
    const [dx, dy] = [x - last[0], y - last[1]];
    const other = [...this.pressed.values()].find((position) => position !== last);
    this.pressed.set(event.pointerId, [x, y]);
    this.travelled += Math.hypot(dx, dy);
    if (other) {
      const apart = ([u, v]) => Math.hypot(u - other[0], v - other[1]) || 1;
      this.zoomAbout(apart([x, y]) / apart(last), ...other);
    } else if (event.shiftKey || event.buttons & MIDDLE_BUTTON) {
      this.shift(dx, dy);
    } else {
      this.drag(dx, dy);
    }
  }

  release(event) {
    if (this.pressed.delete(event.pointerId) && this.travelled <= CLICK_SLOP) {
      follow(this.pick(event.offsetX, event.offsetY));
    }
  }

  key(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const step = ARROWS[event.key]?.map((sign) => sign * KEY_STEP);
    if (step && event.shiftKey) this.shift(...step);
    else if (step) this.drag(...step);
    else if (event.key === "+" || event.key === "=") this.zoomAbout(ZOOM_STEP);
    else if (event.key === "-") this.zoomAbout(1 / ZOOM_STEP);
    else if (event.key === "0") this.reset();
    else return;
    event.preventDefault();
  }

  // The point that is drawn at this place: the foremost under it, or else the closest. Else -1.
  pick(x, y) {
    let [closest, least, foremost] = [-1, PICK_RADIUS, -1];
    const { spots } = this;
    for (let point = 0; point < POINTS; point++) {
      const distance = Math.hypot(spots[3 * point] - x, spots[3 * point + 1] - y);
      if (distance < least) [closest, least] = [point, distance];
      const nearer = foremost < 0 || spots[3 * point + 2] < spots[3 * foremost + 2];
      if (distance <= this.dotRadius && nearer) foremost = point;
    }
    const covered = foremost >= 0 && spots[3 * foremost + 2] < spots[3 * closest + 2] - PICK_RADIUS;
    return covered ? foremost : closest;
  }

  // `ends` holds triples like `spots`.
  drawLimbs(pen, ends) {
    for (let e = 0; e < scene.edges.length; e += 2) {
      const [a, b] = [3 * scene.edges[e], 3 * scene.edges[e + 1]];
      line(pen, LIMB, 2.5, ends[a], ends[a + 1], ends[b], ends[b + 1]);
    }
  }

  drawMarkers(pen, colours) {
    const { spots } = this;
    const points = [...scene.names.keys()].filter((point) => !Number.isNaN(spots[3 * point]));
    for (const point of points.sort((a, b) => spots[3 * b + 2] - spots[3 * a + 2])) {
      const colour = colours ? `rgb(${colours.subarray(3 * point, 3 * point + 3)})` : undefined;
      marker(pen, kindOf(point), spots[3 * point], spots[3 * point + 1], MARKER_RADIUS, colour);
    }
  }

  // Rings on the hovered and the followed point, over all that `draw` has drawn.
  drawChosen() {
    const pen = this.canvas.getContext("2d");
    for (const point of new Set([state.hovered, state.followed])) {
      const [x, y] = [this.spots[3 * point], this.spots[3 * point + 1]];
      if (point < 0 || Number.isNaN(x)) continue;
      pen.beginPath();
      pen.arc(x, y, RING_RADIUS, 0, 2 * Math.PI);
      Object.assign(pen, { strokeStyle: "white", lineWidth: 4 }).stroke(); // a halo
      Object.assign(pen, { strokeStyle: INK, lineWidth: 1.6 }).stroke();
      if (point !== state.followed) continue;
      const nearRightEdge = x > (2 * this.canvas.clientWidth) / 3;
      const [offset, align] = nearRightEdge ? [-NAME_OFFSET, "right"] : [NAME_OFFSET, "left"];
      label(pen, scene.names[point], x + offset, y, align, INK);
    }
  }
}
