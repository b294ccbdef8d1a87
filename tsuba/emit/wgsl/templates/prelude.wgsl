// The language's operators and conversions, where WGSL lacks them or gives them another meaning. The helpers of an
// intrinsic are in its record. Each paragraph defines one name.
// Floats are classified by their bits, as a driver may assume that none is infinite or NaN.

// Makes a constant a run-time value. WGSL refuses a constant expression that overflows or is not finite.
fn ts_late(bits: u32) -> u32 { return bits; }

// Most launches pass whole buffers. A driver that knows it saves an addition for each access, and sees their alignment.
fn ts_start(pointer: vec2u) -> u32 {
  return pointer.x;  //-no-offsets
//+no-offsets   return 0u;
}

fn ts_low_bool(word: u32) -> bool { return (word & 0xffu) != 0u; }

fn ts_low_u8(word: u32) -> u32 { return word & 0xffu; }

fn ts_low_u16(word: u32) -> u32 { return word & 0xffffu; }

fn ts_low_i8(word: u32) -> i32 { return i32(word << 24u) >> 24u; }

fn ts_low_i16(word: u32) -> i32 { return i32(word << 16u) >> 16u; }

fn ts_mul_hi_u32(a: u32, b: u32) -> u32 {
  let middle = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
  let other = (a & 0xffffu) * (b >> 16u) + (middle & 0xffffu);
  return (a >> 16u) * (b >> 16u) + (middle >> 16u) + (other >> 16u);
}

// A 64-bit integer is two words, the low one first.
fn ts_widen_u32(x: u32) -> vec2u { return vec2u(x, 0u); }

fn ts_widen_i32(x: i32) -> vec2u { return vec2u(u32(x), u32(x >> 31u)); }

fn ts_is_negative(a: vec2u) -> bool { return i32(a.y) < 0; }

fn ts_less_u64(a: vec2u, b: vec2u) -> bool { return select((a.y < b.y), (a.x < b.x), a.y == b.y); }

fn ts_less_i64(a: vec2u, b: vec2u) -> bool { return select((i32(a.y) < i32(b.y)), (a.x < b.x), a.y == b.y); }

fn ts_add_64(a: vec2u, b: vec2u) -> vec2u { return vec2u(a.x + b.x, a.y + b.y + u32(a.x + b.x < a.x)); }

fn ts_sub_64(a: vec2u, b: vec2u) -> vec2u { return vec2u(a.x - b.x, a.y - b.y - u32(a.x < b.x)); }

fn ts_neg_64(a: vec2u) -> vec2u { return ts_sub_64(vec2u(), a); }

fn ts_product(a: u32, b: u32) -> vec2u { return vec2u(a * b, ts_mul_hi_u32(a, b)); }

fn ts_mul_64(a: vec2u, b: vec2u) -> vec2u { return ts_product(a.x, b.x) + vec2u(0u, a.x * b.y + a.y * b.x); }

fn ts_shl_64(a: vec2u, count: u32) -> vec2u {
  let n = count & 31u;
  let near = vec2u(a.x << n, (a.y << n) | ((a.x >> 1u) >> (31u - n)));
  return select(near, vec2u(0u, near.x), (count & 32u) != 0u);
}

fn ts_shr_u64(a: vec2u, count: u32) -> vec2u {
  let n = count & 31u;
  let near = vec2u((a.x >> n) | ((a.y << 1u) << (31u - n)), a.y >> n);
  return select(near, vec2u(near.y, 0u), (count & 32u) != 0u);
}

fn ts_shr_i64(a: vec2u, count: u32) -> vec2u {
  let signs = vec2u(u32(i32(a.y) >> 31u));
  return ts_shr_u64(a ^ signs, count) ^ signs;
}

fn ts_abs_i64(a: vec2u) -> vec2u { return select(a, ts_neg_64(a), ts_is_negative(a)); }

fn ts_leading_zeros(a: vec2u) -> u32 { return select(countLeadingZeros(a.y), 32u + countLeadingZeros(a.x), a.y == 0u); }

fn ts_div_u64(a: vec2u, b: vec2u) -> vec2u {
  if (a.y | b.y) == 0u { return vec2u(a.x / b.x, 0u); }
  var rest = a;
  var quotient = vec2u();
  for (var bit = i32(ts_leading_zeros(b)) - i32(ts_leading_zeros(a)); bit >= 0; bit--) {
    let part = ts_shl_64(b, u32(bit));
    quotient = ts_shl_64(quotient, 1u);
    if !ts_less_u64(rest, part) {
      rest = ts_sub_64(rest, part);
      quotient |= vec2u(1u, 0u);
    }
  }
  return quotient;
}

