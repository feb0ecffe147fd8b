"""How many processors this process may use. In a container, libraries count the whole machine's."""

import math
from contextlib import suppress
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
# Each gives a quota and its period: version 2 of cgroups in one file, version 1 in two.
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


def cpu_limit() -> int | None:
    """None without a limit, which the files give as `max` or -1."""
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((_CGROUP / name).read_text() for name in names).split())
            return math.ceil(quota / period) if quota > 0 else None
    return None
