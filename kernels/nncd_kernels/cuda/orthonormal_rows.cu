// Classical Gram-Schmidt twice over, in place: one block. Warps share a row's overlaps with the
// rows before it, and then threads share its columns.
extern "C" __global__ void orthonormal_rows(real* rows, whole count, whole length, double least,
                                            double* overlaps) {
    for (whole i = 0; i < count; ++i) {
        real* own = rows + i * length;
        for (int again = 0; again < 2; ++again) {
            for (whole j = threadIdx.x / 32; j < i; j += THREADS / 32) {
                double overlap = 0;
                for (whole p = threadIdx.x % 32; p < length; p += 32) {
                    overlap += (double)own[p] * rows[j * length + p];
                }
                overlap = warp_sum(overlap);
                if (threadIdx.x % 32 == 0) overlaps[j] = overlap;
            }
            __syncthreads();
            double square = 0;
            EACH(p, length) {
                double value = own[p];
                for (whole j = 0; j < i; ++j) value -= overlaps[j] * rows[j * length + p];
                own[p] = real(value);
                square += value * value;
            }
            square = block_sum(square);
            const double gain = square > again * least ? 1 / sqrt(square) : 0;
            EACH(p, length) own[p] = real(gain * own[p]);
            __syncthreads();
        }
    }
}
