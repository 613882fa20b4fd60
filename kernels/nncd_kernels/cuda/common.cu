// Goes before every kernel. The compiler's options define `real` and THREADS, the block size.
typedef long long whole;

// Shares range(count) among a block's threads.
#define EACH(index, count) for (whole index = threadIdx.x; index < (count); index += THREADS)

// This thread's place in a grid that has one for each item.
__device__ inline whole item() { return (whole)blockIdx.x * THREADS + threadIdx.x; }

// The sum over a warp, in its first lane.
__device__ inline double warp_sum(double value) {
    for (int offset = 16; offset > 0; offset /= 2) {
        value += __shfl_down_sync(0xffffffffu, value, offset);
    }
    return value;
}

// The sum over a block, in every thread. It is a barrier too.
__device__ inline double block_sum(double value) {
    __shared__ double partial[THREADS / 32];
    value = warp_sum(value);
    __syncthreads();  // the last call's sums have been read
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
    __syncthreads();
    double total = 0;
    for (int warp = 0; warp < THREADS / 32; ++warp) total += partial[warp];
    return total;
}

// The sum of `values` over the frames in `window`, which holds its first and one past its last.
__device__ inline double window_sum(const double* values, const whole* window) {
    double total = 0;
    EACH(at, window[1] - window[0]) total += values[window[0] + at];
    return block_sum(total);
}

// The bounds of the window that holds the block's frame, among the windows' `cuts`.
__device__ inline const whole* window_of(const whole* cuts) {
    while (cuts[1] <= blockIdx.x) ++cuts;
    return cuts;
}
