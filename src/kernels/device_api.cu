// The kernels of -D, on NCCL's device API. They are compiled at run time, against the loaded NCCL's headers.
//
// The compiler is given VECTORISED (0 or 1), and KERNELS, a list such as "ALL_REDUCE(f32) ALLTOALL(u8)".

#include <cuda_fp16.h>
#include <nccl_device.h>

// These three are repeated in backend/nccl/device_api/launch.rs.
constexpr unsigned THREADS = 512;
constexpr size_t OPAQUE_BYTES = 2048;

struct Call {
  ncclWindow_t input_window, output_window;
  size_t input_offset, output_offset; // Equal modulo 16.
  size_t count;                       // For alltoall, of one part, which is a whole number of vectors.
};

static_assert(sizeof(ncclDevComm) <= OPAQUE_BYTES && sizeof(ncclDevCommRequirements) <= OPAQUE_BYTES,
              "this NCCL's structures have outgrown the room that nccl-perf gives them");

// Signed sums wrap just as unsigned ones do, so they share kernels.
using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using f16 = __half;
using f32 = float;
using f64 = double;
using Vector = uint4;

constexpr unsigned WARP = 32;
constexpr unsigned LINE_BYTES = 128;
constexpr int DEPTH = 8; // Vectors that a thread has in flight from one rank.

#define INLINE __device__ __forceinline__

// One place in every rank's window. NCCL maps the windows at equal distances, and asking for them before the first
// barrier hides the look-up behind it.
struct Everywhere {
  char *first;
  size_t distance;

  INLINE Everywhere(ncclWindow_t window, size_t offset)
      : first(static_cast<char *>(ncclGetLsaPointer(window, offset, 0))),
        distance(static_cast<char *>(ncclGetLsaPointer(window, offset, 1)) - first) {}

  template <typename Unit> INLINE Unit *at(int rank, size_t byte) const {
    char *address = first + rank * distance + byte;
    __builtin_assume(__isGlobal(address));
    return reinterpret_cast<Unit *>(address);
  }
};

struct Ranks {
  Everywhere input, output;
  int own, count;

  INLINE int after(int rank) const { return rank + 1 == count ? 0 : rank + 1; }
};

template <typename T> INLINE T add(T a, T b) { return a + b; }

template <typename T> INLINE Vector add(Vector a, Vector b) {
  if constexpr (sizeof(T) == 1) {
    return {__vadd4(a.x, b.x), __vadd4(a.y, b.y), __vadd4(a.z, b.z), __vadd4(a.w, b.w)};
  } else {
    using Lane = cuda::std::conditional_t<sizeof(T) == 2, __half2, T>;
    constexpr int LANES = sizeof(Vector) / sizeof(Lane);
    Lane sums[LANES], terms[LANES];
    memcpy(static_cast<void *>(sums), &a, sizeof a);
    memcpy(static_cast<void *>(terms), &b, sizeof b);
#pragma unroll
    for (int lane = 0; lane < LANES; lane++)
      sums[lane] = sums[lane] + terms[lane];
    memcpy(&a, sums, sizeof a);
    return a;
  }
}

// The first `used` of a thread's N units, which lie a block's width apart.
template <typename Unit, int N> struct Batch {
  Unit units[N] = {};

  INLINE Batch(const Unit *from, int used) {
#pragma unroll
    for (int i = 0; i < N; i++)
      if (i < used)
        units[i] = from[i * THREADS];
  }

  INLINE void store(Unit *to, int used) const {
#pragma unroll
    for (int i = 0; i < N; i++)
      if (i < used)
        to[i * THREADS] = units[i];
  }
};

// One thread of one rank reads a place on every rank and then writes it on every rank, so in place is safe.
template <typename T> struct Sum {
  Ranks ranks;

  template <typename Unit, int N> INLINE void move(size_t byte, int used) const {
    // Each rank starts with itself, so that they do not all turn to the same peer at once.
    Batch<Unit, N> total(ranks.input.at<Unit>(ranks.own, byte), used);
#pragma unroll 1
    for (int peer = ranks.after(ranks.own); peer != ranks.own; peer = ranks.after(peer)) {
      Batch<Unit, N> term(ranks.input.at<Unit>(peer, byte), used);
#pragma unroll
      for (int i = 0; i < N; i++)
        total.units[i] = add<T>(total.units[i], term.units[i]);
    }
    int peer = ranks.own;
#pragma unroll 1
    do {
      peer = ranks.after(peer);
      total.store(ranks.output.at<Unit>(peer, byte), used);
    } while (peer != ranks.own);
  }
};

// This rank's part for one peer.
struct Delivery {
  Ranks ranks;
  int peer;
  size_t part_bytes;

  template <typename Unit, int N> INLINE void move(size_t byte, int used) const {
    Batch<Unit, N> batch(ranks.input.at<Unit>(ranks.own, peer * part_bytes + byte), used);
    batch.store(ranks.output.at<Unit>(peer, ranks.own * part_bytes + byte), used);
  }
};

