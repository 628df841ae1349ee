/* base/clock.h: the two clocks, and waiting by them. */
#pragma once
#include <pthread.h>
#include <stdint.h>
#include <time.h>

static inline int64_t clock_read_us(clockid_t id)
{
    struct timespec now;
    clock_gettime(id, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Since 1970. May jump. */
static inline int64_t clock_wall_us(void)
{
    return clock_read_us(CLOCK_REALTIME);
}

/* For durations and deadlines. */
static inline int64_t clock_steady_us(void)
{
    return clock_read_us(CLOCK_MONOTONIC);
}

static inline int64_t clock_steady_ms(void)
{
    return clock_steady_us() / 1000;
}

/* Waits for a signal or the timeout, with `lock` held. It may also return early. */
static inline void clock_wait_ms(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t timeout_ms)
{
    int64_t deadline_us = clock_steady_us() + timeout_ms * 1000;
    struct timespec deadline = {deadline_us / 1000000, deadline_us % 1000000 * 1000};
    pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &deadline);
}
