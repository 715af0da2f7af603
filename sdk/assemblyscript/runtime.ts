// Replacements for the functions that AssemblyScript imports from JavaScript. asconfig.json selects them.
// They use WASI, which is also available while top-level statements run. They use no globals and do not
// allocate, because the allocator calls abortCall too.

@external("wasi_snapshot_preview1", "fd_write")
declare function writeFile(descriptor: i32, vectors: usize, vectorCount: i32, writtenSize: usize): i32;

@external("wasi_snapshot_preview1", "random_get")
declare function getRandomBytes(buffer: usize, size: i32): i32;

function writeErrorBytes(address: usize, size: usize): void {
  const STANDARD_ERROR = 2;
  const vector = memory.data(8, 4);
  store<usize>(vector, address);
  store<usize>(vector, size, 4);
  writeFile(STANDARD_ERROR, vector, 1, vector);
}

function writeError(text: string): void {
  const MAX_LENGTH = 512; // In UTF-16 code units, each of which takes at most 3 bytes.
  const buffer = memory.data(3 * MAX_LENGTH);
  writeErrorBytes(buffer, String.UTF8.encodeUnsafe(changetype<usize>(text), min(text.length, MAX_LENGTH), buffer));
}

function writeErrorNumber(value: u32): void {
  if (value >= 10) writeErrorNumber(value / 10);
  const digit = memory.data(1);
  store<u8>(digit, "0123456789".charCodeAt(value % 10));
  writeErrorBytes(digit, 1);
}

/** Logs a thrown error or a failed assertion as "FILE:LINE: MESSAGE", and traps. */
export function abortCall(message: string | null = null, file: string | null = null, line: u32 = 0, _column: u32 = 0): void {
  if (file !== null) {
    writeError(file);
    writeError(":");
    writeErrorNumber(line);
    writeError(": ");
  }
  writeError(message === null ? "assertion failed" : message);
  writeError("\n");
  unreachable();
}

/** Seeds Math.random. */
export function getRandomSeed(): f64 {
  const buffer = memory.data(8, 8);
  getRandomBytes(buffer, 8);
  return load<f64>(buffer);
}
