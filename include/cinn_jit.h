/* The C interface of cinn-jit, for C99 and C++ on 64-bit systems. Link with -lcinn_jit.
 *
 * Every int32_t result is 0 for success; after a failure, cinn_jit_last_error says why. A null pointer is an error.
 * Every function may be called from any thread, and one kernel may be called from many at once.
 */
#ifndef CINN_JIT_H
#define CINN_JIT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CINN_JIT_VERSION "0.1.0"
#define CINN_JIT_MAX_RANK 8

/* ---- Values. The first three structs have the layouts of CINN's. ---- */

enum { cinn_type_int = 0, cinn_type_uint = 1, cinn_type_float = 2, cinn_type_bfloat = 4, cinn_type_complex = 5 };

/* An element type: f32 is {cinn_type_float, 32, 1, 0}. bool is {cinn_type_int, 1, 1, 0} and takes a byte; it is
 * written as 0 or 1, and any other byte reads as true. */
typedef struct cinn_type_t {
  int32_t code;
  uint8_t bits;
  uint16_t lanes;        /* 1; 0 is read as 1 */
  uint8_t num_asterisks; /* 0 */
} cinn_type_t;

/* A tensor in row-major order without gaps. Start from zeros, and set memory, type, dimensions and dims. */
typedef struct cinn_buffer_t {
  int32_t device;                  /* unknown -1, x86 0 or ARM 2 */
  const void* device_interface;    /* unused */
  uint8_t* memory;                 /* aligned to one element; may be null if there are none */
  uint64_t flag;                   /* the bit 2, on a device, is an error */
  cinn_type_t type;
  int32_t dimensions;              /* the rank, which may be 0 */
  int32_t dims[CINN_JIT_MAX_RANK];
  uint8_t lazy;                    /* unused: the memory stays the caller's */
  uint64_t memory_size;            /* in bytes, and checked; 0 if not known */
  uint16_t align;                  /* unused */
  void* external_malloc;           /* unused */
  void* external_free;             /* unused */
} cinn_buffer_t;

/* What a cinn_pod_value_t holds. */
enum {
  /* In v_int64; a u64 bit for bit. */
  CINN_JIT_BOOL = 9,
  CINN_JIT_I8 = 8,
  CINN_JIT_I16 = 11,
  CINN_JIT_I32 = 0,
  CINN_JIT_I64 = 1,
  CINN_JIT_U8 = 12,
  CINN_JIT_U16 = 13,
  CINN_JIT_U32 = 14,
  CINN_JIT_U64 = 15,
  /* In v_float64, by value. */
  CINN_JIT_F16 = 10,
  CINN_JIT_BF16 = 16,
  CINN_JIT_F32 = 2,
  CINN_JIT_F64 = 3,
  /* In v_handle: a cinn_buffer_t*; a DLTensor* or cinn_jit_dltensor*. */
  CINN_JIT_BUFFER = 7,
  CINN_JIT_DLTENSOR = 0x444c,
  /* What the functions below make of a tag that is another one's to pack. No call takes it. */
  CINN_JIT_MISPACKED = 0x4d50
};

typedef union cinn_value_t {
  int64_t v_int64;
  double v_float64;
  void* v_handle;
} cinn_value_t;

/* One argument. A scalar's tag must be that of its parameter's dtype, and its value must fit: a bool is 0 or 1, an
 * integer is in range, and a finite float rounds to a finite one. */
typedef struct cinn_pod_value_t {
  int32_t type_code;
  cinn_value_t value;
} cinn_pod_value_t;

/* A tensor with strides. It has the layout of DLPack's DLTensor, so with dlpack.h, pass one of those instead. */
typedef struct cinn_jit_dltensor {
  void* data;
  struct {
    int32_t device_type; /* CPU 1, or pinned host memory: CUDA 3, ROCm 11 */
    int32_t device_id;
  } device;
  int32_t ndim;
  struct {
    uint8_t code; /* as in cinn_type_t, but bool is code 6 with 8 bits */
    uint8_t bits;
    uint16_t lanes; /* 1 */
  } dtype;
  const int64_t* shape;
  const int64_t* strides; /* in elements, and may be negative, or 0 in an input; null for row-major order */
  uint64_t byte_offset;   /* from data to the element whose indices are all 0 */
} cinn_jit_dltensor;

