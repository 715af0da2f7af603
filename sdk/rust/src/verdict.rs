use std::time::Duration;

use crate::{abi, Gauge};

/// A policy's decision.
#[derive(Clone, Copy, Default)]
#[must_use]
pub struct Verdict {
    action: i32,
    status: u16,
    cause: u16,
    retry_after: u32,
    reason: &'static str,
    threshold: f64,
}

impl Verdict {
    /// Passes the request to the next gate or the upstream.
    pub fn admit() -> Self {
        Self::default()
    }

    /// Rejects the request. `reason` is for operators; clients never see it.
    pub fn shed(reason: &'static str) -> Self {
        Self { action: 1, reason, ..Self::default() }
    }

    /// Stores the request as a job. The route must have a queue.
    pub fn defer(reason: &'static str) -> Self {
        Self { action: 2, reason, ..Self::default() }
    }

    /// Sets a status from 400 to 599, instead of 503.
    pub fn with_status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    /// Sets the minimum Retry-After delay.
    pub fn with_retry_after(self, wait: Duration) -> Self {
        Self { retry_after: wait.as_millis().try_into().unwrap_or(u32::MAX), ..self }
    }

    /// Sets the reason, such as why the gate has opened.
    pub fn with_reason(self, reason: &'static str) -> Self {
        Self { reason, ..self }
    }

    /// Names the gauge and the threshold that caused the verdict.
    pub fn because(self, gauge: Gauge, threshold: f64) -> Self {
        Self { cause: (gauge.0 + 1) as u16, threshold, ..self }
    }

    pub(crate) fn send(self) -> i32 {
        let frame = unsafe { &mut *abi::frame() };
        (frame.status, frame.cause, frame.retry_after) = (self.status, self.cause, self.retry_after);
        (frame.reason, frame.reason_len, frame.threshold) = (self.reason.as_ptr(), self.reason.len(), self.threshold);
        self.action
    }
}
