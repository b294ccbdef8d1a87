// The run-time of a checked kernel. One core runs the whole grid, so the same launch always gives the same report.

namespace ts {

class Checker final : public Runtime {
 public:
  explicit Checker(Job& job)
      : job(job), kernel(*job.kernel), has_clusters(volume(kernel.cluster) > 1), ordering(has_clusters) {
    if (volume(job.grid.size) >> 32) throw Stop{TSUBA_NO_RESOURCES};
    shadow_buffers();
  }

  [[noreturn]] void abandon() override { throw Stop{TSUBA_CANCELLED}; }

  [[noreturn]] void fail(const Thread& thread, unsigned kind, unsigned site, unsigned object = 0, long long index = 0,
                         long long length = 0) override {
    report({kind, object, actor_of(thread, site), {}, index, length});
  }

  void fail_showing(const Thread& thread, unsigned kind, unsigned site, const long long (&values)[5]) override {
    tsuba_fault fault = {kind, 0, actor_of(thread, site)};
    __builtin_memcpy((char*)(&fault + 1) - sizeof values, values, sizeof values);
    report(fault);
  }

  void access(Thread& thread, const void* address, unsigned object, unsigned size, unsigned use,
              unsigned site) override {
    if (use == reads && read_again(thread, u64(address), site)) return;
    touch_now(thread, u64(address), object, size, use, site);
  }

  void access_later(Thread& thread, const void* address, unsigned size, unsigned use, unsigned site, unsigned agent,
                    unsigned step) override {
    const unsigned object = object_at(thread, u64(address));
    touch(thread, u64(address), object, size, use, site, agent, step);
  }

  void fence(Thread& thread, Scope scope) override {
    ordering.fence(actor(thread), scope);
    resume(thread);
  }

  void release(Thread& thread, const void* address, Scope scope) override {
    ordering.write(actor(thread), address, top_level(thread, address, scope), true, true);
    resume(thread);
  }

  void acquire(Thread& thread, const void* address, Scope scope) override {
    ordering.read(actor(thread), address, top_level(thread, address, scope), true);
  }

  void await(Thread& thread, unsigned agent, unsigned step) override {
    actor(thread).knows.clock.join({agent_key(block_of(thread).number, agent), step});
  }

  void deliver(Thread& thread, unsigned agent, unsigned step, const void* address, Scope scope) override {
    const Clock done(agent_key(block_of(thread).number, agent), step);
    ordering.deliver(actor(thread), done, address, top_level(thread, address, scope));
  }

  void fence_proxy(Thread& thread, unsigned agent, Scope memory) override {
    Ordering::fence_proxy(actor(thread), agent, memory);
    resume(thread);
  }

  void visit(Thread& thread, unsigned rank, unsigned site, unsigned agent, unsigned step) override {
    const Actor visitor = actor(thread);
    const u64 key = agent ? agent_key(visitor.block, agent) : thread_key(visitor.block, visitor.number);
    const unsigned short warp = visitor.number / 32;
    const Record record = {unsigned(visitor.block), agent ? step : visitor.knows.epoch, warp, (unsigned short)agent, site};
    team_checks(thread).blocks[rank].visits[key] = {record, &thread};
  }

  // Between two barriers, each thread's first value at a site is compared with the others' first, and so on.
  void expect_uniform(Thread& thread, u64 value, unsigned site) override {
    Vouched& vouched = checks_of(thread).vouched[site];
    vouched.counts.resize(block_of(thread).size);
    const unsigned at = vouched.counts[thread.number]++;
    if (at == vouched.values.size()) vouched.values.push_back({value, &thread});
    if (vouched.values[at].first == value) return;
    report({not_uniform, 0, actor_of(thread, site), actor_of(*vouched.values[at].second, site), 0, 0});
  }

  u64 bytes_per_team() const {
    return volume(kernel.cluster) * (volume(job.grid.block_size) * sizeof(Knowledge) + u64(kernel.shared_bytes) * 8);
  }

  void start(Team& team) {
    if (!team.checks) team.checks = &make_checks(team);
    TeamChecks& checks = *static_cast<TeamChecks*>(team.checks);
    for (BlockChecks& block : checks.blocks) block.threads.resize(volume(job.grid.block_size));
    std::memset(&checks.defined[0], 0, team.blocks.size() * kernel.shared_bytes);
  }