static inline int cinn_jit_is_float_tag(int32_t tag) {
  return tag == CINN_JIT_F16 || tag == CINN_JIT_BF16 || tag == CINN_JIT_F32 || tag == CINN_JIT_F64;
}

static inline int cinn_jit_is_int_tag(int32_t tag) {
  return tag == CINN_JIT_BOOL || tag == CINN_JIT_I8 || tag == CINN_JIT_I32 || tag == CINN_JIT_I64 ||
         (tag >= CINN_JIT_I16 && tag <= CINN_JIT_U64);
}

/* For bool and the integers. */
static inline cinn_pod_value_t cinn_jit_int(int32_t type_code, int64_t value) {
  cinn_pod_value_t packed;
  packed.type_code = cinn_jit_is_int_tag(type_code) ? type_code : (int32_t)CINN_JIT_MISPACKED;
  packed.value.v_int64 = value;
  return packed;
}

/* For the floats. */
static inline cinn_pod_value_t cinn_jit_float(int32_t type_code, double value) {
  cinn_pod_value_t packed;
  packed.type_code = cinn_jit_is_float_tag(type_code) ? type_code : (int32_t)CINN_JIT_MISPACKED;
  packed.value.v_float64 = value;
  return packed;
}

/* For tensors. */
static inline cinn_pod_value_t cinn_jit_handle(int32_t type_code, void* handle) {
  cinn_pod_value_t packed;
  const int is_scalar = cinn_jit_is_int_tag(type_code) || cinn_jit_is_float_tag(type_code);
  packed.type_code = is_scalar ? (int32_t)CINN_JIT_MISPACKED : type_code;
  packed.value.v_handle = handle;
  return packed;
}

/* ---- Compiling and calling ---- */

typedef struct cinn_jit_kernel cinn_jit_kernel;

/* Compiles the last def of source, which is UTF-8. The options are space-separated, as in "threads=1 isa=avx2", or ""
 * for the defaults. After a failure, *out is null. */
int32_t cinn_jit_compile(const char* source, const char* options, cinn_jit_kernel** out);

/* The same for a def whose parameters need no types, and for a bare expression such as "a * b + 1".
 *
 * The inputs are examples, and are not kept. Each call passes as many in the same order, of any dtypes and shapes, and
 * compiles whatever new kernel it needs. The outputs must stay the same in number. The signature, the output types, the
 * warnings and the explanations are those for the examples.
 *
 * names has one name for each input. A def gets those inputs by keyword; its first names, or names itself, may be null for
 * inputs that go by position. */
int32_t cinn_jit_compile_function(const char* source, const char* options, const char* const* names,
                                  const cinn_pod_value_t* inputs, int32_t num_inputs, cinn_jit_kernel** out);
int32_t cinn_jit_compile_expression(const char* source, const char* options, const char* const* names,
                                    const cinn_pod_value_t* inputs, int32_t num_inputs, cinn_jit_kernel** out);

/* Runs a kernel on n arguments: its inputs, then its outputs, which the caller allocates.
 *
 * The parameters that the kernel assigns to are its first outputs: pass each one's tensor in both places.
 * An output may overlap the inputs: the result is as if they were all read first. Outputs must not overlap each other.
 * A call with wrong arguments writes nothing; after an index out of range, the outputs hold unspecified values. */
int32_t cinn_jit_call(cinn_jit_kernel* kernel, const cinn_pod_value_t* args, int32_t n);

/* Frees a kernel that no thread is using. Null is ignored. */
void cinn_jit_free(cinn_jit_kernel* kernel);

/* Why this thread's latest failure happened, or "". It is valid until this thread's next failure. */
const char* cinn_jit_last_error(void);

