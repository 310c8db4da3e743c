/* A kernel that uses a C function and a variable, called on a strided matrix.
 *
 *   cargo build --release
 *   cc -Iinclude examples/from_c.c -Ltarget/release -lcinn_jit -o from_c
 *   LD_LIBRARY_PATH=target/release ./from_c
 */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cinn_jit.h"

static void check(int32_t status) {
  if (status != 0) {
    fprintf(stderr, "%s\n", cinn_jit_last_error());
    exit(1);
  }
}

static float cap(float x) { return x < 31 ? x : 31; }

int main(void) {
  const int32_t cap_params[] = {CINN_JIT_F32};
  const cinn_pod_value_t gain = cinn_jit_float(CINN_JIT_F32, 0.5);
  check(cinn_jit_register_function("cap", (cinn_jit_function)cap, cap_params, 1, CINN_JIT_F32));
  check(cinn_jit_register_variable("gain", &gain));

  cinn_jit_kernel* kernel;
  check(cinn_jit_compile("def row_energy(x: f32[rows, n]): return gain * sum(cap(x * x), axis=1)", "", &kernel));

  /* The input is the transpose of this matrix, which a DLTensor describes without a copy. */
  float matrix[2][3] = {{1, 2, 3}, {4, 5, 6}};
  const int64_t shape[] = {3, 2}, strides[] = {1, 3};
  cinn_jit_dltensor x = {matrix, {1, 0}, 2, {cinn_type_float, 32, 1}, shape, strides, 0};

  /* The caller allocates the output, so ask what it will be. */
  cinn_buffer_t y;
  cinn_jit_shape y_shape;
  const cinn_pod_value_t args[] = {cinn_jit_handle(CINN_JIT_DLTENSOR, &x), cinn_jit_handle(CINN_JIT_BUFFER, &y)};
  memset(&y, 0, sizeof y);
  check(cinn_jit_get_output_type(kernel, 0, &y.type));
  check(cinn_jit_get_output_shapes(kernel, args, 1, &y_shape, 1));
  float* energy = (float*)malloc((size_t)y_shape.dims[0] * sizeof(float));
  y.memory = (uint8_t*)energy;
  y.dimensions = y_shape.rank;
  y.dims[0] = (int32_t)y_shape.dims[0];

  check(cinn_jit_call(kernel, args, 2));
  assert(energy[0] == 8.5f && energy[1] == 14.5f && energy[2] == 20);

  cinn_jit_signature signature;
  check(cinn_jit_get_signature(kernel, &signature));
  printf("%s gives %d values: %g %g %g\n", signature.name, (int)y.dims[0], energy[0], energy[1], energy[2]);
  free(energy);
  cinn_jit_free(kernel);
  return 0;
}
