// The moments of shapes and their mirror images together: one block a row of the covariance.

// The reflection that best takes the mean to itself with its sides swapped, in every thread.
__device__ inline void find_mirror(const real* mean, const whole* partners, whole count,
                                   whole squarings, double* mirror) {
    __shared__ double start[9];
    EACH(i, 9) {
        const real *a = mean + i / 3 * count, *b = mean + i % 3 * count;
        double sum = 0;
        for (whole p = 0; p < count; ++p) sum -= a[p] * b[partners[p]] + b[p] * a[partners[p]];
        for (whole at = 0; a == b && at < 3 * count; ++at) sum += 2 * mean[at] * mean[at];
        start[i] = sum;
    }
    __syncthreads();
    for (int i = 0; i < 9; ++i) mirror[i] = start[i];
    for (whole step = 0; step < squarings; ++step) {
        double square[9];
        for (int i = 0; i < 9; ++i) {
            const double *a = mirror + i / 3 * 3, *b = mirror + i % 3 * 3;
            square[i] = a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
        }
        for (int i = 0; i < 9; ++i) mirror[i] = square[i] / (square[0] + square[4] + square[8]);
    }
    for (int i = 0; i < 9; ++i) mirror[i] = (i % 4 == 0) - 2 * mirror[i];
}

// Entry `at` of a shape, given as a row, once it is mirrored and has its sides swapped.
__device__ inline double reflected(const double* mirror, const whole* partners, whole count,
                                   const real* row, whole at) {
    const double* m = mirror + 3 * (at / count);
    const real* x = row + partners[at % count];
    return m[0] * x[0] + m[1] * x[count] + m[2] * x[2 * count];
}

extern "C" __global__ void mirror_moments(const real* mean, const real* covariance,
                                          const whole* partners, whole count, double share,
                                          whole squarings, real* new_mean, real* mixed) {
    const whole i = blockIdx.x, size = 3 * count;
    double mirror[9];
    find_mirror(mean, partners, count, squarings, mirror);
    const double gap = reflected(mirror, partners, count, mean, i) - mean[i];
    if (threadIdx.x == 0) new_mean[i] = real(mean[i] + share * gap);
    EACH(j, size) {
        double other = 0;
        for (int b = 0; b < 3; ++b) {
            const real* row = covariance + (b * count + partners[i % count]) * size;
            other += mirror[3 * (i / count) + b] * reflected(mirror, partners, count, row, j);
        }
        const double spread = gap * (reflected(mirror, partners, count, mean, j) - mean[j]);
        mixed[i * size + j] =
            real((1 - share) * (covariance[i * size + j] + share * spread) + share * other);
    }
}
