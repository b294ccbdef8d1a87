// WGSL lets an adapter flush or round an f16 as it likes. This tries every one, and every tie between two.
enable f16;

// Bit 0 is set if a load, a store or a widening is wrong, and bit 1 if a rounding is. Bit 2 shows that it ran.
@group(0) @binding(0) var<storage, read_write> wrong: atomic<u32>;
@group(0) @binding(1) var<storage, read_write> halves: array<f16>;
var<workgroup> passed: array<f16, 64>;

fn widened(size: u32) -> u32 {
  return select((size << 13u) + 0x38000000u, bitcast<u32>(f32(size) * 0x1p-24f), size < 0x400u);
}

fn rounded(bits: u32) -> u32 { return pack2x16float(vec2f(bitcast<f32>(bits), 0.0f)); }

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
  passed[id.x % 64u] = f16(unpack2x16float(id.x).x);
  workgroupBarrier();
  halves[id.x ^ 1u] = passed[(id.x ^ 1u) % 64u];
  storageBarrier();
  let bits = pack2x16float(vec2f(f32(halves[id.x]))) & 0xffffu;
  let size = id.x & 0x7fffu;
  let wide = bitcast<u32>(unpack2x16float(bits).x);
  let wanted = select(widened(size), 0x7f800000u, size == 0x7c00u) | ((id.x & 0x8000u) << 16u);
  let is_kept = select(bits == id.x && wide == wanted, (wide & 0x7fffffffu) > 0x7f800000u, size > 0x7c00u);
  let tie = bitcast<u32>(0.5f * (bitcast<f32>(widened(size)) + bitcast<f32>(widened(size + 1u))));
  let is_nearest = rounded(tie - 1u) == size && rounded(tie) == size + size % 2u && rounded(tie + 1u) == size + 1u;
  // A compiler may take a rounding and a widening to cancel.
  let stays = bitcast<u32>(unpack2x16float(rounded(tie - 1u)).x) == widened(size);
  let found = u32(!is_kept) | (u32(size < 0x7bffu && !(is_nearest && stays)) << 1u) | (u32(id.x == 0u) << 2u);
  if found != 0u { atomicOr(&wrong, found); }
}
