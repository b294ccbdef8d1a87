function wait(): void {
  syncthreads(); // error: divergent-barrier
}

function lookup(p: global_ptr<u32>): u32 {
  if (threadIdxX() > 3) return 0;
  return p[0];
}

kernel({ name: "divergent", block: [128, 1, 1] }, (p: global_ptr<u32>, n: u32): void => {
  const t = threadIdxX(), own = localArray<u32>(2);
  if (p[t] > 0) wait();
  let flag = false;
  if (t === 0) flag = true;
  if (flag) syncthreads(); // error: divergent-barrier
  for (let i = 0; i < n; i++) {
    syncthreads(); // error: divergent-barrier
    if (i === t) break;
  }
  for (let i = 0; i < n; i++) {
    if (i === t) continue;
    syncthreads(); // error: divergent-barrier
  }
  own[n] = t;
  if (own[0] > 0) syncthreads(); // error: divergent-barrier
  if (atomicAdd(addr(p, 0), 1) > 0) syncthreads(); // error: divergent-barrier
  if (lookup(p) > 0) syncthreads(); // error: divergent-barrier
  switch (warpId()) {
    case 0: syncthreads(); // error: divergent-barrier
  }
  let carried = n;
  while (carried > 0) {
    syncthreads(); // error: divergent-barrier
    carried = p[t];
  }
});

kernel({ name: "uniform", block: [128, 1, 1] }, (p: global_ptr<u32>, n: u32): void => {
  const t = threadIdxX(), shared = sharedArray<u32>(1);
  let i = t;
  for (; i < n; i += 128) if (p[i] === 0) break;
  for (i = 0; i < n; i++) {
    syncthreads();
    if (i === t) continue;
    p[t] = lookup(p);
  }
  if (shared[0] > 0 || threadIdxY() > 0 || t < 128) syncthreads();
  if (uniform(p[t]) > 0) syncthreads();
  while (syncthreadsOr(p[t] > 0)) p[t] -= 1;
  if (blockIdxX() > n) return;
  syncthreads();
  if (t > 0) return;
  p[0] = 1;
});
