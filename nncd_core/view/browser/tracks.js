// The 2D view: the video, the tracks over it, and the result's image as limbs.

const EDGE_MARGIN = 9; // how far inside the edge a stray point is pinned
const FIT_MARGIN = 28; // around the tracks, for the grid's labels
const FOREMOST = -1e9; // a depth at which nothing covers a point
// A dense dot's radius, as a share of the points' spacing. Small ones let the video show.
const [DOT_SHARE, DOT_SHARE_OVER_VIDEO] = [0.45, 0.15];
const FLAT_DOT_RADII = [1, 4]; // from just visible to about a marker's

class TracksPanel extends Panel {
  model = new Float64Array(3 * POINTS); // like `spots`, for the result's image

  pictures = scene.video.map(([frame, jpeg]) => {
    const image = Object.assign(new Image(), { src: `data:image/jpeg;base64,${jpeg}` });
    image.onload = redraw;
    return { frame, image };
  });

  // The nearest video frame that has loaded.
  picture() {
    if (!state.video) return null;
    const away = ({ frame }) => Math.abs(scene.numbers[frame] - scene.numbers[state.frame]);
    const nearer = (best, next) => (best && away(best) <= away(next) ? best : next);
    return this.pictures.filter(({ image }) => image.naturalWidth).reduce(nearer, null);
  }

  draw(shades) {
    const sheet = blank(this.canvas);
    const { pen, width, height } = sheet;
    const picture = this.picture();
    const size = picture && (scene.imageSize ?? [picture.image.width, picture.image.height]);
    const low = scene.bounds[0].map((at) => (size ? Math.min(at, 0) : at));
    const high = scene.bounds[1].map((at, axis) => (size ? Math.max(at, size[axis]) : at));
    const sides = [width, height];
    const margin = size ? 0 : FIT_MARGIN;
    const fits = sides.map((side, axis) => (side - 2 * margin) / (high[axis] - low[axis]));
    const scale = this.zoom * Math.min(...fits);
    const centre = sides.map((side, axis) => side / 2 + this.pan[axis]);
    const place = (at, axis) => centre[axis] + scale * (at - (low[axis] + high[axis]) / 2);

    const ticks = sides.map((side, axis) => {
      const first = low[axis] - place(low[axis], axis) / scale;
      const values = multiples(roundStep(TICK_SPACING / scale), first, first + side / scale);
      return values.map((value) => [place(value, axis), tickText(value)]);
    });
    grid(sheet, ...ticks);
    if (picture) {
      // Pixel centres are whole numbers, unless the tracks' unit is larger than the picture's pixel.
      const halfPixel = Math.min(1, size[0] / picture.image.width) / 2;
      const corner = [0, 1].map((axis) => place(-halfPixel, axis));
      pen.drawImage(picture.image, ...corner, scale * size[0], scale * size[1]);
    }

    const beyond = this.locate(place, scale, sides);
    this.drawLimbs(pen, this.model);
    this.drawMisses(pen);
    const colours = picture ? null : ownColours(); // over the video, they would hide the tracks
    if (scene.dense) {
      const spacing = scale * scene.imageUnit / Math.sqrt(POINTS);
      const share = picture ? DOT_SHARE_OVER_VIDEO : DOT_SHARE;
      this.dotRadius = clamp(spacing * share, ...FLAT_DOT_RADII);
      this.raster.start(width, height);
      this.raster.balls(this.spots, colours ?? shades, this.dotRadius);
      this.raster.finish(pen);
    } else {
      this.drawMarkers(pen, colours);
    }
    if (!picture) gridLabels(sheet, ...ticks);

    const notes = [];
    if (beyond) notes.push(`${beyond} beyond the view, drawn at its edge`);
    if (picture && picture.frame !== state.frame) {
      notes.push(`Picture from frame ${scene.numbers[picture.frame]}`);
    }
    this.message.textContent = notes.join("\n");
  }

  // Fills in `spots` and `model`. Returns how many stray points had to be pinned to the edge.
  locate(place, scale, sides) {
    const [low, high] = scene.bounds.map((corner) => corner.map(place));
    let beyond = 0;
    for (let point = 0; point < POINTS; point++) {
      const kind = kindOf(point);
      let [stray, outside] = [false, false];
      for (let axis = 0; axis < 2; axis++) {
        const model = (this.model[3 * point + axis] = place(modelled(point, axis), axis));
        const seen = place(tracked(point, axis), axis);
        const at = !state.shown[kind] ? NaN : Number.isNaN(seen) ? model : seen;
        stray ||= at < low[axis] - 1 || at > high[axis] + 1; // by more than rounding
        outside ||= at < 0 || at > sides[axis];
        this.spots[3 * point + axis] = at;
      }
      if (outside && (stray || kind === OUTLIER)) {
        this.pin(point, sides);
        beyond++;
      }
      const depth = depthSign() * scene.points[3 * cellOf(point) + 2];
      this.spots[3 * point + 2] = isRejected(kind) ? FOREMOST : scale * scene.radius * depth;
    }
    return beyond;
  }

  pin(point, sides) {
    sides.forEach((side, axis) => {
      const at = 3 * point + axis;
      this.spots[at] = clamp(this.spots[at], EDGE_MARGIN, side - EDGE_MARGIN);
    });
  }

  // A dashed line from each outlier to where the result puts its point.
  drawMisses(pen) {
    if (scene.dense) return;
    pen.setLineDash([3, 4]);
    for (let point = 0; point < POINTS; point++) {
      if (kindOf(point) !== OUTLIER) continue;
      const ends = [this.spots, this.model].flatMap((end) => [end[3 * point], end[3 * point + 1]]);
      line(pen, KINDS[OUTLIER].css, 1, ...ends);
    }
    pen.setLineDash([]);
  }
}
