// The direction and length of each pair of points: one block a frame.
extern "C" __global__ void measure_pairs(const real* points, const whole* edges, whole count,
                                         whole pairs, double shortest, real* directions,
                                         real* lengths) {
    const whole f = blockIdx.x;
    EACH(e, pairs) {
        double vector[3], square = 0;
        for (int a = 0; a < 3; ++a) {
            const real* row = points + (3 * f + a) * count;
            vector[a] = row[edges[2 * e]] - row[edges[2 * e + 1]];
            square += vector[a] * vector[a];
        }
        const double length = sqrt(square) + shortest;
        for (int a = 0; a < 3; ++a) directions[(3 * f + a) * pairs + e] = real(vector[a] / length);
        lengths[f * pairs + e] = real(length);
    }
}
