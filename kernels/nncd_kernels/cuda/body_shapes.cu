// Each frame's centred points, turned and scaled back to the body: one block a frame.
extern "C" __global__ void body_shapes(const real* points, const real* rotations,
                                       const real* sizes, whole count, real* shapes) {
    const real *x = points + 3 * count * blockIdx.x, *r = rotations + 9 * (whole)blockIdx.x;
    double middle[3];
    for (int a = 0; a < 3; ++a) {
        double sum = 0;
        EACH(p, count) sum += x[a * count + p];
        middle[a] = block_sum(sum) / count;
    }
    EACH(at, 3 * count) {
        double value = 0;
        for (int b = 0; b < 3; ++b) {
            value += r[3 * b + at / count] * (x[b * count + at % count] - middle[b]);
        }
        shapes[3 * count * blockIdx.x + at] = real(value / sizes[blockIdx.x]);
    }
}
