/* The MPI side of `cargo xtask bench`. It mirrors crates/cli/src/bench file by file, and the
 * comparison is fair only while it does: change the two together. */
#ifndef BENCH_H
#define BENCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Fills new buffers. No result has this value. */
#define UNWRITTEN (-1)
/* The layers of an array with a halo. */
#define LAYERS 18

/* One call of a collective, as one rank sees it. */
struct call {
    int rank, ranks, root;
    int len; /* elements in a piece */
    uint64_t number;
    int way; /* which of the ways to make the call, if there are several */
};

/* The length of a buffer. */
enum pieces { NONE, ONE, ONE_A_RANK, BLOCK };

/* The ranks that supply an input, or receive a result. */
enum who { ALL, ROOT };

/* How a case is reported: as one of the grid, or on its own; a round trip as half of its time. */
enum kind { GRID, ROUND_TRIP, HALO_ROWS, HALO_COLUMNS };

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

/* Sets up for a halo case, and gives the number of ways in which to time it. */
int halo_begin(enum kind, int len);
void halo_end(void);
/* Writes new values to the two faces, counting on from `first`. */
void halo_rewrite(enum kind, double *array, int len, double first);
void halo_rows(const struct call *, double *array, double *unused);
void halo_columns(const struct call *, double *array, double *unused);
double filled_rows(const struct call *, size_t index);
double filled_columns(const struct call *, size_t index);

/* Prints a message and ends the job. */
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
