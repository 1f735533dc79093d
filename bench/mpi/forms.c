/* The calls that the grid leaves out. Except with values, MPI knows every length beforehand. */
#include "bench.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static double *fresh(size_t len) {
    double *result = malloc(len * sizeof *result);
    if (!result) fail("no memory for %zu elements", len);
    return result;
}

/* The last result is freed only once the new one is there, as by an assignment in Rust. */
static void keep(struct call *c, double *result) {
    free(c->owned);
    c->result = c->owned = result;
}

static void allocating(struct call *c, double *in, double *unused) {
    double *out = fresh(c->output.room);
    c->collective->run(c, in, out);
    keep(c, out);
}
static bool begin_allocating(struct call *c) {
    c->run = allocating;
    return c->way == 0;
}
static void broadcast_into(struct call *c, double *in, double *out) {
    broadcast(c, c->rank == c->root ? in : out, NULL);
    if (c->rank == c->root) memcpy(out, in, c->len * sizeof *in);
}

/* Elements and operators. A user's operator is declared to commute, which frees MPI's hands. */

static bool one_way(struct call *c, int per_double, MPI_Datatype type, MPI_Op op) {
    c->sent = (struct piece){per_double * c->len, type};
    c->op = op;
    return c->way == 0;
}
static MPI_Op made_once(MPI_Op *op, MPI_User_function *function) {
    if (*op == MPI_OP_NULL) MPI_Op_create(function, true, op);
    return *op;
}
static bool begin_f32(struct call *c) {
    return one_way(c, 2, MPI_FLOAT, MPI_SUM);
}
static bool begin_bf16(struct call *c) {
    static MPI_Op op = MPI_OP_NULL;
#ifdef MPIX_BFLOAT16
    if (c->way == 1) {
        c->sent = (struct piece){4 * c->len, MPIX_BFLOAT16};
        return true;
    }
#endif
    return one_way(c, 4, MPI_UINT16_T, made_once(&op, add_bf16s));
}
static bool begin_i32(struct call *c) {
    return one_way(c, 2, MPI_INT, MPI_SUM);
}
static bool begin_complex(struct call *c) {
    return one_way(c, 1, MPI_C_FLOAT_COMPLEX, MPI_SUM);
}
static bool begin_min_f32(struct call *c) {
    return one_way(c, 2, MPI_FLOAT, MPI_MIN);
}
static bool begin_max(struct call *c) {
    return one_way(c, 1, MPI_DOUBLE, MPI_MAX);
}
static bool begin_closure(struct call *c) {
    static MPI_Op op = MPI_OP_NULL;
    return one_way(c, 1, MPI_DOUBLE, made_once(&op, add_doubles));
}
static double least(const struct call *c, size_t i) {
    double extreme = INFINITY;
    for (int rank = 0; rank < c->ranks; rank++) extreme = fmin(extreme, value(c, rank, i));
    return extreme;
}
static double greatest(const struct call *c, size_t i) {
    double extreme = 0;
    for (int rank = 0; rank < c->ranks; rank++) extreme = fmax(extreme, value(c, rank, i));
    return extreme;
}

static void scan(struct call *c, double *in, double *out) {
    MPI_Scan(in, out, c->len, MPI_DOUBLE, MPI_SUM, WORLD);
}
static void exclusive_scan(struct call *c, double *in, double *out) {
    MPI_Exscan(in, out, c->len, MPI_DOUBLE, MPI_SUM, WORLD);
}
static double sum_to_here(const struct call *c, size_t i) {
    return sum_of_ranks(c, 0, c->rank + 1, i);
}
static double sum_before(const struct call *c, size_t i) {
    return sum_of_ranks(c, 0, c->rank, i);
}

/* Uneven pieces: every even rank has given half of its piece to the next. */

/* Each piece's length, twice over; where it starts; and where each that this rank trades starts. */
static int *lengths, *starts, *traded_starts;

