import os
from pathlib import Path

# Tests share the cache of the Rust tests' build folder, and leave the user's alone.
os.environ.setdefault("PLEACH_CACHE", str(Path(__file__).parents[3] / "target" / "tmp" / "python-cache"))
