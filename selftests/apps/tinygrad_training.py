# SPDX-License-Identifier: GPL-2.0
"""Train a small network on the GPU, and the same one in NumPy, whose losses must agree."""

import numpy as np
from tinygrad import Device, Tensor, TinyJit, nn
from tinygrad.helpers import Context

STEPS, RATE = 60, 0.5

random = np.random.default_rng(1)
points = random.normal(size=(256, 8)).astype(np.float32)
labels = np.stack([points[:, 0] * points[:, 1] > 0, points[:, 2] > 0], axis=1).astype(np.float32)
start = [random.normal(size=shape).astype(np.float32) / 4 for shape in [(8, 64), (64, 2)]]


def on_the_cpu():
    first, second = (weights.astype(np.float64) for weights in start)
    for _ in range(STEPS):
        hidden = np.maximum(points @ first, 0)
        output = 1 / (1 + np.exp(-hidden @ second))
        yield np.mean((output - labels) ** 2)
        slope = 2 * (output - labels) * output * (1 - output) / labels.size
        first -= RATE * points.T @ (slope @ second.T * (hidden > 0))
        second -= RATE * hidden.T @ slope


def on_the_gpu():
    first, second = (Tensor(weights) for weights in start)
    optimizer = nn.optim.SGD([first, second], lr=RATE)
    inputs, wanted = Tensor(points).realize(), Tensor(labels).realize()

    @TinyJit
    def step():
        optimizer.zero_grad()
        loss = (((inputs @ first).relu() @ second).sigmoid() - wanted).square().mean().backward()
        return loss.realize(*optimizer.schedule_step())

    with Context(TRAINING=1):
        return [step().item() for _ in range(STEPS)]


losses = on_the_gpu()
device = Device[Device.DEFAULT]
print(f"{device.arch} through {type(device.iface).__name__}: {losses[0]:.4f} to {losses[-1]:.4f}")
np.testing.assert_allclose(losses, list(on_the_cpu()), rtol=1e-3)
assert losses[-1] < 0.6 * losses[0]
