// Shared by both .sk files and by main.c.
#ifndef PARTICLE_H
#define PARTICLE_H

#define GRAVITY 10

typedef struct {
    float height, speed;
} Particle;

#endif
