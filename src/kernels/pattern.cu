// Writes and checks test patterns. device.rs launches these kernels and mirrors the structs;
// host.rs does the same work on the CPU. After a change, regenerate pattern.ptx as
// docs/development.md says.

using u8 = unsigned char;
using u32 = unsigned int;
using u64 = unsigned long long;

constexpr u32 VECTOR = 16;
constexpr u32 ROWS = 2048;
constexpr u32 RUN = 32;
constexpr u32 THREADS = 256;
constexpr u32 VECTORS_PER_THREAD = 4;
constexpr u32 TILE = THREADS * VECTORS_PER_THREAD;
constexpr u32 SEGMENTS = 32;

struct alignas(VECTOR) Vector {
  u64 low;
  u64 high;
};

struct Segment {
  u64 address;
  u64 bytes;
  u64 first_vector;
  u32 rotation;
  u32 table;
  u32 tally;
  u32 end_block; // one past the last block that works on this segment
};

struct Tally {
  u64 wrong;
  u64 first_address;
};

struct Batch {
  const Vector *tables;
  Tally *tallies;
  u64 width;
  Segment segments[SEGMENTS];
};

// What one block works on: TILE vectors of the 16-byte grid, of which the segment may cover a part.
struct Tile {
  u64 begin;
  u64 end;
  u64 address;
  u64 first_vector;
  const Vector *table;
  u32 rotation;
  u32 tally;

  __device__ explicit Tile(const Batch &batch) {
    u32 found = 0;
    u32 first_block = 0;
    while (blockIdx.x >= batch.segments[found].end_block) {
      first_block = batch.segments[found++].end_block;
    }
    const Segment &segment = batch.segments[found];
    const u64 skipped = u64(blockIdx.x - first_block) * TILE;
    begin = segment.address;
    end = segment.address + segment.bytes;
    address = (begin / VECTOR + skipped) * VECTOR;
    first_vector = segment.first_vector + skipped;
    table = batch.tables + u64(segment.table) * ROWS;
    rotation = segment.rotation;
    tally = segment.tally;
  }

  __device__ bool covers(u64 from, u64 bytes) const { return from >= begin && from + bytes <= end; }

  __device__ bool is_whole() const { return covers(address, u64(TILE) * VECTOR); }

  __device__ u64 address_of(u32 turn) const { return address + u64(turn * THREADS + threadIdx.x) * VECTOR; }

  // The same choice of row as row_of in mod.rs.
  __device__ Vector pattern(u32 turn) const {
    const u64 index = first_vector + (turn * THREADS + threadIdx.x);
    u64 mixed = (index / RUN) * 0x9e3779b97f4a7c15ULL;
    mixed = (mixed ^ (mixed >> 32)) * 0xd6e8feb86659fd93ULL;
    const u32 row = (u32(mixed >> 53) + u32(index % RUN) + rotation) % ROWS;
    Vector vector;
    asm("ld.global.nc.v2.u64 {%0, %1}, [%2];" : "=l"(vector.low), "=l"(vector.high) : "l"(table + row));
    return vector;
  }
};

// Message data bypasses L1, which then holds only the table.
__device__ Vector load(u64 address) {
  Vector vector;
  asm volatile("ld.global.cg.v2.u64 {%0, %1}, [%2];" : "=l"(vector.low), "=l"(vector.high) : "l"(address));
  return vector;
}

__device__ void store(u64 address, Vector vector) {
  asm volatile("st.global.cg.v2.u64 [%0], {%1, %2};" : : "l"(address), "l"(vector.low), "l"(vector.high));
}

__device__ u64 from_byte(Vector vector, u32 byte) { return (byte < 8 ? vector.low : vector.high) >> (byte % 8 * 8); }

extern "C" __global__ void __launch_bounds__(THREADS) fill(const Batch batch) {
  const Tile tile(batch);
  if (tile.is_whole()) {
#pragma unroll
    for (u32 turn = 0; turn < VECTORS_PER_THREAD; turn++) {
      store(tile.address_of(turn), tile.pattern(turn));
    }
    return;
  }
#pragma unroll 1
  for (u32 turn = 0; turn < VECTORS_PER_THREAD && tile.address_of(turn) < tile.end; turn++) {
    const u64 address = tile.address_of(turn);
    const Vector vector = tile.pattern(turn);
    if (tile.covers(address, VECTOR)) {
      store(address, vector);
      continue;
    }
#pragma unroll 1
    for (u32 byte = 0; byte < VECTOR; byte++) {
      if (tile.covers(address + byte, 1)) {
        *reinterpret_cast<u8 *>(address + byte) = u8(from_byte(vector, byte));
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) check(const Batch batch) {
  const Tile tile(batch);
  // A vector that the segment only partly covers is read whole: it cannot straddle a page.
  Vector differences[VECTORS_PER_THREAD];
#pragma unroll
  for (u32 turn = 0; turn < VECTORS_PER_THREAD; turn++) {
    differences[turn] = tile.address_of(turn) < tile.end ? load(tile.address_of(turn)) : Vector{0, 0};
  }
  u64 any = 0;
#pragma unroll
  for (u32 turn = 0; turn < VECTORS_PER_THREAD; turn++) {
    const Vector expected = tile.pattern(turn);
    differences[turn].low ^= expected.low;
    differences[turn].high ^= expected.high;
    any |= differences[turn].low | differences[turn].high;
  }
  if (any == 0) {
    return;
  }

  const u32 width = u32(batch.width);
  const u64 element_bits = ~0ULL >> (64 - 8 * width);
  u64 wrong = 0;
  u64 first_address = ~0ULL;
#pragma unroll
  for (u32 turn = 0; turn < VECTORS_PER_THREAD; turn++) {
#pragma unroll 1
    for (u32 byte = 0; byte < VECTOR && tile.address_of(turn) < tile.end; byte += width) {
      const u64 address = tile.address_of(turn) + byte;
      if (tile.covers(address, width) && (from_byte(differences[turn], byte) & element_bits) != 0) {
        first_address = wrong++ == 0 ? address : first_address;
      }
    }
  }
  if (wrong != 0) {
    atomicAdd(&batch.tallies[tile.tally].wrong, wrong);
    atomicMin(&batch.tallies[tile.tally].first_address, first_address);
  }
}
