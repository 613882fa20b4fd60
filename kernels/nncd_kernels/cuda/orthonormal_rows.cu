// Gram-Schmidt twice over, in place: one block. Each thread keeps to its own columns.
extern "C" __global__ void orthonormal_rows(real* rows, whole count, whole length, double least) {
    auto dot = [&](const real* first, const real* second) {
        double total = 0;
        EACH(p, length) total += (double)first[p] * second[p];
        return block_sum(total);
    };
    for (real* own = rows; own < rows + count * length; own += length) {
        for (int again = 0; again < 2; ++again) {
            for (const real* other = rows; other < own; other += length) {
                const double overlap = dot(own, other);
                EACH(p, length) own[p] -= real(overlap * other[p]);
            }
            const double square = dot(own, own);
            const double gain = square > again * least ? 1 / sqrt(square) : 0;
            EACH(p, length) own[p] = real(gain * own[p]);
        }
    }
}
