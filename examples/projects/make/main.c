/* Throws particles upwards, and finds the highest a second later. */
#include "particle.h"

#define SK_HAVE_Particle /* the generated headers then use the definition above */
#include "motion.sk.h"
#include "survey.sk.h"

#include <stdio.h>

enum { COUNT = 100 };

int main(void)
{
    Particle thrown[COUNT], best;
    for (int i = 0; i < COUNT; i++)
        thrown[i] = (Particle){.speed = (float)i};

    sk_stream *particles = NULL;
    sk_stream_create(&particles, NULL, SK_STRUCT(Particle), 1, (int64_t[]){COUNT});
    sk_stream_read(particles, thrown);
    for (int step = 0; step < 4; step++)
        motion_fall(particles, 0.25F, particles);
    survey_highest(particles, &best);
    sk_stream_release(particles);

    printf("highest: %g m at %g m/s\n", best.height, best.speed);
    return 0;
}
