import os
from pathlib import Path

# Tests keep their caches in the Rust tests' build folder, and leave the user's alone.
SCRATCH = Path(__file__).parents[3] / "target" / "tmp"
SCRATCH.mkdir(parents=True, exist_ok=True)
os.environ.setdefault("PLEACH_CACHE", str(SCRATCH / "python-cache"))
os.environ.setdefault("GT_CACHE_ROOT", str(SCRATCH))
