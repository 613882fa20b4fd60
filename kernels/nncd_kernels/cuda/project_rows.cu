// Newton-Schulz projection of 2 x 3 blocks, in place: one thread a block.
__device__ inline real dot(const real* a, const real* b) {
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

// Give a unit-norm block of rank one a second direction.
__device__ inline void raise_rank(real* g, real* h) {
    const real* along = dot(g, g) >= real(0.5) ? g : h;
    real norm = sqrt(dot(along, along));
    const bool far_from_x = fabs(along[0]) < real(0.5) * norm;
    const real across[3] = {far_from_x ? real(0) : -along[2], far_from_x ? along[2] : real(0),
                            far_from_x ? -along[1] : along[0]};
    norm *= sqrt(dot(across, across));
    const real top = -dot(h, along) / norm, bottom = dot(g, along) / norm;
    for (int i = 0; i < 3; ++i) {
        g[i] += top * across[i];
        h[i] += bottom * across[i];
    }
}

extern "C" __global__ void project_rows(real* blocks, whole count, double epsilon,
                                        double least_area, whole steps) {
    const whole block = (whole)blockIdx.x * THREADS + threadIdx.x;
    if (block >= count) return;
    real x[6], peak = 0;
    real *g = x, *h = x + 3;
    for (int i = 0; i < 6; ++i) {
        x[i] = blocks[6 * block + i];
        peak = fmax(peak, fabs(x[i]));
    }
    if (peak == 0) x[0] = x[4] = peak = 1;
    for (int i = 0; i < 6; ++i) x[i] /= peak;
    const real norm = sqrt(dot(g, g) + dot(h, h));
    for (int i = 0; i < 6; ++i) x[i] /= norm;
    const real normal[3] = {g[1] * h[2] - g[2] * h[1], g[2] * h[0] - g[0] * h[2],
                            g[0] * h[1] - g[1] * h[0]};
    if (sqrt(dot(normal, normal)) < least_area) raise_rank(g, h);
    for (whole step = 0; step < steps; ++step) {
        const real gg = dot(g, g) - 1, hh = dot(h, h) - 1, gh = dot(g, h);
        for (int i = 0; i < 3; ++i) {
            const real top = g[i], bottom = h[i];
            g[i] -= (gg * top + gh * bottom) / 2;
            h[i] -= (hh * bottom + gh * top) / 2;
        }
        if (gg * gg + hh * hh + gh * gh < epsilon) break;
    }
    for (int i = 0; i < 6; ++i) blocks[6 * block + i] = x[i];
}
