"""The published pipeline as its paper describes it, in PyTorch and float32: a yardstick for time.

It does 3500 Adam steps through autograd and 160 layers with a full SVD each. Cameras are batched,
and the objective reuses each layer's singular values, so that no work is wasted.
"""

import time

import numpy as np
import torch

from nncd_core.options import PUBLISHED_LAYERS, PUBLISHED_STEPS, CameraOptions, ShapeOptions

CAMERA, SHAPE = CameraOptions(), ShapeOptions()


def rotation_stage(tracks, rank, steps):
    left, spectrum, _ = torch.linalg.svd(tracks.flatten(0, 1), full_matrices=False)
    motion = left[:, : 3 * rank] * spectrum[: 3 * rank].sqrt()
    triplets = (
        0.01 * torch.randn(motion.shape[1], 3 * rank, device=tracks.device)
    ).requires_grad_()
    optimiser = torch.optim.Adam([triplets], CAMERA.learning_rate)
    for _ in range(steps):
        g, h = (motion @ triplets).view(-1, 2, rank, 3).unbind(1)
        gg, hh, gh = (g * g).sum(2), (h * h).sum(2), (g * h).sum(2)
        residuals = ((gg - hh) ** 2 + gh**2).mean(0)
        loss = residuals.mean() + CAMERA.scale_weight * (((gg + hh).mean(0) / 2 - 1) ** 2).mean()
        optimiser.zero_grad()
        (loss + CAMERA.trace_weight / rank * (triplets**2).sum()).backward()
        optimiser.step()
    best = torch.stack([g, h], 1)[:, :, residuals.argmin()].detach()
    left, _, right = torch.linalg.svd(best, full_matrices=False)
    return left @ right


def shape_stage(tracks, mask, rotations, layers):
    def factor(shapes):  # LAPACK is faster on the tall orientation
        flat = shapes.flatten(1)
        if len(flat) >= flat.shape[1]:
            return torch.linalg.svd(flat, full_matrices=False)
        right, spectrum, left = torch.linalg.svd(flat.T, full_matrices=False)
        return left.T, spectrum, right.T

    shapes = lookahead = rotations.mT @ tracks
    start = factor(shapes)[1]
    weights = SHAPE.weight_scale * start[0].sqrt() / (start + SHAPE.weight_offset)
    weights[0], t, objective = 0, 1.0, np.inf
    for layer in range(layers):
        left, spectrum, right = factor(
            lookahead - rotations.mT @ (mask * (rotations @ lookahead - tracks))
        )
        threshold = SHAPE.shrinkage / (SHAPE.rho * SHAPE.rho_growth**layer)
        spectrum = torch.maximum(spectrum - threshold * weights, (1 - SHAPE.cap) * spectrum)
        previous, shapes = shapes, ((left * spectrum) @ right).view_as(shapes)
        before = objective
        objective = float(
            (mask * (rotations @ shapes - tracks)).norm() ** 2 / 2 + weights @ spectrum
        )
        t, pull = (1.0, 0.0) if objective > before else ((1 + (1 + 4 * t * t) ** 0.5) / 2, t - 1)
        lookahead = shapes + pull / t * (shapes - previous)
    return shapes


def seconds(tracks, rank, device="cpu", budget=3.0):
    """The time for (F, P, 2) tracks. A loop that would outlast `budget` seconds is extrapolated."""
    values = torch.tensor(
        (tracks - np.nanmean(tracks, axis=1, keepdims=True)).mT.copy(), device=device
    ).float()
    mask, values = (~values.isnan()).float(), values.nan_to_num()
    values *= SHAPE.data_norm / values.norm()

    def measure(stage, whole, few):
        def run(count):
            start, result = time.perf_counter(), stage(count)
            result.sum().item()
            return time.perf_counter() - start, result

        run(1)  # first calls are slower
        short, result = run(1)
        each = max(run(1 + few)[0] - short, short / 100) / few
        return run(whole) if each * whole < budget else (short + each * (whole - 1), result)

    rotation_stage(values[:3, :, :5], 1, 2)  # the first call loads PyTorch's optimiser
    cameras, rotations = measure(
        lambda steps: rotation_stage(values, rank, steps), PUBLISHED_STEPS, 500
    )
    few = 8 if values.numel() > 10**6 else 30
    return (
        cameras
        + measure(
            lambda layers: shape_stage(values, mask, rotations, layers), PUBLISHED_LAYERS, few
        )[0]
    )
