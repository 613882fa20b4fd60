// The whole Adam loop: one block a triplet. Threads share the frames going forward, and warps
// share the motion's columns coming back. `motion` is (columns, 2, frames).
extern "C" __global__ void descend_triplets(
    const real* motion, real* triplets, real* all_rows, real* all_moments, whole frames,
    whole columns, double length, double skew, double unit, double scale, double target,
    double trace, whole steps, double rate, double beta1, double beta2, double epsilon) {
    real *triplet = triplets + 3 * columns * blockIdx.x, *rows = all_rows + 6 * frames * blockIdx.x;
    real *mean = all_moments + 9 * columns * blockIdx.x, *square = mean + 3 * columns;
    real* totals = square + 3 * columns;  // the gradient, summed over the frames
    const int lane = threadIdx.x % 32;
    double decay1 = 1, decay2 = 1;
    for (whole step = 0; step < steps; ++step) {
        double lengths = 0;
        for (whole f = threadIdx.x; f < frames; f += THREADS) {
            real gh[6] = {0, 0, 0, 0, 0, 0};
#pragma unroll 6
            for (whole j = 0; j < columns; ++j) {
                const real x = motion[2 * j * frames + f], y = motion[(2 * j + 1) * frames + f];
                for (int i = 0; i < 3; ++i) {
                    gh[i] += x * triplet[3 * j + i];
                    gh[3 + i] += y * triplet[3 * j + i];
                }
            }
            for (int i = 0; i < 6; ++i) {
                rows[i * frames + f] = gh[i];
                lengths += gh[i] * gh[i];
            }
        }
        const double excess = block_sum(lengths) / (2 * frames) - target;
        const real offset = real(2 * scale * excess - 2 * unit);
        for (whole f = threadIdx.x; f < frames; f += THREADS) {
            real g[3], h[3], gg = 0, hh = 0, gh = 0;
            for (int i = 0; i < 3; ++i) {
                g[i] = rows[i * frames + f];
                h[i] = rows[(3 + i) * frames + f];
                gg += g[i] * g[i];
                hh += h[i] * h[i];
                gh += g[i] * h[i];
            }
            const real grow = real(unit) * (gg + hh) + offset;
            const real stretch = real(4 * length) * (gg - hh), shear = real(2 * skew) * gh;
            for (int i = 0; i < 3; ++i) {
                rows[i * frames + f] = (grow + stretch) * g[i] + shear * h[i];
                rows[(3 + i) * frames + f] = (grow - stretch) * h[i] + shear * g[i];
            }
        }
        __syncthreads();
        decay1 *= beta1;
        decay2 *= beta2;
        for (whole j = threadIdx.x / 32; j < columns; j += THREADS / 32) {
            real sums[3] = {0, 0, 0};
#pragma unroll 4
            for (whole f = lane; f < frames; f += 32) {
                const real x = motion[2 * j * frames + f], y = motion[(2 * j + 1) * frames + f];
                for (int i = 0; i < 3; ++i) {
                    sums[i] += x * rows[i * frames + f] + y * rows[(3 + i) * frames + f];
                }
            }
            for (int i = 0; i < 3; ++i) sums[i] = real(warp_sum(sums[i]));
            for (int i = 0; i < 3 && lane == 0; ++i) totals[3 * j + i] = sums[i];
        }
        __syncthreads();
        EACH(at, 3 * columns) {
            const double slope = (double)totals[at] / frames + 2 * trace * triplet[at];
            mean[at] = real(beta1 * mean[at] + (1 - beta1) * slope);
            square[at] = real(beta2 * square[at] + (1 - beta2) * slope * slope);
            const double spread = sqrt(square[at] / (1 - decay2)) + epsilon;
            triplet[at] -= real(rate / (1 - decay1) * mean[at] / spread);
        }
        __syncthreads();
    }
}
