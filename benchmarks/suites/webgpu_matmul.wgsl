// The innermost loops are unrolled by hand, which keeps the sums in registers.

@group(0) @binding(0) var<uniform> n: u32;
@group(0) @binding(1) var<storage, read> a: array<f32>;
@group(0) @binding(2) var<storage, read> b: array<f32>;
@group(0) @binding(3) var<storage, read_write> c: array<f32>;

const TILE = 64u;
const DEPTH = 16u;
const PART = 4u;
var<workgroup> tile_a: array<f32, TILE * DEPTH>;
var<workgroup> tile_b: array<f32, DEPTH * TILE>;

@compute @workgroup_size(16, 16)
fn main(
  @builtin(local_invocation_id) own: vec3u,
  @builtin(local_invocation_index) thread: u32,
  @builtin(workgroup_id) block: vec3u,
) {
  let row = block.y * TILE;
  let column = block.x * TILE;
  var sums: array<vec4f, PART>;
  for (var start = 0u; start < n; start += DEPTH) {
    for (var part = 0u; part < PART; part++) {
      let at = part * 256u + thread;
      tile_a[at] = a[(row + at / DEPTH) * n + start + at % DEPTH];
      tile_b[at] = b[(start + at / TILE) * n + column + at % TILE];
    }
    workgroupBarrier();
    for (var k = 0u; k < DEPTH; k++) {
      let left = own.y * PART * DEPTH + k;
      let top = k * TILE + own.x * PART;
      let across = vec4f(tile_b[top], tile_b[top + 1u], tile_b[top + 2u], tile_b[top + 3u]);
      sums[0] = fma(vec4f(tile_a[left]), across, sums[0]);
      sums[1] = fma(vec4f(tile_a[left + DEPTH]), across, sums[1]);
      sums[2] = fma(vec4f(tile_a[left + 2u * DEPTH]), across, sums[2]);
      sums[3] = fma(vec4f(tile_a[left + 3u * DEPTH]), across, sums[3]);
    }
    workgroupBarrier();
  }
  let first = (row + own.y * PART) * n + column + own.x * PART;
  put(first, sums[0]);
  put(first + n, sums[1]);
  put(first + 2u * n, sums[2]);
  put(first + 3u * n, sums[3]);
}

fn put(at: u32, values: vec4f) {
  c[at] = values.x;
  c[at + 1u] = values.y;
  c[at + 2u] = values.z;
  c[at + 3u] = values.w;
}
