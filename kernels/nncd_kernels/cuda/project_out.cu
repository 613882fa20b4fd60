// The end of projecting a matrix on both sides: one block a row. `along` is free^T matrix, and
// `core` is along free.
extern "C" __global__ void project_out(const real* free, const real* matrix, const real* along,
                                       const real* core, double left, whole size, whole count,
                                       real* out) {
    const whole i = blockIdx.x;
    EACH(j, size) {
        double value = matrix[i * size + j];
        for (whole a = 0; a < count; ++a) {
            double both = left * free[j * count + a];
            for (whole b = 0; b < count; ++b) both += core[a * count + b] * free[j * count + b];
            value += free[i * count + a] * (both - along[a * size + j]);
            value -= free[j * count + a] * along[a * size + i];
        }
        out[i * size + j] = real(value);
    }
}
