// block: fast-matmul.md#thread-by-thread ts
// block: fast-matmul.md#1-a-thread-for-each-element ts
// block: fast-matmul.md#2-shared-memory-and-tensor-cores ts
// block: fast-matmul.md#3-the-copy-engine-and-warpgroups ts
// block: fast-matmul.md#from-the-library ts
