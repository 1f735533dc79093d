/* The grid's calls on arrays that are not packed. */
#include "bench.h"

#include <stdlib.h>

enum way {
    /* Packs the input into a buffer that is kept, and unpacks the result from one. */
    BY_HAND,
    /* MPI's operators do not take these. */
    BY_DATATYPES,
    /* Packs the input where its result will be, and makes the call in place. */
    IN_THE_OUTPUT,
};

static double *packed_input, *packed_output;

static void by_hand(struct call *c, double *in, double *out) {
    const struct collective *collective = c->collective;
    bool packs = c->input.layout != PACKED, unpacks = c->output.layout != PACKED;
    if (packs && includes(collective->senders, c)) pack(&c->input, in, packed_input);
    collective->run(c, packs ? packed_input : in, unpacks ? packed_output : out);
    bool has_it = collective->senders == ROOT && c->rank == c->root;
    if (collective->output == NONE && !has_it) unpack(&c->input, packed_input, in);
    if (unpacks && includes(collective->receivers, c)) unpack(&c->output, packed_output, out);
}

static void by_datatypes(struct call *c, double *in, double *out) {
    c->collective->run(c, in + c->input.start, out + c->output.start);
}

static void in_the_output(struct call *c, double *in, double *out) {
    double *own = out + (c->output.pieces == 1 ? 0 : (size_t)c->rank * c->len);
    pack(&c->input, in, own);
    c->collective->run_in_output(c, own, out);
}

static void gather_in_place(struct call *c, double *own, double *out) {
    gather(c, c->rank == c->root ? MPI_IN_PLACE : own, out);
}
static void all_gather_in_place(struct call *c, double *own, double *out) {
    all_gather(c, MPI_IN_PLACE, out);
}

static bool begin(struct call *c) {
    if (c->way == BY_HAND) {
        packed_input = allocate(c->input.pieces * c->len);
        packed_output = allocate(c->output.pieces * c->len);
        c->run = by_hand;
    } else if (c->way == BY_DATATYPES && !c->collective->reduces) {
        /* A packed side too: Intel MPI's all-gather goes wrong if the two counts differ. */
        c->sent = (struct piece){1, piece_type(&c->input)};
        c->received = (struct piece){1, piece_type(&c->output)};
        c->run = by_datatypes;
    } else if (c->way == IN_THE_OUTPUT && c->collective->run_in_output) {
        c->run = in_the_output;
    } else {
        return false;
    }
    return true;
}

static void end(struct call *c) {
    if (c->sent.type != MPI_DOUBLE) MPI_Type_free(&c->sent.type);
    if (c->received.type != MPI_DOUBLE) MPI_Type_free(&c->received.type);
    free(packed_input);
    free(packed_output);
    packed_input = packed_output = NULL;
}

#define ALL_REDUCE_IN_PLACE ONE, NONE, ALL, ALL, all_reduce, sum, .reduces = true
#define ALL_REDUCE ONE, ONE, ALL, ALL, all_reduce_into, sum, .reduces = true
#define BROADCAST ONE, NONE, ROOT, ALL, broadcast, from_root
#define GATHER ONE, ONE_A_RANK, ALL, ROOT, gather, joined
#define SCATTER ONE_A_RANK, ONE, ROOT, ALL, scatter, own_from_root
#define ALL_GATHER ONE, ONE_A_RANK, ALL, ALL, all_gather, joined
#define ALL_TO_ALL ONE_A_RANK, ONE_A_RANK, ALL, ALL, all_to_all, own_joined
#define REDUCE_SCATTER ONE_A_RANK, ONE, ALL, ALL, reduce_scatter, own_sum, .reduces = true
#define ROW(name, like, input, output, in_place)                                         \
    {name, like, .input_layout = input, .output_layout = output, .run_in_output = in_place, \
     .begin = begin, .end = end}

const struct collective LAYOUTS[] = {
    ROW("all-reduce-strided",    ALL_REDUCE_IN_PLACE, STRIDED,    PACKED,     NULL),
    ROW("broadcast-strided",     BROADCAST,           STRIDED,    PACKED,     NULL),
    ROW("all-gather-strided",    ALL_GATHER,          STRIDED,    PACKED,     all_gather_in_place),
    ROW("all-reduce-window",     ALL_REDUCE_IN_PLACE, WINDOW,     PACKED,     NULL),
    ROW("broadcast-window",      BROADCAST,           WINDOW,     PACKED,     NULL),
    ROW("all-reduce-reversed",   ALL_REDUCE,          REVERSED,   PACKED,     all_reduce),
    ROW("gather-reversed",       GATHER,              REVERSED,   PACKED,     gather_in_place),
    ROW("all-reduce-transposed", ALL_REDUCE,          TRANSPOSED, PACKED,     all_reduce),
    ROW("all-gather-transposed", ALL_GATHER,          TRANSPOSED, PACKED,     all_gather_in_place),
    ROW("all-to-all-transposed", ALL_TO_ALL,          PACKED,     TRANSPOSED, NULL),
    ROW("gather-inner",          GATHER,              PACKED,     INNER,      NULL),
    ROW("scatter-inner",         SCATTER,             INNER,      PACKED,     NULL),
    ROW("all-gather-inner",      ALL_GATHER,          PACKED,     INNER,      NULL),
    ROW("all-to-all-inner",      ALL_TO_ALL,          INNER,      PACKED,     NULL),
    ROW("reduce-scatter-inner",  REDUCE_SCATTER,      INNER,      PACKED,     NULL),
    {0},
};
