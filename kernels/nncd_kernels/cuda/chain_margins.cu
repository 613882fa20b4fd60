// Min-sum messages along chains of binary states with second-order costs: one thread a chain.
// The pointers are at the chain's own entries. As they do not overlap, loads can run ahead.
__device__ inline void pass_messages(const real* __restrict__ single,
                                     const real* __restrict__ triple, double* __restrict__ before,
                                     real* __restrict__ margins, whole frames, whole chains) {
    auto own = [&](whole f) { return (double)single[f * chains]; };
    auto cost = [&](whole f, int states) { return (double)triple[(8 * f + states) * chains]; };
    double past[4], after[4] = {0, 0, 0, 0}, next[4];
    for (int pair = 0; pair < 4; ++pair) past[pair] = (pair >> 1) * own(0) + (pair & 1) * own(1);
#pragma unroll 4
    for (whole f = 0; f < frames - 2; ++f) {
        for (int pair = 0; pair < 4; ++pair) {
            before[(4 * f + pair) * chains] = past[pair];
            const double zero = past[pair >> 1] + cost(f, pair);
            const double one = past[2 + (pair >> 1)] + cost(f, 4 + pair);
            next[pair] = fmin(zero, one) + (pair & 1) * own(f + 2);
        }
        for (int pair = 0; pair < 4; ++pair) past[pair] = next[pair];
    }
    double* best = past;  // of whole paths through each pair of states
#pragma unroll 4
    for (whole f = frames - 3; f >= 0; --f) {
        margins[(f + 2) * chains] = real(fmin(best[1], best[3]) - fmin(best[0], best[2]));
        for (int pair = 0; pair < 4; ++pair) {
            const double zero = cost(f, 2 * pair) + after[2 * (pair & 1)];
            const double one = cost(f, 2 * pair + 1) + after[2 * (pair & 1) + 1];
            next[pair] = fmin(zero, one + own(f + 2));
        }
        for (int pair = 0; pair < 4; ++pair) {
            after[pair] = next[pair];
            best[pair] = before[(4 * f + pair) * chains] + next[pair];
        }
    }
    margins[chains] = real(fmin(best[1], best[3]) - fmin(best[0], best[2]));
    margins[0] = real(fmin(best[2], best[3]) - fmin(best[0], best[1]));
}

extern "C" __global__ void chain_margins(const real* single, const real* triple, double* before,
                                         real* margins, whole frames, whole chains) {
    const whole e = (whole)blockIdx.x * THREADS + threadIdx.x;
    if (e < chains) pass_messages(single + e, triple + e, before + e, margins + e, frames, chains);
}
