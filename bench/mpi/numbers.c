/* The elements in a buffer. Buffers are sized and allocated as doubles, whatever they hold. */
#include "bench.h"

#include <string.h>

static inline float from_bf16(uint16_t half) {
    uint32_t bits = (uint32_t)half << 16;
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

static inline uint32_t bits_of(float number) {
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static int mask(enum numbers numbers) {
    return numbers == BF16 ? 0xF : 0xFFF;
}

size_t numbers_count(enum numbers numbers, size_t len) {
    return len * (numbers == BF16 ? 4 : numbers == F32 || numbers == I32 ? 2 : 1);
}

double numbers_value(enum numbers numbers, double first, size_t place) {
    return numbers == COUNTING ? first + (double)place : ((size_t)first + place) & mask(numbers);
}

double numbers_read(enum numbers numbers, const double *buffer, size_t place) {
    switch (numbers) {
    case F32: return ((const float *)buffer)[place];
    case BF16: return from_bf16(((const uint16_t *)buffer)[place]);
    case I32: return ((const int32_t *)buffer)[place];
    default: return buffer[place];
    }
}

void numbers_rewrite(enum numbers numbers, double *buffer, int len, double first) {
    if (numbers == COUNTING) {
        for (int i = 0; i < len; i++) buffer[i] = first + i;
        return;
    }
    int n = (int)numbers_count(numbers, len), from = (int)first, m = mask(numbers);
    if (numbers == F64)
        for (int i = 0; i < n; i++) buffer[i] = (from + i) & m;
    else if (numbers == F32)
        for (int i = 0; i < n; i++) ((float *)buffer)[i] = (from + i) & m;
    else if (numbers == BF16)
        for (int i = 0; i < n; i++) ((uint16_t *)buffer)[i] = bits_of((from + i) & m) >> 16;
    else
        for (int i = 0; i < n; i++) ((int32_t *)buffer)[i] = (from + i) & m;
}

void add_doubles(void *in, void *in_out, int *len, MPI_Datatype *type) {
    const double *restrict left = in;
    double *restrict right = in_out;
    for (int i = 0, n = *len; i < n; i++) right[i] += left[i];
}

/* Rounds to nearest even, and spends nothing on NaN. */
void add_bf16s(void *in, void *in_out, int *len, MPI_Datatype *type) {
    const uint16_t *restrict left = in;
    uint16_t *restrict right = in_out;
    for (int i = 0, n = *len; i < n; i++) {
        uint32_t bits = bits_of(from_bf16(left[i]) + from_bf16(right[i]));
        right[i] = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    }
}
