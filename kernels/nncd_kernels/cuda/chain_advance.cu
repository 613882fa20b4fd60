// Conjugate gradients: step along the direction, and precondition what is left. One block a frame.
// `vectors` are the solution, residual, guess, direction, image and product, each (frames, size).
// `sums` has rows of each frame's share of an inner product: the curvature along the direction,
// and then guess . residual for each step.
extern "C" __global__ void chain_advance(const real* inverses, const real* right, const whole* cuts,
                                         whole frames, whole size, whole step, double least,
                                         real* vectors, double* sums) {
    const whole f = blockIdx.x, stride = frames * size, *window = window_of(cuts);
    real *solution = vectors + f * size, *residual = solution + stride, *guess = residual + stride;
    const real *direction = guess + stride, *product = direction + 2 * stride;
    if (step) {
        const double length = (window_sum(sums + step * frames, window) + least) /
                              (window_sum(sums, window) + least);
        EACH(i, size) {
            solution[i] += real(length * direction[i]);
            residual[i] -= real(length * product[i]);
        }
    } else {
        EACH(i, size) solution[i] = 0, residual[i] = right[f * size + i];
    }
    __syncthreads();
    double square = 0;
    EACH(i, size) {
        const real* column = inverses + f * size * size + i;  // the inverse is symmetric
        double value = 0;
#pragma unroll 8
        for (whole j = 0; j < size; ++j) value += column[j * size] * residual[j];
        guess[i] = real(value);
        square += value * residual[i];
    }
    square = block_sum(square);
    if (threadIdx.x == 0) sums[(step + 1) * frames + f] = square;
}
