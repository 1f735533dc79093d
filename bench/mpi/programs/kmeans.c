/* The `kmeans` example on MPI: `kmeans POINTS.npy K MAX_ITERATIONS`. Its sums are plain, so unlike
 * the example's they depend on the number of ranks. It reads only row-major doubles, and gives up if
 * a cluster empties. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "kmeans: expected %s\n", what);
    MPI_Abort(WORLD, EXIT_FAILURE);
}

static void *zeros(size_t len, size_t size) {
    void *array = calloc(len + 1, size);
    require(array != NULL, "enough memory");
    return array;
}

static double *read_points(const char *path, int shape[2]) {
    FILE *file = fopen(path, "rb");
    char magic[10], header[256];
    require(file && fread(magic, sizeof magic, 1, file) && fgets(header, sizeof header, file), "a file");
    const char *format = "{'descr': '<f8', 'fortran_order': False, 'shape': (%d, %d";
    require(sscanf(header, format, &shape[0], &shape[1]) == 2, "a row-major matrix of doubles");
    size_t len = (size_t)shape[0] * shape[1];
    double *points = zeros(len, sizeof *points);
    require(fread(points, sizeof *points, len, file) == len, "more points");
    fclose(file);
    return points;
}

static int nearest(int k, int d, const double *point, double centres[k][d], double *least) {
    int label = 0;
    *least = INFINITY;
    for (int cluster = 0; cluster < k; cluster++) {
        double distance = 0;
        for (int axis = 0; axis < d; axis++)
            distance += (point[axis] - centres[cluster][axis]) * (point[axis] - centres[cluster][axis]);
        if (distance < *least) *least = distance, label = cluster;
    }
    return label;
}

static void fit(int n, int k, int d, double points[n][d], double centres[k][d], int *labels,
                int max_iterations, int speaks) {
    /* All that an iteration adds up, so that it takes one call. */
    int len = k * (d + 1) + 2;
    double *totals = zeros(len, sizeof *totals), *sizes = totals + k * d;
    double(*sums)[d] = (void *)totals;
    memset(labels, -1, n * sizeof *labels);
    for (int iteration = 0;; iteration++) {
        memset(totals, 0, len * sizeof *totals);
        double moved = 0, inertia = 0, distance;
        for (int i = 0; i < n; i++) {
            int label = nearest(k, d, points[i], centres, &distance);
            moved += label != labels[i];
            labels[i] = label;
            inertia += distance;
            sizes[label]++;
            for (int axis = 0; axis < d; axis++) sums[label][axis] += points[i][axis];
        }
        totals[len - 2] = moved, totals[len - 1] = inertia;
        MPI_Allreduce(MPI_IN_PLACE, totals, len, MPI_DOUBLE, MPI_SUM, WORLD);
        moved = totals[len - 2], inertia = totals[len - 1];
        if (speaks) printf("%9d  %12.0f  %12.6e\n", iteration, moved, inertia);
        if (moved == 0 || iteration == max_iterations) {
            const char *outcome = moved == 0 ? "converged" : "stopped";
            if (speaks) printf("%s at iteration %d with inertia %.9e\n", outcome, iteration, inertia);
            break;
        }
        for (int cluster = 0; cluster < k; cluster++) {
            require(sizes[cluster] > 0, "a point in each cluster");
            for (int axis = 0; axis < d; axis++)
                centres[cluster][axis] = sums[cluster][axis] / sizes[cluster];
        }
    }
    free(totals);
}

int main(int argc, char **argv) {
    int rank, ranks, shape[2];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    require(argc == 4 && atoi(argv[2]) > 0, "POINTS.npy K MAX_ITERATIONS");
    double *all = rank == 0 ? read_points(argv[1], shape) : NULL;
    MPI_Bcast(shape, 2, MPI_INT, 0, WORLD);
    int count = shape[0], d = shape[1], k = atoi(argv[2]);

    int counts[ranks], starts[ranks];
    for (int other = 0, start = 0; other < ranks; start += counts[other++]) {
        counts[other] = count / ranks + (other < count % ranks);
        starts[other] = start;
    }
    int n = counts[rank], *labels = zeros(n, sizeof *labels);
    double(*points)[d] = zeros(n, sizeof *points), (*centres)[d] = zeros(k, sizeof *centres);
    MPI_Datatype point;
    MPI_Type_contiguous(d, MPI_DOUBLE, &point);
    MPI_Type_commit(&point);
    MPI_Scatterv(all, counts, starts, point, points, n, point, 0, WORLD);
    for (size_t cluster = 0; rank == 0 && cluster < (size_t)k; cluster++)
        memcpy(centres[cluster], &all[cluster * count / k * d], sizeof *centres);
    MPI_Bcast(centres, k, point, 0, WORLD);

    fit(n, k, d, points, centres, labels, atoi(argv[3]), rank == 0);

    int *all_labels = rank == 0 ? zeros(count, sizeof *all_labels) : NULL;
    MPI_Gatherv(labels, n, MPI_INT, all_labels, counts, starts, MPI_INT, 0, WORLD);
    MPI_Type_free(&point);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
