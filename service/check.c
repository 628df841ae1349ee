/* service/check.c: `cdcjoin check`. */
#include <stdio.h>

#include "service/assembly.h"
#include "service/command.h"
#include "service/job_files.h"

int command_check(int argc, char **argv)
{
    const command_syntax syntax = {
        .usage = "check JOB.sql...",
        .about = "Validates a job without connecting to anything, and prints each view's plan, key and indexes."};
    char **paths;
    size_t count;
    int status;
    if (!command_parse(&syntax, argc, argv, &paths, &count, &status))
        return status;

    arena a = {0};
    assembly checked = {0};
    source_file *files;
    const char *name = NULL;
    errinfo err;
    if (job_files_read(paths, count, &a, &files, &err) && job_files_name(files, count, &a, &name, &err) &&
        assembly_load(files, count, name, NULL, &checked, &err)) {
        buf text = {0};
        plan_explain(checked.plan, &text);
        fputs(buf_text(&text), stdout);
        buf_free(&text);
        status = EXIT_DONE;
    } else {
        status = command_failed(&err);
    }
    assembly_free(&checked);
    arena_free(&a);
    return status;
}
