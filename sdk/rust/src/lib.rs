//! The SDK for writing Tidegate policies in Rust, for `wasm32-unknown-unknown`.
//!
//! Implement [`Policy`] and pass the type to [`register!`]. The host runs several instances and
//! may replace them at any time, so keep state in a [`Cell`] or in [`shared`], not in the policy's fields.

mod abi;
mod config;
mod quota;
mod request;
pub mod shared;
mod verdict;

#[doc(hidden)]
pub mod exports;

use std::time::{Duration, SystemTime};

pub use config::Config;
pub use quota::{Balance, Quota};
pub use request::{Outcome, Priority, Request};
pub use verdict::Verdict;

/// The callbacks of a plugin.
pub trait Policy: Sized {
    /// Reads the configuration, and declares what the policy uses.
    fn configure(config: &Config) -> Self;

    /// Returns the verdict on a request.
    fn decide(&self, request: &Request) -> Verdict;

    /// If [`Config::observe`] was called, runs when the policy starts, when one of its gauges is sampled or
    /// becomes stale, and on each tick. Only it can set cells. A shed or defer verdict marks the gate as closed.
    fn observe(&self, _change: &Change) -> Verdict {
        Verdict::admit()
    }

    /// If [`Config::finish`] was called, receives the outcome of each admitted request.
    fn finish(&self, _request: &Request, _outcome: &Outcome) {}
}

/// One of the gate's gauges.
#[derive(Clone, Copy)]
pub struct Gauge(i32);

impl Gauge {
    /// The value in this callback: NaN while stale, so that comparisons are false.
    pub fn value(self) -> f64 {
        abi::entry(abi::header().gauges, self.0).expect("a gauge has a value only in callbacks")
    }

    /// Whether the gauge has no recent sample.
    pub fn stale(self) -> bool {
        self.value().is_nan()
    }
}

/// A number that the host stores for the gate, preserved by name across reloads and versions.
#[derive(Clone, Copy)]
pub struct Cell(i32);

impl Cell {
    /// The cell's value, which starts at zero.
    pub fn get(self) -> f64 {
        abi::entry(abi::header().cells, self.0).expect("a cell has a value only in callbacks")
    }
}

/// A gauge that the plugin publishes.
#[derive(Clone, Copy)]
pub struct Output(i32);

/// A plugin-defined metric that the node exports to Prometheus.
#[derive(Clone, Copy)]
pub struct Metric(i32);

impl Metric {
    /// Sets a level, and adds to a counter or a summary.
    pub fn record(self, value: f64) {
        unsafe { abi::record(self.0, value) }
    }
}

/// Describes why [`Policy::observe`] was called.
pub struct Change(());

impl Change {
    /// Whether the call is a tick.
    pub fn is_tick(&self) -> bool {
        abi::header().event == abi::TICK
    }

    /// Whether this call is because `gauge` was sampled or became stale.
    pub fn of(&self, gauge: Gauge) -> bool {
        abi::header().event == gauge.0
    }

    /// The node's monotonic clock. Only differences between readings are meaningful.
    pub fn now(&self) -> Duration {
        Duration::from_nanos(abi::header().now)
    }

    /// Sets `cell` to `value`.
    pub fn set(&self, cell: Cell, value: f64) {
        let address = abi::locate(abi::header().cells, cell.0).expect("no such cell");
        unsafe { address.cast::<f64>().write(value) }
    }

    /// Sets the gauge `output` to `value`. It may be called only during a tick.
    pub fn publish(&self, output: Output, value: f64) {
        unsafe { abi::publish(output.0, value) }
    }
}

/// Returns the current time, which test cases control. `SystemTime::now` panics on this target.
pub fn get_wall_time() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(unsafe { abi::get_wall_time() })
}

/// The level of a line in the node's log.
#[derive(Clone, Copy)]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

/// Writes to the node's log, which is limited to ten lines per second per plugin.
pub fn log(level: Level, message: &str) {
    unsafe { abi::write_log(level as i32, message.as_ptr(), message.len()) }
}
