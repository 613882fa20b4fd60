// A shape's seven rigid moves, made orthonormal by Gram-Schmidt: one block. Each thread keeps to
// its own rows, so the sums are the only barriers.
extern "C" __global__ void free_directions(const real* mean, whole count, double dependent,
                                           real* moves) {
    double square = 0;
    EACH(at, 3 * count) square += mean[at] * mean[at];
    const real scale = real(1 / sqrt(block_sum(square)));
    EACH(at, 3 * count) {
        const whole axis = at / count, p = at % count;
        real* row = moves + 7 * at;
        for (int a = 0; a < 3; ++a) row[a] = a == axis;
        row[3] = scale * mean[at];
        row[4 + axis] = 0;
        row[4 + (axis + 1) % 3] = scale * mean[(axis + 2) % 3 * count + p];
        row[4 + (axis + 2) % 3] = -scale * mean[(axis + 1) % 3 * count + p];
    }
    for (int i = 0; i < 7; ++i) {
        for (int j = 0; j <= i; ++j) {
            double product = 0;
            EACH(at, 3 * count) product += moves[7 * at + i] * moves[7 * at + j];
            product = block_sum(product);
            EACH(at, 3 * count) {
                real* row = moves + 7 * at;
                if (j < i) row[i] -= real(product) * row[j];
                else row[i] *= product > dependent ? real(1 / sqrt(product)) : real(0);
            }
        }
    }
}
