// A stand-in for the NVIDIA driver, for any runtime that loads `libcuda.so.1`.
//
// Device memory is the host's. It loads real CUBINs and holds launches to their parameter sizes, runs `axpy` and
// no other kernel, and keeps the last launch for `fakeLastLaunch`. FAKE_CUDA_CARDS lists its GPUs, as in "90,86".
// With FAKE_CUDA_LOG it prints every launch. After `fakeFaultNext`, a launch does what a guard that fails does.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, NO_DEVICE = 100, INVALID_IMAGE = 200,
       INVALID_CONTEXT = 201, INVALID_HANDLE = 400, NOT_FOUND = 500, NOT_READY = 600, OUT_OF_RESOURCES = 701,
       LAUNCH_FAILED = 719 };
enum { MAX_CARDS = 8, MAX_BLOCKS = 4096, MAX_PARAMETERS = 256, CLUSTER_DIMENSION = 4, EARLY_START = 6 };
#define CAPACITY ((size_t)1 << 30)

typedef struct { int index, sm; } Context;
typedef struct { Context *context; char *image; } Module;
typedef struct {
  Context *context;
  char name[64];
  unsigned count, bytes, shared_limit, offsets[MAX_PARAMETERS], sizes[MAX_PARAMETERS];
} Function;
typedef struct { uint32_t id, padding, value[16]; } Attribute;
typedef struct { uint32_t grid[3], block[3], shared; void *stream; Attribute *attributes; uint32_t count; } Config;
typedef struct {
  uint64_t number, stream;
  uint32_t device, grid[3], block[3], cluster[3], shared, bytes;
  uint8_t parameters[16384];
} Launch;
typedef struct { char *start; size_t bytes; int device; } Block;
typedef struct { uint32_t kind, object, site, rest[13]; int64_t index, length; uint32_t claimed, number, *bell; } Record;

static Context cards[MAX_CARDS];
static int card_count, started_in, waits, host_waits, fault, busy, replays, captures, object_count;
static void *awaited[MAX_BLOCKS], *captured, *pool_stream;
static struct { void *data; void (*destroy)(void *); } objects[MAX_BLOCKS];
static Block blocks[MAX_BLOCKS];
static size_t used;
static Launch last;
static Function *last_function;
static int modules, trapped;
static Record next_fault;
static struct { char *start; size_t bytes; } reserved[8];
static int reserved_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread Context *stack[32];
static __thread int depth, capture_mode;
#define CURRENT stack[depth]
#define NEED_CONTEXT if (started_in != getpid()) return NOT_INITIALIZED; if (!CURRENT) return INVALID_CONTEXT

// Only a table of launches has more than 4 KiB of parameters, and those are read from the log.
void fakeLastLaunch(Launch *to) { memcpy(to, &last, offsetof(Launch, parameters) + 4096); }
const char *fakeNameOf(Function *function) { return function->name; }
const char *fakeLastKernel(void) { return last_function->name; }
int fakeModules(void) { return modules; }
// The next launch fills the record that its last parameter points to. If that asks for a trap, every later wait fails.
void fakeFaultNext(unsigned kind, unsigned site, int64_t index, int64_t length) {
  next_fault = (Record){.kind = kind, .site = site, .index = index, .length = length};
}
// Addresses that count as a range of `cuMemAddressReserve`.
void fakeReserve(char *start, size_t bytes) { reserved[reserved_count].start = start, reserved[reserved_count++].bytes = bytes; }
size_t fakeBytesInUse(void) { return used; }
int fakeStreamWaits(void) { return waits; }
int fakeHostWaits(void) { return host_waits; }
// The stream whose event a wait was for, by the wait's number. It is null for an event of the whole context.
void *fakeAwaited(int number) { return awaited[number % MAX_BLOCKS]; }
// One stream at a time can pretend to be captured. Its work still runs.
void fakeCapture(void *stream) { captured = stream, captures++; }
void fakeDestroyCapturedGraphs(void) { while (object_count--) objects[object_count].destroy(objects[object_count].data); object_count = 0; }
int fakeReplays(void) { return replays; }
// While it is busy, no event is done until it has been waited for.
void fakeSetBusy(int value) { busy = value; }
void fakeFailNextWait(int status) { fault = status; }

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status) {
  Dl_info self;
  dladdr((void *)fakeLastLaunch, &self);
  void *library = dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  char versioned[128];
  snprintf(versioned, sizeof versioned, "%s_v2", name);
  if (!(*function = dlsym(library, versioned))) *function = dlsym(library, name);
  if (status) *status = !*function;
  return 0;
}

