// A covariance of shapes, blended with its mean over the axes: one block a row.
extern "C" __global__ void blend_axes(const real* covariance, whole count, double share,
                                      double floor, real* blended) {
    const whole i = blockIdx.x, size = 3 * count, p = i % count;
    EACH(j, size) {
        double value = (1 - share) * covariance[i * size + j];
        if (i / count == j / count) {
            const real* own = covariance + p * size + j % count;
            const whole next = count * size + count;
            value += share * (own[0] + own[next] + own[2 * next]) / 3 + (i == j ? floor : 0);
        }
        blended[i * size + j] = real(value);
    }
}