  // A shortcut holds one record, so it is good only while the block, the warp and the epoch stay the same.
  void resume(const Thread& thread) {
    const Actor running = actor(thread);
    const unsigned block = running.block, warp = thread.number / 32, epoch = running.knows.epoch;
    if (turn_of.block == block && turn_of.warp == warp && turn_of.epoch == epoch) return;
    turn_of = {block, warp, epoch};
    forget_shortcuts();
  }

  void retire(Team& team) {
    TeamChecks& checks = *static_cast<TeamChecks*>(team.checks);
    for (const RunningBlock& block : team.blocks) require_visits_ended(block);
    checks.releases.clear();
    for (BlockChecks& block : checks.blocks) {
      block.threads.clear();
      block.releases.clear();
      block.vouched.clear();
      block.visits.clear();
      block.barrier = 0;
      block.uses_fences = false;
      for (Shadow& shadow : block.shadows) {
        for (unsigned plane = 0; plane < shadow.planes_in_use(); ++plane) {
          for (u64 cell = 0; cell < shadow.cells; ++cell) history.clear(shadow.planes[plane][cell]);
        }
      }
    }
  }

  void meet(Thread* const* members, unsigned count, const Thread& first) {
    const RunningBlock& block = block_of(first);
    const bool of_warp = first.group == Group::warp, is_syncwarp = of_warp && first.orders;
    const unsigned start = of_warp ? first.number / 32 * 32 : first.number / 128 * 128 * (first.group < Group::block);
    bool is_whole = true;
    actors.clear();
    for (unsigned at = 0; at < count; ++at) {
      if (const Thread* member = members[at]) {
        if (member->site != first.site && !is_syncwarp) diverged(first, *member);
        if (first.orders) actors.push_back(actor(*member));
      } else if (of_warp) {
        is_whole &= start + at >= block.size;
      } else {
        const RunningBlock& other = first.group == Group::cluster ? block.team->blocks[at / block.size] : block;
        const Thread& gone = other.thread((start + at) % block.size);
        report({barrier_missed, 0, actor_of(first, first.site), actor_of(gone, first.site), 0, 0});
      }
    }
    if (first.group == Group::cluster) end_visits_of_threads(team_checks(first));
    if (!first.orders) return;
    ordering.meet(actors, first.group, is_whole);
    if (first.group == Group::block && !checks_of(first).vouched.empty()) checks_of(first).vouched.clear();
  }

  [[noreturn]] void diverged(const Thread& one, const Thread& other) {
    const unsigned kind = one.group < Group::block ? warp_differs : barrier_differs;
    report({kind, 0, actor_of(one, one.site), actor_of(other, other.site), 0, 0});
  }

  void end_slice() {
    if (job.fault.kind) throw Stop{TSUBA_FAULT};
  }

  // From now on `memory_hash` changes when memory does, and comes back when memory does.
  bool watch_memory() { return is_watching = true; }

  void ignore_memory() {
    if (std::exchange(is_watching, false)) watched = {};
  }

  u64 memory_hash() const {
    u64 sum = 0;
    for (const auto& [address, before] : watched) sum += mix(address, (void*)address, before.first) - before.second;
    return sum;
  }

  u64 watched_writes() const { return watched.size(); }

 private:
  using Actor = Ordering::Actor;

  struct Vouched {
    std::vector<std::pair<u64, const Thread*>> values;
    std::vector<unsigned> counts;
  };

  struct Visit {
    Record record;
    const Thread* thread;
  };

  struct BlockChecks : BlockOrder {
    std::vector<Shadow> shadows;
    std::unordered_map<unsigned, Vouched> vouched;
    std::map<u64, Visit> visits;  // The latest of each thread and agent.
  };

  struct TeamChecks {
    std::vector<BlockChecks> blocks;
    Releases releases;
    Zeroed<unsigned char> defined;
  };

  struct Access {
    const Thread& thread;
    Actor actor;
    u64 address;
    unsigned object, size, use, site;
  };

  struct alignas(64) Shortcut {
    u64 key;  // The turn and the site.
    u64 low, cells;
    Accesses *writes, *reads;
    unsigned shift, record, barrier;
    unsigned settled;  // A record that is known to come before.
    bool is_shared;
  };

