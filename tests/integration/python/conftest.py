import os
from pathlib import Path

# Set before anything loads the library, and inherited by the processes that tests start.
os.environ.setdefault("MOEGEMM_LIBRARY", str(Path(__file__).parents[3] / "build/libmoegemm.so"))
