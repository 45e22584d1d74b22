import psutil
import pytest

from margrave.runtime.memory import available_bytes, cgroup_limits

V2 = "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw"
V1 = "35 25 0:31 {top} /sys/fs/cgroup/memory rw,nosuid - cgroup cgroup rw,memory"
DISK = "22 1 8:1 / / rw,relatime - ext4 /dev/sda1 rw"
UNLIMITED_V1 = 2**63 - 4096

MACHINES = {
    "version 2 container": ("0::/", V2, {"memory.max": 512}, 512),
    "version 2 without a limit": ("0::/a", V2, {"a/memory.max": "max"}, None),
    "version 2 batch job, limited above its own group": (
        "0::/slurm/job/step",
        V2,
        {"slurm/job/step/memory.max": "max", "slurm/job/memory.max": 700, "slurm/other/memory.max": 1},
        700,
    ),
    "version 2, tighter inside": ("0::/a/b", V2, {"a/memory.max": 900, "a/b/memory.max": 300}, 300),
    "version 1 container": (
        "5:cpu,cpuacct:/elsewhere\n4:memory:/docker/abc",
        V1.format(top="/docker/abc"),
        {"memory/memory.limit_in_bytes": 256},
        256,
    ),
    "version 1 nested": (
        "4:memory:/a/b",
        V1.format(top="/"),
        {"memory/a/b/memory.limit_in_bytes": UNLIMITED_V1, "memory/a/memory.limit_in_bytes": 400},
        400,
    ),
    "both versions": (
        "4:memory:/a\n0::/a",
        V2.replace("fs/cgroup", "fs/cgroup/unified") + "\n" + V1.format(top="/"),
        {"memory/a/memory.limit_in_bytes": 100},
        100,
    ),
    "a space in the group's name": (
        "4:memory:/a b/c",
        V1.format(top=r"/a\040b"),
        {"memory/c/memory.limit_in_bytes": 50},
        50,
    ),
}


@pytest.mark.parametrize("machine", MACHINES)
def test_the_tightest_limit_around_the_process_is_found(machine, tmp_path):
    groups, mounts, limits, expected = MACHINES[machine]
    files = {"proc/self/cgroup": groups, "proc/self/mountinfo": f"{DISK}\n{mounts}"}
    for name, text in (files | {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert min(cgroup_limits(tmp_path), default=None) == expected


def test_a_system_without_control_groups_has_no_limits(tmp_path):
    assert list(cgroup_limits(tmp_path)) == []


def test_the_allowance_is_within_the_machines_memory():
    assert 2**27 < available_bytes() <= psutil.virtual_memory().total
