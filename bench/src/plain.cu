// The kernels of plain.rs, line for line, with no checks.
#include <cstddef>
#include <cstdint>

#define KERNEL extern "C" __global__ void
#define GLOBAL_IDX(axis) (size_t(blockIdx.axis) * blockDim.axis + threadIdx.axis)

KERNEL matmul(size_t n, const float* __restrict__ a, float* __restrict__ c) {
  size_t row = GLOBAL_IDX(y), column = GLOBAL_IDX(x);
  if (row < n && column < n) {
    float sum = 0.0f;
    for (size_t k = 0; k < n; k++) {
      sum += a[row * n + k] * a[k * n + column];
    }
    c[row * n + column] = sum;
  }
}

KERNEL stencil(size_t n, const float* __restrict__ heat, float* __restrict__ next) {
  size_t y = GLOBAL_IDX(y), x = GLOBAL_IDX(x);
  if (y >= 1 && y < n - 1 && x >= 1 && x < n - 1) {
    size_t i = y * n + x;
    float around = heat[i - 1] + heat[i + 1] + heat[i - n] + heat[i + n];
    next[i] = heat[i] + 0.2f * (around - 4.0f * heat[i]);
  }
}

KERNEL nbody(size_t n, const float* __restrict__ bodies, float* __restrict__ pulls) {
  size_t i = GLOBAL_IDX(x);
  if (i < n) {
    float x = bodies[4 * i], y = bodies[4 * i + 1], z = bodies[4 * i + 2];
    float ax = 0.0f, ay = 0.0f, az = 0.0f;
    for (size_t j = 0; j < n; j++) {
      float dx = bodies[4 * j] - x, dy = bodies[4 * j + 1] - y, dz = bodies[4 * j + 2] - z;
      float square = dx * dx + dy * dy + dz * dz + 0.01f;
      float pull = bodies[4 * j + 3] / (square * sqrtf(square));
      ax = ax + dx * pull, ay = ay + dy * pull, az = az + dz * pull;
    }
    pulls[3 * i] = ax, pulls[3 * i + 1] = ay, pulls[3 * i + 2] = az;
  }
}

KERNEL mandelbrot(size_t n, const float* __restrict__ offset, float* __restrict__ steps) {
  size_t row = GLOBAL_IDX(y), column = GLOBAL_IDX(x);
  if (row < n && column < n) {
    float re = (float(column) + offset[0]) * 3.0f / float(n) - 2.0f;
    float im = (float(row) + offset[1]) * 3.0f / float(n) - 1.5f;
    float x = 0.0f, y = 0.0f;
    uint32_t step = 0;
    while (step < 256 && x * x + y * y <= 4.0f) {
      float next_x = x * x - y * y + re;
      y = 2.0f * x * y + im, x = next_x;
      step += 1;
    }
    steps[row * n + column] = float(step);
  }
}

__device__ uint32_t rotate_left(uint32_t x, int by) { return x << by | x >> (32 - by); }

KERNEL hash(size_t n, const float* __restrict__ keys, float* __restrict__ buckets) {
  size_t i = GLOBAL_IDX(x);
  if (i < n) {
    uint32_t state = uint32_t(i);
    for (size_t j = 0; j < n / 4096; j++) {
      uint32_t word = rotate_left(__float_as_uint(keys[i + j]) * 0xcc9e2d51u, 15) * 0x1b873593u;
      state = rotate_left(state ^ word, 13) * 5u + 0xe6546b64u;
    }
    state = (state ^ state >> 16) * 0x85ebca6bu;
    buckets[i] = float((state ^ state >> 13) % 1000003u);
  }
}

// These are examples/prime_field/field.rs.
using u128 = unsigned __int128;
#define MODULUS {0xffffffff00000001, 0x53bda402fffe5bfe, 0x3339d80809a1d805, 0x73eda753299d7d48}
constexpr uint64_t INVERSE = 0xfffffffeffffffff;

__device__ uint64_t mac(uint64_t a, uint64_t b, uint64_t c, uint64_t& carry) {
  u128 wide = u128(a) + u128(b) * u128(c) + u128(carry);
  carry = uint64_t(wide >> 64);
  return uint64_t(wide);
}

__device__ uint64_t adc(uint64_t a, uint64_t b, uint64_t& carry) {
  u128 wide = u128(a) + u128(b) + u128(carry);
  carry = uint64_t(wide >> 64);
  return uint64_t(wide);
}

__device__ uint64_t sbb(uint64_t a, uint64_t b, uint64_t& borrow) {
  u128 wide = u128(a) - (u128(b) + u128(borrow >> 63));
  borrow = uint64_t(wide >> 64);
  return uint64_t(wide);
}

struct Scalar {
  uint64_t limbs[4];
};

__device__ Scalar reduced(Scalar x) {
  const uint64_t modulus[4] = MODULUS;
  uint64_t borrow = 0;
  for (int i = 0; i < 4; i++) {
    x.limbs[i] = sbb(x.limbs[i], modulus[i], borrow);
  }
  uint64_t carry = 0;
  for (int i = 0; i < 4; i++) {
    x.limbs[i] = adc(x.limbs[i], modulus[i] & borrow, carry);
  }
  return x;
}

__device__ Scalar operator+(Scalar x, Scalar y) {
  Scalar sum;
  uint64_t carry = 0;
  for (int i = 0; i < 4; i++) {
    sum.limbs[i] = adc(x.limbs[i], y.limbs[i], carry);
  }
  return reduced(sum);
}

__device__ Scalar operator*(Scalar x, Scalar y) {
  const uint64_t modulus[4] = MODULUS;
  uint64_t t[8] = {};
  for (int i = 0; i < 4; i++) {
    uint64_t carry = 0;
    for (int j = 0; j < 4; j++) {
      t[i + j] = mac(t[i + j], x.limbs[i], y.limbs[j], carry);
    }
    t[i + 4] = carry;
  }
  uint64_t top = 0;
  for (int i = 0; i < 4; i++) {
    uint64_t k = t[i] * INVERSE;
    uint64_t carry = 0;
    for (int j = 0; j < 4; j++) {
      t[i + j] = mac(t[i + j], k, modulus[j], carry);
    }
    t[i + 4] = adc(t[i + 4], carry, top);
  }
  return reduced({t[4], t[5], t[6], t[7]});
}

KERNEL limbs(size_t n, const float* __restrict__ seeds, float* __restrict__ digests) {
  size_t i = GLOBAL_IDX(x);
  if (i < n) {
    Scalar start;
    for (int j = 0; j < 4; j++) {
      start.limbs[j] = uint64_t(__float_as_uint(seeds[i + j])) * 0x3779b97f;
    }
    Scalar x = start;
    for (size_t step = 0; step < n / 16384; step++) {
      x = x * x + start;
    }
    digests[i] = float((x.limbs[0] ^ x.limbs[1] ^ x.limbs[2] ^ x.limbs[3]) >> 40);
  }
}
