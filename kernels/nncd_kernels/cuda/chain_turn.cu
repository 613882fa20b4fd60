// Conjugate gradients: the next direction, and its image under the frame's own system, with which
// the product begins. One block a frame. chain_advance.cu describes the arrays.
extern "C" __global__ void chain_turn(const double* sums, const whole* cuts, whole frames,
                                      whole size, whole step, double least, real* vectors) {
    const whole stride = frames * size, *window = window_of(cuts);
    const real *residual = vectors + stride + blockIdx.x * size, *guess = residual + stride;
    real *direction = vectors + 3 * stride + blockIdx.x * size, *image = direction + stride;
    const double now = window_sum(sums + (step + 1) * frames, window) + least;
    const double ratio = step ? now / (window_sum(sums + step * frames, window) + least) : 0;
    EACH(i, size) {
        direction[i] = step ? real(guess[i] + ratio * direction[i]) : guess[i];
        image[i] = image[stride + i] = step ? real(residual[i] + ratio * image[i]) : residual[i];
    }
}
