"""Under libfaketime with a true monotonic clock, Python's own `time.sleep` fails with EINVAL. `select` sleeps too."""

import select
import time

time.sleep = lambda seconds: select.select([], [], [], seconds)
