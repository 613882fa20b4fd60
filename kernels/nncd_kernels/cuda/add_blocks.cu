// Add each frame's point blocks and edge Laplacian to its matrix: one block a frame. Each thread
// owns one row's stretch of one axis, so there are no atomics and the sums are repeatable.
extern "C" __global__ void add_blocks(real* matrices, const real* point_blocks,
                                      const real* edge_blocks, const whole* edges, whole axes,
                                      whole points, whole count) {
    const whole frame = blockIdx.x, size = axes * points;
    for (whole task = threadIdx.x; task < axes * size; task += THREADS) {
        const whole pair = task / points, p = task % points;
        const whole block = frame * axes * axes + pair;
        real* row = matrices + (frame * size + pair / axes * points + p) * size;
        row += pair % axes * points;
        real own = point_blocks[block * points + p];
        for (whole e = 0; e < count; ++e) {
            const whole i = edges[2 * e], j = edges[2 * e + 1];
            if (i != p && j != p) continue;
            own += edge_blocks[block * count + e];
            row[i + j - p] -= edge_blocks[block * count + e];
        }
        row[p] += own;
    }
}