// The share of a message that falls to one of several blocks.
template <typename T> struct Share {
  size_t begin, end; // In bytes; whole vectors if VECTORISED, otherwise whole elements.
  size_t span;       // The length of a full share.
  // Bytes before the first vector and after the last, which the last block moves as elements.
  unsigned head = 0, tail = 0;
  size_t tail_begin;

  INLINE Share(const Call &call, unsigned block, unsigned blocks) {
    constexpr size_t UNIT = VECTORISED ? sizeof(Vector) : sizeof(T);
    size_t bytes = call.count * sizeof(T);
    // Starting on a cache line keeps a misaligned message as fast as any other.
    size_t lead = VECTORISED ? min(bytes, (0 - call.output_offset) % LINE_BYTES) : 0;
    tail_begin = lead + (bytes - lead) / UNIT * UNIT;
    size_t rows = (tail_begin - lead + WARP * UNIT - 1) / (WARP * UNIT);
    span = (rows + blocks - 1) / blocks * (WARP * UNIT);
    begin = min(lead + block * span, tail_begin);
    end = min(begin + span, tail_begin);
    if (block == blocks - 1) {
      head = lead;
      tail = bytes - tail_begin;
    }
  }

  // `thread` is any numbering of the block's threads.
  template <typename Work> INLINE void carry_out(const Work &work, unsigned thread) const {
    if constexpr (VECTORISED) {
      constexpr size_t ROW = THREADS * sizeof(Vector);
      size_t byte = begin + thread * sizeof(Vector);
#pragma unroll 1
      for (; byte + (DEPTH - 1) * ROW < end; byte += DEPTH * ROW)
        work.template move<Vector, DEPTH>(byte, DEPTH);
      if (byte + ROW < end)
        work.template move<Vector, DEPTH - 1>(byte, (end - byte + ROW - 1) / ROW);
      else if (byte < end)
        work.template move<Vector, 1>(byte, 1);
      // The last threads take the edges, since a small message leaves them idle.
      unsigned edge = (THREADS - 1 - thread) * sizeof(T);
      if (edge < head + tail)
        work.template move<T, 1>(edge < head ? edge : tail_begin + (edge - head), 1);
    } else {
#pragma unroll 1
      for (size_t byte = begin + thread * sizeof(T); byte < end; byte += THREADS * sizeof(T))
        work.template move<T, 1>(byte, 1);
    }
  }
};

// Each block meets the blocks of the same number on the other ranks. After the first meeting every rank's kernel has
// started, so its earlier work is complete. A kernel ends only when all its blocks have had the second, so by then no
// peer still reads or writes its buffers.
template <typename Body> INLINE void between_barriers(const Call &call, const ncclDevComm &comm, Body body) {
  Ranks ranks{
      {call.input_window, call.input_offset}, {call.output_window, call.output_offset}, comm.lsaRank, comm.lsaSize};
  ncclLsaBarrierSession<ncclCoopCta> barrier(ncclCoopCta(), comm, ncclTeamTagLsa(), blockIdx.x);
  barrier.sync(ncclCoopCta(), cuda::memory_order_acquire);
  body(ranks);
  // A releasing barrier would fence in every warp, which costs a microsecond more. Only the threads that signal a peer
  // need to, and the kernel's end orders what follows.
  __syncthreads();
  if (threadIdx.x + 1 < comm.lsaSize)
    cuda::atomic_thread_fence(cuda::memory_order_release, cuda::thread_scope_system);
  barrier.sync(ncclCoopCta(), cuda::memory_order_relaxed);
}

template <typename T> INLINE void all_reduce(const Call &call, const ncclDevComm &comm) {
  Share<T> share(call, blockIdx.x * comm.lsaSize + comm.lsaRank, gridDim.x * comm.lsaSize);
  between_barriers(call, comm, [&](const Ranks &ranks) { share.carry_out(Sum<T>{ranks}, threadIdx.x); });
}

template <typename T> INLINE void alltoall(const Call &call, const ncclDevComm &comm) {
  Share<T> share(call, blockIdx.x, gridDim.x);
  // Blocks start at different peers, so that all links are busy at once.
  int peer = (comm.lsaRank + blockIdx.x) % comm.lsaSize;
  between_barriers(call, comm, [&](const Ranks &ranks) {
    unsigned thread = threadIdx.x;
#pragma unroll 1
    for (int turn = 0; turn < ranks.count; turn++, peer = ranks.after(peer)) {
      share.carry_out(Delivery{ranks, peer, call.count * sizeof(T)}, thread);
      // Warps that a short part leaves idle take the next one meanwhile.
      thread = (thread - share.span / (VECTORISED ? sizeof(Vector) : sizeof(T))) % THREADS;
    }
  });
}

// Fills in what ncclDevCommCreate takes, so that the host need not know this release's layout.
extern "C" __global__ void write_requirements(ncclDevCommRequirements *requirements, int blocks) {
#ifdef NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER
  ncclDevCommRequirements wanted = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;
#else
  ncclDevCommRequirements wanted = {};
#endif
  wanted.lsaBarrierCount = blocks;
  *requirements = wanted;
}

// One block for each multiprocessor always fits, which the host relies on when ranks share a GPU.
#define KERNEL(collective, T)                                                                                          \
  extern "C" __global__ void __launch_bounds__(THREADS, 1)                                                             \
      collective##_##T(const __grid_constant__ Call call, const __grid_constant__ ncclDevComm comm) {                  \
    collective<T>(call, comm);                                                                                         \
  }
#define ALL_REDUCE(T) KERNEL(all_reduce, T)
#define ALLTOALL(T) KERNEL(alltoall, T)

#ifdef KERNELS
KERNELS
#else
// All of them, for checking this file.
ALL_REDUCE(u8)
ALL_REDUCE(u32)
ALL_REDUCE(u64)
ALL_REDUCE(f16)
ALL_REDUCE(f32)
ALL_REDUCE(f64)
ALLTOALL(u8)
ALLTOALL(u16)
ALLTOALL(u32)
ALLTOALL(u64)
#endif
