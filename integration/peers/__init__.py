"""Times moegemm beside other quantized grouped GEMMs, in one process, and presents the result.

From the root of the repository:

    python3 -m integration.peers --output results.tsv     needs a GPU and PyTorch
    python3 -m integration.peers.table results.tsv        prints Markdown tables
    python3 -m integration.peers.chart results.tsv a.svg  draws them
"""

import sys
from pathlib import Path

# The benchmark times this checkout, so it takes this checkout's package and no installed one.
sys.path.insert(0, str(Path(__file__).parents[1] / "python"))
