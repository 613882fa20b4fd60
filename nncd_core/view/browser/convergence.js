// The last stage's objective, step by step.

const PLOT_MARGINS = { left: 64, right: 16, top: 28, bottom: 28 }; // for the labels and the title
const MARKS = 4; // about as many marks as the plot's height has room for

function drawConvergence() {
  const sheet = blank(element("convergence"));
  const { pen, width, height } = sheet;
  const { values, label: name, logarithmic } = scene.objective;
  const known = [...values.entries()].filter(([, value]) => value !== null);
  if (!known.length) return label(pen, "No steps were recorded", width / 2, height / 2);
  const level = logarithmic ? Math.log10 : (value) => value;
  const [least, most] = [Math.min, Math.max].map((end) =>
    known.reduce((best, [, value]) => end(best, value), known[0][1]),
  );
  const [low, span] = [level(least), level(most) - level(least) || 1];
  const { left, top } = PLOT_MARGINS;
  const [right, bottom] = [width - PLOT_MARGINS.right, height - PLOT_MARGINS.bottom];
  const x = (step) => left + ((right - left) * step) / Math.max(1, values.length - 1);
  const y = (value) => bottom - ((bottom - top) * (level(value) - low)) / span;

  const stride = roundStep(Math.max(1, TICK_SPACING / (x(1) - x(0))));
  const across = multiples(stride, 0, values.length - 1).map((step) => [x(step), String(step)]);
  const marks =
    logarithmic && span > 1 // powers of ten, or else round numbers
      ? multiples(Math.ceil(span / MARKS), low, low + span).map((power) => 10 ** power)
      : multiples(roundStep((most - least || Math.abs(most) || 1) / (MARKS - 1)), least, most);
  const down = marks.map((value) => [y(value), tickText(value)]);
  grid(sheet, across, down);
  known.forEach(([step, value], index) => {
    const before = known[Math.max(0, index - 1)];
    line(pen, KINDS[SEEN].css, index ? 2 : 5, x(before[0]), y(before[1]), x(step), y(value));
  });
  gridLabels(sheet, across, down);
  label(pen, `${name}, by step`, width - 8, 12, "right");
}
