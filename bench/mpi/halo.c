/* The halo cases, which crates/timing/src/halo.rs describes. */
#include "bench.h"

#include <stdlib.h>

/* The bits of a way's number. Rows are sent from where they lie, so they have no use for the second. */
enum { BY_SENDRECV = 1, PACKED_BY_HAND = 2 };

static MPI_Datatype column;
/* Two faces to send, and then two to receive. */
static double *packed;

bool halo_begin(struct call *c) {
    if (c->way & PACKED_BY_HAND && c->collective->kind == HALO_ROWS) return false;
    MPI_Type_vector(c->len, 1, LAYERS, MPI_DOUBLE, &column);
    MPI_Type_commit(&column);
    packed = allocate(4 * (size_t)c->len);
    return true;
}

void halo_end(struct call *c) {
    MPI_Type_free(&column);
    free(packed);
}

static void trade(const struct call *c, double *low_face, double *high_face, double *low_halo,
                  double *high_halo, int count, MPI_Datatype type) {
    int before = c->rank == 0 ? c->ranks - 1 : c->rank - 1;
    int after = c->rank + 1 == c->ranks ? 0 : c->rank + 1;
    if (c->way & BY_SENDRECV) {
        MPI_Sendrecv(low_face, count, type, before, 0, high_halo, count, type, after, 0, WORLD,
                     MPI_STATUS_IGNORE);
        MPI_Sendrecv(high_face, count, type, after, 1, low_halo, count, type, before, 1, WORLD,
                     MPI_STATUS_IGNORE);
        return;
    }
    MPI_Request requests[4];
    MPI_Status statuses[4];
    MPI_Irecv(high_halo, count, type, after, 0, WORLD, &requests[0]);
    MPI_Irecv(low_halo, count, type, before, 1, WORLD, &requests[1]);
    MPI_Isend(low_face, count, type, before, 0, WORLD, &requests[2]);
    MPI_Isend(high_face, count, type, after, 1, WORLD, &requests[3]);
    MPI_Waitall(4, requests, statuses);
}

void halo_rows(struct call *c, double *a, double *out) {
    size_t len = c->len;
    trade(c, a + len, a + (LAYERS - 2) * len, a, a + (LAYERS - 1) * len, c->len, MPI_DOUBLE);
}

void halo_columns(struct call *c, double *restrict a, double *out) {
    if (!(c->way & PACKED_BY_HAND)) {
        trade(c, a + 1, a + LAYERS - 2, a, a + LAYERS - 1, 1, column);
        return;
    }
    size_t len = c->len;
    for (size_t i = 0; i < len; i++) {
        packed[i] = a[i * LAYERS + 1];
        packed[len + i] = a[i * LAYERS + LAYERS - 2];
    }
    trade(c, packed, packed + len, packed + 2 * len, packed + 3 * len, c->len, MPI_DOUBLE);
    for (size_t i = 0; i < len; i++) {
        a[i * LAYERS] = packed[2 * len + i];
        a[i * LAYERS + LAYERS - 1] = packed[3 * len + i];
    }
}

void halo_rewrite(enum kind kind, double *a, int len, double first) {
    double second = first + len;
    if (kind == HALO_ROWS) {
        for (int i = 0; i < len; i++) a[len + i] = first + i;
        for (int i = 0; i < len; i++) a[(LAYERS - 2) * len + i] = second + i;
        return;
    }
    for (int i = 0; i < len; i++) {
        a[i * LAYERS + 1] = first + i;
        a[i * LAYERS + LAYERS - 2] = second + i;
    }
}

static double expected(const struct call *c, size_t layer, size_t element) {
    double low = (double)element, high = (double)(c->len + element);
    switch (layer) {
    case 0: return first_value(c, (c->rank + c->ranks - 1) % c->ranks) + high;
    case 1: return first_value(c, c->rank) + low;
    case LAYERS - 2: return first_value(c, c->rank) + high;
    case LAYERS - 1: return first_value(c, (c->rank + 1) % c->ranks) + low;
    default: return UNWRITTEN;
    }
}

double filled_rows(const struct call *c, size_t i) {
    return expected(c, i / c->len, i % c->len);
}

double filled_columns(const struct call *c, size_t i) {
    return expected(c, i % LAYERS, i / LAYERS);
}
