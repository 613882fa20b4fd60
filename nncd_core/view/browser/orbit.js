// The 3D view. It turns about the subject's centroid, in the camera's axes: x right, y down and
// z away. Lengths are in the subject's radii until they reach the screen.

const VIEWS = { first: [0.6, 0.3], camera: [0, 0], side: [Math.PI / 2, 0], top: [0, Math.PI / 2] };
const RADIANS_A_PIXEL = 0.008; // a drag of 400 pixels is about half a turn
const REACH = box.map(([low, high]) => Math.max(-low, high));
const EYE_DISTANCE = 6 * Math.hypot(...REACH); // enough perspective to tell near from far
const NEAREST = -0.9 * EYE_DISTANCE; // a stray point that is nearer would be at or behind the eye
const FILL = 0.44; // of a side, from the centre to the subject's reach; perspective takes the rest
const FLOOR_CELLS = 5; // at most, from the centre to the subject's reach
const ORBIT_DOT_RADII = [1.5, 5]; // of dense dots: from just visible as a ball to about a marker's
const AXIS_LENGTH = 30;
const AXIS_INSET = AXIS_LENGTH + 18; // from the corner, with room for the letters
const [LETTER_OFFSET, LETTER_SIZE] = [9, 12]; // beyond an axis's tip, and the room that one takes

class OrbitPanel extends Panel {
  angles = VIEWS.first; // about the vertical, and down from the horizontal
  joints = new Float64Array(3 * POINTS); // like `spots`, with the kinds that are hidden

  reset(view = "first") {
    super.reset();
    this.angles = VIEWS[view];
  }

  drag(dx, dy) {
    const pitch = clamp(this.angles[1] + dy * RADIANS_A_PIXEL, -Math.PI / 2, Math.PI / 2);
    this.angles = [this.angles[0] - dx * RADIANS_A_PIXEL, pitch];
  }

  // The screen's right, down and inward directions.
  axes() {
    const [cosYaw, cosPitch] = this.angles.map(Math.cos);
    const [sinYaw, sinPitch] = this.angles.map(Math.sin);
    return [
      [cosYaw, 0, sinYaw],
      [sinPitch * sinYaw, cosPitch, -sinPitch * cosYaw],
      [-cosPitch * sinYaw, sinPitch, cosPitch * cosYaw],
    ];
  }

  draw(shades) {
    const { pen, width, height } = blank(this.canvas);
    const [right, down, inward] = this.axes();
    const across = Math.max(REACH[0], REACH[2]);
    const upright = Math.max(REACH[1], across / 2) + across / 4; // with room for the floor's tilt
    const tall = Math.max(upright, REACH[2]); // from the top, z runs up the screen
    const scale = this.zoom * FILL * Math.min(width / across, height / tall);
    const [left, top] = [width / 2 + this.pan[0], height / 2 + this.pan[1]];
    const project = (x, y, z, out = [], at = 0) => {
      const depth = inward[0] * x + inward[1] * y + inward[2] * z;
      const size = depth > NEAREST ? scale / (1 + depth / EYE_DISTANCE) : NaN;
      out[at] = left + size * (right[0] * x + right[2] * z);
      out[at + 1] = top + size * (down[0] * x + down[1] * y + down[2] * z);
      out[at + 2] = scale * depth;
      return out;
    };

    const step = roundStep((scene.radius * across) / FLOOR_CELLS);
    this.drawFloor(pen, project, step / scene.radius, across);
    const [{ points }, sign] = [scene, depthSign()];
    for (let point = 0; point < POINTS; point++) {
      const at = 3 * cellOf(point);
      project(points[at], points[at + 1], sign * points[at + 2], this.joints, 3 * point);
    }
    this.spots.set(this.joints);
    for (let point = 0; point < POINTS; point++) {
      if (!state.shown[kindOf(point)]) this.spots.fill(NaN, 3 * point, 3 * point + 3);
    }

    const rgb = ownColours() ?? shades;
    const surface = state.surface && scene.triangles?.length;
    const spacing = (2 * scale) / Math.sqrt(POINTS); // on a subject about two radii wide
    if (scene.dense) this.dotRadius = clamp(spacing, ...ORBIT_DOT_RADII);
    if (surface || scene.dense) {
      this.raster.start(width, height);
      if (surface) this.raster.surface(this.spots, rgb, scene.triangles);
      if (scene.dense) this.raster.balls(surface ? this.loose() : this.spots, rgb, this.dotRadius);
      this.raster.finish(pen);
    }
    this.drawLimbs(pen, this.joints);
    if (!scene.dense) this.drawMarkers(pen, ownColours());
    this.drawAxes(pen, height, right, down);
    label(pen, `grid ${tickText(step)}`, width - 8, height - 10, "right");

    const notes = [];
    if (!isSolved(state.frame)) notes.push(`Frame ${scene.numbers[state.frame]} was not solved`);
    if (state.mirror) notes.push("Mirrored: saved files have the opposite depth");
    this.message.textContent = notes.join("\n");
  }

  // The spots of the points that are in no triangle that is drawn.
  loose() {
    const spots = this.spots.slice();
    const { triangles } = scene;
    for (let t = 0; t < triangles.length; t += 3) {
      const a = 3 * triangles[t], b = 3 * triangles[t + 1], c = 3 * triangles[t + 2];
      const drawn = !Number.isNaN(this.spots[a] + this.spots[b] + this.spots[c]);
      if (drawn) spots[a] = spots[b] = spots[c] = NaN;
    }
    return spots;
  }

  // A grid below the subject, square to the camera. It gives a scale, and is not the ground.
  drawFloor(pen, project, step, across) {
    const [end, y] = [step * Math.ceil(across / step), box[1][1]];
    const stroke = (from, to) => line(pen, GRID, 1, from[0], from[1], to[0], to[1]);
    for (const at of multiples(step, -end - step / 2, end + step / 2)) {
      stroke(project(at, y, -end), project(at, y, end));
      stroke(project(-end, y, at), project(end, y, at));
    }
  }

  drawAxes(pen, height, right, down) {
    const [x, y] = [AXIS_INSET, height - AXIS_INSET];
    const taken = [[0, 0]];
    for (const axis of [2, 0, 1]) {
      const [u, v] = [right[axis] * AXIS_LENGTH, down[axis] * AXIS_LENGTH];
      line(pen, FAINT, 1.5, x, y, x + u, y + v);
      const at = [u, v].map((part) => part * (1 + LETTER_OFFSET / (Math.hypot(u, v) || 1)));
      const touches = (other) => Math.hypot(other[0] - at[0], other[1] - at[1]) < LETTER_SIZE;
      if (taken.some(touches)) continue;
      taken.push(at);
      label(pen, "xyz"[axis], x + at[0], y + at[1], "center", INK);
    }
  }
}
