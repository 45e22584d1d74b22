"""What every layer stands on: compilation, vector instructions, threads, files and progress bars."""

import time

# A source file that changed after this moment may differ from the module that is in memory.
IMPORTED_AT = time.time()
