// Included by both .sk files: changing it rebuilds them.
#define SIDE_WEIGHT 0.25f
#define CENTRE_WEIGHT 0.5f