  static constexpr unsigned shortcut_count = 256;

  Job& job;
  const Kernel& kernel;
  const bool has_clusters;
  History history;
  Ordering ordering;
  std::vector<Shadow> global_shadows;
  std::vector<Shadow*> shadow_of_buffer;  // Null where the kernel writes nothing, as reads alone cannot race.
  std::vector<Shadow*> all_shadows;
  std::forward_list<TeamChecks> teams;
  std::vector<Actor> actors;
  Shortcut shortcuts[shortcut_count] = {};
  u64 turn = u64(1) << 30;  // Above every site.
  struct { unsigned block, warp, epoch; } turn_of = {};
  bool is_watching = false;
  std::unordered_map<u64, std::pair<unsigned, u64>> watched;  // Each write's size, and a hash of what was there.

  static TeamChecks& team_checks(const Thread& thread) {
    return *static_cast<TeamChecks*>(block_of(thread).team->checks);
  }

  static BlockChecks& checks_of(const Thread& thread) { return *static_cast<BlockChecks*>(block_of(thread).checks); }

  static Actor actor(const Thread& thread) {
    BlockChecks& block = checks_of(thread);
    return {block_of(thread).number, thread.number, block, block.threads[thread.number]};
  }

  static tsuba_actor actor_of(Index block, Index thread, unsigned site) {
    return {site, {block.x, block.y, block.z}, {thread.x, thread.y, thread.z}};
  }

  static tsuba_actor actor_of(const Thread& thread, unsigned site) {
    return actor_of(thread.block->index, thread.index, site);
  }

  // A read of uninitialized memory is often half of a race, and the race is the more useful report. So only the reading
  // thread stops. A race that the others then meet replaces the report, and no other fault does.
  [[noreturn]] void report(const tsuba_fault& fault) {
    if (!job.fault.kind || fault.kind == race) job.fault = fault;
    if (fault.kind == uninitialized) throw Park{};
    throw Stop{TSUBA_FAULT};
  }

  [[noreturn]] void report(const Access& access, unsigned kind, tsuba_actor other = {}) {
    const Object& object = kernel.objects[access.object];
    u64 offset = 0, size = object.size;
    if (access.object < kernel.buffers) {
      const tsuba_buffer& buffer = job.grid.buffers[access.object];
      offset = access.address - buffer.low;
      size = buffer.high - buffer.low;
    } else {
      offset = shared_offset(access.thread, access.address) % kernel.shared_bytes - object.offset;
    }
    const long long index = offset / object.element, length = size / object.element;
    report({kind, access.object, actor_of(access.thread, access.site), other, index, length});
  }

  // Even a barrier that orders no memory keeps every block alive until all threads have come. Copies go on past it.
  static void end_visits_of_threads(TeamChecks& team) {
    for (BlockChecks& block : team.blocks) {
      for (auto at = block.visits.begin(); at != block.visits.end();) {
        at = at->second.record.agent ? std::next(at) : block.visits.erase(at);
      }
    }
  }

  // The block's shared memory lasts until its last thread ends, so one of its threads must know of each visit.
  void require_visits_ended(const RunningBlock& block) {
    const BlockChecks& checks = *static_cast<BlockChecks*>(block.checks);
    if (checks.visits.empty()) return;
    Clock known;
    for (const Knowledge& thread : checks.threads) known.join(thread.clock);
    for (const auto& [key, visit] : checks.visits) {
      if (!Ordering::unknown_to(known, visit.record, 1u << visit.thread->number % 32)) continue;
      report({block_ended, 0, actor_of(*visit.thread, visit.record.site), actor_of(block.thread(0), 0), 0, 0});
    }
  }