int cuInit(unsigned flags) {
  if (started_in && started_in != getpid()) return NOT_INITIALIZED;
  char *text = getenv("FAKE_CUDA_CARDS") ? getenv("FAKE_CUDA_CARDS") : "90";
  for (; !started_in && *text && card_count < MAX_CARDS; card_count++, text += *text == ',')
    cards[card_count] = (Context){card_count, strtol(text, &text, 10)};
  started_in = getpid();
  return card_count ? 0 : NO_DEVICE;
}
// NVRTC asks any driver that it finds for these private tables.
int cuGetExportTable(const void **table, const void *id) { *table = NULL; return NOT_FOUND; }
int cuDriverGetVersion(int *version) {
  *version = getenv("FAKE_CUDA_VERSION") ? atoi(getenv("FAKE_CUDA_VERSION")) : 13000;
  return 0;
}
int cuDeviceGetCount(int *count) { *count = card_count; return 0; }
int cuDeviceGet(int *device, int index) { *device = index; return index < card_count ? 0 : 101; }
int cuDeviceGetName(char *name, int size, int device) { snprintf(name, size, "Fake sm_%d", cards[device].sm); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { *bytes = CAPACITY; return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
  int sm = cards[device].sm, shared_kib = sm == 80 ? 163 : sm == 90 ? 227 : 99;
  *value = attribute == 75 ? sm / 10 : attribute == 76 ? sm % 10 : attribute == 97 ? shared_kib * 1024 : 0;
  if (attribute == 16) *value = 132;
  return 0;
}

int cuDevicePrimaryCtxRetain(Context **context, int device) { *context = &cards[device]; return 0; }
int cuCtxGetCurrent(Context **context) { *context = CURRENT; return 0; }
int cuCtxSetCurrent(Context *context) { CURRENT = context; return 0; }
int cuCtxPushCurrent_v2(Context *context) { stack[++depth] = context; return 0; }
int cuCtxPopCurrent_v2(Context **context) {
  if (context) *context = CURRENT;
  return depth ? (depth--, 0) : INVALID_CONTEXT;
}
int cuCtxSynchronize(void) { NEED_CONTEXT; int status = fault; fault = 0; return trapped ? trapped : status; }
int cuThreadExchangeStreamCaptureMode(int *mode) { int old = capture_mode; capture_mode = *mode; *mode = old; return 0; }

int cuMemAlloc_v2(char **address, size_t bytes) {
  NEED_CONTEXT;
  if (!bytes) return INVALID_VALUE;
  int status = OUT_OF_MEMORY;
  pthread_mutex_lock(&lock);
  for (int i = 0; i < MAX_BLOCKS && status && bytes <= CAPACITY - used; i++) {
    if (blocks[i].start || posix_memalign((void **)address, 256, bytes)) continue;
    blocks[i] = (Block){*address, bytes, CURRENT->index};
    used += bytes;
    status = 0;
  }
  pthread_mutex_unlock(&lock);
  return status;
}
int cuMemFree_v2(char *address) {
  NEED_CONTEXT;
  pthread_mutex_lock(&lock);
  int i = 0;
  while (i < MAX_BLOCKS && blocks[i].start != address) i++;
  if (i == MAX_BLOCKS) abort();
  used -= blocks[i].bytes;
  blocks[i].start = NULL;
  memset(address, 0xdd, blocks[i].bytes < 4096 ? blocks[i].bytes : 4096);
  free(address);
  pthread_mutex_unlock(&lock);
  return 0;
}
// A pool keeps nothing here, so `fakeBytesInUse` shows whether scratch was given back.
int cuMemPoolCreate(void **pool, void *properties) { *pool = &pool_stream; return 0; }
int cuMemPoolSetAttribute(void *pool, int attribute, void *value) { return 0; }
int cuMemPoolDestroy(void *pool) { return 0; }
int cuMemPoolTrimTo(void *pool, size_t keep) { return 0; }
int cuMemAllocFromPoolAsync(char **address, size_t bytes, void *pool, void *stream) {
  pool_stream = stream;
  return cuMemAlloc_v2(address, bytes);
}
int cuMemFreeAsync(char *address, void *stream) { return stream == pool_stream ? cuMemFree_v2(address) : INVALID_VALUE; }
int cuMemHostAlloc(char **address, size_t bytes, unsigned flags) { return cuMemAlloc_v2(address, bytes); }
int cuMemAllocManaged(char **address, size_t bytes, unsigned flags) { return cuMemAlloc_v2(address, bytes); }
int cuMemFreeHost(char *address) { return cuMemFree_v2(address); }
int cuMemcpyAsync(void *to, void *from, size_t bytes, void *stream) { NEED_CONTEXT; memmove(to, from, bytes); return 0; }
int cuMemHostGetDevicePointer_v2(char **device, char *host, unsigned flags) { *device = host; return 0; }
int cuPointerGetAttributes(unsigned count, int *attributes, void **values, char *address) {
  Block found = {NULL, 0, -2};
  int is_plain = 0;
  for (int i = 0; i < MAX_BLOCKS; i++)
    if (blocks[i].start && (size_t)(address - blocks[i].start) < blocks[i].bytes) found = blocks[i], is_plain = 1;
  for (int i = 0; i < reserved_count; i++)
    if ((size_t)(address - reserved[i].start) < reserved[i].bytes) found = (Block){reserved[i].start, reserved[i].bytes, 0};
  for (unsigned i = 0; i < count; i++) {
    switch (attributes[i]) {
      case 2: *(int *)values[i] = found.start ? 2 : 0; break;
      case 9: *(int *)values[i] = found.device; break;
      case 10: *(int *)values[i] = is_plain; break;
      case 11: *(char **)values[i] = found.start; break;
      case 12: *(size_t *)values[i] = found.bytes; break;
      case 17: *(void **)values[i] = NULL; break;
      default: *(int *)values[i] = 0;
    }
  }
  return 0;
}

// A stream is only the context that made it. An event has that, and then the stream on which it was recorded.
static int create(Context ***handle) { NEED_CONTEXT; *handle = malloc(2 * sizeof(void *)); **handle = CURRENT; return 0; }
int cuStreamCreate(Context ***stream, unsigned flags) { return create(stream); }
int cuStreamDestroy_v2(void *stream) { free(stream); return 0; }
int cuStreamSynchronize(void *stream) { NEED_CONTEXT; return trapped; }
int cuStreamQuery(void *stream) { NEED_CONTEXT; return trapped; }
int cuStreamIsCapturing(void *stream, int *status) { *status = stream && stream == captured; return 0; }
// Its later parameters differ between CUDA 12 and 13.
int cuStreamGetCaptureInfo(void *stream, int *status, uint64_t *id, void **graph) {
  *id = captures, *graph = objects;
  return cuStreamIsCapturing(stream, status);
}
int cuUserObjectCreate(void **object, void *data, void (*destroy)(void *), unsigned references, unsigned flags) {
  objects[object_count].data = data, objects[object_count++].destroy = destroy;
  return 0;
}
int cuGraphRetainUserObject(void *graph, void *object, unsigned count, unsigned flags) { return 0; }
int cuStreamWaitEvent(void *stream, void **event, unsigned flags) { NEED_CONTEXT; awaited[waits++ % MAX_BLOCKS] = event[1]; return 0; }
int cuCtxRecordEvent(Context *context, void **event) { event[1] = NULL; return 0; }
int cuEventCreate(Context ***event, unsigned flags) { return create(event); }
int cuEventDestroy_v2(void *event) { free(event); return 0; }
int cuEventRecord(Context **event, void *stream) { NEED_CONTEXT; event[1] = stream; return *event == CURRENT ? 0 : INVALID_HANDLE; }
int cuEventQuery(void *event) { return busy ? NOT_READY : trapped; }
int cuEventSynchronize(void *event) { host_waits++; return trapped; }
int cuEventElapsedTime_v2(float *milliseconds, void *start, void *end) { *milliseconds = 1; return 0; }

int cuModuleLoadData(Module **module, const Elf64_Ehdr *elf) {
  NEED_CONTEXT;
  if (memcmp(elf->e_ident, ELFMAG, SELFMAG)) return INVALID_IMAGE;
  int sm = elf->e_flags >> (elf->e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff;
  if (sm / 10 != CURRENT->sm / 10 || sm > CURRENT->sm) return 209;
  modules++;
  size_t bytes = elf->e_shoff + elf->e_shnum * elf->e_shentsize;
  *(*module = malloc(sizeof(Module))) = (Module){CURRENT, memcpy(malloc(bytes), elf, bytes)};
  return 0;
}

// A kernel's `.nv.info.NAME` section is a list of records, and those tagged 0x17 place its parameters. Past 4 KiB, it is 0x45.
int cuModuleGetFunction(Function **found, Module *module, const char *name) {
  Elf64_Ehdr *elf = (Elf64_Ehdr *)module->image;
  Elf64_Shdr *sections = (Elf64_Shdr *)(module->image + elf->e_shoff);
  for (int i = 0; i < elf->e_shnum; i++) {
    char *title = module->image + sections[elf->e_shstrndx].sh_offset + sections[i].sh_name;
    if (strncmp(title, ".nv.info.", 9) || strcmp(title + 9, name)) continue;
    Function *function = *found = calloc(1, sizeof(Function));
    *function = (Function){module->context, .shared_limit = 48 * 1024};
    snprintf(function->name, sizeof function->name, "%s", name);
    uint8_t *at = (uint8_t *)module->image + sections[i].sh_offset, *end = at + sections[i].sh_size;
    for (; at < end; at += 4 + (at[0] == 4 ? ((uint16_t *)at)[1] : 0)) {
      if (at[1] != 0x17 && at[1] != 0x45) continue;
      unsigned index = ((uint16_t *)at)[4], offset = ((uint16_t *)at)[5], size = ((uint32_t *)at)[3] >> (at[1] == 0x17 ? 18 : 0);
      function->offsets[index] = offset, function->sizes[index] = size, function->count++;
      if (offset + size > function->bytes) function->bytes = offset + size;
    }
    return 0;
  }
  return NOT_FOUND;
}
int cuFuncGetParamInfo(Function *function, size_t index, size_t *offset, size_t *size) {
  if (index >= function->count) return INVALID_VALUE;
  *offset = function->offsets[index], *size = function->sizes[index];
  return 0;
}
int cuFuncGetAttribute(int *value, int attribute, Function *function) { *value = attribute ? 0 : 1024; return 0; }
int cuFuncSetAttribute(Function *function, int attribute, int value) {
  if (attribute == 8) function->shared_limit = value;
  return 0;
}

static void stop(uint64_t parameter) {
  Record *record = (Record *)(parameter & ~1ull);
  if (!record->claimed) memcpy(record, &next_fault, offsetof(Record, claimed));
  record->claimed = 1 + (parameter & 1), next_fault.kind = 0;
  if (!*record->bell) *record->bell = record->number;
  if (parameter & 1) trapped = LAUNCH_FAILED;
}

static void print_last(int is_early) {
  printf("%s", last_function->name);
  for (int axis = 0; axis < 3; axis++) printf(" %u,%u,%u", last.grid[axis], last.block[axis], last.cluster[axis]);
  printf(" %u%s ", last.shared, is_early ? ",early" : "");
  for (unsigned i = 0; i < last.bytes; i++) printf("%02x", last.parameters[i]);
  puts("");
  fflush(stdout);
}

int cuLaunchKernelEx(const Config *config, Function *function, void **parameters, void **extra) {
  if (trapped) return trapped;
  if (function->context != CURRENT) return INVALID_HANDLE;
  if ((uintptr_t)config->stream > 2 && *(Context **)config->stream != CURRENT) return INVALID_HANDLE;
  if (config->shared > function->shared_limit || !config->grid[0] || !config->grid[1] || !config->grid[2])
    return INVALID_VALUE;
  if (!parameters && (extra ? *(size_t *)extra[3] : 0) != function->bytes) return OUT_OF_RESOURCES;
  pthread_mutex_lock(&lock);
  last.number++, last.stream = (uintptr_t)config->stream, last.device = CURRENT->index;
  last.shared = config->shared, last.bytes = function->bytes;
  for (int axis = 0; axis < 3; axis++) {
    int clustered = config->count && config->attributes->id == CLUSTER_DIMENSION;
    last.grid[axis] = config->grid[axis], last.block[axis] = config->block[axis];
    last.cluster[axis] = clustered ? config->attributes->value[axis] : 1;
  }
  memset(last.parameters, 0, function->bytes);
  for (unsigned i = 0; i < function->count; i++) {
    void *value = parameters ? parameters[i] : (char *)extra[1] + function->offsets[i];
    memcpy(last.parameters + function->offsets[i], value, function->sizes[i]);
  }
  last_function = function;
  const Attribute *final = config->count ? config->attributes + config->count - 1 : NULL;
  if (getenv("FAKE_CUDA_LOG")) print_last(final && final->id == EARLY_START && final->value[0] == 1);
  if (next_fault.kind) stop(*(uint64_t *)(last.parameters + function->offsets[function->count - 1]));
  if (!strcmp(function->name, "axpy")) {
    struct { float gain, *x, *y; uint32_t n; } given;
    memcpy(&given, last.parameters, sizeof given);
    for (uint64_t i = 0; i < given.n && i < (uint64_t)config->grid[0] * config->block[0]; i++)
      given.y[i] += given.gain * given.x[i];
  }
  pthread_mutex_unlock(&lock);
  return 0;
}
int cuLaunchKernel(Function *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared, void *stream, void **parameters, void **extra) {
  return cuLaunchKernelEx(&(Config){{gx, gy, gz}, {bx, by, bz}, shared, stream}, function, parameters, extra);
}

int cuTensorMapEncodeTiled(void *map) { memset(map, 0, 128); return 0; }
int cuGetErrorName(int status, const char **name) { return INVALID_VALUE; }
int cuCtxGetDevice(int *device) { NEED_CONTEXT; *device = CURRENT->index; return 0; }
int cuModuleUnload(Module *module) { free(module->image); free(module); return 0; }
int cuMemGetInfo_v2(size_t *left, size_t *total) { NEED_CONTEXT; *left = CAPACITY - used, *total = CAPACITY; return 0; }
#define MEMSET(bits) int cuMemsetD##bits##Async(uint##bits##_t *to, unsigned value, size_t count, void *stream) { \
  NEED_CONTEXT; while (count) to[--count] = value; return 0; }
MEMSET(8) MEMSET(16) MEMSET(32)

// A graph runs the latest node whose dependencies are met, so that a missing one shows.
typedef struct { Function *function; Config config; char *to, *from; size_t bytes; int after[64], count, done; } Node;
typedef struct { Node nodes[256]; int count; } Graph;
typedef struct { Function *function; uint32_t grid[3], block[3], shared; void **parameters, **extra; } KernelNode;
typedef struct { size_t place[4]; int type; char *host, *address; size_t rest[4]; } CopySide;
typedef struct { CopySide from, to; size_t width, height, depth; } CopyNode;

int cuGraphCreate(Graph **graph, unsigned flags) { *graph = calloc(1, sizeof(Graph)); return 0; }
int cuGraphDestroy(Graph *graph) { free(graph); return 0; }
int cuGraphExecDestroy(Graph *graph) { free(graph); return 0; }
static int add_node(Node **added, Graph *graph, Node **after, size_t count, Node node) {
  if (graph->count == 256 || count > 64) return INVALID_VALUE;
  while (count--) node.after[node.count++] = after[count] - graph->nodes;
  *(*added = &graph->nodes[graph->count++]) = node;
  return 0;
}
int cuGraphAddKernelNode_v2(Node **added, Graph *graph, Node **after, size_t count, const KernelNode *given) {
  Node node = {given->function, .bytes = given->extra ? *(size_t *)given->extra[3] : 0};
  memcpy(&node.config, given->grid, 7 * sizeof(uint32_t));
  if (node.bytes) node.from = memcpy(malloc(node.bytes), given->extra[1], node.bytes);
  return add_node(added, graph, after, count, node);
}
int cuGraphAddDependencies_v2(Graph *graph, Node **from, Node **to, const uint64_t *edge, size_t count) {
  static Attribute early = {EARLY_START, 0, {1}};
  if (count != 1 || *edge != 0x10001 || !(*from)->function || !(*to)->function) return INVALID_VALUE;
  (*to)->after[(*to)->count++] = *from - graph->nodes;
  (*to)->config.attributes = &early, (*to)->config.count = 1;
  return 0;
}
int cuGraphKernelNodeSetAttribute(Node *node, int attribute, const void *value) { return 0; }
int cuGraphAddMemcpyNode(Node **added, Graph *graph, Node **after, size_t count, const CopyNode *given, Context *context) {
  if (!context || given->from.type != 4 || given->to.type != 4 || given->height * given->depth != 1) return INVALID_VALUE;
  Node node = {.to = given->to.address, .from = given->from.address, .bytes = given->width};
  return add_node(added, graph, after, count, node);
}
int cuGraphInstantiateWithFlags(Graph **copy, Graph *graph, uint64_t flags) {
  *(*copy = malloc(sizeof(Graph))) = *graph;
  return 0;
}
int cuGraphLaunch(Graph *graph, void *stream) {
  int status = 0;
  replays++;
  for (int i = graph->count - 1; i >= 0 && !status; i--) {
    Node *node = &graph->nodes[i];
    int ready = node->done != replays;
    for (int j = 0; j < node->count; j++) ready &= graph->nodes[node->after[j]].done == replays;
    if (!ready) continue;
    void *extra[] = {(void *)1, node->from, (void *)2, &node->bytes, NULL};
    if (node->function) status = cuLaunchKernelEx(&node->config, node->function, NULL, extra);
    else memmove(node->to, node->from, node->bytes);
    node->done = replays, i = graph->count;
  }
  return status;
}
