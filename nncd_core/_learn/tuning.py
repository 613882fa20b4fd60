"""The constants that bear on a model's accuracy. `bench/learning.py --vary` tries other values."""

# The mixture.
COMPONENTS = 16  # at most
FRAMES_A_COMPONENT = 40  # fewer frames than this cannot fill one
POOLED_SHARE = 0.15  # of each component's covariance, which is that of all the frames
ISOTROPY = 0.05  # the share that is alike on all axes: it allows poses that were never seen
LEARNING_ISOTROPY = 0.01  # the same while learning, when all the poses are at hand
FLOOR = 1.5e-4  # the least variance of a shape, summed over its points, on each axis

# Rigid pairs.
EXTRA_PAIRS = 0.7  # for each point: so many of the steadiest pairs join those of a spanning tree
ACROSS = 0.6  # the sine of the tilt within which a pair's length counts as seen
PAIR_STRENGTH = 1.6  # of their energy, against the mixture's
LEARNING_PAIR_STRENGTH = 0.7  # less, or round after round would turn tracking errors into depth
LEAST_STRENGTH = 0.2  # the share of that left to a pair which the mixture already holds
SIZE_DOUBT = 0.04  # the share by which the mixture alone misjudges a frame's size
NOISE_TOLERANCE = 1.5  # variances of a tracked coordinate that are added to a pair's
STEADY_ZOOM = 0.04  # a size that is constant seems to vary by this share, in and between clips

# Adapting to an individual.
LENGTH_FRAMES = 200.0  # the model's lengths count as so many frames of the clip
ADAPTED_SHARE = 0.3  # of the covariances, which a long clip makes its own
ADAPTED_FRAMES = 100.0  # a clip of this length takes half of that share

# The rounds.
LEARNING_ROUNDS = 10  # in which model and frames take turns; more fit a detector's errors
MOMENTUM = 0.5  # expectation-maximisation creeps; more than this overshoots
NOISE_SHARE = 0.4  # of the tracks' jitter, at most, is noise: fast motion looks like jitter too
