// One Cayley step of each shape towards the mean shape: one block a frame.

// The rotation whose vector solves inertia * vector = torque, given the second moments.
__device__ inline void cayley(const double* second, const double* torque, double damping,
                              double* turn) {
    const double trace = (1 + damping) * (second[0] + second[4] + second[8]);
    const double a = trace - second[0], b = trace - second[4], c = trace - second[8];
    const double d = -second[1], e = -second[2], g = -second[5];
    const double xx = b * c - g * g, yy = a * c - e * e, zz = a * b - d * d;
    const double xy = e * g - d * c, xz = d * g - b * e, yz = d * e - a * g;
    const double inverse = 1 / (a * xx + d * xy + e * xz);
    const double x = inverse * (xx * torque[0] + xy * torque[1] + xz * torque[2]);
    const double y = inverse * (xy * torque[0] + yy * torque[1] + yz * torque[2]);
    const double z = inverse * (xz * torque[0] + yz * torque[1] + zz * torque[2]);
    const double s = 2 / (1 + x * x + y * y + z * z);
    turn[0] = 1 - s * (y * y + z * z), turn[1] = s * (x * y - z), turn[2] = s * (x * z + y);
    turn[3] = s * (x * y + z), turn[4] = 1 - s * (x * x + z * z), turn[5] = s * (y * z - x);
    turn[6] = s * (x * z - y), turn[7] = s * (y * z + x), turn[8] = 1 - s * (x * x + y * y);
}

extern "C" __global__ void align_shapes(const real* shapes, const real* rotations,
                                        const real* sizes, const real* mean, whole count,
                                        double damping, double least_likeness, real* new_shapes,
                                        real* new_rotations, real* new_sizes) {
    const whole frame = blockIdx.x;
    const real *shape = shapes + 3 * count * frame, *r = rotations + 9 * frame;
    __shared__ double products[27];
    const double *own = products, *outer = products + 9, *fixed = products + 18;
    EACH(task, 27) {
        const real* first = (task < 18 ? shape : mean) + task % 9 / 3 * count;
        const real* second = (task < 9 ? shape : mean) + task % 3 * count;
        double sum = 0;
        for (whole p = 0; p < count; ++p) sum += first[p] * second[p];
        products[task] = sum;
    }
    __syncthreads();
    const double length = sqrt(own[0] + own[4] + own[8]);
    const double norm = sqrt(fixed[0] + fixed[4] + fixed[8]), scale = norm / length;
    const double torque[3] = {2 * scale * (outer[7] - outer[5]), 2 * scale * (outer[2] - outer[6]),
                              2 * scale * (outer[3] - outer[1])};
    double second[9], turn[9], likeness = 0;
    for (int i = 0; i < 9; ++i) {
        second[i] = scale * (scale * own[i] + outer[i] + outer[i % 3 * 3 + i / 3]) + fixed[i];
    }
    cayley(second, torque, damping, turn);
    for (int i = 0; i < 9; ++i) likeness += turn[i] * outer[i];
    const double growth = fmax(likeness / norm, least_likeness * length) / norm;
    EACH(at, 3 * count) {
        const real* x = shape + at % count;
        const double* t = turn + at / count;
        new_shapes[3 * count * frame + at] =
            real((t[0] * x[0] + t[3] * x[count] + t[6] * x[2 * count]) / growth);
    }
    EACH(i, 9) {
        const real* row = r + i / 3 * 3;
        const double* t = turn + i % 3;
        new_rotations[9 * frame + i] = real(row[0] * t[0] + row[1] * t[3] + row[2] * t[6]);
    }
    if (threadIdx.x == 0) new_sizes[frame] = real(sizes[frame] * growth);
}
