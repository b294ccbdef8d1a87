// block: host.md#host-programs-in-typescript ts
