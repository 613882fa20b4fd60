// Min-sum messages along chains of binary states with second-order costs: one thread a chain.
extern "C" __global__ void chain_margins(const real* single, const real* triple, double* before,
                                         real* margins, whole frames, whole chains) {
    const whole e = (whole)blockIdx.x * THREADS + threadIdx.x;
    if (e >= chains) return;
    auto own = [&](whole f) { return (double)single[f * chains + e]; };
    auto cost = [&](whole f, int states) { return (double)triple[(8 * f + states) * chains + e]; };
    auto past = [&](whole f, int pair) -> double& { return before[(4 * f + pair) * chains + e]; };
    for (int pair = 0; pair < 4; ++pair) past(0, pair) = (pair >> 1) * own(0) + (pair & 1) * own(1);
    for (whole f = 0; f < frames - 2; ++f) {
        for (int pair = 0; pair < 4; ++pair) {
            const double zero = past(f, pair >> 1) + cost(f, pair);
            const double one = past(f, 2 + (pair >> 1)) + cost(f, 4 + pair);
            past(f + 1, pair) = fmin(zero, one) + (pair & 1) * own(f + 2);
        }
    }
    double after[4] = {0, 0, 0, 0}, later[4], best[4];
    for (whole f = frames - 2;; --f) {
        for (int pair = 0; pair < 4; ++pair) {
            best[pair] = past(f, pair) + after[pair];
            later[pair] = after[pair];
        }
        margins[(f + 1) * chains + e] = real(fmin(best[1], best[3]) - fmin(best[0], best[2]));
        if (f == 0) break;
        for (int pair = 0; pair < 4; ++pair) {
            const double zero = cost(f - 1, 2 * pair) + later[2 * (pair & 1)];
            const double one = cost(f - 1, 2 * pair + 1) + later[2 * (pair & 1) + 1];
            after[pair] = fmin(zero, one + own(f + 1));
        }
    }
    margins[e] = real(fmin(best[2], best[3]) - fmin(best[0], best[1]));
}
