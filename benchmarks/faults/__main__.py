"""python -m benchmarks.faults [MODEL_PATTERN [CELL_PATTERN]]"""

import sys

from benchmarks.faults.tables import measure

measure(*sys.argv[1:])
