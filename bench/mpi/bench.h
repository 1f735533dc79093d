/* The MPI side of `cargo xtask bench`. It mirrors crates/cli/src/bench file by file, and the
 * comparison is fair only while it does: change the two together. */
#ifndef BENCH_H
#define BENCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* One call of a collective, as one rank sees it. */
struct call {
    int rank, ranks, root;
    int len; /* elements in a piece */
    uint64_t number;
};

/* The length of a buffer. */
enum pieces { NONE, ONE, ONE_A_RANK };

/* The ranks that supply an input, or receive a result. */
enum who { ALL, ROOT };

/* How a case is reported: as one of the grid, or on its own as half of a call's time. */
enum kind { GRID, ROUND_TRIP };

struct collective {
    const char *name;
    enum kind kind;
    enum pieces input, output; /* with no output, the result replaces the input */
    enum who senders, receivers;
    void (*run)(const struct call *, double *input, double *output);
    double (*expected)(const struct call *, size_t index);
};

struct timing {
    double seconds; /* the slowest rank's mean for one call, or for half a round trip */
    uint64_t calls;
};

/* The first element of `rank`'s input; each later element is one more than the last. These are
 * small whole numbers, so their sums are exact in any order. */
static inline double first_value(const struct call *call, int rank) {
    return (double)((rank + 1) * (int64_t)(call->number % 1024 + 1));
}

/* NULL if there is none of that name. */
const struct collective *find_collective(const char *name);

/* Times a collective on pieces of `bytes` for about `seconds`, and checks the last result. */
struct timing measure(const struct collective *, size_t bytes, double seconds);

/* Prints a message and ends the job. */
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
