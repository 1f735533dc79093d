/* The part of the conformance program that uses MPI itself: see own_mpi.rs. */

#include <mpi.h>
#include <stddef.h>

int start_mpi(void) { return MPI_Init(NULL, NULL); }

int count_ranks(void) {
    int one = 1, count = 0;
    MPI_Allreduce(&one, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return count;
}

int end_mpi(void) { return MPI_Finalize(); }
