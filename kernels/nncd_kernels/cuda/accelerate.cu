// FISTA's extrapolation, with its restart. Each block sums the objective for itself, and so none
// has to wait for another.
extern "C" __global__ void accelerate(const real* stepped, const real* previous,
                                      const real* squares, const double* costs,
                                      const double* last, whole restart, whole frames, whole modes,
                                      whole size, whole blocks, real* ahead, double* next) {
    double sum = 0;
    EACH(f, frames) sum += squares[f] / 2;
    EACH(mode, modes) sum += costs[mode];
    const double cost = block_sum(sum);
    const bool rose = restart && cost > last[0];
    const double t = rose ? 1 : last[1], next_t = rose ? 1 : (1 + sqrt(1 + 4 * t * t)) / 2;
    const real momentum = real((t - 1) / next_t);
    for (whole i = (whole)blockIdx.x * THREADS + threadIdx.x; i < size; i += blocks * THREADS) {
        ahead[i] = stepped[i] + momentum * (stepped[i] - previous[i]);
    }
    if (blockIdx.x == 0 && threadIdx.x == 0) next[0] = cost, next[1] = next_t;
}
