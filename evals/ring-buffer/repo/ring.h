#ifndef RING_H
#define RING_H

#include <stddef.h>

/* A queue of bytes in storage that the caller owns. All `capacity` bytes can be used. */
struct ring {
    unsigned char *data;
    size_t capacity, start, length;
};

/* Appends as many of the bytes as fit, and returns how many did. */
size_t ring_write(struct ring *ring, const unsigned char *bytes, size_t count);

/* Takes up to `count` of the oldest bytes, and returns how many it took. */
size_t ring_read(struct ring *ring, unsigned char *bytes, size_t count);

#endif
