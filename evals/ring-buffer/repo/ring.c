#include "ring.h"

#include <string.h>

static size_t min(size_t a, size_t b) { return a < b ? a : b; }

size_t ring_write(struct ring *ring, const unsigned char *bytes, size_t count) {
    size_t end = (ring->start + ring->length) % ring->capacity;
    count = min(count, ring->capacity);
    size_t first = min(count, ring->capacity - end);
    memcpy(ring->data + end, bytes, first);
    memcpy(ring->data, bytes, count - first);
    ring->length += count;
    return count;
}

size_t ring_read(struct ring *ring, unsigned char *bytes, size_t count) {
    count = min(count, ring->length);
    memcpy(bytes, ring->data + ring->start, count);
    ring->start = (ring->start + count) % ring->capacity;
    ring->length -= count;
    return count;
}
