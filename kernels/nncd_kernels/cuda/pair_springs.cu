// The two springs of each measured pair: one block a frame.
extern "C" __global__ void pair_springs(const real* directions, const real* measured,
                                        const real* zoom, const real* lengths,
                                        const real* tolerances, const real* strengths,
                                        const real* seen, const real* signs, whole pairs,
                                        whole bones, double freedom, double unseen_tolerance,
                                        double across, real* stiffness, real* force,
                                        real* depth_stiffness, real* depth_force) {
    const whole f = blockIdx.x;
    EACH(e, pairs) {
        const whole at = f * pairs + e, bone = f * bones + e;
        const real* direction = directions + 3 * f * pairs + e;
        const double x = direction[0], y = direction[pairs], z = direction[2 * pairs];
        const double length = measured[at], wanted = lengths[e] * zoom[f], excess = length - wanted;
        const double tolerance = tolerances[e] * zoom[f];
        const double weight = e < bones ? freedom * (1 - seen[bone]) : (freedom + 1) * strengths[e];
        const double spread = e < bones ? unseen_tolerance * wanted : tolerance;
        const double own = weight / (freedom * spread * spread + excess * excess);
        double held = fmax(own * excess, 0.0) / length * (1 - z * z), miss = 0;
        if (e < bones) {
            const double squared = fmax(wanted * wanted - length * length * (x * x + y * y), 0.0);
            const double slack = tolerance * wanted, sign = signs[bone];
            const double variance = slack * slack / (squared + across * slack);
            held = seen[bone] / (variance + (1 - sign * sign) * squared);
            miss = length * z - sign * sqrt(squared);
        }
        stiffness[at] = real(own), force[at] = real(own * excess);
        depth_stiffness[at] = real(held), depth_force[at] = real(held * miss);
    }
}
