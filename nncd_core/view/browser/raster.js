// A depth buffer for dense points and surfaces, which are too many for a canvas's own paths.
// It runs on the CPU, so the page also works where WebGL does not, as on many remote desktops.

const MOST_RASTER_PIXELS = 1e6; // keeps a frame within a video's pace on a large, fine screen
const LIGHT = [-0.35, -0.5, -0.79]; // towards the lamp: above, to the left of and behind the viewer
const AMBIENT = 0.4; // the brightness of a surface that is edge-on to the lamp
const BALL_RELIEF = 0.28; // the lamp's share of a ball's brightness; more would hide its depth
const SEAM = 1e-9; // triangles overlap by this weight, so that rounding leaves no gap between them

const opaque = (r, g, b) => (255 << 24) | (b << 16) | (g << 8) | r;

class Raster {
  canvas = document.createElement("canvas");

  // Vertices are triples of x and y in CSS pixels and a depth in the same unit, NaN if hidden.
  start(width, height) {
    this.ratio = Math.min(devicePixelRatio, Math.sqrt(MOST_RASTER_PIXELS / (width * height)));
    const [columns, rows] = [width, height].map((side) => Math.ceil(side * this.ratio));
    if (columns !== this.image?.width || rows !== this.image?.height) {
      [this.canvas.width, this.canvas.height] = [columns, rows];
      this.image = new ImageData(columns, rows);
      this.pixels = new Int32Array(this.image.data.buffer);
      this.depths = new Float32Array(columns * rows);
    }
    this.pixels.fill(0);
    this.depths.fill(Infinity);
  }

  finish(pen) {
    const { canvas, ratio } = this;
    canvas.getContext("2d").putImageData(this.image, 0, 0);
    pen.drawImage(canvas, 0, 0, canvas.width / ratio, canvas.height / ratio);
  }

  // Each vertex as a small lit ball.
  balls(vertices, rgb, radius) {
    const { pixels, depths, ratio } = this;
    const { width, height } = this.image;
    const r = Math.max(1, radius * ratio);
    const reach = Math.floor(r);
    const [offsets, bulges, shades] = [[], [], []];
    for (let v = -reach; v <= reach; v++) {
      for (let u = -reach; u <= reach; u++) {
        if (u * u + v * v > r * r) continue;
        const bulge = Math.sqrt(r * r - u * u - v * v);
        const lit = (u * LIGHT[0] + v * LIGHT[1] - bulge * LIGHT[2]) / r;
        offsets.push(v * width + u);
        bulges.push(bulge / ratio);
        shades.push(1 - BALL_RELIEF + BALL_RELIEF * lit);
      }
    }
    for (let i = 0; i < vertices.length; i += 3) {
      const x = Math.floor(vertices[i] * ratio);
      const y = Math.floor(vertices[i + 1] * ratio);
      if (!(x >= reach && y >= reach && x < width - reach && y < height - reach)) continue;
      for (let k = 0; k < offsets.length; k++) {
        const at = y * width + x + offsets[k];
        const depth = vertices[i + 2] - bulges[k];
        if (depth >= depths[at]) continue;
        depths[at] = depth;
        pixels[at] = opaque(rgb[i] * shades[k], rgb[i + 1] * shades[k], rgb[i + 2] * shades[k]);
      }
    }
  }

  // A smooth surface, lit on both sides, whichever way its triangles wind.
  surface(vertices, rgb, triangles) {
    const lit = new Float32Array(POINTS);
    const areas = new Float32Array(POINTS);
    for (let t = 0; t < triangles.length; t += 3) {
      const a = 3 * triangles[t], b = 3 * triangles[t + 1], c = 3 * triangles[t + 2];
      const ux = vertices[b] - vertices[a], vx = vertices[c] - vertices[a];
      const uy = vertices[b + 1] - vertices[a + 1], vy = vertices[c + 1] - vertices[a + 1];
      const uz = vertices[b + 2] - vertices[a + 2], vz = vertices[c + 2] - vertices[a + 2];
      const x = uy * vz - uz * vy, y = uz * vx - ux * vz, z = ux * vy - uy * vx;
      const area = Math.sqrt(x * x + y * y + z * z);
      if (!(area > 0)) continue;
      for (let k = t; k < t + 3; k++) {
        lit[triangles[k]] += Math.abs(x * LIGHT[0] + y * LIGHT[1] + z * LIGHT[2]);
        areas[triangles[k]] += area;
      }
    }
    const shaded = rgb.map((value, i) => {
      const point = (i / 3) | 0;
      return value * (AMBIENT + ((1 - AMBIENT) * lit[point]) / (areas[point] || 1));
    });
    for (let t = 0; t < triangles.length; t += 3) {
      this.triangle(vertices, shaded, 3 * triangles[t], 3 * triangles[t + 1], 3 * triangles[t + 2]);
    }
  }

  triangle(vertices, rgb, a, b, c) {
    const { pixels, depths, ratio } = this;
    const { width, height } = this.image;
    const ax = vertices[a] * ratio, ay = vertices[a + 1] * ratio;
    const ux = vertices[b] * ratio - ax, uy = vertices[b + 1] * ratio - ay;
    const vx = vertices[c] * ratio - ax, vy = vertices[c + 1] * ratio - ay;
    const area = ux * vy - uy * vx;
    if (!area) return;
    const left = Math.max(0, Math.ceil(ax + Math.min(0, ux, vx)));
    const right = Math.min(width - 1, Math.floor(ax + Math.max(0, ux, vx)));
    const top = Math.max(0, Math.ceil(ay + Math.min(0, uy, vy)));
    const bottom = Math.min(height - 1, Math.floor(ay + Math.max(0, uy, vy)));
    for (let y = top; y <= bottom; y++) {
      for (let x = left; x <= right; x++) {
        const atB = ((x - ax) * vy - (y - ay) * vx) / area; // barycentric weights
        const atC = ((y - ay) * ux - (x - ax) * uy) / area;
        const atA = 1 - atB - atC;
        if (atA < -SEAM || atB < -SEAM || atC < -SEAM) continue;
        const at = y * width + x;
        const depth = atA * vertices[a + 2] + atB * vertices[b + 2] + atC * vertices[c + 2];
        if (depth >= depths[at]) continue;
        depths[at] = depth;
        pixels[at] = opaque(
          atA * rgb[a] + atB * rgb[b] + atC * rgb[c],
          atA * rgb[a + 1] + atB * rgb[b + 1] + atC * rgb[c + 1],
          atA * rgb[a + 2] + atB * rgb[b + 2] + atC * rgb[c + 2],
        );
      }
    }
  }
}
