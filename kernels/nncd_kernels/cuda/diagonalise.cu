// Jacobi's rotations: one block. The rows meet as in a round-robin tournament, so that all the
// rotations of a round are made at once. Each row of `both` holds one of the matrix, and then a
// vector. `turns` has room for each row's cosine, sine and new diagonal entry.
extern "C" __global__ void diagonalise(const real* gram, whole size, double tolerance, whole sweeps,
                                       double* both, double* turns, real* roots, real* vectors) {
    const int n = (int)size, rounds = n - 1 + n % 2;
    auto at = [&](int i, int j) -> double& { return both[2 * n * i + j]; };
    EACH(k, n * n) {
        at(k / n, k % n) = gram[k];
        at(k / n, n + k % n) = k / n == k % n;
    }
    __syncthreads();
    for (double turned = 1; turned > 0 && sweeps-- > 0; turned = block_sum(turned)) {
        turned = 0;
        for (int round = 0; round < rounds; ++round) {
            auto partner = [&](int i) {  // itself, if it sits this round out
                const int across = (2 * round + rounds - i) % rounds;
                const int j = i == rounds ? round : i == round ? rounds : across;
                return j < n ? j : i;
            };
            EACH(i, n) {
                const int j = partner(i), low = i < j ? i : j, high = i + j - low;
                const double a = at(low, low), b = at(high, high), off = at(low, high);
                const double gap = (b - a) / 2, floor = sqrt(fabs(a * b)) + tolerance * at(0, 0);
                const bool turning = i != j && fabs(off) > tolerance * floor;
                const double root = copysign(sqrt(gap * gap + off * off), gap);
                const double tangent = turning ? (i < j ? -off : off) / (gap + root) : 0;
                turns[3 * i] = rsqrt(1 + tangent * tangent);
                turns[3 * i + 1] = tangent * turns[3 * i];
                turns[3 * i + 2] = at(i, i) + tangent * off;
                turned += turning;
            }
            __syncthreads();
            // A task is the square in which two partners' rows cross two partners' columns. The
            // vectors' columns have no partners.
            for (int task = threadIdx.x; task < 2 * n * n; task += THREADS) {
                const int i = task / (2 * n), k = task % (2 * n), j = partner(i);
                const int l = k < n ? partner(k) : k;
                if (j < i || l < k) continue;
                const double c = turns[3 * i], s = turns[3 * i + 1];
                if (k == i) {
                    if (s != 0) at(i, j) = at(j, i) = 0;
                    at(i, i) = turns[3 * i + 2], at(j, j) = turns[3 * j + 2];
                    continue;
                }
                const double d = k < n ? turns[3 * k] : 1, t = k < n ? turns[3 * k + 1] : 0;
                const double ik = c * at(i, k) + s * at(j, k), il = c * at(i, l) + s * at(j, l);
                const double jk = c * at(j, k) - s * at(i, k), jl = c * at(j, l) - s * at(i, l);
                at(i, k) = d * ik + t * il, at(i, l) = d * il - t * ik;
                at(j, k) = d * jk + t * jl, at(j, l) = d * jl - t * jk;
            }
            __syncthreads();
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
        const double sign = total < 0 ? -1 : 1;
        for (whole j = 0; j < n; ++j) vectors[j * n + rank] = real(sign * at(i, n + j));
    }
}
