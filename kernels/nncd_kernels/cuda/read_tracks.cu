// The caller's tracks as values about their origins: one thread an observation. `seen` comes as 1
// where shown, and `counts` has a column for each block.
extern "C" __global__ void read_tracks(const real* tracks, const real* origins, double gain,
                                       whole frames, whole count, whole blocks, real* values,
                                       real* seen, real* counts) {
    const whole i = item(), f = i / count;
    double unseen = 0, infinite = 0;
    if (f < frames) {
        const real x = tracks[2 * i], y = tracks[2 * i + 1];
        const bool own = seen[i] != 0 && x == x && y == y;
        unseen = !own;
        infinite = own && (x - x != 0 || y - y != 0);
        values[i + f * count] = own ? real((x - origins[2 * f]) * gain) : real(0);
        values[i + (f + 1) * count] = own ? real((y - origins[2 * f + 1]) * gain) : real(0);
        seen[i] = own;
    }
    unseen = block_sum(unseen);
    infinite = block_sum(infinite);
    if (threadIdx.x == 0) {
        counts[blockIdx.x] = real(unseen);
        counts[blocks + blockIdx.x] = real(infinite);
    }
}
