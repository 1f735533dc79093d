/* Times the cases that arrive on standard input. crates/cli/src/bench/serve.rs has the protocol. */
#include "bench.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A rank that waits inside MPI spins, and would take its core from the contender being timed.
 * So between cases the other ranks sleep until rank 0 sends them this signal. */
#define WAKE SIGRTMIN

struct request {
    char collective[64]; /* empty at the end of the input */
    size_t bytes;
    double seconds;
};

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    MPI_Abort(WORLD, EXIT_FAILURE);
    exit(EXIT_FAILURE);
}

static void greet(int ranks) {
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int len;
    MPI_Get_library_version(version, &len);
    printf("ready %d %.*s\n", ranks, (int)strcspn(version, ",\n"), version);
    fflush(stdout);
}

static struct request read_request(void) {
    struct request request = {0};
    char line[256];
    if (fgets(line, sizeof line, stdin) &&
        sscanf(line, "%63s %zu %lf", request.collective, &request.bytes, &request.seconds) != 3)
        fail("expected COLLECTIVE BYTES SECONDS, not: %s", line);
    return request;
}

static const struct collective *find(const char *name) {
    const struct collective *tables[] = {GRID, LAYOUTS, FORMS};
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++)
        for (const struct collective *row = tables[i]; row->name; row++)
            if (strcmp(row->name, name) == 0) return row;
    fail("no collective is named %s", name);
}

int main(int argc, char **argv) {
    /* Blocked before MPI starts any thread, so that only sigwait takes the signal. */
    sigset_t wake;
    sigemptyset(&wake);
    sigaddset(&wake, WAKE);
    sigprocmask(SIG_BLOCK, &wake, NULL);

    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    int pid = getpid(), pids[ranks];
    MPI_Gather(&pid, 1, MPI_INT, pids, 1, MPI_INT, 0, WORLD);
    if (rank == 0) greet(ranks);

    for (;;) {
        struct request request;
        if (rank == 0) {
            request = read_request();
            for (int other = 1; other < ranks; other++) kill(pids[other], WAKE);
        } else {
            int signal;
            sigwait(&wake, &signal);
        }
        MPI_Bcast(&request, sizeof request, MPI_BYTE, 0, WORLD);
        if (!request.collective[0]) break;

        struct timing timing = measure(find(request.collective), request.bytes, request.seconds);
        if (rank == 0) {
            printf("timed %.9e %" PRIu64 "\n", timing.seconds, timing.calls);
            fflush(stdout);
        }
    }
    MPI_Finalize();
    return EXIT_SUCCESS;
}
