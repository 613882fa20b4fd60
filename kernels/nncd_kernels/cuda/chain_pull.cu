// Conjugate gradients: add one link's pull on the direction to the product, and take the curvature
// so far. One block a frame. chain_advance.cu describes `vectors` and `sums`. With one axis, moves
// lie along the `views`. `work` has room for 6 points + 2 rank numbers a frame.
extern "C" __global__ void chain_pull(const real* bands, const real* metric, const real* reader,
                                      const real* core, double share, const real* views,
                                      const whole* cuts, whole lags, whole rank, whole frames,
                                      whole axes, whole points, real* work, real* vectors,
                                      double* sums) {
    const whole f = blockIdx.x, size = axes * points, *window = window_of(cuts);
    const real* directions = vectors + 3 * frames * size;
    real *mixed = work + f * (6 * points + 2 * rank), *pulls = mixed + 3 * points;
    real *read = pulls + 3 * points, *cored = read + rank;
    EACH(at, 3 * points) {
        auto move = [&](whole g) {
            return axes == 1 ? views[3 * g + at / points] * directions[g * size + at % points]
                             : directions[g * size + at];
        };
        double value = (bands[f] - share) * move(f);
        for (whole lag = 1; lag < lags; ++lag) {
            if (f - lag >= window[0]) value += bands[lag * frames + f - lag] * move(f - lag);
            if (f + lag < window[1]) value += bands[lag * frames + f] * move(f + lag);
        }
        mixed[at] = real(value);
    }
    __syncthreads();
    for (whole r = threadIdx.x / 32; r < rank; r += THREADS / 32) {
        double value = 0;
        for (whole at = threadIdx.x % 32; at < 3 * points; at += 32) {
            value += reader[3 * points * r + at] * mixed[at];
        }
        value = warp_sum(value);
        if (threadIdx.x % 32 == 0) read[r] = real(value);
    }
    __syncthreads();
    EACH(r, rank) {
        double value = 0;
        for (whole s = 0; s < rank; ++s) value += read[s] * core[s * rank + r];
        cored[r] = real(value);
    }
    __syncthreads();
    EACH(at, 3 * points) {
        const real *axis = mixed + at / points * points, *column = metric + at % points;
        double value = 0;
#pragma unroll 8
        for (whole p = 0; p < points; ++p) value += axis[p] * column[p * points];
        for (whole r = 0; r < rank; ++r) value += cored[r] * reader[3 * points * r + at];
        pulls[at] = real(value);
    }
    __syncthreads();
    real* product = vectors + (5 * frames + f) * size;
    double curvature = 0;
    EACH(i, size) {
        const real *v = views + 3 * f, *own = pulls + i;
        if (axes == 1) product[i] += v[0] * own[0] + v[1] * own[points] + v[2] * own[2 * points];
        else product[i] += *own;
        curvature += directions[f * size + i] * product[i];
    }
    curvature = block_sum(curvature);
    if (threadIdx.x == 0) sums[f] = curvature;
}
