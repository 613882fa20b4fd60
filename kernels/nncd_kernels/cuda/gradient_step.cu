// The masked reprojection gradient, its step and its residual: one block a frame.
extern "C" __global__ void gradient_step(const real* shapes, const real* rotations,
                                         const real* tracks, const real* weights, whole weighted,
                                         whole points, double step, real* stepped,
                                         real* residuals) {
    const whole frame = blockIdx.x;
    const real *r = rotations + 6 * frame, *s = shapes + 3 * points * frame;
    const real* w = tracks + 2 * points * frame;
    real* out = stepped + 3 * points * frame;
    double squares = 0;
    for (whole p = threadIdx.x; p < points; p += THREADS) {
        const real x = s[p], y = s[points + p], z = s[2 * points + p];
        const real weight = weighted ? weights[points * frame + p] : real(1);
        const real u = r[0] * x + r[1] * y + r[2] * z - w[p];
        const real v = r[3] * x + r[4] * y + r[5] * z - w[points + p];
        const real pace = real(step) * weight;
        squares += weight * (u * u + v * v);
        out[p] = x - pace * (r[0] * u + r[3] * v);
        out[points + p] = y - pace * (r[1] * u + r[4] * v);
        out[2 * points + p] = z - pace * (r[2] * u + r[5] * v);
    }
    squares = block_sum(squares);
    if (threadIdx.x == 0) residuals[frame] = real(squares);
}
