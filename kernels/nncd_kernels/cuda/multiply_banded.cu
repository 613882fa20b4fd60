// A symmetric banded matrix, less a shift, times some rows: one block a row.
extern "C" __global__ void multiply_banded(const real* bands, const real* rows, double shift,
                                           whole lags, whole frames, whole count, real* mixed) {
    const whole f = blockIdx.x;
    EACH(i, count) {
        const real* own = rows + f * count + i;
        double value = (bands[f] - shift) * *own;
        for (whole lag = 1; lag < lags; ++lag) {
            if (f >= lag) value += bands[lag * frames + f - lag] * own[-lag * count];
            if (f + lag < frames) value += bands[lag * frames + f] * own[lag * count];
        }
        mixed[f * count + i] = real(value);
    }
}
