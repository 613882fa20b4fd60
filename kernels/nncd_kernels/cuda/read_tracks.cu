// The caller's tracks as values about their origins: one block a frame. `seen` comes as 1 where
// shown, and `counts` has a column for each frame.
extern "C" __global__ void read_tracks(const real* tracks, const real* origins, double gain,
                                       whole frames, whole count, real* values, real* seen,
                                       real* counts) {
    const whole f = blockIdx.x;
    double unseen = 0, infinite = 0;
    EACH(p, count) {
        const real x = tracks[2 * (f * count + p)], y = tracks[2 * (f * count + p) + 1];
        const bool own = seen[f * count + p] != 0 && x == x && y == y;
        unseen += !own;
        infinite += own && (x - x != 0 || y - y != 0);
        values[2 * f * count + p] = own ? real((x - origins[2 * f]) * gain) : real(0);
        values[(2 * f + 1) * count + p] = own ? real((y - origins[2 * f + 1]) * gain) : real(0);
        seen[f * count + p] = own;
    }
    unseen = block_sum(unseen);
    infinite = block_sum(infinite);
    if (threadIdx.x == 0) {
        counts[f] = real(unseen);
        counts[frames + f] = real(infinite);
    }
}