fn ts_div_i64(a: vec2u, b: vec2u) -> vec2u {
  let size = ts_div_u64(ts_abs_i64(a), ts_abs_i64(b));
  return select(size, ts_neg_64(size), ts_is_negative(a ^ b));
}

fn ts_rem_u64(a: vec2u, b: vec2u) -> vec2u { return ts_sub_64(a, ts_mul_64(ts_div_u64(a, b), b)); }

fn ts_rem_i64(a: vec2u, b: vec2u) -> vec2u { return ts_sub_64(a, ts_mul_64(ts_div_i64(a, b), b)); }

fn ts_power_u32(base: u32, times: vec2u) -> u32 {
  var result = 1u;
  var square = base;
  for (var left = times; any(left != vec2u()); left = ts_shr_u64(left, 1u)) {
    result *= select(1u, square, (left.x & 1u) != 0u);
    square *= square;
  }
  return result;
}

fn ts_power_i32(base: i32, times: vec2u) -> i32 { return i32(ts_power_u32(u32(base), times)); }

fn ts_power_u64(base: vec2u, times: vec2u) -> vec2u {
  var result = vec2u(1u, 0u);
  var square = base;
  for (var left = times; any(left != vec2u()); left = ts_shr_u64(left, 1u)) {
    result = select(result, ts_mul_64(result, square), (left.x & 1u) != 0u);
    square = ts_mul_64(square, square);
  }
  return result;
}

fn ts_power_i64(base: vec2u, times: vec2u) -> vec2u { return ts_power_u64(base, times); }

fn ts_power_overflows_u64(base: vec2u, times: vec2u) -> bool {
  var result = vec2u(1u, 0u);
  var square = base;
  var lost = vec2u();
  for (var left = times; any(left != vec2u()); left = ts_shr_u64(left, 1u)) {
    if (left.x & 1u) != 0u {
      lost |= ts_mul_hi_u64(result, square);
      result = ts_mul_64(result, square);
    }
    if ts_less_u64(vec2u(1u, 0u), left) { lost |= ts_mul_hi_u64(square, square); }
    square = ts_mul_64(square, square);
  }
  return any(lost != vec2u());
}

// If the magnitude fits a u64, the power fits an i64 when it has the sign that it should.
fn ts_power_overflows_i64(base: vec2u, times: vec2u) -> bool {
  let is_negative = ts_is_negative(base) & ((times.x & 1u) != 0u);
  return ts_power_overflows_u64(ts_abs_i64(base), times) | (ts_is_negative(ts_power_u64(base, times)) != is_negative);
}

fn ts_magnitude(x: f32) -> u32 { return bitcast<u32>(x) & 0x7fffffffu; }

fn ts_is_nan(x: f32) -> bool { return ts_magnitude(x) > 0x7f800000u; }

fn ts_is_finite(x: f32) -> bool { return ts_magnitude(x) < 0x7f800000u; }

// Whether |x| < limit. It is false for NaN.
fn ts_is_below(x: f32, limit: f32) -> bool { return ts_magnitude(x) < bitcast<u32>(limit); }

fn ts_is_truthy(x: f32) -> bool { return ts_magnitude(x) - 1u < 0x7f800000u; }

fn ts_infinity() -> f32 { return bitcast<f32>(ts_late(0x7f800000u)); }

fn ts_nan() -> f32 { return bitcast<f32>(ts_late(0x7fc00000u)); }

fn ts_copysign(x: f32, y: f32) -> f32 { return bitcast<f32>(ts_magnitude(x) | (bitcast<u32>(y) & 0x80000000u)); }

fn ts_abs_f32(x: f32) -> f32 { return bitcast<f32>(ts_magnitude(x)); }

// Clamps x between -limit and limit. NaN becomes one of those.
fn ts_limit(x: f32, limit: f32) -> f32 { return select(ts_copysign(limit, x), x, ts_is_below(x, limit)); }

// An integer that sorts as the float does.
fn ts_rank(x: f32) -> i32 { return bitcast<i32>(x) ^ ((bitcast<i32>(x) >> 31u) & 0x7fffffff); }

// -1, 0 or 1 as a is below, equal to or above b, and 2 if either is NaN. It takes -0 to be below 0.
fn ts_order(a: f32, b: f32) -> i32 {
  return select(i32(ts_rank(b) < ts_rank(a)) - i32(ts_rank(a) < ts_rank(b)), 2, ts_is_nan(a) | ts_is_nan(b));
}

