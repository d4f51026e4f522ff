/* A march on the CPU: the rings are in the thread's scratch, and each row is a loop of lanes. */
#ifndef IR_CPU_MARCH_H
#define IR_CPU_MARCH_H

#include "ir/fusion/march.h"

/* Emits a launch whose groups take strips of at most `width` columns. */
void march_on_cpu(Builder *b, const March *march, const Leg *leg, int width);

#endif
