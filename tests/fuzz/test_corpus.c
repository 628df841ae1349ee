/* tests/fuzz/test_corpus.c: replays each target's corpus with no fuzzer, whole and cut short. A file is accepted
 * unless its name starts with "bad-", which keeps the seeds from going stale. */
#include <glob.h>

#include "tests/fuzz/targets.h"
#include "tests/support/check.h"
#include "tests/support/scratch.h"

#define CUTS 64

/* In a block of exactly its size, so that ASan sees a read past the end. */
static bool run_prefix(const fuzz_target *target, const buf *contents, size_t length)
{
    char *copy = must_calloc(LARGER(length, 1), 1);
    memcpy(copy, contents->ptr, length);
    bool accepted = fuzz_run(target, (slice){copy, length});
    free(copy);
    return accepted;
}

static void replay(void **given)
{
    const fuzz_target *target = *given;
    buf pattern = {0}, contents = {0};
    glob_t files;
    buf_printf(&pattern, "tests/fuzz/corpus/%s/*", target->name);
    assert_int_equal(glob(buf_text(&pattern), 0, NULL, &files), 0);
    for (char **path = files.gl_pathv; *path; path++) {
        errinfo err;
        contents.len = 0;
        assert_true(file_read(*path, MIB, &contents, &err));
        if (run_prefix(target, &contents, contents.len) == (strstr(*path, "/bad-") != NULL))
            fail_msg("%s is not taken as its name says", *path);
        for (size_t length = 0; length < contents.len; length += contents.len / CUTS + 1)
            run_prefix(target, &contents, length);
    }
    globfree(&files);
    buf_free(&pattern);
    buf_free(&contents);
}

int main(void)
{
    int failures = 0;
    for (const fuzz_target *target = fuzz_targets; target->name; target++) {
        const struct CMUnitTest tests[] = {{target->name, replay, .initial_state = (void *)target}};
        failures += cmocka_run_group_tests(tests, NULL, NULL);
    }
    return failures;
}
