/* How one case is timed. crates/timing/src/method.rs gives the reason for each step. */
#include "bench.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <time.h>

#define LOOP_TIMED_BYTES 1024
#define WARM_UP_SHARE 0.25
#define MIN_CALLS 6

struct trial {
    const struct collective *collective;
    struct call call;
    double *input, *output;
};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double slowest(double seconds) {
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return seconds;
}

static size_t count(enum pieces pieces, int ranks) {
    return pieces == NONE ? 0 : pieces == ONE ? 1 : pieces == BLOCK ? LAYERS : ranks;
}

double *allocate(size_t len) {
    if (len > INT_MAX) fail("a buffer of %zu elements is too long", len);
    double *buffer = malloc(len * sizeof *buffer);
    if (!buffer && len > 0) fail("no memory for %zu elements", len);
    for (size_t i = 0; i < len; i++) buffer[i] = UNWRITTEN;
    return buffer;
}

static inline void prepare(struct trial *trial) {
    const struct collective *collective = trial->collective;
    struct call *call = &trial->call;
    call->number++;
    if (collective->kind != FIXED_ROOT) call->root = call->root + 1 == call->ranks ? 0 : call->root + 1;
    double first = first_value(call, call->rank);
    if (collective->input == BLOCK)
        halo_rewrite(collective->kind, trial->input, call->len, first);
    else if (includes(collective->senders, call))
        numbers_rewrite(collective->numbers, trial->input, (int)call->input.room, first);
}

/* Makes `calls` calls, and gives the seconds that count. */
static double time_calls(struct trial *trial, uint64_t calls) {
    if (trial->call.len * sizeof(double) <= LOOP_TIMED_BYTES) {
        MPI_Barrier(WORLD);
        double start = now();
        for (uint64_t i = 0; i < calls; i++) {
            prepare(trial);
            trial->call.run(&trial->call, trial->input, trial->output);
        }
        return now() - start;
    }
    double seconds = 0;
    for (uint64_t i = 0; i < calls; i++) {
        prepare(trial);
        MPI_Barrier(WORLD);
        double start = now();
        trial->call.run(&trial->call, trial->input, trial->output);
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
    const struct call *call = &trial->call;
    if (!includes(collective->receivers, call)) return;
    bool in_place = collective->output == NONE;
    const double *result = call->result ? call->result : in_place ? trial->input : trial->output;
    const struct matrix *matrix = in_place ? &call->input : &call->output;
    size_t len = numbers_count(collective->numbers, matrix->pieces * call->len);
    for (size_t i = 0; i < len; i++) {
        double found = numbers_read(collective->numbers, result, place(matrix, i));
        double expected = collective->expected(call, i);
        if (found != expected)
            fail("%s gave rank %d a wrong result in way %d: element %zu is %.17g, not %.17g",
                 collective->name, call->rank, call->way, i, found, expected);
    }
}

/* Times one way. Its seconds are infinite if there is no such way. */
static struct timing measure_way(struct call call, double seconds) {
    const struct collective *collective = call.collective;
    if (collective->begin ? !collective->begin(&call) : call.way > 0)
        return (struct timing){.seconds = INFINITY};
    struct trial trial = {collective, call, allocate(call.input.room), allocate(call.output.room)};
    uint64_t calls = warm_up(&trial, seconds), legs = collective->kind == ROUND_TRIP ? 2 : 1;
    double mean = slowest(time_calls(&trial, calls)) / (double)(legs * calls);
    verify(&trial);
    if (collective->end) collective->end(&trial.call);
    free(trial.call.owned);
    free(trial.input);
    free(trial.output);
    return (struct timing){.seconds = mean, .calls = calls};
}

struct timing measure(const struct collective *collective, size_t bytes, double seconds) {
    if (bytes / sizeof(double) > INT_MAX) fail("a piece of %zu bytes is too long", bytes);
    int len = (int)(bytes / sizeof(double));
    struct call call = {.collective = collective, .len = len, .run = collective->run, .op = MPI_SUM};
    call.sent = call.received = (struct piece){len, MPI_DOUBLE};
    MPI_Comm_rank(WORLD, &call.rank);
    MPI_Comm_size(WORLD, &call.ranks);
    call.input = matrix_of(collective->input_layout, count(collective->input, call.ranks), len);
    call.output = matrix_of(collective->output_layout, count(collective->output, call.ranks), len);

    struct timing best = {.seconds = INFINITY};
    for (; call.way < MAX_WAYS; call.way++) {
        struct timing timing = measure_way(call, seconds);
        if (timing.seconds < best.seconds) best = timing;
    }
    /* No figure is given until every rank has checked its result and gone quiet. */
    MPI_Barrier(WORLD);
    return best;
}
