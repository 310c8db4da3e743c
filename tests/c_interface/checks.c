/* Every function of the header, with good arguments and with bad ones. */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "cinn_jit.h"

static int failures;

static void expect(int holds, const char* text, int line) {
  if (!holds) {
    fprintf(stderr, "checks.c:%d: %s\n  last error: %s\n", line, text, cinn_jit_last_error());
    failures++;
  }
}

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define OK(call) expect((call) == 0, #call, __LINE__)
#define REFUSED(call, words) expect((call) != 0 && strstr(cinn_jit_last_error(), words), #call ": " #words, __LINE__)
#define SAME(array, ...) EXPECT(memcmp(array, (float[]){__VA_ARGS__}, sizeof(array)) == 0)
#define BUFFER(pointer) cinn_jit_handle(CINN_JIT_BUFFER, pointer)
#define DLTENSOR(pointer) cinn_jit_handle(CINN_JIT_DLTENSOR, pointer)

static const cinn_type_t F32 = {cinn_type_float, 32, 1, 0};

static cinn_jit_kernel* compile(const char* source) {
  cinn_jit_kernel* kernel;
  OK(cinn_jit_compile(source, "", &kernel));
  return kernel;
}

static cinn_buffer_t vector(float* data, int32_t len) {
  return (cinn_buffer_t){.memory = (uint8_t*)data, .type = F32, .dimensions = 1, .dims = {len}};
}

static cinn_jit_dltensor strided(float* data, int32_t rank, const int64_t* shape, const int64_t* strides) {
  return (cinn_jit_dltensor){data, {1, 0}, rank, {cinn_type_float, 32, 1}, shape, strides, 0};
}

static int32_t call(cinn_jit_kernel* kernel, cinn_pod_value_t input, cinn_pod_value_t output) {
  return cinn_jit_call(kernel, (cinn_pod_value_t[]){input, output}, 2);
}

static void compiling(void) {
  const char* source = "def f(x: f32[n]): return x";
  cinn_jit_kernel* kernel = (cinn_jit_kernel*)&failures;
  REFUSED(cinn_jit_compile("def f(x: f32[n]): return y", "", &kernel), "1:26");
  EXPECT(kernel == NULL);
  REFUSED(cinn_jit_compile(NULL, "", &kernel), "`source` is null");
  REFUSED(cinn_jit_compile(source, NULL, &kernel), "`options` is null");
  REFUSED(cinn_jit_compile(source, "", NULL), "`out` is null");
  REFUSED(cinn_jit_compile(source, "speed=11", &kernel), "speed");
  REFUSED(cinn_jit_compile("\xff", "", &kernel), "UTF-8");
  cinn_jit_free(NULL);
}

static void* fail_elsewhere(void* was_clean) {
  *(int*)was_clean = *cinn_jit_last_error() == 0 && cinn_jit_call(NULL, NULL, 0) != 0;
  return NULL;
}

static void each_thread_has_its_own_error(void) {
  pthread_t thread;
  int was_clean = 0;
  REFUSED(cinn_jit_register_variable(NULL, NULL), "`name` is null");
  OK(pthread_create(&thread, NULL, fail_elsewhere, &was_clean) || pthread_join(thread, NULL));
  EXPECT(was_clean && strstr(cinn_jit_last_error(), "`name` is null"));
}

static void every_scalar_tag(void) {
  const struct {
    const char* dtype;
    cinn_pod_value_t value;
    float expected;
  } cases[] = {
      {"bool", cinn_jit_int(CINN_JIT_BOOL, 1), 1},       {"i8", cinn_jit_int(CINN_JIT_I8, -8), -8},
      {"i16", cinn_jit_int(CINN_JIT_I16, -300), -300},   {"i32", cinn_jit_int(CINN_JIT_I32, -70000), -70000},
      {"i64", cinn_jit_int(CINN_JIT_I64, -1), -1},       {"u8", cinn_jit_int(CINN_JIT_U8, 200), 200},
      {"u16", cinn_jit_int(CINN_JIT_U16, 40000), 40000}, {"u32", cinn_jit_int(CINN_JIT_U32, 0x80000000), 0x1p31f},
      {"u64", cinn_jit_int(CINN_JIT_U64, -1), 0x1p64f},  {"f16", cinn_jit_float(CINN_JIT_F16, 1.5), 1.5f},
      {"bf16", cinn_jit_float(CINN_JIT_BF16, -3), -3},   {"f32", cinn_jit_float(CINN_JIT_F32, 0.1), 0.1f},
      {"f64", cinn_jit_float(CINN_JIT_F64, 0.25), 0.25f},
  };
  for (size_t at = 0; at < sizeof cases / sizeof *cases; at++) {
    char source[64];
    float result = 0;
    cinn_buffer_t y = {.memory = (uint8_t*)&result, .type = F32};
    snprintf(source, sizeof source, "def f(x: %s): return f32(x)", cases[at].dtype);
    cinn_jit_kernel* kernel = compile(source);
    OK(call(kernel, cases[at].value, BUFFER(&y)));
    EXPECT(result == cases[at].expected);
    REFUSED(call(kernel, cases[(at + 1) % 13].value, BUFFER(&y)), "parameter `x`");
    cinn_jit_free(kernel);
  }
}

static void scalars_must_fit(void) {
  double two = 2;
  const struct {
    const char* dtype;
    cinn_pod_value_t value;
    const char* refusal; /* or else the value arrives as expected */
    float expected;
  } cases[] = {
      {"u8", cinn_jit_int(CINN_JIT_U8, 300), "300 does not fit u8", 0},
      {"u8", cinn_jit_int(CINN_JIT_U8, 255), NULL, 255},
      {"i8", cinn_jit_int(CINN_JIT_I8, 128), "128 does not fit i8", 0},
      {"i8", cinn_jit_int(CINN_JIT_I8, -128), NULL, -128},
      {"u32", cinn_jit_int(CINN_JIT_U32, -1), "-1 does not fit u32", 0},
      {"i32", cinn_jit_int(CINN_JIT_I32, 0x80000000), "does not fit i32", 0},
      {"bool", cinn_jit_int(CINN_JIT_BOOL, 2), "2 does not fit bool", 0},
      {"f16", cinn_jit_float(CINN_JIT_F16, 65520), "does not fit f16", 0},
      {"f16", cinn_jit_float(CINN_JIT_F16, 65519), NULL, 65504},
      {"bf16", cinn_jit_float(CINN_JIT_BF16, -1e39), "does not fit bf16", 0},
      {"f32", cinn_jit_float(CINN_JIT_F32, 1e300), "does not fit f32", 0},
      {"f32", cinn_jit_float(CINN_JIT_F32, 1e-300), NULL, 0},
      {"f32", cinn_jit_float(CINN_JIT_F32, -INFINITY), NULL, -INFINITY},
      {"f32", cinn_jit_int(CINN_JIT_F32, 2), "wrong function", 0},
      {"f64", cinn_jit_int(CINN_JIT_F64, 2), "wrong function", 0},
      {"i64", cinn_jit_float(CINN_JIT_I64, 2), "wrong function", 0},
      {"f64", cinn_jit_handle(CINN_JIT_F64, &two), "wrong function", 0},
      {"f32", {CINN_JIT_F32, {.v_int64 = 2}}, "the integer 2", 0},
      {"f16", {CINN_JIT_F16, {.v_int64 = -2}}, "the integer -2", 0},
      {"i32", {CINN_JIT_I32, {.v_float64 = 2}}, "does not fit i32", 0},
  };
  for (size_t at = 0; at < sizeof cases / sizeof *cases; at++) {
    char source[64];
    float result = 7;
    cinn_buffer_t y = {.memory = (uint8_t*)&result, .type = F32};
    snprintf(source, sizeof source, "def f(x: %s): return f32(x)", cases[at].dtype);
    cinn_jit_kernel* kernel = compile(source);
    if (cases[at].refusal) {
      REFUSED(call(kernel, cases[at].value, BUFFER(&y)), cases[at].refusal);
      REFUSED(cinn_jit_register_variable("unfit", &cases[at].value), cases[at].refusal);
    } else {
      OK(call(kernel, cases[at].value, BUFFER(&y)));
    }
    EXPECT(result == (cases[at].refusal ? 7 : cases[at].expected));
    cinn_jit_free(kernel);
  }
}

/* Tries a tensor with one field changed, as the input and as the output. */
#define SPOILT(Type, WRAP, change, words)         \
  do {                                            \
    Type bad = x;                                 \
    bad.change;                                   \
    REFUSED(call(kernel, WRAP(&bad), WRAP(&y)), words); \
    bad = y;                                      \
    bad.change;                                   \
    REFUSED(call(kernel, WRAP(&x), WRAP(&bad)), words); \
  } while (0)

static void buffers(void) {
  cinn_jit_kernel* kernel = compile("def f(x: f32[n]): return x[::-1] * 2");
  float data[4] = {1, 2, 3, 4}, result[3] = {0};
  cinn_buffer_t x = vector(data, 3), y = vector(result, 3), shifted = vector(data + 1, 3), none = vector(NULL, 0);
  cinn_pod_value_t args[] = {BUFFER(&x), BUFFER(&y)};

  REFUSED(cinn_jit_call(NULL, args, 2), "`kernel` is null");
  REFUSED(cinn_jit_call(kernel, NULL, 2), "`args` is null");
  REFUSED(cinn_jit_call(kernel, args, 1), "takes 2 arguments");
  REFUSED(cinn_jit_call(kernel, args, -1), "takes 2 arguments");
  REFUSED(call(kernel, BUFFER(NULL), args[1]), "parameter `x: f32[n]`: `v_handle` is null");
  REFUSED(call(kernel, args[0], BUFFER(NULL)), "output 0: `v_handle` is null");
  REFUSED(call(kernel, cinn_jit_handle(99, &x), args[1]), "unknown tag 99");
  REFUSED(call(kernel, args[0], cinn_jit_float(CINN_JIT_F32, 1)), "a scalar of f32");
  SPOILT(cinn_buffer_t, BUFFER, memory = NULL, "null");
  SPOILT(cinn_buffer_t, BUFFER, memory += 1, "not aligned");
  SPOILT(cinn_buffer_t, BUFFER, device = 1, "device");
  SPOILT(cinn_buffer_t, BUFFER, flag = 2, "device");
  SPOILT(cinn_buffer_t, BUFFER, type.code = cinn_type_int, "i32");
  SPOILT(cinn_buffer_t, BUFFER, type.lanes = 4, "no dtype");
  SPOILT(cinn_buffer_t, BUFFER, dimensions = 9, "rank");
  SPOILT(cinn_buffer_t, BUFFER, dimensions = -1, "rank");
  SPOILT(cinn_buffer_t, BUFFER, dims[0] = -3, "negative");
  SPOILT(cinn_buffer_t, BUFFER, dims[0] = 2, "must be");
  SPOILT(cinn_buffer_t, BUFFER, memory_size = 11, "needs 12 bytes");
  SAME(result, 0, 0, 0);

  OK(cinn_jit_call(kernel, args, 2));
  SAME(result, 6, 4, 2);
  OK(call(kernel, BUFFER(&none), BUFFER(&none)));
  OK(call(kernel, BUFFER(&x), BUFFER(&shifted)));
  SAME(data, 1, 6, 4, 2);
  cinn_jit_free(kernel);

  kernel = compile("def f(x: f32[n]): return x, -x");
  REFUSED(cinn_jit_call(kernel, (cinn_pod_value_t[]){BUFFER(&y), BUFFER(&x), BUFFER(&shifted)}, 3), "overlap");
  cinn_jit_free(kernel);
}

static void dltensors(void) {
  cinn_jit_kernel* kernel = compile("def f(x: f32[h, w]): return x * 10");
  float data[6] = {1, 2, 3, 4, 5, 6}, result[6] = {0};
  const int64_t shape[] = {2, 3}, negative[] = {2, -3}, huge[] = {INT64_MAX, INT64_MAX}, far[] = {INT64_MIN, 1};
  cinn_jit_dltensor x = strided(data, 2, shape, NULL), y = strided(result, 2, shape, NULL);

  REFUSED(call(kernel, DLTENSOR(NULL), DLTENSOR(&y)), "null");
  SPOILT(cinn_jit_dltensor, DLTENSOR, data = NULL, "null");
  SPOILT(cinn_jit_dltensor, DLTENSOR, byte_offset = 2, "not aligned");
  SPOILT(cinn_jit_dltensor, DLTENSOR, device.device_type = 2, "device");
  SPOILT(cinn_jit_dltensor, DLTENSOR, ndim = 9, "rank");
  SPOILT(cinn_jit_dltensor, DLTENSOR, ndim = -1, "rank");
  SPOILT(cinn_jit_dltensor, DLTENSOR, dtype.code = 5, "no dtype");
  SPOILT(cinn_jit_dltensor, DLTENSOR, dtype.lanes = 2, "no dtype");
  SPOILT(cinn_jit_dltensor, DLTENSOR, shape = NULL, "`shape` is null");
  SPOILT(cinn_jit_dltensor, DLTENSOR, shape = negative, "negative");
  SPOILT(cinn_jit_dltensor, DLTENSOR, shape = huge, "overflow");
  SPOILT(cinn_jit_dltensor, DLTENSOR, strides = far, "overflow");
  SAME(result, 0, 0, 0, 0, 0, 0);

  OK(call(kernel, DLTENSOR(&x), DLTENSOR(&y)));
  SAME(result, 10, 20, 30, 40, 50, 60);
  x.strides = (const int64_t[]){0, -2};
  x.byte_offset = 5 * sizeof(float);
  y.strides = (const int64_t[]){1, 2};
  OK(call(kernel, DLTENSOR(&x), DLTENSOR(&y)));
  SAME(result, 60, 60, 40, 40, 20, 20);
  REFUSED(call(kernel, DLTENSOR(&y), DLTENSOR(&x)), "overlap each other");
  cinn_jit_free(kernel);

  uint8_t flags[2] = {0, 77}, any = 9;
  cinn_jit_dltensor all_flags = {flags, {1, 0}, 1, {6, 8, 1}, shape, NULL, 0}, one = {&any, {1, 0}, 0, {6, 8, 1}, 0, 0, 0};
  kernel = compile("def f(x: bool[n]): return any(x)");
  OK(call(kernel, DLTENSOR(&all_flags), DLTENSOR(&one)));
  EXPECT(any == 1);
  cinn_jit_free(kernel);
}

static void describing(void) {
  cinn_jit_kernel* kernel = compile("def shade(rgb: f32[pixels, 3], by: u8): return rgb.T[:, 1:] * by, any(rgb > 1)");
  cinn_jit_signature signature;
  cinn_jit_param param;
  cinn_type_t type;
  cinn_jit_shape shapes[2];

  OK(cinn_jit_get_signature(kernel, &signature));
  EXPECT(strcmp(signature.name, "shade") == 0 && signature.num_params == 2 && signature.num_outputs == 2);
  OK(cinn_jit_get_param(kernel, 0, &param));
  EXPECT(strcmp(param.name, "rgb") == 0 && param.type.code == cinn_type_float && param.type.bits == 32);
  EXPECT(param.rank == 2 && param.dims[0] == -1 && param.dims[1] == 3);
  EXPECT(strcmp(param.dim_names[0], "pixels") == 0 && param.dim_names[1] == NULL);
  OK(cinn_jit_get_param(kernel, 1, &param));
  EXPECT(strcmp(param.name, "by") == 0 && param.type_code == CINN_JIT_U8 && param.rank == 0);
  OK(cinn_jit_get_output_type(kernel, 1, &type));
  EXPECT(type.code == cinn_type_int && type.bits == 1 && type.lanes == 1);

  float data[15];
  cinn_jit_dltensor rgb = strided(data, 2, (const int64_t[]){5, 3}, NULL);
  cinn_pod_value_t inputs[] = {DLTENSOR(&rgb), cinn_jit_int(CINN_JIT_U8, 2)};
  OK(cinn_jit_get_output_shapes(kernel, inputs, 2, shapes, 2));
  EXPECT(shapes[0].rank == 2 && shapes[0].dims[0] == 3 && shapes[0].dims[1] == 4 && shapes[1].rank == 0);

  REFUSED(cinn_jit_get_signature(NULL, &signature), "`kernel` is null");
  REFUSED(cinn_jit_get_signature(kernel, NULL), "`out` is null");
  REFUSED(cinn_jit_get_param(NULL, 0, &param), "`kernel` is null");
  REFUSED(cinn_jit_get_param(kernel, 0, NULL), "`out` is null");
  REFUSED(cinn_jit_get_param(kernel, 2, &param), "no parameter 2");
  REFUSED(cinn_jit_get_output_type(NULL, 0, &type), "`kernel` is null");
  REFUSED(cinn_jit_get_output_type(kernel, 0, NULL), "`out` is null");
  REFUSED(cinn_jit_get_output_type(kernel, -1, &type), "no output -1");
  REFUSED(cinn_jit_get_output_shapes(NULL, inputs, 2, shapes, 2), "`kernel` is null");
  REFUSED(cinn_jit_get_output_shapes(kernel, NULL, 2, shapes, 2), "`inputs` is null");
  REFUSED(cinn_jit_get_output_shapes(kernel, inputs, 2, NULL, 2), "`out` is null");
  REFUSED(cinn_jit_get_output_shapes(kernel, inputs, 2, shapes, 1), "2 in and 2 out");
  rgb.shape = (const int64_t[]){3, 5};
  REFUSED(cinn_jit_get_output_shapes(kernel, inputs, 2, shapes, 2), "parameter `rgb`");
  cinn_jit_free(kernel);
}

static float mix(int64_t a, float b, double c) { return (float)(a * b + c); }
static float seven(void) { return 7; }

static void symbols(void) {
  const int32_t params[] = {CINN_JIT_I64, CINN_JIT_F32, CINN_JIT_F64, CINN_JIT_F64};
  const cinn_jit_function function = (cinn_jit_function)mix;
  cinn_pod_value_t value = cinn_jit_int(CINN_JIT_I64, 3);
  OK(cinn_jit_register_function("mix", function, params, 3, CINN_JIT_F32));
  OK(cinn_jit_register_function("mix", function, params, 3, CINN_JIT_F32));
  OK(cinn_jit_register_function("seven", (cinn_jit_function)seven, NULL, 0, CINN_JIT_F32));

  for (int interpreted = 0; interpreted < 2; interpreted++) {
    cinn_jit_kernel* kernel;
    float data[2] = {1, 2};
    cinn_buffer_t x = vector(data, 2);
    value.value.v_int64 = 3;
    OK(cinn_jit_register_variable("times", &value));
    OK(cinn_jit_compile("def f(x: f32[n]): return mix(times, x, seven())", interpreted ? "backend=interp" : "", &kernel));
    OK(call(kernel, BUFFER(&x), BUFFER(&x)));
    SAME(data, 10, 13);
    value.value.v_int64 = -1;
    OK(cinn_jit_register_variable("times", &value));
    OK(call(kernel, BUFFER(&x), BUFFER(&x)));
    SAME(data, -3, -6);
    cinn_jit_free(kernel);
  }

  REFUSED(cinn_jit_register_function(NULL, function, params, 3, CINN_JIT_F32), "`name` is null");
  REFUSED(cinn_jit_register_function("g", NULL, params, 3, CINN_JIT_F32), "null");
  REFUSED(cinn_jit_register_function("g", function, NULL, 3, CINN_JIT_F32), "`params` is null");
  REFUSED(cinn_jit_register_function("g", function, params, -1, CINN_JIT_F32), "negative");
  REFUSED(cinn_jit_register_function("g", function, params, 4, CINN_JIT_F32), "at most 3");
  REFUSED(cinn_jit_register_function("g", function, params, 3, CINN_JIT_BUFFER), "scalars");
  REFUSED(cinn_jit_register_function("g", function, params, 3, CINN_JIT_F16), "only f32");
  REFUSED(cinn_jit_register_function("seven", function, params, 3, CINN_JIT_F32), "already");
  REFUSED(cinn_jit_register_variable("mix", &value), "already");
  REFUSED(cinn_jit_register_variable("v", NULL), "`value` is null");
  value = cinn_jit_float(CINN_JIT_F64, 1);
  REFUSED(cinn_jit_register_variable("times", &value), "a variable of i64");
  value = BUFFER(NULL);
  REFUSED(cinn_jit_register_variable("v", &value), "expected a scalar");
}

static void ops_and_selections(void) {
  float data[4] = {3, -1, 4, 1}, room[3] = {9, 9, 9};
  cinn_buffer_t x = vector(data, 4), y = vector(room, 3);
  cinn_pod_value_t args[2];
  cinn_jit_shape shape;
  cinn_jit_kernel* kernel;
  args[0] = BUFFER(&x);
  args[1] = BUFFER(&y);
  OK(cinn_jit_register_op("above", "def above(x, limit=0): return x[x > limit]", CINN_JIT_NON_FUSIBLE));
  kernel = compile("def f(x: f32[n]): return above(x, limit=2)");
  OK(cinn_jit_call_within(kernel, args, 2, &shape));
  EXPECT(shape.rank == 1 && shape.dims[0] == 2);
  SAME(room, 3, 4, 9);
  REFUSED(cinn_jit_call(kernel, args, 2), "must be f32[2]");
  data[1] = data[3] = 5;
  REFUSED(cinn_jit_call_within(kernel, args, 2, &shape), "has room for [3]");
  shape.dims[0] = 0;
  EXPECT(cinn_jit_call_within(kernel, args, 2, &shape) == CINN_JIT_TOO_SMALL && shape.rank == 1 && shape.dims[0] == 4);
  REFUSED(cinn_jit_call_within(kernel, args, 2, NULL), "`shapes` is null");
  SAME(room, 3, 4, 9);
  cinn_jit_free(kernel);

  kernel = compile("def f(x: f32[n]): return tile(x, 2)");
  EXPECT(cinn_jit_call_within(kernel, args, 2, &shape) == CINN_JIT_TOO_SMALL && shape.dims[0] == 8);
  x.type.code = cinn_type_int;
  EXPECT(cinn_jit_call_within(kernel, args, 2, &shape) == 1);
  cinn_jit_free(kernel);

  REFUSED(cinn_jit_register_op("g", "def g(x): return x +", CINN_JIT_ELEMENTWISE), "expected an expression");
  REFUSED(cinn_jit_register_op("g", "def g(x): return x", 5), "pattern kind");
  REFUSED(cinn_jit_register_op("g", NULL, CINN_JIT_ELEMENTWISE), "`source` is null");
}

static void complex_numbers(void) {
  cinn_jit_kernel* kernel = compile("def f(z: complex64[n]): return z * z");
  float data[4] = {1, 2, 0, 1}, result[4] = {0};
  const int64_t shape[] = {2};
  cinn_jit_dltensor z = strided(data, 1, shape, NULL), y = strided(result, 1, shape, NULL);
  cinn_type_t type;
  REFUSED(call(kernel, DLTENSOR(&z), DLTENSOR(&y)), "complex64");
  z.dtype.code = y.dtype.code = cinn_type_complex;
  z.dtype.bits = y.dtype.bits = 64;
  OK(call(kernel, DLTENSOR(&z), DLTENSOR(&y)));
  SAME(result, -3, 4, -1, 0);
  OK(cinn_jit_get_output_type(kernel, 0, &type));
  EXPECT(type.code == cinn_type_complex && type.bits == 64);
  cinn_jit_free(kernel);
}

static int32_t count_down(void* state) { return --*(int*)state <= 0; }

static void cancelling(void) {
  cinn_jit_kernel* kernel = compile("def f(x: f32[n]):\n  while x[0] > 0: x[1] += 1");
  float data[2] = {1, 0};
  cinn_buffer_t x = vector(data, 2);
  cinn_pod_value_t args[2];
  int polls = 3;
  args[0] = args[1] = BUFFER(&x);
  REFUSED(cinn_jit_call_polled(kernel, args, 2, count_down, &polls), "cancelled");
  EXPECT(polls == 0);
  REFUSED(cinn_jit_call_polled(kernel, args, 2, NULL, NULL), "`poll` is null");
  data[0] = 0;
  OK(cinn_jit_call_polled(kernel, args, 2, count_down, &polls));
  cinn_jit_free(kernel);
}

static void expressions(void) {
  float data[3] = {1, 2, 3}, result[3] = {0};
  int32_t whole[3] = {1, 2, 3};
  cinn_buffer_t a = vector(data, 3), b = vector(data, 3), y = vector(result, 3);
  const cinn_buffer_t integers = {.memory = (uint8_t*)whole, .type = {cinn_type_int, 32, 1, 0}, .dimensions = 1, .dims = {3}};
  const char* names[] = {"a", "b"};
  const cinn_pod_value_t args[] = {BUFFER(&a), BUFFER(&b), BUFFER(&y)};
  cinn_jit_kernel* kernel;
  cinn_jit_param param;
  OK(cinn_jit_compile_expression("a * b + 1", "", names, args, 2, &kernel));
  OK(cinn_jit_get_param(kernel, 1, &param));
  EXPECT(strcmp(param.name, "b") == 0 && param.type_code == CINN_JIT_F32 && param.rank == 1 && !param.is_updated);
  OK(cinn_jit_call(kernel, args, 3));
  SAME(result, 2, 5, 10);
  b = vector(data + 1, 1);
  OK(cinn_jit_call(kernel, args, 3));
  SAME(result, 3, 5, 7);
  a = b = integers;
  REFUSED(cinn_jit_call(kernel, args, 3), "i32");
  y = integers;
  OK(cinn_jit_call(kernel, args, 3));
  EXPECT(whole[0] == 2 && whole[2] == 10);
  REFUSED(cinn_jit_call(kernel, args, 2), "2 in (a, b), then 1 out");
  cinn_jit_free(kernel);

  REFUSED(cinn_jit_compile_expression("a * c", "", names, args, 2, &kernel), "`c`");
  EXPECT(kernel == NULL);
  REFUSED(cinn_jit_compile_expression("a", "", NULL, args, 2, &kernel), "`names` is null");
  REFUSED(cinn_jit_compile_expression("a", "", (const char*[]){NULL, "a"}, args, 2, &kernel), "`a name` is null");
  REFUSED(cinn_jit_compile_expression("a", "", (const char*[]){"a", "a"}, args, 2, &kernel), "two parameters");
  REFUSED(cinn_jit_compile_expression("a", "", names, NULL, 2, &kernel), "`inputs` is null");
  REFUSED(cinn_jit_compile_expression("a", "", names, args, -1, &kernel), "negative");
  REFUSED(cinn_jit_compile_expression("a", "", names, (cinn_pod_value_t[]){BUFFER(NULL)}, 1, &kernel), "parameter `a`");
}

static void untyped_functions(void) {
  float data[4] = {1, 2, 3, 4}, other[2] = {0}, result[2] = {0};
  cinn_buffer_t x = {.memory = (uint8_t*)data, .type = F32, .dimensions = 2, .dims = {2, 2}}, y = vector(result, 2);
  cinn_pod_value_t args[] = {BUFFER(&x), cinn_jit_int(CINN_JIT_I64, 0), BUFFER(&y)};
  const char* total = "def total(x, scale=10, axis=0): return scale * x.sum(axis)";
  cinn_jit_kernel* kernel;
  cinn_jit_signature signature;
  cinn_jit_param param;
  cinn_jit_shape shape;
  OK(cinn_jit_compile_function(total, "", (const char*[]){NULL, "axis"}, args, 2, &kernel));
  OK(cinn_jit_get_signature(kernel, &signature) || cinn_jit_get_param(kernel, 1, &param));
  EXPECT(signature.num_params == 2 && signature.num_outputs == 1 && strcmp(param.name, "axis") == 0);
  OK(cinn_jit_call(kernel, args, 3));
  SAME(result, 40, 60);
  args[1].value.v_int64 = 1;
  OK(cinn_jit_call(kernel, args, 3));
  SAME(result, 30, 70);
  x.dims[0] = 1;
  OK(cinn_jit_get_output_shapes(kernel, args, 2, &shape, 1));
  EXPECT(shape.rank == 1 && shape.dims[0] == 1);
  cinn_jit_free(kernel);
  REFUSED(cinn_jit_compile_function(total, "", (const char*[]){"x", NULL}, args, 2, &kernel), "is null");
  REFUSED(cinn_jit_compile_function(total, "", (const char*[]){NULL, "axes"}, args, 2, &kernel), "axes");
  REFUSED(cinn_jit_compile_function(total, "", NULL, NULL, 0, &kernel), "`x`");

  /* The updated outputs are in the order of the inputs, whichever the text comes to first. */
  cinn_buffer_t first = vector(result, 2), second = vector(other, 2);
  const cinn_pod_value_t pair[] = {BUFFER(&first), args[1], BUFFER(&second), BUFFER(&first), BUFFER(&second)};
  const char* fills[] = {"def f(a, k, b):\n  b[:] = k\n  a[:] = 2 * k",
                         "def f(b, k, a):\n  for i in range(len(a)):\n    b[i] = k\n    a[i] = 2 * k"};
  for (int at = 0; at < 2; at++) {
    result[0] = result[1] = other[0] = other[1] = 0;
    OK(cinn_jit_compile_function(fills[at], "", (const char*[]){"a", "k", "b"}, pair, 3, &kernel));
    for (int32_t index = 0; index < 3; index++) {
      OK(cinn_jit_get_param(kernel, index, &param));
      EXPECT(param.is_updated == (index != 1));
    }
    OK(cinn_jit_call(kernel, pair, 5));
    SAME(result, 2, 2);
    SAME(other, 1, 1);
    cinn_jit_free(kernel);
  }

  OK(cinn_jit_compile_function("def f(x): return (x, x) if x.ndim == 2 else x", "", NULL, pair, 1, &kernel));
  REFUSED(cinn_jit_get_output_shapes(kernel, args, 1, &shape, 1), "other outputs");
  cinn_jit_free(kernel);
}

static void explaining(void) {
  cinn_jit_kernel* kernel = compile("def f(x: f32[n]): return sort(x + 1)");
  const char *groups, *graph, *again, *warnings;
  OK(cinn_jit_explain(kernel, "", &groups) || cinn_jit_explain(kernel, "graph", &graph));
  OK(cinn_jit_explain(kernel, "", &again) || cinn_jit_get_warnings(kernel, &warnings));
  EXPECT(strstr(groups, "NonFusible") && strstr(groups, "cut 0 -> 1") && again == groups);
  EXPECT(strstr(graph, "add") && !strstr(graph, "cut 0") && *warnings == 0);
  REFUSED(cinn_jit_explain(kernel, "poem", &again), "unknown stage");
  REFUSED(cinn_jit_explain(kernel, NULL, &again), "`stage` is null");
  REFUSED(cinn_jit_explain(NULL, "", &again), "`kernel` is null");
  REFUSED(cinn_jit_get_warnings(kernel, NULL), "`out` is null");
  cinn_jit_free(kernel);

  kernel = compile("def f(x: f32[n]): return x * arange(n)");
  OK(cinn_jit_get_warnings(kernel, &warnings));
  EXPECT(strstr(warnings, "f64") && strstr(warnings, "x * arange(n)"));
  cinn_jit_free(kernel);
}

/* The first `count` elements of x * y * by, and the status that state holds. */
static int32_t head(const cinn_pod_value_t* args, int32_t n, void* state) {
  const cinn_buffer_t *x = args[0].value.v_handle, *y = args[1].value.v_handle, *out = args[4].value.v_handle;
  EXPECT(n == 5 && args[2].type_code == CINN_JIT_F32 && args[3].type_code == CINN_JIT_U8);
  EXPECT(x->dims[0] == y->dims[0] && out->dims[0] == args[3].value.v_int64);
  for (int32_t at = 0; at < out->dims[0] && at < x->dims[0]; at++) {
    ((float*)out->memory)[at] = ((float*)x->memory)[at] * ((float*)y->memory)[at] * (float)args[2].value.v_float64;
  }
  return *(int32_t*)state;
}

static void host_ops(void) {
  static int32_t status;
  const char *params = "x: f32[n], y: f32[n], by: f32, count: u8", *options[] = {"", "backend=interp"};
  float data[3] = {1, 2, 3}, result[2] = {0};
  cinn_buffer_t x = vector(data, 3), y = vector(result, 2);
  cinn_jit_kernel* kernel;
  OK(cinn_jit_register_host_op("head", params, "zeros(count, f32)", head, &status));
  for (int at = 0; at < 2; at++) {
    OK(cinn_jit_compile("def f(x: f32[m]): return head(x[::-1], x + 1, 0.5, 2) + 1", options[at], &kernel));
    status = 0;
    OK(call(kernel, BUFFER(&x), BUFFER(&y)));
    SAME(result, 4, 4);
    status = 7;
    REFUSED(call(kernel, BUFFER(&x), BUFFER(&y)), "`head` failed: it gave the status 7");
    cinn_jit_free(kernel);
  }
  status = 0;

  const char* misuses[][2] = {
      {"head(f64(x), x, 1, 2)", "`x: f32[n]` cannot take f64"}, {"head(x[None], x, 1, 2)", "cannot take f32[1, m]"},
      {"head(x, x, 1, 2.5)", "`count: u8` cannot take"},         {"head(x, x, x, 2)", "`by: f32` cannot take"},
      {"head(x, x[1:], 1, 2)", "cannot take this shape"},        {"head(x, x, 1, 258)", "258"},
      {"head(x, x, 1)", "4 input"},                              {"head(x, x, 1, 2, by=3)", "no attribute `by`"},
  };
  for (size_t at = 0; at < sizeof misuses / sizeof *misuses; at++) {
    char source[80];
    snprintf(source, sizeof source, "def f(x: f32[m]): return %s", misuses[at][0]);
    REFUSED(cinn_jit_compile(source, "", &kernel) || call(kernel, BUFFER(&x), BUFFER(&y)), misuses[at][1]);
    cinn_jit_free(kernel);
  }

  OK(cinn_jit_register_host_op("halves", "x: f32[n], y: f32[(n + 1) // 2]", "x, sum(i64(y)), zeros((n, 2), u8)", head, NULL));
  kernel = compile("def f(x: f32[m]): return halves(x, x[::2])");
  cinn_jit_shape shapes[3];
  OK(cinn_jit_get_output_shapes(kernel, (cinn_pod_value_t[]){BUFFER(&x)}, 1, shapes, 3));
  EXPECT(shapes[0].dims[0] == 3 && shapes[1].rank == 0 && shapes[2].dims[0] == 3 && shapes[2].dims[1] == 2);
  cinn_jit_free(kernel);
  REFUSED(cinn_jit_compile("def f(x: f32[3]): return halves(x, x)", "", &kernel), "cannot take this shape");

  REFUSED(cinn_jit_register_host_op("head", params, "x", head, NULL), "already registered");
  REFUSED(cinn_jit_register_host_op("g", params, "z", head, NULL), "`z`");
  REFUSED(cinn_jit_register_host_op("g", "x", "x", head, NULL), "needs a type");
  REFUSED(cinn_jit_register_host_op("g", "", "1", head, NULL), "at least one parameter");
  REFUSED(cinn_jit_register_host_op("g", params, NULL, head, NULL), "`results` is null");
  REFUSED(cinn_jit_register_host_op("g", params, "x", NULL, NULL), "`body` is null");
}

int main(void) {
  EXPECT(strcmp(cinn_jit_version(), CINN_JIT_VERSION) == 0);
  compiling();
  each_thread_has_its_own_error();
  every_scalar_tag();
  scalars_must_fit();
  buffers();
  dltensors();
  describing();
  symbols();
  ops_and_selections();
  complex_numbers();
  cancelling();
  expressions();
  untyped_functions();
  explaining();
  host_ops();
  printf("%s %s\n", cinn_jit_version(), failures ? "failed" : "passed");
  return failures != 0;
}