/* The library's version, to compare with the header's CINN_JIT_VERSION. */
const char* cinn_jit_version(void);

/* ---- What a kernel takes and gives. Strings live as long as the kernel. ---- */

typedef struct cinn_jit_signature {
  const char* name;
  int32_t num_params;
  int32_t num_outputs;
} cinn_jit_signature;

typedef struct cinn_jit_param {
  const char* name;
  int32_t type_code; /* the tag of a scalar of its dtype */
  cinn_type_t type;
  int32_t rank;                             /* 0 for a scalar */
  int32_t is_updated;                       /* 1 if the kernel assigns to it, so that it is an output too */
  int64_t dims[CINN_JIT_MAX_RANK];          /* -1 for a named size */
  const char* dim_names[CINN_JIT_MAX_RANK]; /* null for a fixed size */
} cinn_jit_param;

typedef struct cinn_jit_shape {
  int32_t rank;
  int64_t dims[CINN_JIT_MAX_RANK];
} cinn_jit_shape;

int32_t cinn_jit_get_signature(const cinn_jit_kernel* kernel, cinn_jit_signature* out);
int32_t cinn_jit_get_param(const cinn_jit_kernel* kernel, int32_t index, cinn_jit_param* out);
int32_t cinn_jit_get_output_type(const cinn_jit_kernel* kernel, int32_t index, cinn_type_t* out);

/* What looks like a mistake, such as an unintended f64, each with its line; or "". */
int32_t cinn_jit_get_warnings(const cinn_jit_kernel* kernel, const char** out);

/* For the stage "", the fused groups and the reason for each cut. Other stages are those of the command's explain --emit,
 * such as "graph" and "asm". The text is for people, and may change between releases. */
int32_t cinn_jit_explain(const cinn_jit_kernel* kernel, const char* stage, const char** out);

/* The shape of each output for these inputs, which are checked as in a call. The counts must be the signature's. */
int32_t cinn_jit_get_output_shapes(const cinn_jit_kernel* kernel, const cinn_pod_value_t* inputs, int32_t num_inputs,
                                   cinn_jit_shape* out, int32_t num_outputs);

enum { CINN_JIT_TOO_SMALL = 2 };

/* Like cinn_jit_call, for outputs that may be larger than the results, as they must be for the likes of x[mask]. Each
 * result is written at the start of its output, and its shape to shapes, which has room for one for each output. If an
 * output is too small, no output is written: the result is CINN_JIT_TOO_SMALL, and shapes holds what is needed. Finding
 * that out may take a second run. */
int32_t cinn_jit_call_within(const cinn_jit_kernel* kernel, const cinn_pod_value_t* args, int32_t num_args,
                             cinn_jit_shape* shapes);

/* Like cinn_jit_call. While the kernel loops, this thread calls poll(state) every few milliseconds at least, though not
 * during one array statement. Any result but 0 makes the call fail, and leaves the outputs with unspecified values. */
int32_t cinn_jit_call_polled(const cinn_jit_kernel* kernel, const cinn_pod_value_t* args, int32_t num_args,
                             int32_t (*poll)(void* state), void* state);

/* ---- Symbols and ops, which kernels that are compiled later can use by name ---- */

typedef void (*cinn_jit_function)(void);

/* Registers a function of up to three scalars. The types are tags: CINN_JIT_F32, F64, I32, I64, U32 or U64; params may
 * be null if there are none. The function must be pure, safe to call from any thread, and stay loaded.
 * Registering it again does nothing; anything else under a name that is taken is an error. */
int32_t cinn_jit_register_function(const char* name, cinn_jit_function function, const int32_t* params,
                                   int32_t num_params, int32_t result);

/* Registers a copy of a scalar, or overwrites it with one of the same dtype. Kernels read it once in each call. */
int32_t cinn_jit_register_variable(const char* name, const cinn_pod_value_t* value);

