// Invert positive definite matrices in place by the sweep operator: one block a matrix. The pivots
// are taken a panel at a time, so the matrix is passed over once a panel and not once a pivot.
// The threads form a square as wide as a panel.
static_assert(PANEL * PANEL == THREADS, "a thread for each entry of a panel's corner");
constexpr int TILE = 4;  // a thread updates so many rows and columns at once, in its registers

struct Pivots {
    real rows[PANEL][PANEL];  // each pivot's row of the corner, as it is at its turn
    real gains[PANEL];        // one over each pivot's root
};

// Sweep the square of the panel that lies on the diagonal.
__device__ inline void sweep_corner(real* corner, int n, int width, Pivots& pivots) {
    const int r = threadIdx.x / PANEL, c = threadIdx.x % PANEL;
    const bool inside = r < width && c < width;
    real value = inside ? corner[r * n + c] : real(0);
    for (int k = 0; k < width; ++k) {
        if (r == k) pivots.rows[k][c] = value;
        __syncthreads();
        const real *row = pivots.rows[k], gain = rsqrt(row[k]);
        if (threadIdx.x == 0) pivots.gains[k] = gain;
        const real left = r == k ? -gain : gain * row[r], right = c == k ? -gain : gain * row[c];
        value = (r == k || c == k ? real(0) : value) - left * right;
    }
    if (inside) corner[r * n + c] = value;
}

// Sweep the rest of the panel, a thread a column. `factors` keeps what each pivot takes from the
// other rows, and is zero within the panel. Unless the pivots are volatile, the compiler lifts them
// all out of the loop, into more registers than a thread has.
__device__ inline void sweep_panel(real* matrix, int n, int first, int width,
                                   const volatile Pivots& pivots, real* factors) {
    for (int j = threadIdx.x; j < n; j += THREADS) {
        const bool outside = j < first || j >= first + width;
        real column[PANEL];
#pragma unroll
        for (int k = 0; k < PANEL; ++k) {
            column[k] = outside && k < width ? matrix[(first + k) * n + j] : real(0);
        }
#pragma unroll
        for (int k = 0; k < PANEL; ++k) {
            if (k >= width) break;
            const real gain = pivots.gains[k], factor = gain * column[k], share = gain * factor;
            factors[k * n + j] = factor;
#pragma unroll
            for (int r = 0; r < PANEL; ++r) {
                column[r] = r == k ? share : column[r] - pivots.rows[k][r] * share;
            }
        }
#pragma unroll
        for (int k = 0; k < PANEL; ++k) {
            if (!outside || k >= width) break;
            matrix[(first + k) * n + j] = matrix[j * n + first + k] = column[k];
        }
    }
}

// The matrix becomes sign (matrix - factors^T factors).
__device__ inline void take_away(real* matrix, int n, int width, const real* factors, real sign) {
    for (int top = threadIdx.x / PANEL; top < n; top += TILE * PANEL) {
        for (int left = threadIdx.x % PANEL; left < n; left += TILE * PANEL) {
            int i[TILE], j[TILE];
            real tile[TILE][TILE];
#pragma unroll
            for (int a = 0; a < TILE; ++a) {  // beyond the edge, the first is repeated
                i[a] = top + a * PANEL < n ? top + a * PANEL : top;
                j[a] = left + a * PANEL < n ? left + a * PANEL : left;
            }
#pragma unroll
            for (int at = 0; at < TILE * TILE; ++at) {
                tile[at / TILE][at % TILE] = matrix[i[at / TILE] * n + j[at % TILE]];
            }
#pragma unroll 4
            for (int k = 0; k < width; ++k) {
                const real* row = factors + k * n;
#pragma unroll
                for (int at = 0; at < TILE * TILE; ++at) {
                    tile[at / TILE][at % TILE] -= row[i[at / TILE]] * row[j[at % TILE]];
                }
            }
#pragma unroll
            for (int at = 0; at < TILE * TILE; ++at) {
                const int a = at / TILE, b = at % TILE;
                if (top + a * PANEL >= n || left + b * PANEL >= n) continue;
                matrix[i[a] * n + j[b]] = sign * tile[a][b];
            }
        }
    }
}

extern "C" __global__ void invert_positive(real* matrices, real* all_factors, real* logdets,
                                           whole size) {
    __shared__ Pivots pivots;
    const int n = (int)size;
    real* matrix = matrices + size * size * blockIdx.x;
    real* factors = all_factors + PANEL * size * blockIdx.x;
    double logdet = 0;
    for (int first = 0; first < n; first += PANEL) {
        const int width = n - first < PANEL ? n - first : PANEL;
        sweep_corner(matrix + first * n + first, n, width, pivots);
        __syncthreads();
        EACH(k, width) logdet += log((double)pivots.rows[k][k]);
        sweep_panel(matrix, n, first, width, pivots, factors);
        __syncthreads();
        // Sweeping every pivot leaves the negated inverse.
        take_away(matrix, n, width, factors, real(first + width < n ? 1 : -1));
        __syncthreads();
    }
    logdet = block_sum(logdet);
    if (threadIdx.x == 0) logdets[blockIdx.x] = real(logdet);
}
