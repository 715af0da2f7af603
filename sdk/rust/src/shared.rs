//! A store of counters and values shared by all of a gate's instances on one node.
//! Entries survive reloads and new plugin versions. A `ttl` of zero means no expiry.

use std::time::Duration;

use crate::abi;

/// Adds `delta` to the counter at `key` and returns the sum. A counter starts at zero and
/// expires `ttl` after its creation. While the store is full, new counters are not stored.
pub fn add(key: &str, delta: i64, ttl: Duration) -> i64 {
    unsafe { abi::shared_add(key.as_ptr(), key.len(), delta, abi::nanoseconds(ttl)) }
}

/// Returns the counter at `key`, or zero if there is none.
pub fn count(key: &str) -> i64 {
    add(key, 0, Duration::ZERO)
}

/// Returns the value at `key`.
pub fn get(key: &str) -> Option<Vec<u8>> {
    abi::fetch(|buffer, capacity| unsafe { abi::shared_get(key.as_ptr(), key.len(), buffer, capacity) })
}

/// Stores a value of up to 64 KiB that expires after `ttl`. Returns false if the store is full.
pub fn set(key: &str, value: &[u8], ttl: Duration) -> bool {
    unsafe { abi::shared_set(key.as_ptr(), key.len(), value.as_ptr(), value.len(), abi::nanoseconds(ttl)) != 0 }
}

/// Removes the counter or value at `key`.
pub fn delete(key: &str) {
    unsafe { abi::shared_delete(key.as_ptr(), key.len()) }
}