fn ts_u32_from_f32(x: f32) -> u32 {
  let bits = bitcast<u32>(x);
  return select(select(u32(x), 0xffffffffu, bits >= 0x4f800000u), 0u, bits > 0x7f800000u);
}

fn ts_i32_from_f32(x: f32) -> i32 {
  let limit = (bitcast<i32>(x) >> 31u) ^ 0x7fffffff;
  return select(select(i32(x), limit, ts_magnitude(x) >= 0x4f000000u), 0, ts_is_nan(x));
}

fn ts_u64_from_f32(x: f32) -> vec2u {
  let bits = bitcast<u32>(x);
  if bits > 0x7f800000u { return vec2u(); }
  if bits >= 0x5f800000u { return vec2u(0xffffffffu); }
  if bits < 0x4b000000u { return vec2u(u32(x), 0u); }
  return ts_shl_64(vec2u((bits & 0x7fffffu) | 0x800000u, 0u), (bits >> 23u) - 150u);
}

fn ts_i64_from_f32(x: f32) -> vec2u {
  let negative = bitcast<i32>(x) < 0;
  let size = ts_u64_from_f32(bitcast<f32>(ts_magnitude(x)));
  if ts_is_negative(size) { return select(vec2u(0xffffffffu, 0x7fffffffu), vec2u(0u, 0x80000000u), negative); }
  return select(size, ts_neg_64(size), negative);
}

// Drops the last `count` bits, to nearest even.
fn ts_round_off(bits: u32, count: u32) -> u32 {
  return (bits + (1u << (count - 1u)) - 1u + ((bits >> count) & 1u)) >> count;
}

// With `to_odd`, the last bit tells whether any bit was dropped, so that a second rounding gives the right result.
fn ts_f32_from_u64(a: vec2u, to_odd: bool) -> f32 {
  let zeros = ts_leading_zeros(a);
  let top = ts_shl_64(a, zeros);
  let bits = (top.y >> 1u) | u32(((top.y & 1u) | top.x) != 0u);
  let digits = select(ts_round_off(bits, 7u), (bits >> 7u) | u32((bits & 127u) != 0u), to_odd);
  return bitcast<f32>(select(((189u - zeros) << 23u) + digits, 0u, zeros == 64u));
}

fn ts_f32_from_i64(a: vec2u, to_odd: bool) -> f32 {
  return bitcast<f32>(bitcast<u32>(ts_f32_from_u64(ts_abs_i64(a), to_odd)) | (a.y & 0x80000000u));
}

fn ts_f32_from_bf16(bits: u32) -> f32 { return bitcast<f32>(bits << 16u); }

fn ts_bf16_from_f32(x: f32) -> u32 { return select(ts_round_off(bitcast<u32>(x), 16u), 0x7fffu, ts_is_nan(x)); }

fn ts_f32_from_f16(bits: u32) -> f32 {
  let size = bits & 0x7fffu;  //-f16
  let normal = (size << 13u) + select(0x38000000u, 0x70000000u, size >= 0x7c00u);  //-f16
  let wide = select(normal, bitcast<u32>(f32(size) * 0x1p-24f), size < 0x400u);  //-f16
  return bitcast<f32>(wide | ((bits & 0x8000u) << 16u));  //-f16
//+f16   return unpack2x16float(bits).x;
}

fn ts_f16_from_f32(x: f32) -> u32 {
  let size = ts_magnitude(x);
  let small = ts_round_off((size & 0x7fffffu) | 0x800000u, clamp(126u - (size >> 23u), 1u, 31u));  //-f16-rounding
  let bits = select(min(ts_round_off(size - 0x38000000u, 13u), 0x7c00u), small, size < 0x38800000u);  //-f16-rounding
//+f16-rounding   let bits = select(pack2x16float(vec2f(bitcast<f32>(size), 0.0f)), 0x7c00u, size >= 0x477ff000u);
  return select(bits | ((bitcast<u32>(x) >> 16u) & 0x8000u), 0x7fffu, ts_is_nan(x));
}

// WGSL allows an error of 2.5 units in the last place, and promises nothing unless |y| is from 2^-126 to 2^126.
fn ts_rough_div(x: f32, y: f32) -> f32 { return x / y; }

// WGSL allows an error of 2 units in the last place.
fn ts_rough_rsqrt(x: f32) -> f32 { return inverseSqrt(x); }

