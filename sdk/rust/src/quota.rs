use std::time::Duration;

use crate::{abi, Request};

/// The rate of a token bucket that all nodes of a cluster share. Each key has its own bucket
/// for each `period`, which starts full and survives reloads and new plugin versions.
#[derive(Clone, Copy, Debug)]
pub struct Quota {
    /// The tokens added in each `period`; at least 1.
    pub limit: u64,
    /// At least a millisecond.
    pub period: Duration,
    /// The bucket's capacity. Zero means `limit`.
    pub burst: u64,
}

/// The state of a key's bucket after [`Request::charge_quota`].
#[derive(Clone, Copy, Debug)]
pub struct Balance {
    /// Whether the bucket had enough tokens for the cost.
    pub is_allowed: bool,
    /// The whole tokens that are left.
    pub remaining: u64,
    /// The time until the bucket is full.
    pub reset: Duration,
    /// Unless `is_allowed`, the time until the bucket has enough tokens.
    pub retry_after: Duration,
}

impl Request {
    /// Deducts `cost` from `key`'s bucket if that many tokens are left. In `finish` it deducts
    /// the cost in any case, down to minus the burst. A cost of zero only reads the balance.
    pub fn charge_quota(&self, quota: Quota, key: &str, cost: u64) -> Balance {
        let (period, cost) = (abi::nanoseconds(quota.period), cost.min(i64::MAX as u64));
        let mut result = [0; 3];
        let is_allowed = unsafe { abi::charge_quota(key.as_ptr(), key.len(), quota.limit, period, quota.burst, cost, &mut result) } != 0;
        let [remaining, reset, retry_after] = result;
        Balance { is_allowed, remaining, reset: Duration::from_nanos(reset), retry_after: Duration::from_nanos(retry_after) }
    }
}