static bool begin_uneven(struct call *c) {
    if (c->way > 0) return false;
    int ranks = c->ranks;
    lengths = calloc(4 * (size_t)ranks + 1, sizeof *lengths);
    if (!lengths) fail("no memory for the lengths");
    traded_starts = lengths + 2 * ranks;
    starts = traded_starts + ranks;
    for (int rank = 0; rank <= ranks; rank++)
        starts[rank] = rank * c->len - (rank % 2 == 1 && rank < ranks ? c->len / 2 : 0);
    for (int rank = 0; rank < ranks; rank++)
        lengths[rank] = lengths[ranks + rank] = starts[rank + 1] - starts[rank];
    for (int rank = 1; rank < ranks; rank++)
        traded_starts[rank] = traded_starts[rank - 1] + lengths[c->rank + rank - 1];
    return true;
}
static void end_uneven(struct call *c) {
    free(lengths);
}

#define OWN(buffer) buffer + starts[c->rank], lengths[c->rank], MPI_DOUBLE
#define WHOLE(buffer) buffer, lengths, starts, MPI_DOUBLE
#define TRADED(buffer) buffer, lengths + c->rank, traded_starts, MPI_DOUBLE

static void gatherv(struct call *c, double *in, double *out) {
    MPI_Gatherv(OWN(in), WHOLE(out), c->root, WORLD);
}
static void scatterv(struct call *c, double *in, double *out) {
    MPI_Scatterv(WHOLE(in), OWN(out), c->root, WORLD);
}
static void all_gatherv(struct call *c, double *in, double *out) {
    MPI_Allgatherv(OWN(in), WHOLE(out), WORLD);
}
static void all_to_allv(struct call *c, double *in, double *out) {
    MPI_Alltoallv(TRADED(in), TRADED(out), WORLD);
}
static int owner(const struct call *c, size_t i) {
    int even = i / c->len;
    return (int)i < starts[even + 1] ? even : even + 1;
}
static double joined_unevenly(const struct call *c, size_t i) {
    return value(c, owner(c, i), i);
}
static double dealt_unevenly(const struct call *c, size_t i) {
    return owner(c, i) == c->rank ? value(c, c->root, i) : UNWRITTEN;
}
static double traded_unevenly(const struct call *c, size_t i) {
    int sender = 0;
    while ((int)i >= lengths[sender + c->rank]) i -= lengths[sender++ + c->rank];
    for (int before = 0; before < c->rank; before++) i += lengths[sender + before];
    return value(c, sender, i);
}

/* Values. Their lengths travel first, and their bytes need no encoding. */

static void broadcast_value(struct call *c, double *in, double *unused) {
    bool is_root = c->rank == c->root;
    int len = is_root ? c->len : 0;
    MPI_Bcast(&len, 1, MPI_INT, c->root, WORLD);
    double *copy = is_root ? NULL : fresh(len);
    MPI_Bcast(is_root ? in : copy, len, MPI_DOUBLE, c->root, WORLD);
    keep(c, copy);
}
static void all_gather_value(struct call *c, double *in, double *unused) {
    int lens[c->ranks], firsts[c->ranks], total = 0;
    MPI_Allgather(&c->len, 1, MPI_INT, lens, 1, MPI_INT, WORLD);
    for (int rank = 0; rank < c->ranks; total += lens[rank++]) firsts[rank] = total;
    double *all = fresh(total);
    MPI_Allgatherv(in, c->len, MPI_DOUBLE, all, lens, firsts, MPI_DOUBLE, WORLD);
    keep(c, all);
}

