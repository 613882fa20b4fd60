// Values moved to their estimate as far as they are not trusted: one block a frame.
extern "C" __global__ void fill_gaps(const real* values, const real* estimate, const real* weights,
                                     whole count, real* filled, real* misses) {
    const whole f = blockIdx.x;
    EACH(p, count) {
        const whole x = 2 * f * count + p, y = x + count;
        const real weight = weights[f * count + p];
        const real u = estimate[x] - values[x], v = estimate[y] - values[y];
        filled[x] = values[x] + (1 - weight) * u;
        filled[y] = values[y] + (1 - weight) * v;
        misses[f * count + p] = weight * (u * u + v * v);
    }
}
