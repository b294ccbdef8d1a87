// As a program these tests launch plain kernels. `checked.test.ts` runs them again on checked ones.
import "./bounds.js";
import "./buffers.js";
import "./language.js";
import "./modules.js";
import "./ownership.js";
import "./tasks.js";
