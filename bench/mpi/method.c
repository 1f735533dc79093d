/* How one case is timed. crates/cli/src/bench/method.rs gives the reason for each step. */
#include "bench.h"

#include <limits.h>
#include <math.h>
#include <mpi.h>
#include <stdlib.h>
#include <time.h>

#define LOOP_TIMED_BYTES 1024
#define WARM_UP_SHARE 0.25
#define MIN_CALLS 6

struct trial {
    const struct collective *collective;
    struct call call;
    double *input, *output;
    size_t input_len, output_len;
};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double slowest(double seconds) {
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

static bool includes(enum who who, const struct call *call) {
    return who == ALL || call->rank == call->root;
}

static size_t buffer_len(enum pieces pieces, const struct call *call) {
    if (pieces == BLOCK) return (size_t)call->len * LAYERS;
    return (size_t)call->len * (pieces == NONE ? 0 : pieces == ONE ? 1 : call->ranks);
}

static double *allocate(size_t len) {
    if (len > INT_MAX) fail("a buffer of %zu elements is too long", len);
    double *buffer = malloc(len * sizeof *buffer);
    if (!buffer && len > 0) fail("no memory for %zu elements", len);
    for (size_t i = 0; i < len; i++) buffer[i] = UNWRITTEN;
    return buffer;
}

static void rewrite(double *input, int len, double first) {
    for (int i = 0; i < len; i++) input[i] = first + i;
}

static inline void prepare(struct trial *trial) {
    struct call *call = &trial->call;
    call->number++;
    call->root = call->root + 1 == call->ranks ? 0 : call->root + 1;
    if (trial->collective->input == BLOCK)
        halo_rewrite(trial->collective->kind, trial->input, call->len, first_value(call, call->rank));
    else if (includes(trial->collective->senders, call))
        rewrite(trial->input, (int)trial->input_len, first_value(call, call->rank));
}

/* Makes `calls` calls, and gives the seconds that count. */
static double time_calls(struct trial *trial, uint64_t calls) {
    if (trial->call.len * sizeof(double) <= LOOP_TIMED_BYTES) {
        MPI_Barrier(MPI_COMM_WORLD);
        double start = now();
        for (uint64_t i = 0; i < calls; i++) {
            prepare(trial);
            trial->collective->run(&trial->call, trial->input, trial->output);
        }
        return now() - start;
    }
    double seconds = 0;
    for (uint64_t i = 0; i < calls; i++) {
        prepare(trial);
        MPI_Barrier(MPI_COMM_WORLD);
        double start = now();
        trial->collective->run(&trial->call, trial->input, trial->output);
        seconds += now() - start;
    }
    return seconds;
}

/* Warms up, and gives the number of calls that will fill `seconds`. */
static uint64_t warm_up(struct trial *trial, double seconds) {
    uint64_t ranks = trial->call.ranks;
    time_calls(trial, ranks);
    double spent = 0;
    for (uint64_t calls = ranks;; calls *= 2) {
        double start = now();
        time_calls(trial, calls);
        double batch = slowest(now() - start);
        spent += batch;
        if (spent >= WARM_UP_SHARE * seconds) {
            double wanted = fmax(seconds / batch * (double)calls, MIN_CALLS);
            return (uint64_t)ceil(wanted / (double)ranks) * ranks;
        }
    }
}

static void verify(const struct trial *trial) {
    const struct collective *collective = trial->collective;
    if (!includes(collective->receivers, &trial->call)) return;
    bool in_place = collective->output == NONE;
    const double *result = in_place ? trial->input : trial->output;
    size_t len = in_place ? trial->input_len : trial->output_len;
    for (size_t i = 0; i < len; i++) {
        double expected = collective->expected(&trial->call, i);
        if (result[i] != expected)
            fail("%s gave rank %d a wrong result: element %zu is %.17g, not %.17g",
                 collective->name, trial->call.rank, i, result[i], expected);
    }
}

struct timing measure(const struct collective *collective, size_t bytes, double seconds) {
    if (bytes / sizeof(double) > INT_MAX) fail("a piece of %zu bytes is too long", bytes);
    struct trial trial = {.collective = collective, .call.len = (int)(bytes / sizeof(double))};
    MPI_Comm_rank(MPI_COMM_WORLD, &trial.call.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &trial.call.ranks);
    trial.input_len = buffer_len(collective->input, &trial.call);
    trial.output_len = buffer_len(collective->output, &trial.call);
    trial.input = allocate(trial.input_len);
    trial.output = allocate(trial.output_len);

    uint64_t legs = collective->kind == ROUND_TRIP ? 2 : 1;
    bool halo = collective->input == BLOCK;
    int ways = halo ? halo_begin(collective->kind, trial.call.len) : 1;
    struct timing best = {.seconds = INFINITY};
    for (; trial.call.way < ways; trial.call.way++) {
        uint64_t calls = warm_up(&trial, seconds);
        double mean = slowest(time_calls(&trial, calls)) / (double)(legs * calls);
        verify(&trial);
        if (mean < best.seconds) best = (struct timing){.seconds = mean, .calls = calls};
    }
    if (halo) halo_end();

    free(trial.input);
    free(trial.output);
    /* No figure is given until every rank has checked its result and gone quiet. */
    MPI_Barrier(MPI_COMM_WORLD);
    return best;
}