  // Arguments that overlap share one shadow.
  void shadow_buffers() {
    const tsuba_buffer* buffers = job.grid.buffers;
    std::vector<unsigned> order;
    for (unsigned at = 0; at < kernel.buffers; ++at) {
      if (buffers[at].low < buffers[at].high) order.push_back(at);
    }
    std::sort(order.begin(), order.end(), [&](unsigned a, unsigned b) { return buffers[a].low < buffers[b].low; });
    global_shadows.reserve(order.size());
    shadow_of_buffer.resize(kernel.buffers);
    u64 cells = 0;
    for (size_t first = 0, end = 0; first < order.size(); first = end) {
      u64 low = buffers[order[first]].low, high = buffers[order[first]].high;
      unsigned grain = 16;
      bool written = false;
      for (; end < order.size() && buffers[order[end]].low < high; ++end) {
        high = std::max(high, buffers[order[end]].high);
        grain = std::min(grain, kernel.objects[order[end]].grain);
        written |= kernel.objects[order[end]].written;
      }
      if (!written) continue;
      Shadow& shadow = global_shadows.emplace_back();
      shadow.cover(low, high, grain);
      all_shadows.push_back(&shadow);
      for (size_t at = first; at < end; ++at) shadow_of_buffer[order[at]] = &shadow;
      cells += shadow.cells;
      history.most_links += shadow.cells * (grain / 2) / 2;
    }
    history.expect_cells(cells);
  }

  TeamChecks& make_checks(Team& team) {
    TeamChecks& checks = teams.emplace_front();
    checks.defined.reset(team.blocks.size() * kernel.shared_bytes);
    checks.blocks.resize(team.blocks.size());
    for (RunningBlock& block : team.blocks) {
      BlockChecks& own = checks.blocks[block.rank];
      block.checks = &own;
      own.cluster_releases = &checks.releases;
      own.shadows.resize(kernel.shared_arrays);
      const Object* array = kernel.objects + kernel.buffers;
      for (Shadow& shadow : own.shadows) {
        const u64 low = u64(block.shared) + array->offset;
        shadow.cover(low, low + array->size, array->grain);
        shadow.is_shared = true;
        all_shadows.push_back(&shadow);
        ++array;
      }
    }
    return checks;
  }

  static u64 shared_offset(const Thread& thread, u64 address) {
    return address - u64(block_of(thread).team->blocks[0].shared);
  }

  unsigned object_at(const Thread& thread, u64 address) const {
    const u64 offset = shared_offset(thread, address);
    const bool is_shared = offset < volume(kernel.cluster) * kernel.shared_bytes;
    unsigned at = 0;
    for (; at < kernel.buffers; ++at) {
      if (job.grid.buffers[at].low <= address && address < job.grid.buffers[at].high) return at;
    }
    for (; is_shared && at < kernel.buffers + kernel.shared_arrays; ++at) {
      if (offset % kernel.shared_bytes - kernel.objects[at].offset < kernel.objects[at].size) return at;
    }
    return ~0u;
  }

  // No thread outside the cluster can reach its shared memory, whatever the scope says.
  unsigned top_level(const Thread& thread, const void* address, Scope scope) const {
    const bool is_shared = shared_offset(thread, u64(address)) < volume(kernel.cluster) * kernel.shared_bytes;
    return std::min(Ordering::level_of(scope), is_shared ? 1 : levels);
  }

  // The commonest access by far: a read of what the block wrote before its last barrier, at a site where the warp has
  // read before.
  __attribute__((always_inline)) bool read_again(const Thread& thread, u64 address, unsigned site) {
    Shortcut& known = shortcuts[site % shortcut_count];
    const u64 cell = (address - known.low) >> known.shift;
    if (known.key != turn + site || cell >= known.cells) return false;
    const unsigned written = known.writes[cell] >> 5;
    if (written != known.settled) {
      const Record& writer = history.records[written];
      if (!written || writer.epoch > known.barrier || writer.block != turn_of.block || writer.agent) return false;
      known.settled = written;
    }
    history.add(known.reads[cell], known.record, thread.number % 32, known.barrier, known.is_shared);
    return true;
  }

  void leave_shortcut(const Access& access, const Shadow& shadow, unsigned record) {
    if (shadow.has_atomics || access.size >> shadow.shift != 1) return;
    shortcuts[access.site % shortcut_count] = {
        turn + access.site, shadow.low, shadow.cells, &shadow.planes[plain_writes][0], &shadow.planes[plain_reads][0],
        shadow.shift, record, access.actor.order.barrier, ~0u, shadow.is_shared};
  }

  void forget_shortcuts() { turn += u64(1) << 30; }

