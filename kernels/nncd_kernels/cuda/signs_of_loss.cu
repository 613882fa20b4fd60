// Which tracks a tracker may have lost: one thread a track.
extern "C" __global__ void signs_of_loss(const real* tracks, double low, double high, whole frames,
                                         whole count, real* signs) {
    const whole p = item();
    if (p >= count) return;
    bool equal = false, odd = false;
    for (whole f = 0; f < frames; ++f) {
        const real* own = tracks + 2 * (f * count + p);
        equal |= own[0] == own[1];
        odd |= f > 0 && own[0] == own[-2 * count];
        odd |= own[0] < low || own[0] > high || own[1] < low || own[1] > high;
    }
    signs[p] = equal;
    signs[count + p] = odd;
}
