// Add springs to each frame's Hessian blocks and gradient: one block a frame. Each thread gathers
// the forces on its own unknown, so there are no atomics and the sums are repeatable.

// How far a unit of one unknown moves a spring whose direction's entries lie `stride` apart.
__device__ inline double reach(const real* rotation, const real* direction, whole stride,
                               whole axes, whole axis) {
    if (axes == 1) return direction[2 * stride];
    const real* r = rotation + axis;
    return r[0] * direction[0] + r[3] * direction[stride] + r[6] * direction[2 * stride];
}

extern "C" __global__ void add_springs(const real* blocks, const real* gradient,
                                       const real* rotations, const real* sizes,
                                       const real* directions, const real* stiffness,
                                       const real* force, const whole* edges, whole on_edges,
                                       whole direction_frames, whole direction_count, whole axes,
                                       whole points, whole count, real* new_blocks,
                                       real* new_gradient) {
    const whole f = blockIdx.x, n = direction_count;
    const real *r = rotations + 9 * f, *d = directions + 3 * n * (f % direction_frames);
    EACH(task, axes * axes * count) {
        const whole e = task % count, block = task / count, at = f * axes * axes * count + task;
        const double both = reach(r, d + e % n, n, axes, block / axes) *
                            reach(r, d + e % n, n, axes, block % axes);
        new_blocks[at] = blocks[at] + real(sizes[f] * sizes[f] * stiffness[f * count + e] * both);
    }
    EACH(task, axes * points) {
        const whole p = task % points, at = f * axes * points + task;
        double sum = 0;
        for (whole e = on_edges ? 0 : p; e < (on_edges ? count : p + 1); ++e) {
            const int side = on_edges ? (edges[2 * e] == p) - (edges[2 * e + 1] == p) : 1;
            if (!side) continue;
            sum += side * force[f * count + e] * reach(r, d + e % n, n, axes, task / points);
        }
        new_gradient[at] = gradient[at] + real(sizes[f] * sum);
    }
}