  __attribute__((noinline)) void touch_now(const Thread& thread, u64 address, unsigned object, unsigned size,
                                           unsigned use, unsigned site) {
    const bool is_input = object < kernel.buffers && !shadow_of_buffer[object] && !job.grid.buffers[object].defined;
    if (!is_input) touch(thread, address, object, size, use, site, 0, 0);
  }

  void touch(const Thread& thread, u64 address, unsigned object, unsigned size, unsigned use, unsigned site,
             unsigned agent, unsigned step) {
    const Access access{thread, actor(thread), address, object, size, use, site};
    Shadow* shadow;
    unsigned char* defined;
    if (access.object < kernel.buffers) {
      const tsuba_buffer& buffer = job.grid.buffers[access.object];
      shadow = shadow_of_buffer[access.object];
      defined = buffer.defined ? buffer.defined + (access.address - buffer.low) : nullptr;
    } else if (access.object - kernel.buffers < kernel.shared_arrays) {
      TeamChecks& team = team_checks(access.thread);
      const u64 offset = shared_offset(access.thread, access.address);
      shadow = &team.blocks[has_clusters ? offset / kernel.shared_bytes : 0].shadows[access.object - kernel.buffers];
      defined = &team.defined[offset];
    } else {
      return;
    }
    if (shadow) {
      if (history.is_due()) history.collect(all_shadows), forget_shortcuts();
      const Actor& actor = access.actor;
      const unsigned epoch = agent ? step : actor.knows.epoch, scope = access.use >> scope_shift & 3;
      const bool is_engine = use & by_engine;
      const unsigned record = history.number_of(actor.block, epoch, actor.number / 32, agent, site, scope, is_engine);
      const u64 first = (access.address - shadow->low) >> shadow->shift;
      for (u64 cell = first; cell < first + (access.size >> shadow->shift); ++cell) {
        if (is_engine) require_proxy_fences(access, *shadow, cell);
        if (access.use & atomic) touch_atomically(access, *shadow, cell, record);
        else touch_plainly(access, *shadow, cell, record);
      }
      if (use & atomic) synchronize(access);
      if (use == reads && !agent) leave_shortcut(access, *shadow, record);
    }
    if (defined && access.use & reads && !is_defined(defined, access.size)) report(access, uninitialized);
    if (!(access.use & writes)) return;
    if (defined) size == 4 ? std::memset(defined, 1, 4) : std::memset(defined, 1, size);
    if (!is_watching) return;
    watched.insert({access.address, {access.size, mix(access.address, (void*)access.address, access.size)}});
  }

  static bool is_defined(const unsigned char* flags, unsigned size) {
    if (size == 4) return flags[0] && flags[1] && flags[2] && flags[3];
    return !std::memchr(flags, 0, size);
  }

  __attribute__((always_inline)) void touch_plainly(const Access& access, Shadow& shadow, u64 cell, unsigned record) {
    const bool is_write = access.use & writes;
    require_order(access, shadow.planes[plain_writes][cell]);
    if (shadow.has_atomics && !follows_atomic_writes(access, shadow, cell)) {
      require_order(access, shadow.planes[atomic_writes][cell]);
    }
    if (!is_write) return note(access, shadow, plain_reads, cell, record);
    require_order(access, shadow.planes[plain_reads][cell]);
    if (shadow.has_atomics) require_order(access, shadow.planes[atomic_reads][cell]);
    for (unsigned plane = plain_reads; plane < shadow.planes_in_use(); ++plane) {
      history.clear(shadow.planes[plane][cell]);
    }
    shadow.planes[plain_writes][cell] = record << 5 | access.actor.number % 32;
  }

  void touch_atomically(const Access& access, Shadow& shadow, u64 cell, unsigned record) {
    const bool is_write = access.use & writes;
    if (!shadow.has_atomics) shadow.expect_atomics(), forget_shortcuts();
    shadow.has_narrow_atomics |= history.records[record].scope < unsigned(Scope::device);
    require_order(access, shadow.planes[plain_writes][cell]);
    if (is_write) require_order(access, shadow.planes[plain_reads][cell]);
    if (shadow.has_narrow_atomics) {
      require_scope(access, shadow.planes[atomic_writes][cell], history.records[record]);
      if (is_write) require_scope(access, shadow.planes[atomic_reads][cell], history.records[record]);
    }
    note(access, shadow, is_write ? atomic_writes : atomic_reads, cell, record);
    if (is_write) history.clear(shadow.planes[witnesses][cell]);
    if (access.use & observes) note(access, shadow, witnesses, cell, record);
  }

