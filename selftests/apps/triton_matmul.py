# SPDX-License-Identifier: GPL-2.0
"""Multiplies two matrices with Triton, on the matrix cores, and compares with NumPy."""

import ctypes

import numpy as np
import triton
import triton.language as tl
from triton.backends.amd.driver import HIPDriver, HIPLauncher, HIPUtils

ORDER = 128
TILE = 32
TO_DEVICE, TO_HOST = 1, 2

hip = ctypes.CDLL("libamdhip64.so")


class DriverWithoutTorch(HIPDriver):
    """Triton's own asks PyTorch for the device and the stream, and for nothing else."""

    def __init__(self) -> None:
        self.utils = HIPUtils()
        self.launcher_cls = HIPLauncher
        self.get_current_device = lambda: 0
        self.get_current_stream = lambda _device: 0


class DeviceArray:
    def __init__(self, host: np.ndarray, dtype: tl.dtype) -> None:
        self.host, self.dtype, self.pointer = host, dtype, ctypes.c_void_p()
        assert hip.hipMalloc(ctypes.byref(self.pointer), ctypes.c_size_t(host.nbytes)) == 0
        self.copy(self.pointer, host.ctypes, TO_DEVICE)

    def copy(self, to: object, source: object, kind: int) -> None:
        assert hip.hipMemcpy(to, source, ctypes.c_size_t(self.host.nbytes), kind) == 0

    def data_ptr(self) -> int:
        return self.pointer.value


@triton.jit
def matmul(a, b, out, order, tile: tl.constexpr):
    steps = tl.arange(0, tile)
    rows = (tl.program_id(0) * tile + steps)[:, None]
    columns = (tl.program_id(1) * tile + steps)[None, :]
    total = tl.zeros((tile, tile), tl.float32)
    for k in range(0, order, tile):
        left = tl.load(a + rows * order + k + steps[None, :])
        right = tl.load(b + (k + steps[:, None]) * order + columns)
        total += tl.dot(left, right)
    tl.store(out + rows * order + columns, total)


def main() -> None:
    triton.runtime.driver.set_active(DriverWithoutTorch())
    # Small whole numbers, so that the result is exact.
    factors = np.random.default_rng(1).integers(-8, 8, (2, ORDER, ORDER))
    a, b = (DeviceArray(factor.astype(np.float16), tl.float16) for factor in factors)
    out = DeviceArray(np.zeros((ORDER, ORDER), np.float32), tl.float32)
    kernel = matmul[ORDER // TILE, ORDER // TILE](a, b, out, ORDER, TILE)
    out.copy(out.host.ctypes, out.pointer, TO_HOST)
    assert "v_mfma" in kernel.asm["amdgcn"]
    np.testing.assert_array_equal(out.host, factors[0] @ factors[1])
    print(f"Triton {triton.__version__}: the product is NumPy's")


main()
