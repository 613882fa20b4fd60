// The squared second differences of bones' paths, for each choice of depths: one block a frame.
extern "C" __global__ void path_bends(const real* vectors, const real* rotations,
                                      const real* depths, whole frames, whole count, real* bends) {
    const whole f = blockIdx.x;
    EACH(e, count) {
        double paths[3][2][3];  // by frame, choice and axis
        int likeliest = 0;
        for (int k = 0; k < 3; ++k) {
            const real *own = vectors + 3 * (f + k) * count + e, *turn = rotations + 9 * (f + k);
            likeliest = 2 * likeliest + !(own[2 * count] > 0);
            for (int choice = 0; choice < 2; ++choice) {
                const double depth = depths[(choice * frames + f + k) * count + e];
                for (int a = 0; a < 3; ++a) {
                    paths[k][choice][a] = turn[a] * own[0] + turn[3 + a] * own[count] + turn[6 + a] * depth;
                }
            }
        }
        for (int row = 0; row < 9; ++row) {
            const int c = row < 8 ? row : likeliest;
            double square = 0;
            for (int a = 0; a < 3; ++a) {
                const double bend = paths[0][c >> 2][a] - 2 * paths[1][(c >> 1) & 1][a] + paths[2][c & 1][a];
                square += bend * bend;
            }
            bends[(9 * f + row) * count + e] = real(square);
        }
    }
}