  void synchronize(const Access& access) {
    const void* address = (const void*)access.address;
    const unsigned order = access.use >> order_shift;
    const unsigned top = top_level(access.thread, address, Scope(access.use >> scope_shift & 3));
    const bool loads = access.use & (reads | observes);
    if (loads) ordering.read(access.actor, address, top, order & unsigned(Order::acquire));
    if (access.use & writes) ordering.write(access.actor, address, top, order & unsigned(Order::release), loads);
    resume(access.thread);
  }

  // A thread that has seen the last atomic write to a counter comes after all of them, so it may reset the counter
  // with a plain store. A plain read is excused only at an address that was released to. Elsewhere it usually means a
  // missing barrier.
  bool follows_atomic_writes(const Access& access, Shadow& shadow, u64 cell) {
    Accesses set = shadow.planes[witnesses][cell];
    if (!set || !(access.use & writes || ordering.was_released(access.actor, (void*)access.address))) return false;
    for (; set; set = history.first(set).next) {
      const History::Link link = history.first(set);
      if (Ordering::unordered(access.actor, history.records[link.record], link.lanes) != link.lanes) return true;
    }
    return false;
  }

  void note(const Access& access, Shadow& shadow, Plane plane, u64 cell, unsigned record) {
    const Actor& actor = access.actor;
    history.add(shadow.planes[plane][cell], record, actor.number % 32, actor.order.barrier, shadow.is_shared);
  }

  __attribute__((always_inline)) void require_order(const Access& access, Accesses set) {
    while (set) {
      const History::Link link = history.first(set);
      const Record& record = history.records[link.record];
      const bool is_settled = record.block == access.actor.block && record.epoch <= access.actor.order.barrier;
      if (!is_settled || record.agent) require_order(access, record, link.lanes, race);
      set = link.next;
    }
  }

  __attribute__((noinline)) void require_order(const Access& access, const Record& record, unsigned lanes, Fault kind) {
    if (const unsigned racing = Ordering::unordered(access.actor, record, lanes)) report(access, kind, record, racing);
  }

  [[noreturn]] void report(const Access& access, Fault kind, const Record& earlier, unsigned lanes) {
    const Index thread = unflatten(earlier.warp * 32 + __builtin_ctz(lanes), job.grid.block_size);
    report(access, kind, actor_of(unflatten(earlier.block, job.grid.size), thread, earlier.site));
  }

  // The compiler places these fences. This judges its work by what really happens.
  __attribute__((noinline)) void require_proxy_fences(const Access& access, Shadow& shadow, u64 cell) {
    for (const Plane plane : {plain_writes, plain_reads, atomic_writes, atomic_reads}) {
      const bool conflicts = access.use & writes || plane == plain_writes || plane == atomic_writes;
      if (!conflicts || plane >= shadow.planes_in_use()) continue;
      for (Accesses set = shadow.planes[plane][cell]; set; set = history.first(set).next) {
        const History::Link link = history.first(set);
        const Record& record = history.records[link.record];
        if (record.is_engine) continue;
        const unsigned lanes = Ordering::without_proxy_fence(access.actor, record, link.lanes, shadow.is_shared);
        if (!lanes) continue;
        require_order(access, record, lanes, race);
        report(access, unfenced, record, lanes);
      }
    }
  }

  // Two atomics race unless the scope of each takes in the other's thread.
  void require_scope(const Access& access, Accesses set, const Record& mine) {
    for (; set; set = history.first(set).next) {
      const History::Link link = history.first(set);
      const Record& theirs = history.records[link.record];
      const Scope narrower = Scope(std::min<unsigned>(+mine.scope, +theirs.scope));
      if (narrower >= Scope::device || theirs.block == mine.block) continue;
      bool is_neighbour = false;
      for (const RunningBlock& block : block_of(access.thread).team->blocks) {
        is_neighbour |= block.number == theirs.block;
      }
      if (narrower == Scope::block || !is_neighbour) require_order(access, theirs, link.lanes, race_of_scopes);
    }
  }
};

}  // namespace ts
