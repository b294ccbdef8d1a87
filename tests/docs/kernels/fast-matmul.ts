// block: fast-matmul.md#from-a-naive-matrix-product-to-the-fast-one ts
// block: fast-matmul.md#1-a-thread-for-each-element ts
// block: fast-matmul.md#2-tiles-and-tensor-cores ts
// block: fast-matmul.md#3-the-copy-engine-and-warpgroups ts
// block: fast-matmul.md#5-fuse-what-comes-next ts
