import type { const_ptr, f32, u32, u8 } from "@tsuba/gpu/types.js";
import { localArray } from "@tsuba/gpu/lang.js";
import { probe } from "./probe.js";

class Point {
  static readonly ORIGIN = new Point(0, 0);

  constructor(
    public x: f32,
    public y: f32 = 1,
  ) {}

  static diagonal(size: f32): Point {
    return new this(size, size);
  }

  get length(): f32 {
    return Math.sqrt(this.x * this.x + this.y * this.y);
  }

  set length(value: f32) {
    this.scale(value / this.length);
  }

  plus(other: Point): Point {
    return new Point(this.x + other.x, this.y + other.y);
  }

  scale(by: f32): this {
    this.x *= by;
    this.y *= by;
    return this;
  }
}

const STEP = new Point(3, 4);

probe("a class has fields, methods, accessors and statics", (put, { n, x, yes }) => {
  const point = new Point(n - 2, 4), same = point;
  put(point.length, new Point(x).y / 2, Point.diagonal(x).plus(STEP).y); // = 5, 0.5, 5.5
  point.length *= 2;
  put(same.x, point.scale(2).scale(0.5).y); // = 6, 8
  let walker = Point.ORIGIN;
  for (let i = 0; i < n; i++) walker = walker.plus(STEP);
  put(walker.length, (yes ? STEP : walker).length, [STEP, walker][n - 4].length); // = 25, 5, 25
  const { length } = walker, measured: { length: f32 } = walker;
  put(length, measured.length, +(walker instanceof Point), +({ ...walker } instanceof Point), +("plus" in walker)); // = 25, 25, 1, 0, 1
});

class Random {
  #state: u32;
  private draws: u8 = 255;
  declare readonly brand: "random";
  readonly next = (): u32 => {
    this.draws++;
    return this.#step() >>> 24;
  };

  constructor(seed: u32) {
    this.#state = seed;
  }

  #step(): u32 {
    return (this.#state = this.#state * 1664525 + 1013904223);
  }

  get count(): u32 {
    return this.draws;
  }
}

probe("fields may be private, and wrap as their types do", (put, { n }) => {
  const fixed = new Random(5), given = new Random(n), { next } = given;
  for (let i = 0; i < n - 3; i++) put(fixed.next(), next()); // = 60, 60, 187, 187
  put(given.count, Object.keys(given).length); // = 1, 2
});

class Stack<T extends number> {
  readonly items: T[];
  readonly capacity: number;
  size = 0;
  top?: T;

  constructor(capacity: number, readonly owner: { pushes: u32 }) {
    this.capacity = capacity;
    this.items = localArray<T>(this.capacity);
  }

  push(item: T): void {
    this.owner.pushes++;
    if (this.size < this.capacity) this.items[this.size++] = this.top = item;
  }

  pop(): T | undefined {
    return this.size > 0 ? this.items[--this.size] : undefined;
  }
}

probe("a constructor keeps constants, and shares records", (put, { n }) => {
  const counts = { pushes: 0 as u32 }, stack = new Stack<f32>(3, counts);
  put(stack.top ?? -1); // = -1
  for (let i = 0; i < n; i++) stack.push(i);
  put(counts.pushes, localArray<f32>(stack.capacity).length, stack.top! / 4); // = 5, 3, 0.5
  for (let item = stack.pop(); item !== undefined; item = stack.pop()) put(item / 2); // = 1, 0.5, 0
});

class Circle {
  readonly kind = "circle";
  constructor(public radius: f32) {}
  area(): f32 {
    return 3 * this.radius ** 2;
  }
  grow(): void {
    this.radius++;
  }
}

class Square {
  readonly kind = "square";
  side: f32;
  constructor(side: f32) {
    if (side < 0) this.side = -side;
    else this.side = side;
  }
  area(): f32 {
    return this.side ** 2;
  }
  grow(): void {
    this.side *= 2;
  }
}

probe("instances of several classes make a union", (put, { n, s, floats }) => {
  const scene = [new Circle(1), new Square(s)];
  for (let i = 0; i < n - 3; i++) scene[i].grow();
  put(scene[0].area(), scene[n - 4].area()); // = 12, 36
  let largest: Circle | Square | undefined;
  for (let i = 0; i < n; i++) {
    const shape = i % 2 ? new Circle(i) : new Square(i);
    if (!largest || shape.area() > largest.area()) largest = shape;
  }
  largest?.grow();
  put(largest?.area() ?? -1, largest instanceof Circle ? largest.radius : -1, +(largest?.kind === "square")); // = 48, 4, 0

  class Cursor {
    constructor(private readonly values: const_ptr<f32>, private readonly at: u32) {}
    get value(): f32 {
      return this.values[this.at] * n;
    }
    get following(): Cursor | null {
      return this.at < 2 ? new Cursor(this.values, this.at + 1) : null;
    }
  }
  let last: Cursor | undefined;
  for (let cursor: Cursor | null = new Cursor(floats, 0); cursor; cursor = cursor.following) last = cursor;
  put(last!.value); // = 15
});
