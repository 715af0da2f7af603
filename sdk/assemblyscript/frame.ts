// The frame through which the host passes each call's inputs and reads its verdict. docs/abi.md specifies it.

export const FRAME_SIZE = 8 << 10;
const ENTRY_SIZE = 8;

export const enum Flag {
  DryRun = 1,
  Shadow = 2,
  Reached = 4,
  Failed = 8,
}

@unmanaged
class Frame {
  size: u32;
  headerSize: u16;
  flags: u8;
  priority: i8;
  nowNs: i64;
  random: u64;
  // Each table has a u16 offset in its low half and a u16 count in its high half.
  gaugeTable: u32;
  cellTable: u32;
  textTable: u32;
  event: i32;
  latencyNs: i64;
  // The guest writes these.
  note: u64;
  status: u16;
  cause: u16;
  retryAfterMs: u32;
  reasonAddress: usize;
  reasonSize: u32;
  threshold: f64;
}

export const frame = changetype<Frame>(memory.data(FRAME_SIZE, ENTRY_SIZE));

/** Returns the address of the entry at `index` of `table`, or 0 if there is none. */
export function locateEntry(table: u32, index: i32): usize {
  return <u32>index < table >>> 16 ? changetype<usize>(frame) + (table & 0xffff) + ENTRY_SIZE * index : 0;
}

export function hasFlag(flag: Flag): bool {
  return (frame.flags & flag) != 0;
}
