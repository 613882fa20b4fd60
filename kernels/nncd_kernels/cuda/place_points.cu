// Points scaled, shifted and written in the caller's layout: one thread a coordinate.
extern "C" __global__ void place_points(const real* points, const real* gains, const real* offsets,
                                        whole frames, whole count, real* placed) {
    const whole i = item();
    if (i >= 3 * frames * count) return;
    const whole row = i / (3 * count) * 3 + i % 3;
    placed[i] = gains[i % 3] * points[row * count + i / 3 % count] + offsets[row];
}