static void start_barrier(struct call *c, double *in, double *out) {
    MPI_Request request;
    MPI_Ibarrier(WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}
static void start_all_reduce(struct call *c, double *in, double *out) {
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, in, c->len, MPI_DOUBLE, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}
static void start_broadcast(struct call *c, double *in, double *out) {
    MPI_Request request;
    MPI_Ibcast(in, c->len, MPI_DOUBLE, c->root, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void split(struct call *c, double *in, double *out) {
    MPI_Comm pair;
    MPI_Comm_split(WORLD, c->rank / 2, c->ranks - c->rank, &pair);
    MPI_Allreduce(in, out, c->len, MPI_DOUBLE, MPI_SUM, pair);
    MPI_Comm_free(&pair);
}
static double sum_of_pair(const struct call *c, size_t i) {
    int first = c->rank & ~1;
    return sum_of_ranks(c, first, first + 2 <= c->ranks ? first + 2 : c->ranks, i);
}

#define ALLOCATING .begin = begin_allocating
#define ELEMENTS(expected, held, how) ONE, NONE, ALL, ALL, all_reduce, expected, .numbers = held, .begin = how
#define UNEVEN(senders, receivers, run, expected) \
    ONE_A_RANK, ONE_A_RANK, senders, receivers, run, expected, .begin = begin_uneven, .end = end_uneven

const struct collective FORMS[] = {
    {"all-reduce-allocating", ONE,        ONE,        ALL,  ALL, all_reduce_into, sum,        ALLOCATING},
    {"broadcast-allocating",  ONE,        ONE,        ROOT, ALL, broadcast_into,  from_root,  ALLOCATING},
    {"all-gather-allocating", ONE,        ONE_A_RANK, ALL,  ALL, all_gather,      joined,     ALLOCATING},
    {"all-to-all-allocating", ONE_A_RANK, ONE_A_RANK, ALL,  ALL, all_to_all,      own_joined, ALLOCATING},

    {"all-reduce-f32",     ELEMENTS(sum,      F32,      begin_f32)},
    {"all-reduce-bf16",    ELEMENTS(sum,      BF16,     begin_bf16)},
    {"all-reduce-i32",     ELEMENTS(sum,      I32,      begin_i32)},
    {"all-reduce-complex", ELEMENTS(sum,      F32,      begin_complex)},
    {"all-reduce-min-f32", ELEMENTS(least,    F32,      begin_min_f32)},
    {"all-reduce-max",     ELEMENTS(greatest, F64,      begin_max)},
    {"all-reduce-closure", ELEMENTS(sum,      COUNTING, begin_closure)},

    {"scan",           ONE, ONE, ALL, ALL,           scan,           sum_to_here},
    {"exclusive-scan", ONE, ONE, ALL, ALL_BUT_FIRST, exclusive_scan, sum_before},

    {"gather-uneven",     UNEVEN(ALL,  ROOT, gatherv,     joined_unevenly)},
    {"scatter-uneven",    UNEVEN(ROOT, ALL,  scatterv,    dealt_unevenly)},
    {"all-gather-uneven", UNEVEN(ALL,  ALL,  all_gatherv, joined_unevenly)},
    {"all-to-all-uneven", UNEVEN(ALL,  ALL,  all_to_allv, traded_unevenly)},

    {"broadcast-value",  ONE, NONE,       ROOT, ALL, broadcast_value,  from_root},
    {"all-gather-value", ONE, ONE_A_RANK, ALL,  ALL, all_gather_value, joined},
    {"all-reduce-value", ELEMENTS(sum, COUNTING, begin_closure)},

    {"start-barrier",    NONE, NONE, ALL,  ALL, start_barrier,    NULL},
    {"start-all-reduce", ONE,  NONE, ALL,  ALL, start_all_reduce, sum},
    {"start-broadcast",  ONE,  NONE, ROOT, ALL, start_broadcast,  from_root},

    {"split", ONE, ONE, ALL, ALL, split, sum_of_pair},

    {"broadcast-fixed-root", ONE, NONE,       ROOT, ALL,  broadcast, from_root, FIXED_ROOT},
    {"gather-fixed-root",    ONE, ONE_A_RANK, ALL,  ROOT, gather,    joined,    FIXED_ROOT},
    {"reduce-fixed-root",    ONE, ONE,        ALL,  ROOT, reduce,    sum,       FIXED_ROOT},
    {0},
};
