/* base/memory.h: fitting batches, sorts and queues to the memory that the process is allowed. */
#pragma once
#include "base/base.h"

/* `ample` where there is plenty of memory, and less in proportion where the machine or a container has little. */
size_t memory_scaled(size_t ample);

/* What those leave for the page cache. */
size_t memory_for_cache(void);

/* The lowest limit on this process's control groups and their ancestors, or SIZE_MAX. `root` is "" but in tests. */
size_t memory_cgroup_limit(const char *root);
