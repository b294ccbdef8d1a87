class Base {
  static made = 0;
  x: f32 = 0;
  get twice(): f32 { return 2 * this.x; }
  move(): void { this.x++; } // error: read-only
}
class Derived extends Base {}
class Counted {
  static count = 0;
  constructor() { Counted.count++; }
}
class Lazy {
  reads = 0;
  get next(): number { return this.reads++; }
}
class Plain {
  constructor(public x: f32) {}
  shift(): void { this.x++; }
}
class Bound {
  static cache: WeakMap<object, number> = new WeakMap();
  count = 0;
  tick = () => this.count++;
}
class Patched { value(): number { return 1; } }
class Assigned { static size = 1; }
class Kept {
  constructor(public x: f32) {}
  reader() { return () => this.x; }
}
const logged = (value: unknown) => value;
@logged class Decorated {}
class Replaced { constructor() { return { x: 1 }; } }
class Late { x!: f32; constructor(flag: boolean) { if (flag) this.x = 1; } }

const FIXED = new Base(), KEPT = new Plain(1), SHIFTED = new Plain(2), LAZY = new Lazy();
const BOUND = new Bound();
SHIFTED.shift();
BOUND.tick();
Patched.prototype.value = () => 2;
Object.assign(Assigned, { size: 2 });
console.log(new Counted(), LAZY.next);

kernel({ name: "classes" }, (out: global_ptr<f32>, n: u32): void => {
  new Derived(); // error: unsupported
  new Decorated(); // error: unsupported
  new Replaced(); // error: unsupported
  new Plain(1, 2); // error: type-mismatch
  new Base().twice = 1; // error: read-only
  new Base().y = 1; // error: unknown-name
  Base.made++; // error: read-only
  FIXED.move();
  out[0] = KEPT.x;
  out[0] = SHIFTED.x; // error: not-constant
  out[0] = LAZY.reads; // error: not-constant
  out[0] = BOUND.count; // error: not-constant
  out[0] = new Lazy().next + new Bound().tick();
  out[0] = new Patched().value(); // error: not-constant
  out[0] = Assigned.size; // error: not-constant
  out[0] = Counted.count; // error: not-constant
  sharedArray<Plain>(4); // error: type-mismatch
});

kernel({ name: "an unset field" }, (out: global_ptr<f32>, n: u32): void => {
  out[0] = new Late(n > 0).x; // error: uninitialized
});

kernel({ name: "a copy" }, (out: global_ptr<f32>, n: u32): void => {
  const a = new Plain(out[0]), b = new Plain(out[1]), chosen = n ? a : b;
  chosen.x = 1; // error: aliasing
  out[0] = a.x;
});

kernel({ name: "a function that keeps this" }, (out: global_ptr<f32>, n: u32): void => {
  let kept = new Kept(out[0]);
  const read = kept.reader();
  for (let i = 0; i < n; i++) {
    out[i] = read();
    kept = new Kept(i); // error: aliasing
  }
});

kernel({ name: "a parameter" }, (point: Plain): void => {}); // error: type-mismatch
