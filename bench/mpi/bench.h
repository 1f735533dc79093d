/* The MPI side of `cargo xtask bench`. It mirrors crates/timing/src file by file, and the
 * comparison is fair only while it does: change the two together. */
#ifndef BENCH_H
#define BENCH_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WORLD MPI_COMM_WORLD
/* Fills new buffers. No result has this value. */
#define UNWRITTEN (-1)
/* The layers of an array with a halo. */
#define LAYERS 18
/* MPI may have several ways to do a job, none of them always the quickest. Each is timed. */
#define MAX_WAYS 4

/* The length of a buffer. */
enum pieces { NONE, ONE, ONE_A_RANK, BLOCK };

/* The ranks that supply an input, or receive a result. */
enum who { ALL, ROOT, ALL_BUT_FIRST };

/* How a case departs from the method. */
enum kind { PLAIN, ROUND_TRIP, HALO_ROWS, HALO_COLUMNS, FIXED_ROOT };

enum layout { PACKED, STRIDED, REVERSED, TRANSPOSED, WINDOW, INNER };

enum numbers { COUNTING, F64, F32, BF16, I32 };

/* Some pieces in a layout. */
struct matrix {
    enum layout layout;
    ptrdiff_t pieces, rows, columns; /* the last two of one piece */
    ptrdiff_t start, piece_stride, row_stride, column_stride;
    size_t room;
};

/* One piece, as MPI is told of it. */
struct piece {
    int count;
    MPI_Datatype type;
};

struct call;
typedef void run_function(struct call *, double *input, double *output);
typedef double expected_function(const struct call *, size_t index);

/* One call of a collective, as one rank sees it. */
struct call {
    const struct collective *collective;
    int rank, ranks, root;
    int len; /* doubles in a piece */
    uint64_t number;
    struct matrix input, output;
    int way;

    /* These begin as the collective's own, on packed doubles, and its `begin` may change them. */
    run_function *run;
    struct piece sent, received;
    MPI_Op op;

    double *result; /* where the result is, if not in a buffer of the case's */
    double *owned;  /* what the last call allocated */
};

struct collective {
    const char *name;
    enum pieces input, output; /* with no output, the result replaces the input */
    enum who senders, receivers;
    run_function *run;
    expected_function *expected;

    enum kind kind;
    enum layout input_layout, output_layout;
    enum numbers numbers;
    /* Sets up for the call's way, or says that there is no such way. Without it there is one. */
    bool (*begin)(struct call *);
    void (*end)(struct call *);
    /* For layouts: whether it combines elements, and the call on an input that is in the output. */
    bool reduces;
    run_function *run_in_output;
};

/* The tables. Each ends in a row with no name. */
extern const struct collective GRID[], LAYOUTS[], FORMS[];

struct timing {
    double seconds; /* the slowest rank's mean for one call, or for half a round trip */
    uint64_t calls;
};

/* The first element of `rank`'s input buffer; each later element is one more than the last. These
 * are small whole numbers, so their sums are exact in any order. */
static inline double first_value(const struct call *call, int rank) {
    return (double)((rank + 1) * (int64_t)(call->number % 1024 + 1));
}

static inline bool includes(enum who who, const struct call *call) {
    return who == ALL || (who == ROOT ? call->rank == call->root : call->rank > 0);
}

/* Times a collective on pieces of `bytes` for about `seconds`, and checks the last result. */
struct timing measure(const struct collective *, size_t bytes, double seconds);
/* A buffer full of UNWRITTEN. */
double *allocate(size_t len);

/* grid.c */
run_function all_reduce, all_reduce_into, broadcast, reduce, gather, scatter, all_gather, all_to_all,
    reduce_scatter;
expected_function sum, own_sum, from_root, own_from_root, joined, own_joined;
/* Element `i` of `rank`'s input. */
double value(const struct call *, int rank, size_t i);
double sum_of_ranks(const struct call *, int first, int end, size_t i);

/* halo.c */
bool halo_begin(struct call *);
void halo_end(struct call *);
/* Writes new values to the two faces, counting on from `first`. */
void halo_rewrite(enum kind, double *array, int len, double first);
run_function halo_rows, halo_columns;
expected_function filled_rows, filled_columns;

/* layout.c */
struct matrix matrix_of(enum layout, ptrdiff_t pieces, ptrdiff_t len);
/* Where element `i` lies, counting piece by piece and in each row by row. */
size_t place(const struct matrix *, size_t i);
void pack(const struct matrix *, const double *spread, double *packed);
void unpack(const struct matrix *, const double *packed, double *spread);
/* One piece, whose extent reaches the next. The caller frees it. */
MPI_Datatype piece_type(const struct matrix *);

/* numbers.c */
/* How many fit in the room of `len` doubles. */
size_t numbers_count(enum numbers, size_t len);
void numbers_rewrite(enum numbers, double *buffer, int len, double first);
/* What that puts at `place`. */
double numbers_value(enum numbers, double first, size_t place);
double numbers_read(enum numbers, const double *buffer, size_t place);
MPI_User_function add_doubles, add_bf16s;

/* Prints a message and ends the job. */
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
