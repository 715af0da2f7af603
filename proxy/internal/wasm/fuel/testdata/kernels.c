// Compute-heavy guests for BenchmarkMetering. Each takes a size and returns a
// checksum, so that the compiler keeps its work.
#include <stdint.h>
#include <wasm_simd128.h>

#define KERNEL(name) __attribute__((export_name(#name))) uint32_t name(uint32_t n)

enum { size = 1 << 14, side = 64 };
static uint8_t bytes[size];
static uint32_t words[size];
static float a[size], b[size], c[size];

static uint32_t next(uint32_t x) {
  x ^= x << 13;
  x ^= x >> 17;
  return x ^ x << 5;
}

KERNEL(hash) {
  uint32_t h = 2166136261u;
  for (uint32_t i = 0; i < n * size; i++) h = (h ^ bytes[i % size]) * 16777619u;
  return h;
}

KERNEL(sieve) {
  uint32_t primes = 0;
  while (n--) {
    __builtin_memset(bytes, 1, size);
    for (uint32_t i = 2; i < size; i++) {
      if (!bytes[i]) continue;
      primes++;
      for (uint32_t j = 2 * i; j < size; j += i) bytes[j] = 0;
    }
  }
  return primes;
}

static void quicksort(uint32_t *v, int low, int high) {
  if (low >= high) return;
  uint32_t pivot = v[(low + high) / 2];
  int i = low, j = high;
  while (i <= j) {
    while (v[i] < pivot) i++;
    while (v[j] > pivot) j--;
    if (i > j) break;
    uint32_t swapped = v[i];
    v[i++] = v[j];
    v[j--] = swapped;
  }
  quicksort(v, low, j);
  quicksort(v, i, high);
}

KERNEL(sort) {
  for (uint32_t i = 0; i < size; i++) words[i] = n = next(n);
  quicksort(words, 0, size - 1);
  return words[size / 2];
}

// Nothing but calls: the worst case for a meter.
KERNEL(fibonacci) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

KERNEL(matrix_simd) {
  for (int i = 0; i < side * side; i++) a[i] = i % 7, b[i] = i % 5, c[i] = 0;
  while (n--)
    for (int i = 0; i < side; i++)
      for (int k = 0; k < side; k++) {
        v128_t x = wasm_f32x4_splat(a[i * side + k]);
        for (int j = 0; j < side; j += 4) {
          float *sum = &c[i * side + j];
          v128_t product = wasm_f32x4_mul(x, wasm_v128_load(&b[k * side + j]));
          wasm_v128_store(sum, wasm_f32x4_add(wasm_v128_load(sum), product));
        }
      }
  return c[side + 1];
}

KERNEL(scan_simd) {
  uint32_t found = 0;
  while (n--)
    for (int i = 0; i < size; i += 16) {
      v128_t equal = wasm_i8x16_eq(wasm_v128_load(&bytes[i]), wasm_i8x16_splat(n));
      found += __builtin_popcount(wasm_i8x16_bitmask(equal));
    }
  return found;
}

KERNEL(mix_simd) {
  v128_t w = wasm_i32x4_splat(n), x = wasm_i32x4_make(1, 2, 3, 4), y = w, z = x;
  for (uint32_t i = 0; i < n * size; i++) {
    w = wasm_i32x4_add(w, x);
    z = wasm_v128_xor(z, wasm_i32x4_shl(w, 7));
    y = wasm_i32x4_add(y, z);
    x = wasm_v128_xor(x, wasm_u32x4_shr(y, 9));
  }
  return wasm_i32x4_extract_lane(x, 0);
}
