// Points scaled, shifted and written in the caller's layout: one block a frame.
extern "C" __global__ void place_points(const real* points, const real* gains, const real* offsets,
                                        whole count, real* placed) {
    const whole f = blockIdx.x;
    EACH(i, 3 * count) {
        const whole row = 3 * f + i % 3;
        placed[3 * f * count + i] = gains[i % 3] * points[row * count + i / 3] + offsets[row];
    }
}