/* CINN's pattern kinds, which say what an op may fuse with. */
enum {
  CINN_JIT_ELEMENTWISE = 0,
  CINN_JIT_BROADCAST = 1,
  CINN_JIT_INJECTIVE = 2,
  CINN_JIT_REDUCTION = 3,
  CINN_JIT_OUT_FUSIBLE = 4,
  CINN_JIT_NON_FUSIBLE = 8
};

/* Registers the last def of source as an op of one of those kinds, or replaces the op of that name. The def needs no
 * types, and may have defaults and keywords. */
int32_t cinn_jit_register_op(const char* name, const char* source, int32_t kind);

/* Gets the inputs and then the outputs: scalars by value, and the rest as cinn_buffer_t. It may write only the outputs,
 * which start as zeros. Any result but 0 makes the kernel's call fail. */
typedef int32_t (*cinn_jit_host_kernel)(const cinn_pod_value_t* args, int32_t n, void* state);

/* Registers an op whose body is C code over whole tensors, and which fuses with nothing. A name can be taken only once.
 *
 * params are written as in a def, "x: f32[rows, n], bins: i64", and are passed by position. body only ever gets arguments
 * that fit them. results is an expression of those, or a tuple, that has the dtypes and shapes of the outputs:
 * "x, zeros((rows, bins), i64)". body must be pure and safe to call from any thread; it and state must stay valid. */
int32_t cinn_jit_register_host_op(const char* name, const char* params, const char* results, cinn_jit_host_kernel body,
                                  void* state);

/* ---- Layouts. C99 has no static_assert, so a false one declares an array of negative size. ---- */

#define CINN_JIT_SIZE(type, bytes) typedef char cinn_jit_size_of_##type[sizeof(type) == (bytes) ? 1 : -1]
#define CINN_JIT_OFFSET(type, field, bytes) \
  typedef char cinn_jit_offset_of_##field##_in_##type[offsetof(type, field) == (bytes) ? 1 : -1]

CINN_JIT_SIZE(cinn_type_t, 12);
CINN_JIT_OFFSET(cinn_type_t, bits, 4);
CINN_JIT_OFFSET(cinn_type_t, lanes, 6);
CINN_JIT_OFFSET(cinn_type_t, num_asterisks, 8);
CINN_JIT_SIZE(cinn_buffer_t, 120);
CINN_JIT_OFFSET(cinn_buffer_t, memory, 16);
CINN_JIT_OFFSET(cinn_buffer_t, flag, 24);
CINN_JIT_OFFSET(cinn_buffer_t, type, 32);
CINN_JIT_OFFSET(cinn_buffer_t, dimensions, 44);
CINN_JIT_OFFSET(cinn_buffer_t, dims, 48);
CINN_JIT_OFFSET(cinn_buffer_t, lazy, 80);
CINN_JIT_OFFSET(cinn_buffer_t, memory_size, 88);
CINN_JIT_OFFSET(cinn_buffer_t, align, 96);
CINN_JIT_OFFSET(cinn_buffer_t, external_malloc, 104);
CINN_JIT_SIZE(cinn_pod_value_t, 16);
CINN_JIT_OFFSET(cinn_pod_value_t, value, 8);
CINN_JIT_SIZE(cinn_jit_dltensor, 48);
CINN_JIT_OFFSET(cinn_jit_dltensor, ndim, 16);
CINN_JIT_OFFSET(cinn_jit_dltensor, dtype, 20);
CINN_JIT_OFFSET(cinn_jit_dltensor, shape, 24);
CINN_JIT_OFFSET(cinn_jit_dltensor, byte_offset, 40);
CINN_JIT_SIZE(cinn_jit_signature, 16);
CINN_JIT_SIZE(cinn_jit_param, 160);
CINN_JIT_OFFSET(cinn_jit_param, is_updated, 28);
CINN_JIT_SIZE(cinn_jit_shape, 72);

#undef CINN_JIT_SIZE
#undef CINN_JIT_OFFSET

#ifdef __cplusplus
}
#endif

#endif