// A finite x other than 0 is ts_digits(x) * 2^(ts_exponent(x) - 23), with bit 23 of the digits set.
fn ts_digits(x: f32) -> u32 {
  let size = ts_magnitude(x);
  return select((size & 0x7fffffu) | 0x800000u, size << (countLeadingZeros(size) - 8u), size < 0x800000u);
}

fn ts_exponent(x: f32) -> i32 {
  let size = ts_magnitude(x);
  return select(i32(size >> 23u) - 127, -118 - i32(countLeadingZeros(size)), size < 0x800000u);
}

// Rounds digits * 2^(exponent - 29) to a float, which may be subnormal or infinite. The digits' top bit is bit 29.
fn ts_compose(digits: u32, exponent: i32) -> f32 {
  let kept = ts_round_off(digits, u32(clamp(-120 - exponent, 6, 31)));
  return bitcast<f32>(min((u32(clamp(exponent + 126, 0, 254)) << 23u) + kept, 0x7f800000u));
}

// x * 2^power, for a positive normal x.
fn ts_scale(x: f32, power: i32) -> f32 {
  let bits = bitcast<u32>(x);
  return ts_compose(((bits & 0x7fffffu) | 0x800000u) << 6u, i32(bits >> 23u) - 127 + power);
}

// a / b * 2^31, within 0.52, for a < 2 * b < 2^27. It estimates 18 bits, and 14 more from the exact remainder.
fn ts_quotient(a: u32, b: u32) -> u32 {
  let inverse = ts_rough_div(1.0f, f32(b));
  let high = u32(f32(a) * inverse * 0x1p17f);
  let rest = f32(i32((a << 17u) - high * b));
  return (high << 14u) + u32(i32(floor(rest * inverse * 0x1p14f + 0.5f)));
}

// Correctly rounded. With WGSL's own division, 21 / 7 may come out below 3.
fn ts_div_f32(x: f32, y: f32) -> f32 {
  let divisor = ts_digits(y) | 0x800000u;
  let is_less = ts_digits(x) < divisor;
  let dividend = ts_digits(x) << u32(is_less);
  let near = ts_quotient(dividend, divisor);
  let rest = i32((dividend << 31u) - near * divisor);
  let below = near - u32(rest < 0);
  let digits = (below >> 2u) | u32(((below & 3u) | u32(rest)) != 0u);
  let size = bitcast<u32>(ts_compose(digits, ts_exponent(x) - ts_exponent(y) - i32(is_less)));
  let is_infinite = !ts_is_finite(x) | (ts_magnitude(y) == 0u);
  let is_zero = !ts_is_finite(y) | (ts_magnitude(x) == 0u);
  let is_nan = ts_is_nan(x) | ts_is_nan(y) | (is_infinite & is_zero);
  let bits = select(select(select(size, 0u, is_zero), 0x7f800000u, is_infinite), 0x7fc00000u, is_nan);
  return bitcast<f32>(bits | ((bitcast<u32>(x) ^ bitcast<u32>(y)) & 0x80000000u));
}

// Exact. WGSL's own remainder rounds a quotient first.
fn ts_rem_f32(x: f32, y: f32) -> f32 {
  let sizes = vec2u(ts_magnitude(x), ts_magnitude(y));
  if sizes.x >= 0x7f800000u || !ts_is_truthy(y) { return ts_nan(); }
  if sizes.x < sizes.y { return x; }
  let scales = max(sizes >> vec2u(23u), vec2u(1u)) - vec2u(1u);
  let digits = sizes - (scales << vec2u(23u));
  var rest = digits.x % digits.y;
  for (var left = scales.x - scales.y; left > 0u; left -= min(left, 8u)) { rest = (rest << min(left, 8u)) % digits.y; }
  let shift = min(countLeadingZeros(rest) - 8u, scales.y);
  return ts_copysign(bitcast<f32>(select((rest << shift) + ((scales.y - shift) << 23u), 0u, rest == 0u)), x);
}

var<workgroup> ts_agreed: u32;

// The first thread's value, in a form that WGSL's own analysis knows to be uniform.
fn ts_broadcast(value: u32, rank: u32) -> u32 {
  if rank == 0u { ts_agreed = value; }
  return workgroupUniformLoad(&ts_agreed);
}

// Whether this is the first fault since the host last looked. Its thread fills in the record when it ends.
fn ts_claim_record() -> bool { return atomicExchange(&faults.launch, params.launch.x) == 0u; }

fn ts_has_faulted() -> bool { return atomicLoad(&faults.launch) == params.launch.x; }
