/* join/attach.h: binding a plan to a state. */
#pragma once
#include "join/plan.h"

/* Refuses a state that another job wrote. Opens the plan's trees, builds the indexes that are new and drops those
 * that nothing uses. */
MUST_USE bool plan_attach(plan *p, state *s, errinfo *err);
