// Values moved to their estimate as far as they are not trusted: one thread an observation.
extern "C" __global__ void fill_gaps(const real* values, const real* estimate, const real* weights,
                                     whole frames, whole count, real* filled, real* misses) {
    const whole i = item();
    if (i >= frames * count) return;
    const whole x = i + i / count * count, y = x + count;
    const real u = estimate[x] - values[x], v = estimate[y] - values[y];
    filled[x] = values[x] + (1 - weights[i]) * u;
    filled[y] = values[y] + (1 - weights[i]) * v;
    misses[i] = weights[i] * (u * u + v * v);
}
