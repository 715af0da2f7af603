import { encodeText, readBytes, readText, toNanoseconds } from "./convert";
import * as host from "./tidegate";

function readValue(key: ArrayBuffer, keySize: i32, _index: i32, buffer: usize, capacity: i32): i32 {
  return host.shared_get(key, keySize, buffer, capacity);
}

/**
 * A store of counters and values shared by all of a gate's instances on one node. Entries survive
 * reloads and new plugin versions. Keys and values have up to 64 KiB, and a `ttlMs` of 0 means no expiry.
 */
export namespace shared {
  /**
   * Adds `delta` to the counter at `key` and returns the sum. A counter starts at zero and
   * expires `ttlMs` after its creation. While the store is full, new counters are not stored.
   */
  export function addToCounter(key: string, delta: i64, ttlMs: f64 = 0): i64 {
    const bytes = encodeText(key);
    return host.shared_add(bytes, bytes.byteLength, delta, toNanoseconds(ttlMs));
  }

  export function getCounter(key: string): i64 {
    return addToCounter(key, 0);
  }

  export function getBytes(key: string): ArrayBuffer | null {
    return readBytes(readValue, key);
  }

  export function getString(key: string): string | null {
    return readText(readValue, key);
  }

  /** Returns false if the store is full. */
  export function setBytes(key: string, value: ArrayBuffer, ttlMs: f64 = 0): bool {
    const bytes = encodeText(key);
    return host.shared_set(bytes, bytes.byteLength, value, value.byteLength, toNanoseconds(ttlMs));
  }

  /** Returns false if the store is full. */
  export function setString(key: string, value: string, ttlMs: f64 = 0): bool {
    return setBytes(key, encodeText(value), ttlMs);
  }

  /** Removes the counter or value at `key`. */
  export function deleteKey(key: string): void {
    const bytes = encodeText(key);
    host.shared_delete(bytes, bytes.byteLength);
  }
}
