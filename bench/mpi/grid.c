/* The grid, and the messages and halos that are timed with it. */
#include "bench.h"

#define SENT c->sent.count, c->sent.type
#define RECEIVED c->received.count, c->received.type

static void barrier(struct call *c, double *in, double *out) {
    MPI_Barrier(WORLD);
}
void all_reduce(struct call *c, double *in, double *out) {
    MPI_Allreduce(MPI_IN_PLACE, in, SENT, c->op, WORLD);
}
void all_reduce_into(struct call *c, double *in, double *out) {
    MPI_Allreduce(in, out, SENT, c->op, WORLD);
}
void broadcast(struct call *c, double *in, double *out) {
    MPI_Bcast(in, SENT, c->root, WORLD);
}
void reduce(struct call *c, double *in, double *out) {
    MPI_Reduce(in, out, SENT, c->op, c->root, WORLD);
}
void gather(struct call *c, double *in, double *out) {
    MPI_Gather(in, SENT, out, RECEIVED, c->root, WORLD);
}
void scatter(struct call *c, double *in, double *out) {
    MPI_Scatter(in, SENT, out, RECEIVED, c->root, WORLD);
}
void all_gather(struct call *c, double *in, double *out) {
    MPI_Allgather(in, SENT, out, RECEIVED, WORLD);
}
void all_to_all(struct call *c, double *in, double *out) {
    MPI_Alltoall(in, SENT, out, RECEIVED, WORLD);
}
void reduce_scatter(struct call *c, double *in, double *out) {
    MPI_Reduce_scatter_block(in, out, SENT, c->op, WORLD);
}

/* Ranks pair up with a neighbour. One that is left over has itself. */
static int partner(const struct call *c) {
    return (c->rank ^ 1) < c->ranks ? c->rank ^ 1 : c->rank;
}
static void ping_pong(struct call *c, double *in, double *out) {
    int peer = partner(c);
    if (peer == c->rank) {
        MPI_Sendrecv(in, c->len, MPI_DOUBLE, peer, 0, out, c->len, MPI_DOUBLE, peer, 0, WORLD,
                     MPI_STATUS_IGNORE);
    } else if (peer > c->rank) {
        MPI_Send(in, c->len, MPI_DOUBLE, peer, 0, WORLD);
        MPI_Recv(out, c->len, MPI_DOUBLE, peer, 0, WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(out, c->len, MPI_DOUBLE, peer, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Send(in, c->len, MPI_DOUBLE, peer, 0, WORLD);
    }
}

double value(const struct call *c, int rank, size_t i) {
    return numbers_value(c->collective->numbers, first_value(c, rank), place(&c->input, i));
}
static size_t own(const struct call *c, size_t i) {
    return (size_t)c->rank * c->len + i;
}

double sum_of_ranks(const struct call *c, int first, int end, size_t i) {
    double total = 0;
    for (int rank = first; rank < end; rank++) total += value(c, rank, i);
    return total;
}
double sum(const struct call *c, size_t i) {
    return sum_of_ranks(c, 0, c->ranks, i);
}
double own_sum(const struct call *c, size_t i) {
    return sum(c, own(c, i));
}
double from_root(const struct call *c, size_t i) {
    return value(c, c->root, i);
}
double own_from_root(const struct call *c, size_t i) {
    return value(c, c->root, own(c, i));
}
static double from_partner(const struct call *c, size_t i) {
    return value(c, partner(c), i);
}
double joined(const struct call *c, size_t i) {
    return value(c, i / c->len, i % c->len);
}
double own_joined(const struct call *c, size_t i) {
    return value(c, i / c->len, own(c, i % c->len));
}

const struct collective GRID[] = {
    /* name            input       output      senders, receivers */
    {"barrier",        NONE,       NONE,       ALL,  ALL,  barrier,        NULL},
    {"all-reduce",     ONE,        NONE,       ALL,  ALL,  all_reduce,     sum},
    {"broadcast",      ONE,        NONE,       ROOT, ALL,  broadcast,      from_root},
    {"reduce",         ONE,        ONE,        ALL,  ROOT, reduce,         sum},
    {"gather",         ONE,        ONE_A_RANK, ALL,  ROOT, gather,         joined},
    {"scatter",        ONE_A_RANK, ONE,        ROOT, ALL,  scatter,        own_from_root},
    {"all-gather",     ONE,        ONE_A_RANK, ALL,  ALL,  all_gather,     joined},
    {"all-to-all",     ONE_A_RANK, ONE_A_RANK, ALL,  ALL,  all_to_all,     own_joined},
    {"reduce-scatter", ONE_A_RANK, ONE,        ALL,  ALL,  reduce_scatter, own_sum},
    {"ping-pong",      ONE,        ONE,        ALL,  ALL,  ping_pong,      from_partner, ROUND_TRIP},
    {"halo-rows",      BLOCK,      NONE,       ALL,  ALL,  halo_rows,      filled_rows, HALO_ROWS,
     .begin = halo_begin, .end = halo_end},
    {"halo-columns",   BLOCK,      NONE,       ALL,  ALL,  halo_columns,   filled_columns, HALO_COLUMNS,
     .begin = halo_begin, .end = halo_end},
    {0},
};
