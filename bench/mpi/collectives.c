/* The collectives of the grid, and the cases beside it: how each is called, and what it must give. */
#include "bench.h"

#include <mpi.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

static void barrier(const struct call *c, double *in, double *out) {
    MPI_Barrier(WORLD);
}
static void all_reduce(const struct call *c, double *in, double *out) {
    MPI_Allreduce(MPI_IN_PLACE, in, c->len, MPI_DOUBLE, MPI_SUM, WORLD);
}
static void broadcast(const struct call *c, double *in, double *out) {
    MPI_Bcast(in, c->len, MPI_DOUBLE, c->root, WORLD);
}
static void reduce(const struct call *c, double *in, double *out) {
    MPI_Reduce(in, out, c->len, MPI_DOUBLE, MPI_SUM, c->root, WORLD);
}
static void gather(const struct call *c, double *in, double *out) {
    MPI_Gather(in, c->len, MPI_DOUBLE, out, c->len, MPI_DOUBLE, c->root, WORLD);
}
static void scatter(const struct call *c, double *in, double *out) {
    MPI_Scatter(in, c->len, MPI_DOUBLE, out, c->len, MPI_DOUBLE, c->root, WORLD);
}
static void all_gather(const struct call *c, double *in, double *out) {
    MPI_Allgather(in, c->len, MPI_DOUBLE, out, c->len, MPI_DOUBLE, WORLD);
}
static void all_to_all(const struct call *c, double *in, double *out) {
    MPI_Alltoall(in, c->len, MPI_DOUBLE, out, c->len, MPI_DOUBLE, WORLD);
}
static void reduce_scatter(const struct call *c, double *in, double *out) {
    MPI_Reduce_scatter_block(in, out, c->len, MPI_DOUBLE, MPI_SUM, WORLD);
}

/* Ranks pair up with a neighbour. One that is left over has itself. */
static int partner(const struct call *c) {
    return (c->rank ^ 1) < c->ranks ? c->rank ^ 1 : c->rank;
}
static void ping_pong(const struct call *c, double *in, double *out) {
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

static double value(const struct call *c, int rank, size_t i) {
    return first_value(c, rank) + (double)i;
}
static size_t own(const struct call *c, size_t i) {
    return (size_t)c->rank * c->len + i;
}

static double sum(const struct call *c, size_t i) {
    double total = 0;
    for (int rank = 0; rank < c->ranks; rank++) total += value(c, rank, i);
    return total;
}
static double own_sum(const struct call *c, size_t i) {
    return sum(c, own(c, i));
}
static double from_root(const struct call *c, size_t i) {
    return value(c, c->root, i);
}
static double own_from_root(const struct call *c, size_t i) {
    return value(c, c->root, own(c, i));
}
static double from_partner(const struct call *c, size_t i) {
    return value(c, partner(c), i);
}
static double joined(const struct call *c, size_t i) {
    return value(c, i / c->len, i % c->len);
}
static double own_joined(const struct call *c, size_t i) {
    return value(c, i / c->len, own(c, i % c->len));
}

static const struct collective COLLECTIVES[] = {
    /* name            kind        input       output      senders, receivers */
    {"barrier",        GRID,       NONE,       NONE,       ALL,  ALL,  barrier,        NULL},
    {"all-reduce",     GRID,       ONE,        NONE,       ALL,  ALL,  all_reduce,     sum},
    {"broadcast",      GRID,       ONE,        NONE,       ROOT, ALL,  broadcast,      from_root},
    {"reduce",         GRID,       ONE,        ONE,        ALL,  ROOT, reduce,         sum},
    {"gather",         GRID,       ONE,        ONE_A_RANK, ALL,  ROOT, gather,         joined},
    {"scatter",        GRID,       ONE_A_RANK, ONE,        ROOT, ALL,  scatter,        own_from_root},
    {"all-gather",     GRID,       ONE,        ONE_A_RANK, ALL,  ALL,  all_gather,     joined},
    {"all-to-all",     GRID,       ONE_A_RANK, ONE_A_RANK, ALL,  ALL,  all_to_all,     own_joined},
    {"reduce-scatter", GRID,       ONE_A_RANK, ONE,        ALL,  ALL,  reduce_scatter, own_sum},
    {"ping-pong",      ROUND_TRIP, ONE,        ONE,        ALL,  ALL,  ping_pong,      from_partner},
    {"halo-rows",      HALO_ROWS,    BLOCK,    NONE,       ALL,  ALL,  halo_rows,      filled_rows},
    {"halo-columns",   HALO_COLUMNS, BLOCK,    NONE,       ALL,  ALL,  halo_columns,   filled_columns},
};

const struct collective *find_collective(const char *name) {
    for (size_t i = 0; i < sizeof COLLECTIVES / sizeof *COLLECTIVES; i++)
        if (strcmp(COLLECTIVES[i].name, name) == 0) return &COLLECTIVES[i];
    return NULL;
}
