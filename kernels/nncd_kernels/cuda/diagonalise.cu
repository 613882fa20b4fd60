// Jacobi's rotations: one block. Each row of `both` holds one of the matrix, and then a vector.
extern "C" __global__ void diagonalise(const real* gram, whole n, double tolerance, whole sweeps,
                                       double* both, real* roots, real* vectors) {
    auto at = [&](whole i, whole j) -> double& { return both[2 * n * i + j]; };
    EACH(k, n * n) {
        at(k / n, k % n) = gram[k];
        at(k / n, n + k % n) = k / n == k % n;
    }
    __syncthreads();
    for (bool turned = true; turned && sweeps-- > 0;) {
        turned = false;
        for (whole i = 0; i < n; ++i) {
            for (whole j = i + 1; j < n; ++j) {
                const double a = at(i, i), b = at(j, j), off = at(i, j), gap = (b - a) / 2;
                if (!(fabs(off) > tolerance * (sqrt(fabs(a * b)) + tolerance * at(0, 0)))) continue;
                turned = true;
                const double tangent = off / (gap + copysign(sqrt(gap * gap + off * off), gap));
                const double cosine = 1 / sqrt(1 + tangent * tangent), sine = tangent * cosine;
                __syncthreads();  // every thread has read the pivots
                EACH(k, 2 * n) {
                    const double x = at(i, k), y = at(j, k);
                    at(i, k) = k == i ? a - tangent * off : k == j ? 0 : cosine * x - sine * y;
                    at(j, k) = k == j ? b + tangent * off : k == i ? 0 : sine * x + cosine * y;
                    if (k < n && k != i && k != j) {
                        at(k, i) = at(i, k);
                        at(k, j) = at(j, k);
                    }
                }
                __syncthreads();
            }
        }
    }
    EACH(i, n) {
        whole rank = 0;
        double total = 0;
        for (whole j = 0; j < n; ++j) {
            rank += at(j, j) > at(i, i) || (at(j, j) == at(i, i) && j < i);
            total += at(i, n + j);
        }
        roots[rank] = real(sqrt(at(i, i) < 0 ? 0 : at(i, i)));
        for (whole j = 0; j < n; ++j) vectors[j * n + rank] = real(total < 0 ? -at(i, n + j) : at(i, n + j));
    }
}
