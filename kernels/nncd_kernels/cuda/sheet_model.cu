// A sheet's energy and, if `modelled`, its quadratic model: one block a frame. A landmark gathers
// from its edges, so there are no atomics. `work` has 4 (count + lines) numbers a frame.
extern "C" __global__ void sheet_model(const real* rays, const real* angles, const real* weights,
                                       const whole* edges, const real* bending, const real* ranges,
                                       const real* lengths, const real* pushes, whole length_frames,
                                       whole count, whole lines, whole modelled, double width,
                                       double slack, double least_stiffness, double* work,
                                       real* energies, real* gradient, real* diagonal,
                                       real* blocks) {
    const whole f = blockIdx.x;
    double *distances = work + 4 * (count + lines) * f, *points = distances + count;
    double *at_ends = points + 3 * count, energy = 0;
    EACH(p, count) {
        distances[p] = exp((double)ranges[f * count + p]);
        for (int a = 0; a < 3; ++a) {
            points[a * count + p] = rays[(3 * f + a) * count + p] * distances[p];
        }
    }
    __syncthreads();
    EACH(e, lines) {
        const double i = distances[edges[2 * e]], j = distances[edges[2 * e + 1]];
        const double across = angles[f * lines + e] * i * j;
        const double chord = sqrt((i - j) * (i - j) + across);
        const double excess = chord - lengths[f % length_frames * lines + e];
        const double weight = weights[f * lines + e], counted = weight * (excess > 0 ? 1 : slack);
        const double square = excess * excess / (width * width);
        energy += width * width / 2 * counted * log1p(square);
        if (!modelled) continue;
        double stiffness = counted / (1 + square);
        const double force = stiffness * excess;
        const double rise = (i - j) / chord, shared = across / (2 * chord);
        const double by_first = shared + rise * i, by_second = shared - rise * j;
        if (slack < least_stiffness && excess <= 0) stiffness = least_stiffness * weight;
        const double tension = fmax(force, 0.0) * 2 * shared * i * j / (chord * chord);
        blocks[f * lines + e] = real(tension - stiffness * by_first * by_second);
        at_ends[4 * e] = force * by_first, at_ends[4 * e + 1] = stiffness * chord * by_first;
        at_ends[4 * e + 2] = force * by_second, at_ends[4 * e + 3] = stiffness * chord * by_second;
    }
    __syncthreads();
    const int lane = threadIdx.x % 32;
    for (whole p = threadIdx.x / 32; p < count; p += THREADS / 32) {
        double bend = 0, pull = 0, growth = 0;
        for (whole q = lane; q < count; q += 32) {
            const double *x = points + p, *y = points + q;
            bend += bending[p * count + q] *
                    (x[0] * y[0] + x[count] * y[count] + x[2 * count] * y[2 * count]);
        }
        const double push = pushes[f * count + p];
        energy += bend / 2 - (lane ? 0 : push * ranges[f * count + p]);
        if (!modelled) continue;
#pragma unroll 4
        for (whole end = lane; end < 2 * lines; end += 32) {
            if (edges[end] == p) pull += at_ends[2 * end], growth += at_ends[2 * end + 1];
        }
        pull = warp_sum(pull + bend), growth = warp_sum(growth);
        if (lane) continue;
        gradient[f * count + p] = real(pull - push), diagonal[f * count + p] = real(growth + push);
    }
    energy = block_sum(energy);
    if (threadIdx.x == 0) energies[f] = real(energy);
}
