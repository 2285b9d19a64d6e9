"""Writes the .npz files of tests/cli.rs. Run it in this folder, with NumPy installed."""

import numpy as np

a = np.arange(12, dtype=np.float32).reshape(3, 4)
np.savez("plain.npz", a=a, c=2.0, shift=1, note=np.array(["not", "used"]))
np.savez_compressed("foreign.npz", a=np.asfortranarray(a).astype(">f4"), c=2, shift=np.array(1, ">i2"))
np.savez("doubles.npz", a=a.astype(np.float64), c=2.0, shift=1)
np.savez("wide.npz", a=a, c=2.0, shift=2**31)
np.savez("partial.npz", c=2.0, shift=1)
