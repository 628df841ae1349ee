"""A cap on one engine's memory, page cache included: a control group that lasts for a `with` block."""

import os
import uuid
from pathlib import Path
from typing import Self

ROOT = Path("/sys/fs/cgroup")


class MemoryCap:
    def __init__(self, mib: int) -> None:
        lines = Path("/proc/self/cgroup").read_text().splitlines()
        own = {controllers: path.lstrip("/") for _, controllers, path in (line.split(":", 2) for line in lines)}
        name = f"cdcjoin-bench-{uuid.uuid4().hex[:8]}"
        if "memory" in own:  # Version 1. Inside our own group, the limits on that one hold too.
            self.folder = ROOT / "memory" / own["memory"] / name
            self.limit, self.events = "memory.limit_in_bytes", "memory.oom_control"
            self.no_swap = "memory.swappiness"
        else:  # In version 2 a group that has processes cannot limit its children, so this one goes beside ours.
            self.folder = ROOT / os.path.dirname(own[""]) / name
            self.limit, self.events = "memory.max", "memory.events"
            self.no_swap = "memory.swap.max"
        self.mib = mib

    def __enter__(self) -> Self:
        try:
            self.folder.mkdir()
            (self.folder / self.limit).write_text(str(self.mib << 20))
            if (self.folder / self.no_swap).exists():
                (self.folder / self.no_swap).write_text("0")
        except OSError as failure:
            self.__exit__()
            raise SystemExit(f"Cannot make the memory cgroup {self.folder}: {failure.strerror}. Run the benchmark as "
                             "root, or under `systemd-run --user --scope`.") from failure
        return self

    def __exit__(self, *failure: object) -> None:
        if self.folder.exists():
            self.folder.rmdir()

    def launcher(self) -> list[str]:
        """The words to put before a command, so that it runs in the group from its first page on."""
        return ["sh", "-c", 'echo $$ >"$0" && exec "$@"', str(self.folder / "cgroup.procs")]

    def has_killed(self) -> bool:
        counts = dict(line.split() for line in (self.folder / self.events).read_text().splitlines())
        return counts["oom_kill"] != "0"
