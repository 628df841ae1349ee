/* service/init.c: `cdcjoin init`. */
#include "service/command.h"

int command_init(int argc, char **argv)
{
    (void)argc, (void)argv;
    errinfo err;
    error_set(&err, ERR_USAGE, (place){0}, "Start from a job in examples/.", "this build cannot sample topics");
    return command_failed(&err);
}
