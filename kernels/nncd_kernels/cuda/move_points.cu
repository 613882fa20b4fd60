// Move each frame's points, centre their depths, and read off their variances: one block a frame.

// The variance along a direction, from a 3 x 3 block whose entries lie `count` apart.
__device__ inline double along(const real* block, whole count, const double* direction) {
    double sum = 0;
    for (int i = 0; i < 9; ++i) sum += block[i * count] * direction[i / 3] * direction[i % 3];
    return sum;
}

extern "C" __global__ void move_points(const real* points, const real* rotations,
                                       const real* sizes, const real* moves, const real* blocks,
                                       whole has_blocks, whole axes, whole count, double k,
                                       double longest, double nearest, real* moved,
                                       real* depth_variances, real* image_variances) {
    const whole f = blockIdx.x;
    const real *r = rotations + 9 * f, *m = moves + axes * count * f;
    const real *old = points + 3 * count * f, *own = blocks + has_blocks * axes * axes * count * f;
    real* out = moved + 3 * count * f;
    double square = 0, middle = 0;
    EACH(at, axes * count) square += m[at] * m[at];
    const double gain = sizes[f] / fmax(sqrt(block_sum(square)) / longest, 1.0);
    EACH(p, count) {
        double x[3] = {old[p], old[count + p], old[2 * count + p]}, depth = 0, image = 0;
        double away = fmax(1 + k * x[2], nearest);
        if (has_blocks) {
            const double view[3] = {r[6], r[7], r[8]};
            depth = (axes == 1 ? double(own[p]) : along(own + p, count, view)) - 1.0 / count;
            for (int a = 0; a < 2 && axes != 1; ++a) {
                double slope[3];
                for (int b = 0; b < 3; ++b) slope[b] = r[3 * a + b] - k * x[a] / away * view[b];
                image += along(own + p, count, slope) / (2 * away * away);
            }
        }
        if (axes == 1) {
            x[2] -= gain * m[p];
        } else {
            for (int i = 0; i < 9; ++i) x[i / 3] -= gain * r[i] * m[i % 3 * count + p];
            away = fmax(1 + k * x[2], nearest);
        }
        for (int a = 0; a < 3; ++a) out[a * count + p] = real(a < 2 ? x[a] / away : x[a]);
        middle += x[2];
        depth_variances[f * count + p] = real(sizes[f] * sizes[f] * depth);
        image_variances[f * count + p] = real(sizes[f] * sizes[f] * image);
    }
    middle = block_sum(middle) / count;
    const double shrink = axes == 1 ? 1 : 1 / fmax(1 + k * middle, nearest);
    EACH(p, count) {
        const double depth = (out[2 * count + p] - middle) * shrink;
        const double away = fmax(1 + k * depth, nearest);
        for (int a = 0; a < 2; ++a) out[a * count + p] *= real(away);
        out[2 * count + p] = real(away > nearest ? depth : (nearest - 1) / k);
    }
}
