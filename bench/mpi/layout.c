/* How an array lies in its buffer: as a derived datatype, and as the loops that pack it by hand. */
#include "bench.h"

#include <string.h>

/* The elements between one row of a window and the next. */
#define BORDER 2
/* The doubles in a cache line. A transposition moves squares of this side. */
#define TILE 8

struct matrix matrix_of(enum layout layout, ptrdiff_t pieces, ptrdiff_t len) {
    ptrdiff_t columns = 1;
    while (len % (2 * columns) == 0 && 4 * columns * columns <= len) columns *= 2;
    ptrdiff_t rows = len / columns, all = pieces * len, wide = columns + BORDER;
#define STRIDES(start, piece, row, column, room) \
    (struct matrix){layout, pieces, rows, columns, start, piece, row, column, room}
    switch (layout) {
    case STRIDED:    return STRIDES(0,          2 * len,     2 * columns,      2,             2 * all);
    case REVERSED:   return STRIDES(all - 1,    -len,        -columns,         -1,            all);
    case TRANSPOSED: return STRIDES(0,          rows,        1,                pieces * rows, all);
    case WINDOW:     return STRIDES(BORDER / 2, rows * wide, wide,             1,             pieces * rows * wide);
    case INNER:      return STRIDES(0,          columns,     pieces * columns, 1,             all);
    default:         return STRIDES(0,          len,         columns,          1,             all);
    }
}

size_t place(const struct matrix *m, size_t i) {
    if (m->layout == PACKED) return i;
    ptrdiff_t row = i / m->columns, column = i % m->columns;
    return m->start + row / m->rows * m->piece_stride + row % m->rows * m->row_stride +
           column * m->column_stride;
}

MPI_Datatype piece_type(const struct matrix *m) {
    MPI_Datatype row, rows, piece;
    if (m->layout == PACKED) {
        MPI_Type_contiguous(m->rows * m->columns, MPI_DOUBLE, &rows);
    } else if (m->layout == STRIDED || m->layout == REVERSED) {
        MPI_Type_vector(m->rows * m->columns, 1, m->column_stride, MPI_DOUBLE, &rows);
    } else if (m->column_stride == 1) {
        MPI_Type_vector(m->rows, m->columns, m->row_stride, MPI_DOUBLE, &rows);
    } else {
        MPI_Type_vector(m->columns, 1, m->column_stride, MPI_DOUBLE, &row);
        MPI_Type_create_hvector(m->rows, 1, m->row_stride * sizeof(double), row, &rows);
        MPI_Type_free(&row);
    }
    /* No case has several reversed pieces, whose extent would be negative. */
    if (m->pieces == 1) {
        piece = rows;
    } else {
        MPI_Type_create_resized(rows, 0, m->piece_stride * sizeof(double), &piece);
        MPI_Type_free(&rows);
    }
    MPI_Type_commit(&piece);
    return piece;
}

/* `from` has that many rows and columns. */
static void transpose(const double *restrict from, double *restrict to, ptrdiff_t rows,
                      ptrdiff_t columns) {
    if (rows % TILE || columns % TILE) {
        for (ptrdiff_t i = 0; i < rows; i++)
            for (ptrdiff_t j = 0; j < columns; j++) to[j * rows + i] = from[i * columns + j];
        return;
    }
    for (ptrdiff_t left = 0; left < columns; left += TILE)
        for (ptrdiff_t top = 0; top < rows; top += TILE) {
            double tile[TILE][TILE];
            for (int i = 0; i < TILE; i++)
                memcpy(tile[i], &from[(top + i) * columns + left], sizeof tile[i]);
            for (int j = 0; j < TILE; j++)
                for (int i = 0; i < TILE; i++) to[(left + j) * rows + top + i] = tile[i][j];
        }
}

void pack(const struct matrix *m, const double *restrict spread, double *restrict packed) {
    ptrdiff_t all = m->pieces * m->rows * m->columns;
    if (m->layout == STRIDED)
        for (ptrdiff_t i = 0; i < all; i++) packed[i] = spread[2 * i];
    else if (m->layout == REVERSED)
        for (ptrdiff_t i = 0; i < all; i++) packed[i] = spread[all - 1 - i];
    else if (m->layout == TRANSPOSED)
        transpose(spread, packed, m->columns, m->pieces * m->rows);
    else
        for (ptrdiff_t piece = 0; piece < m->pieces; piece++)
            for (ptrdiff_t row = 0; row < m->rows; row++, packed += m->columns)
                memcpy(packed, &spread[m->start + piece * m->piece_stride + row * m->row_stride],
                       m->columns * sizeof(double));
}

void unpack(const struct matrix *m, const double *restrict packed, double *restrict spread) {
    ptrdiff_t all = m->pieces * m->rows * m->columns;
    if (m->layout == STRIDED)
        for (ptrdiff_t i = 0; i < all; i++) spread[2 * i] = packed[i];
    else if (m->layout == REVERSED)
        for (ptrdiff_t i = 0; i < all; i++) spread[i] = packed[all - 1 - i];
    else if (m->layout == TRANSPOSED)
        transpose(packed, spread, m->pieces * m->rows, m->columns);
    else
        for (ptrdiff_t piece = 0; piece < m->pieces; piece++)
            for (ptrdiff_t row = 0; row < m->rows; row++, packed += m->columns)
                memcpy(&spread[m->start + piece * m->piece_stride + row * m->row_stride], packed,
                       m->columns * sizeof(double));
}
