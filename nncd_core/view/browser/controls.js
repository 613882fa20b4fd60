// The controls. Each changes `state` and asks for a redraw, and one function shows all of `state`,
// so that the views, the slider and the frame number cannot disagree.

const MOST_SUGGESTED = 1000; // names; a longer list makes typing slow
const LONGEST_TICK = 0.5; // seconds; after more, the tab was hidden and playback does not catch up
const TOOLTIP_OFFSET = 16; // clear of the mouse's arrow
const HINT = "Drag to move a view, and scroll to zoom. Hover over a point for its coordinates.";

const playback = { playing: false, before: null, spent: 0 }; // spent: seconds on this frame so far
const shades = new Float32Array(3 * POINTS); // each point's red, green and blue
let drawAsked = false;
let numbered = -1; // the frame whose number is in the box

function redraw() {
  if (!drawAsked) requestAnimationFrame(draw);
  drawAsked = true;
}

const tracksPanel = new TracksPanel("tracks");
const orbitPanel = new OrbitPanel("orbit");
const panels = [tracksPanel, orbitPanel];

function draw(now) {
  drawAsked = false;
  if (!orbitPanel.canvas.clientWidth) return; // in a hidden frame; showing it redraws
  if (playback.playing) advance(now);
  shadeByDepth(shades);
  for (const panel of panels) panel.draw(shades);
  const under = panels.find((panel) => panel.pointer);
  state.hovered = under ? under.pick(...under.pointer) : -1;
  for (const panel of panels) panel.drawChosen();
  showTooltip(under);
  showReadout();
  showCounts();
  element("slider").value = state.frame;
  element("slider").ariaValueText = `frame ${scene.numbers[state.frame]}`;
  if (numbered !== state.frame) element("frame").value = scene.numbers[(numbered = state.frame)];
}

// Playback follows the clock, so a slow machine drops frames and keeps the pace.

function advance(now) {
  const seconds = Math.min((now - (playback.before ?? now)) / 1000, LONGEST_TICK);
  playback.spent += seconds * element("speed").value;
  playback.before = now;
  while (playback.spent >= scene.durations[state.frame]) {
    playback.spent -= scene.durations[state.frame];
    state.frame = (state.frame + 1) % FRAMES;
  }
  redraw();
}

function play(playing) {
  Object.assign(playback, { playing, before: null, spent: 0 });
  element("play").textContent = playing ? "Pause" : "Play";
  element("readout").ariaLive = playing ? "off" : "polite";
  redraw();
}

function seek(frame) {
  state.frame = clamp(frame, 0, FRAMES - 1);
  numbered = -1;
  play(false);
}

// A number that is not shown leads to the next one in the same direction.
function seekNumber(number) {
  if (Number.isNaN(number)) return seek(state.frame);
  if (scene.numbers.includes(number)) return seek(scene.numbers.indexOf(number));
  const below = scene.numbers.findLastIndex((other) => other < number);
  seek(number > scene.numbers[state.frame] ? below + 1 : below);
}

element("slider").max = FRAMES - 1;
element("slider").oninput = ({ target }) => seek(target.valueAsNumber);
element("slider").onpointerdown = () => play(false);
// Playback would write over a number that is being typed.
for (const type of ["focus", "pointerdown", "input"]) {
  element("frame").addEventListener(type, () => play(false));
}
element("frame").onchange = ({ target }) => seekNumber(target.valueAsNumber);
element("play").onclick = () => play(!playback.playing);
element("back").onclick = () => seek(state.frame - 1);
element("forward").onclick = () => seek(state.frame + 1);

function drawGaps() {
  const { pen, width, height } = blank(element("gaps"));
  const step = width / Math.max(1, FRAMES - 1);
  pen.fillStyle = KINDS[UNSOLVED].css;
  for (let frame = 0; frame < FRAMES; frame++) {
    if (!isSolved(frame)) pen.fillRect((frame - 0.5) * step - 1, 0, step + 2, height);
  }
}

// Points: hovering, following and finding.

function writePoint(target, point) {
  const part = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
  const name = part("span", "");
  name.append(part("b", scene.names[point]));
  target.replaceChildren(name, ...describe(point).map((phrase) => part("span", phrase)));
}

