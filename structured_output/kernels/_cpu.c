/* The CPU kernels that apply masks. The caller has checked every address, size and index. */

#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdint.h>
#include <string.h>

#if defined(__GNUC__) && defined(__x86_64__)
#include <immintrin.h>
#define HAVE_AVX2 1
#endif

/* Masks `count` whole words of contiguous logits. `fill` is the bit pattern of minus infinity. */
typedef void (*kernel)(char *logits, const uint32_t *mask, Py_ssize_t count, uint32_t fill);

static const uint32_t BITS[32] = {
    1u << 0,  1u << 1,  1u << 2,  1u << 3,  1u << 4,  1u << 5,  1u << 6,  1u << 7,
    1u << 8,  1u << 9,  1u << 10, 1u << 11, 1u << 12, 1u << 13, 1u << 14, 1u << 15,
    1u << 16, 1u << 17, 1u << 18, 1u << 19, 1u << 20, 1u << 21, 1u << 22, 1u << 23,
    1u << 24, 1u << 25, 1u << 26, 1u << 27, 1u << 28, 1u << 29, 1u << 30, 1u << 31};

/* Written without a branch for each token, so that compilers vectorise it for SSE2 and NEON. */
#define PORTABLE_KERNEL(name, type)                                                         \
    static void name(char *logits, const uint32_t *mask, Py_ssize_t count, uint32_t fill) { \
        type *out = (type *)logits;                                                         \
        for (Py_ssize_t w = 0; w < count; w++, out += 32) {                                 \
            const uint32_t word = mask[w];                                                  \
            if (word == 0) {                                                                \
                for (int i = 0; i < 32; i++) out[i] = (type)fill;                           \
            } else if (word != UINT32_MAX) {                                                \
                for (int i = 0; i < 32; i++) {                                              \
                    const type banned = (type)(0u - ((word & BITS[i]) == 0));               \
                    out[i] = (type)((out[i] & ~banned) | (fill & banned));                  \
                }                                                                           \
            }                                                                               \
        }                                                                                   \
    }

PORTABLE_KERNEL(portable_32, uint32_t)
PORTABLE_KERNEL(portable_16, uint16_t)

#ifdef HAVE_AVX2
__attribute__((target("avx2"))) static void avx2_32(char *logits, const uint32_t *mask,
                                                    Py_ssize_t count, uint32_t fill) {
    const __m256i banned = _mm256_set1_epi32((int)fill), zero = _mm256_setzero_si256();
    __m256i *out = (__m256i *)logits;
    for (Py_ssize_t w = 0; w < count; w++, out += 4) {
        if (mask[w] == 0) {
            for (int i = 0; i < 4; i++) _mm256_storeu_si256(out + i, banned);
            continue;
        }
        const __m256i word = _mm256_set1_epi32((int)mask[w]);
        for (int i = 0; i < 4; i++) {
            const __m256i bits = _mm256_loadu_si256((const __m256i *)BITS + i);
            const __m256i off = _mm256_cmpeq_epi32(_mm256_and_si256(word, bits), zero);
            _mm256_storeu_si256(out + i, _mm256_blendv_epi8(_mm256_loadu_si256(out + i), banned, off));
        }
    }
}

__attribute__((target("avx2"))) static void avx2_16(char *logits, const uint32_t *mask,
                                                    Py_ssize_t count, uint32_t fill) {
    const __m256i banned = _mm256_set1_epi16((short)fill), zero = _mm256_setzero_si256();
    const __m256i bits = _mm256_setr_epi16(1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096,
                                           8192, 16384, -32768);
    __m256i *out = (__m256i *)logits;
    for (Py_ssize_t w = 0; w < count; w++, out += 2) {
        if (mask[w] == 0) {
            for (int i = 0; i < 2; i++) _mm256_storeu_si256(out + i, banned);
            continue;
        }
        for (int i = 0; i < 2; i++) {
            const __m256i half = _mm256_set1_epi16((short)(mask[w] >> 16 * i));
            const __m256i off = _mm256_cmpeq_epi16(_mm256_and_si256(half, bits), zero);
            _mm256_storeu_si256(out + i, _mm256_blendv_epi8(_mm256_loadu_si256(out + i), banned, off));
        }
    }
}
#endif

static kernel choose_kernel(int item_size, int portable) {
#ifdef HAVE_AVX2
    if (!portable && __builtin_cpu_supports("avx2")) return item_size == 4 ? avx2_32 : avx2_16;
#endif
    return item_size == 4 ? portable_32 : portable_16;
}

static int all_allowed(const uint32_t *mask, Py_ssize_t count) {
    for (Py_ssize_t w = 0; w < count; w++)
        if (mask[w] != UINT32_MAX) return 0;
    return 1;
}

typedef struct {
    unsigned long long address;
    Py_ssize_t row_stride, column_stride, width;
    int item_size;
    unsigned int fill;
    int portable;
} logits_t;

#define LOGITS_FORMAT "(KnnniIp)"
#define LOGITS_FIELDS(l) \
    &l.address, &l.row_stride, &l.column_stride, &l.width, &l.item_size, &l.fill, &l.portable

static void mask_row(const logits_t *l, Py_ssize_t index, const uint32_t *mask, Py_ssize_t words) {
    char *row = (char *)(uintptr_t)l->address + index * l->row_stride;
    const Py_ssize_t whole = l->column_stride != l->item_size ? 0 : Py_MIN(l->width / 32, words);
    if (!all_allowed(mask, whole)) choose_kernel(l->item_size, l->portable)(row, mask, whole, l->fill);
    for (Py_ssize_t t = whole * 32; t < l->width; t++) {
        if (t >> 5 < words && mask[t >> 5] >> (t & 31) & 1) continue;
        if (l->item_size == 4) *(uint32_t *)(row + t * l->column_stride) = l->fill;
        else *(uint16_t *)(row + t * l->column_stride) = (uint16_t)l->fill;
    }
}

static PyObject *apply(PyObject *self, PyObject *args) {
    logits_t logits;
    unsigned long long bitmask, indices;
    Py_ssize_t stride, words, rows;
    if (!PyArg_ParseTuple(args, LOGITS_FORMAT "KnnKn", LOGITS_FIELDS(logits), &bitmask, &stride,
                          &words, &indices, &rows))
        return NULL;
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t r = 0; r < rows; r++) {
        const Py_ssize_t index = indices ? (Py_ssize_t)((const int64_t *)(uintptr_t)indices)[r] : r;
        mask_row(&logits, index, (const uint32_t *)((char *)(uintptr_t)bitmask + index * stride), words);
    }
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

static PyObject *apply_rows(PyObject *self, PyObject *args) {
    logits_t logits;
    unsigned long long table;
    Py_ssize_t words, rows;
    if (!PyArg_ParseTuple(args, LOGITS_FORMAT "Knn", LOGITS_FIELDS(logits), &table, &words, &rows))
        return NULL;
    const uint32_t *const *masks = (const uint32_t *const *)(uintptr_t)table;
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t r = 0; r < rows; r++)
        if (masks[r]) mask_row(&logits, r, masks[r], words);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"apply", apply, METH_VARARGS, "Write minus infinity over the logits that a bitmask bans."},
    {"apply_rows", apply_rows, METH_VARARGS, "The same, with an address or 0 for each row."},
    {NULL, NULL, 0, NULL}};

static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_cpu", NULL, 0, methods};

PyMODINIT_FUNC PyInit__cpu(void) { return PyModule_Create(&module); }
