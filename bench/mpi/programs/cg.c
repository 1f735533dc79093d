/* The `cg` example on MPI: `cg SIDE`. Its dot products are plain sums, fused into the loops that
 * make their terms, so unlike the example's they depend on the number of ranks. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define WORLD MPI_COMM_WORLD
#define TOLERANCE 1e-10

static int rank, ranks;

static int first_row(int side, int rank) {
    return rank * (side / ranks) + (rank < side % ranks ? rank : side % ranks);
}

static double *zeros(size_t len) {
    double *array = calloc(len, sizeof *array);
    if (!array) MPI_Abort(WORLD, EXIT_FAILURE);
    return array;
}

static double combined(double own, MPI_Op op) {
    MPI_Allreduce(MPI_IN_PLACE, &own, 1, MPI_DOUBLE, op, WORLD);
    return own;
}

static void swap_borders(int rows, int width, double p[][width]) {
    int above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    int below = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;
    MPI_Request requests[4];
    MPI_Status statuses[4];
    MPI_Irecv(p[0], width, MPI_DOUBLE, above, 0, WORLD, &requests[0]);
    MPI_Irecv(p[rows + 1], width, MPI_DOUBLE, below, 0, WORLD, &requests[1]);
    MPI_Isend(p[1], width, MPI_DOUBLE, above, 0, WORLD, &requests[2]);
    MPI_Isend(p[rows], width, MPI_DOUBLE, below, 0, WORLD, &requests[3]);
    MPI_Waitall(4, requests, statuses);
}

/* Solves `A u = r`, and gives the number of iterations. */
static int solve(int rows, int side, double (*restrict u)[side], double (*restrict r)[side]) {
    double(*restrict product)[side] = (void *)zeros((size_t)rows * side);
    double(*restrict p)[side + 2] = (void *)zeros((size_t)(rows + 2) * (side + 2));
    double square = 0;
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < side; j++) {
            p[i + 1][j + 1] = r[i][j];
            square += r[i][j] * r[i][j];
        }
    square = combined(square, MPI_SUM);

    int iterations = 0;
    for (double enough = square * TOLERANCE * TOLERANCE; square > enough; iterations++) {
        swap_borders(rows, side + 2, p);
        double curvature = 0, next = 0;
        for (int i = 1; i <= rows; i++)
#pragma omp simd reduction(+ : curvature)
            for (int j = 1; j <= side; j++) {
                double stencil = 4 * p[i][j] - p[i - 1][j] - p[i + 1][j] - p[i][j - 1] - p[i][j + 1];
                product[i - 1][j - 1] = stencil;
                curvature += p[i][j] * stencil;
            }
        double alpha = square / combined(curvature, MPI_SUM);
        for (int i = 0; i < rows; i++)
#pragma omp simd reduction(+ : next)
            for (int j = 0; j < side; j++) {
                u[i][j] += alpha * p[i + 1][j + 1];
                r[i][j] -= alpha * product[i][j];
                next += r[i][j] * r[i][j];
            }
        next = combined(next, MPI_SUM);
        double beta = next / square;
        for (int i = 0; i < rows; i++)
            for (int j = 0; j < side; j++) p[i + 1][j + 1] = r[i][j] + beta * p[i + 1][j + 1];
        square = next;
    }
    free(product);
    free(p);
    return iterations;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    int side = argc == 2 ? atoi(argv[1]) : 0;
    if (side < ranks) {
        fputs("expected a SIDE that gives each rank a row\n", stderr);
        MPI_Abort(WORLD, EXIT_FAILURE);
    }
    int first = first_row(side, rank), rows = first_row(side, rank + 1) - first;
    double h = 1.0 / (side + 1);
    double(*u)[side] = (void *)zeros((size_t)rows * side);
    double(*b)[side] = (void *)zeros((size_t)rows * side);
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < side; j++) {
            double x = (first + i + 1) * h, y = (j + 1) * h;
            b[i][j] = (2 * (y - y * y * y) + 6 * y * (x - x * x)) * (h * h);
        }

    int iterations = solve(rows, side, u, b);

    double error = 0;
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < side; j++) {
            double x = (first + i + 1) * h, y = (j + 1) * h;
            error = fmax(error, fabs(u[i][j] - (x - x * x) * (y - y * y * y)));
        }
    error = combined(error, MPI_MAX);

    int counts[ranks], starts[ranks];
    for (int other = 0; other < ranks; other++) {
        starts[other] = first_row(side, other) * side;
        counts[other] = first_row(side, other + 1) * side - starts[other];
    }
    double *whole = rank == 0 ? zeros((size_t)side * side) : NULL, total = 0;
    MPI_Gatherv(u, rows * side, MPI_DOUBLE, whole, counts, starts, MPI_DOUBLE, 0, WORLD);
    if (rank == 0) {
        for (int i = 0; i < side * side; i++) total += whole[i];
        printf("ranks: %d\niterations: %d\nerror: %.3e\nsum: %.9e\n", ranks, iterations, error, total);
    }
    MPI_Finalize();
    return EXIT_SUCCESS;
}
