"""Fits the cost model to the tuner's timings. docs/tuning.md gives the steps."""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "integration/python"))  # This checkout's package.