function showTooltip(panel) {
  const tooltip = element("tooltip");
  tooltip.hidden = state.hovered < 0;
  if (tooltip.hidden) return;
  writePoint(tooltip, state.hovered);
  const corner = panel.canvas.getBoundingClientRect();
  const [x, y] = [corner.left + panel.pointer[0], corner.top + panel.pointer[1]];
  tooltip.style.left = 0; // where nothing squeezes it, to measure it
  const [width, height] = [tooltip.offsetWidth, tooltip.offsetHeight];
  const rightmost = document.documentElement.clientWidth - width - 4; // with room for its shadow
  const [below, above] = [y + TOOLTIP_OFFSET, y - TOOLTIP_OFFSET - height];
  tooltip.style.left = `${clamp(x + TOOLTIP_OFFSET, 0, rightmost)}px`;
  tooltip.style.top = `${below + height < innerHeight ? below : above}px`;
}

function showReadout() {
  const draft = document.createElement("div");
  const asked = element("find").value.trim();
  const among = POINTS < scene.pointCount ? ` among the ${POINTS} shown` : "";
  if (state.followed >= 0) writePoint(draft, state.followed);
  else draft.textContent = asked ? `No point is named “${asked}”${among}.` : HINT;
  // Writing the same words again would lose a selection, and have a screen reader repeat them.
  const readout = element("readout");
  if (readout.textContent !== draft.textContent) readout.replaceChildren(...draft.childNodes);
}

function follow(point) {
  state.followed = point;
  element("find").value = scene.names[point] ?? "";
  redraw();
}

// Letter case, accents and the kind of gap between words do not matter.
const plain = (text) => text.normalize("NFD").replace(/\p{M}|[\s_-]/gu, "").toLowerCase();
let plainNames = null;

element("find").oninput = ({ target }) => {
  const asked = plain(target.value);
  plainNames ??= scene.names.map(plain);
  const matches = [scene.names.indexOf(target.value)];
  if (asked) matches.push(plainNames.indexOf(asked), plainNames.findIndex((n) => n.includes(asked)));
  state.followed = matches.find((point) => point >= 0) ?? -1;
  redraw();
};
if (POINTS <= MOST_SUGGESTED) {
  element("names").append(...scene.names.map((name) => new Option("", name)));
}

// The legend, whose entries are also switches, and the other switches.

function drawSwatch(canvas, kind) {
  const { pen, width, height } = blank(canvas);
  marker(pen, kind, width / 2, height / 2, LARGE_MARKER);
}

const counters = KINDS.map((kind, index) => {
  const entry = document.createElement("label");
  entry.innerHTML = `<input type="checkbox" checked><canvas></canvas>${kind.name}<span class="count">`;
  element("legend").append(entry);
  const [input, swatch, counter] = entry.children;
  input.onchange = () => ((state.shown[index] = input.checked), redraw());
  counter.style.minWidth = `${String(POINTS).length}ch`; // so that playback moves nothing
  new ResizeObserver(() => drawSwatch(swatch, index)).observe(swatch); // a hidden page has no size
  return counter;
});

function showCounts() {
  const counts = KINDS.map(() => 0);
  for (let point = 0; point < POINTS; point++) counts[kindOf(point)]++;
  counters.forEach((counter, kind) => (counter.textContent = counts[kind]));
}

for (const [name, offered] of Object.entries({
  mirror: scene.hasMirrorImage,
  video: scene.video.length,
  colours: scene.colours,
  surface: scene.triangles?.length,
})) {
  element(`${name}-switch`).hidden = !offered;
  element(name).checked = state[name];
  element(name).onchange = ({ target }) => {
    state[name] = target.checked;
    element("mirror-state").textContent = state.mirror ? "on" : "off";
    redraw();
  };
}

element("fit").onclick = () => (tracksPanel.reset(), redraw());
for (const button of document.querySelectorAll("[data-view]")) {
  button.onclick = () => (orbitPanel.reset(button.dataset.view), redraw());
}

// Keys that work anywhere, unless the control in focus has its own use for them.
document.onkeydown = (event) => {
  const { key, target } = event;
  if (key === "Escape") return follow(-1);
  const modified = event.ctrlKey || event.metaKey || event.altKey;
  if (modified || event.defaultPrevented || target.matches("#find, #frame, select")) return;
  const step = { ",": -1, ".": 1, ArrowLeft: -1, ArrowRight: 1 }[key];
  if (step) seek(state.frame + step);
  else if (key === " " && !target.matches("button, [type=checkbox]")) play(!playback.playing);
  else return;
  event.preventDefault();
};

new ResizeObserver(drawGaps).observe(element("gaps"));
new ResizeObserver(drawConvergence).observe(element("convergence"));
redraw();
