/* An op whose body is C code over whole tensors, used in a function without types. It builds as from_c.c does. */
#include <stdio.h>
#include <stdlib.h>

#include "cinn_jit.h"

static void check(int32_t status) {
  if (status != 0) {
    fprintf(stderr, "%s\n", cinn_jit_last_error());
    exit(1);
  }
}

/* A running average. The arguments are x, alpha and the result. */
static int32_t smooth(const cinn_pod_value_t* args, int32_t n, void* state) {
  const cinn_buffer_t* x = (const cinn_buffer_t*)args[0].value.v_handle;
  const float *values = (const float*)x->memory, alpha = (float)args[1].value.v_float64;
  float* averages = (float*)((const cinn_buffer_t*)args[n - 1].value.v_handle)->memory;
  (void)state;
  for (int32_t at = 0; at < x->dims[0]; at++) {
    averages[at] = at == 0 ? values[0] : averages[at - 1] + alpha * (values[at] - averages[at - 1]);
  }
  return 0;
}

int main(void) {
  check(cinn_jit_register_host_op("smooth", "x: f32[n], alpha: f32", "x", smooth, NULL));

  float data[] = {8, 0, 2};
  const int64_t shape[] = {3};
  cinn_jit_dltensor x = {data, {1, 0}, 1, {cinn_type_float, 32, 1}, shape, NULL, 0};
  const cinn_pod_value_t args[] = {cinn_jit_handle(CINN_JIT_DLTENSOR, &x), cinn_jit_handle(CINN_JIT_DLTENSOR, &x)};

  cinn_jit_kernel* kernel;
  check(cinn_jit_compile_function("def f(x, gain=2): return gain * smooth(x, 0.5)", "", NULL, args, 1, &kernel));
  check(cinn_jit_call(kernel, args, 2));
  printf("%g %g %g\n", data[0], data[1], data[2]);

  const char* groups;
  check(cinn_jit_explain(kernel, "", &groups));
  fputs(groups, stderr);
  cinn_jit_free(kernel);
  return 0;
}
