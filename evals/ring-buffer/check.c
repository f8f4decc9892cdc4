#include <assert.h>

#include "ring.h"

enum { CAPACITY = 7, MOST = 10 };

int main(void) {
    unsigned char storage[CAPACITY + MOST] = {0}, bytes[MOST];
    struct ring ring = {storage, CAPACITY, 0, 0};
    size_t written = 0, taken = 0;
    for (size_t round = 0; round < 500; round++) {
        size_t count = round * 7 % (MOST + 1), room = CAPACITY - (written - taken);
        for (size_t i = 0; i < count; i++) bytes[i] = (unsigned char)(written + i);
        size_t fitted = ring_write(&ring, bytes, count);
        assert(fitted == (count < room ? count : room));
        written += fitted;

        count = round * 4 % 9;
        size_t got = ring_read(&ring, bytes, count);
        assert(got == (count < written - taken ? count : written - taken));
        for (size_t i = 0; i < got; i++) assert(bytes[i] == (unsigned char)taken++);
    }
    for (size_t i = CAPACITY; i < sizeof storage; i++) assert(storage[i] == 0);
}
