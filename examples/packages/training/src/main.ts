// Run it with `tsuba run examples/packages/training`, and add `--device cpu` where there is no GPU.

import { Device } from "@tsuba/tch/index.js";
import { train } from "./train.js";

const { losses, accuracy } = train(Device.cuda(0), 301);
for (let step = 0; step < losses.length; step += 50) console.log(`step ${step}: loss ${losses[step].toFixed(4)}`);
console.log(`accuracy ${(100 * accuracy).toFixed(1)}%`);
