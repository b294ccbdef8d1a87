@group(0) @binding(0) var<uniform> n: u32;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read_write> sums: array<f32>;
var<workgroup> partial: array<f32, 256>;

@compute @workgroup_size(256)
fn main(
  @builtin(local_invocation_index) t: u32,
  @builtin(workgroup_id) block: vec3u,
  @builtin(num_workgroups) grid: vec3u,
) {
  var own = 0.0;
  for (var i = block.x * 256u + t; i < n; i += grid.x * 256u) { own += x[i]; }
  partial[t] = own;
  workgroupBarrier();
  for (var stride = 128u; stride > 0u; stride >>= 1u) {
    if t < stride { partial[t] += partial[t + stride]; }
    workgroupBarrier();
  }
  if t == 0u { sums[block.x] = partial[0]; }
}
