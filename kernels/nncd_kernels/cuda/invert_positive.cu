// Invert positive definite matrices in place by the sweep operator: one block a matrix.
extern "C" __global__ void invert_positive(real* matrices, real* columns, real* logdets,
                                           whole size) {
    const int n = (int)size;
    real *matrix = matrices + size * size * blockIdx.x, *column = columns + size * blockIdx.x;
    double logdet = 0;
    for (int k = 0; k < n; ++k) {
        for (int i = threadIdx.x; i < n; i += THREADS) column[i] = matrix[k * n + i];
        __syncthreads();
        const real inverse = 1 / column[k], sign = k == n - 1 ? real(-1) : real(1);
        if (threadIdx.x == 0) logdet += log((double)column[k]);
        for (int at = threadIdx.x; at < n * n; at += THREADS) {
            const int i = at / n, j = at % n;
            real value;
            if (i == k) value = j == k ? -inverse : column[j] * inverse;
            else if (j == k) value = column[i] * inverse;
            else value = matrix[at] - column[i] * column[j] * inverse;
            matrix[at] = sign * value;  // sweeping every pivot leaves the negated inverse
        }
        __syncthreads();
    }
    if (threadIdx.x == 0) logdets[blockIdx.x] = real(logdet);
}
