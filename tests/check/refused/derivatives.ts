const SLOPE = derivative((x: f32) => x * x)(3);

kernel({ name: "impure" }, (out: global_ptr<f32>): void => {
  out[1] = derivative((x: f32) => (out[2] = x * x))(out[0]); // error: derivative
  let calls = 0;
  out[1] = derivative((x: f32) => x * calls++)(out[0]); // error: derivative
  out[1] = derivative((x: f32) => shflXor(x, 1))(out[0]); // error: derivative
  out[1] = derivative((x: f32) => bitcast<f32>(bitcast<u32>(x) >> 1))(out[0]); // error: derivative
});

kernel({ name: "no function of a float" }, (out: global_ptr<f32>, n: u32): void => {
  derivative(3); // error: type-mismatch
  derivative((x: f32) => x, 1); // error: derivative
  derivative((count: u32, x: f32) => count * x)(n, out[0]); // error: derivative
  derivative((x: f32) => [x, x])(out[0]); // error: derivative
  derivative((x: f32, y: f32) => x * y, 1)(out[0]); // error: type-mismatch
  out[0] = SLOPE; // error: not-constant
});
