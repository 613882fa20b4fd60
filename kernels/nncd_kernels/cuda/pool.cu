// Pool adjacent violators for the unified penalty. It is sequential and tiny, and runs on one
// thread only so that the spectrum need not leave the device. `work` is (4, count + 1).
extern "C" __global__ void pool(const real* totals, const real* shrink, const real* thresholds,
                                double slack, whole count, double* work, real* pooled) {
    if (threadIdx.x != 0) return;
    double *shrunk = work, *starts = shrunk + count + 1, *sums = starts + count + 1;
    double* values = sums + count + 1;
    shrunk[0] = 0;
    for (whole i = 0; i < count; ++i) shrunk[i + 1] = shrunk[i] + shrink[i];
    auto value_of = [&](whole start, whole stop, double total) {
        auto quotient = [&](whole k) {
            return (total + shrunk[start + k] - shrunk[start]) / (slack * (stop - start) + k);
        };
        whole low = slack > 0 ? 0 : 1, high = stop - start;
        while (low < high) {  // the first k whose quotient is at most the next threshold
            const whole k = (low + high) / 2;
            if (quotient(k) <= thresholds[start + k]) high = k;
            else low = k + 1;
        }
        return low ? fmax((double)thresholds[start + low - 1], quotient(low)) : quotient(0);
    };
    whole blocks = 0;
    for (whole index = 0; index < count; ++index) {
        whole start = index;
        double total = totals[index], value = value_of(start, index + 1, total);
        while (blocks && values[blocks - 1] < value) {
            start = (whole)starts[--blocks];
            total += sums[blocks];
            value = value_of(start, index + 1, total);
        }
        starts[blocks] = (double)start;
        sums[blocks] = total;
        values[blocks++] = value;
    }
    starts[blocks] = (double)count;
    for (whole block = 0; block < blocks; ++block) {
        for (whole i = (whole)starts[block]; i < (whole)starts[block + 1]; ++i) {
            pooled[i] = real(values[block]);
        }
    }
}
