/* The collectives of the grid: how each is called, and what it must give. */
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
static double joined(const struct call *c, size_t i) {
    return value(c, i / c->len, i % c->len);
}
static double own_joined(const struct call *c, size_t i) {
    return value(c, i / c->len, own(c, i % c->len));
}

static const struct collective COLLECTIVES[] = {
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
};

const struct collective *find_collective(const char *name) {
    for (size_t i = 0; i < sizeof COLLECTIVES / sizeof *COLLECTIVES; i++)
        if (strcmp(COLLECTIVES[i].name, name) == 0) return &COLLECTIVES[i];
    return NULL;
}
