#ifndef GUARDED_H
#define GUARDED_H
#define FROM_HEADER 5
typedef struct {
    int count;
} Counted;
#endif
