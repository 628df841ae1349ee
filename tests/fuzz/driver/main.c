/* tests/fuzz/driver/main.c: libFuzzer's way in, to the target that the environment names as FUZZ_TARGET. */
#include <stdlib.h>

#include "tests/fuzz/targets.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *name = getenv("FUZZ_TARGET");
    const fuzz_target *target = fuzz_targets;
    while (name && target->name && strcmp(target->name, name) != 0)
        target++;
    CHECK(name && target->name);
    fuzz_run(target, (slice){(const char *)data, size});
    return 0;
}
