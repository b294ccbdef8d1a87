struct View { yaw: f32, pitch: f32, distance: f32, exposure: f32, lens: vec2f }
struct Vertex { @builtin(position) place: vec4f, @location(0) value: vec3f }

@group(0) @binding(0) var<uniform> view: View;
@group(0) @binding(1) var sharp: texture_2d<f32>;
@group(0) @binding(2) var coarse: texture_2d<f32>;
@group(0) @binding(3) var smoothing: sampler;

fn turned(point: vec2f, angle: f32) -> vec2f {
  return vec2f(point.x * cos(angle) - point.y * sin(angle), point.x * sin(angle) + point.y * cos(angle));
}

@vertex fn star(@location(0) position: vec3f, @location(1) light: vec3f) -> Vertex {
  let level = turned(position.xy, view.yaw);
  let upright = turned(vec2f(level.y, position.z), -view.pitch);
  let depth = view.distance - upright.y;
  return Vertex(vec4f(vec2f(level.x, upright.x) * view.lens, 0.5 * depth, depth), light);
}

// A pixel of the coarse picture gathers thousands of stars, and an f16 holds 65,504 at most.
@fragment fn shine(star: Vertex) -> @location(0) vec4f { return vec4f(star.value / 16.0, 0.0); }

@vertex fn screen(@builtin(vertex_index) corner: u32) -> Vertex {
  let at = vec2f(f32(corner & 1u), f32(corner >> 1u)) * 2.0;
  return Vertex(vec4f(2.0 * at.x - 1.0, 1.0 - 2.0 * at.y, 0.0, 1.0), vec3f(at, 0.0));
}

// Adds a glow from the coarse picture, and fits the light to the screen's range.
@fragment fn develop(pixel: Vertex) -> @location(0) vec4f {
  let sizes = vec2f(textureDimensions(coarse));
  var glow = vec3f();
  for (var tap = 0.5; tap < 12.0; tap += 1.0) {
    let offset = turned(vec2f(0.2 * tap, 0.0), 2.4 * tap);
    glow += textureSampleLevel(coarse, smoothing, pixel.value.xy + offset / sizes, 0.0).rgb / 12.0;
  }
  let share = sizes / vec2f(textureDimensions(sharp));
  let light = view.exposure * (0.45 * textureLoad(sharp, vec2u(pixel.place.xy), 0).rgb + glow * share.x * share.y);
  let shown = log(1.0 + 2.0 * light) / 3.2;
  return vec4f(pow(min(shown, vec3f(1.0)), vec3f(0.8)) + vec3f(0.008, 0.012, 0.035), 1.0);
}
