use std::time::Duration;

use crate::{abi, Cell, Gauge, Metric, Output};

/// Reads the gate's `config` table, and declares what the policy uses.
///
/// The host reports a value of the wrong type, and any key that the policy does
/// not read. A nested value has a dotted key, such as `limits.free` or `paths.0`.
pub struct Config(pub(crate) ());

impl Config {
    /// Makes the configuration fail to load if `key` is missing.
    pub fn require(&self, key: &str) {
        unsafe { abi::config_require(key.as_ptr(), key.len()) }
    }

    /// Makes the configuration fail to load, with `message` reported at `key`. An empty key means the whole table.
    pub fn reject(&self, key: &str, message: &str) {
        unsafe { abi::config_reject(key.as_ptr(), key.len(), message.as_ptr(), message.len()) }
    }

    /// Returns the number at `key`, or `fallback` if it is missing.
    pub fn number(&self, key: &str, fallback: f64) -> f64 {
        unsafe { abi::config_number(key.as_ptr(), key.len(), fallback) }
    }

    /// Returns the duration at `key`, such as `"250ms"`, or `fallback` if it is missing.
    pub fn duration(&self, key: &str, fallback: Duration) -> Duration {
        Duration::from_nanos(unsafe { abi::config_duration(key.as_ptr(), key.len(), abi::nanoseconds(fallback)) } as u64)
    }

    /// Returns the boolean at `key`, or `fallback` if it is missing.
    pub fn bool(&self, key: &str, fallback: bool) -> bool {
        unsafe { abi::config_bool(key.as_ptr(), key.len(), fallback.into()) != 0 }
    }

    /// Returns the string at `key`, or `fallback` if it is missing.
    pub fn text(&self, key: &str, fallback: &str) -> String {
        abi::fetch(|buffer, capacity| unsafe { abi::config_text(key.as_ptr(), key.len(), buffer, capacity) })
            .map_or_else(|| fallback.to_owned(), abi::text)
    }

    /// Returns the element of `words` that matches the value at `key`, or the first element if it is missing.
    pub fn choice<'a>(&self, key: &str, words: &[&'a str]) -> &'a str {
        let list = words.join(",");
        words[unsafe { abi::config_choice(key.as_ptr(), key.len(), list.as_ptr(), list.len()) } as usize]
    }

    /// Returns the sorted keys of the table at `key`, or the indices of the list at `key`.
    pub fn keys(&self, key: &str) -> Vec<String> {
        let child = |i| abi::fetch(|buffer, capacity| unsafe { abi::config_child(key.as_ptr(), key.len(), i, buffer, capacity) });
        (0..).map_while(child).map(abi::text).collect()
    }

    /// Returns the list of strings at `key`. A single value is treated as a list of one.
    pub fn texts(&self, key: &str) -> Vec<String> {
        self.keys(key).iter().map(|index| self.text(&format!("{key}.{index}"), "")).collect()
    }

    /// Returns the gauge `name`, which the gate must list under `gauges`. An empty name selects the only one.
    pub fn gauge(&self, name: &str) -> Gauge {
        Gauge(unsafe { abi::use_gauge(name.as_ptr(), name.len()) })
    }

    /// Returns all of the gate's gauges, in the configured order.
    pub fn gauges(&self) -> Vec<Gauge> {
        (0..unsafe { abi::gauge_count() }).map(Gauge).collect()
    }

    /// Returns the gauge `name`, which the gate must list under `publishes`. An empty name selects the only one.
    pub fn output(&self, name: &str) -> Output {
        Output(unsafe { abi::use_output(name.as_ptr(), name.len()) })
    }

    /// Returns the cell called `name`. A policy can have at most 32 cells.
    pub fn cell(&self, name: &str) -> Cell {
        Cell(unsafe { abi::use_cell(name.as_ptr(), name.len()) })
    }

    /// Defines a metric to which `record` adds.
    pub fn counter(&self, name: &str) -> Metric {
        define_metric(KIND_COUNTER, name)
    }

    /// Defines a metric that `record` sets, exported as a Prometheus gauge.
    pub fn level(&self, name: &str) -> Metric {
        define_metric(KIND_LEVEL, name)
    }

    /// Defines a metric with the count and sum of the recorded values.
    pub fn summary(&self, name: &str) -> Metric {
        define_metric(KIND_SUMMARY, name)
    }

    /// Subscribes to `observe` calls.
    pub fn observe(&self) {
        unsafe { abi::subscribe(SUBSCRIBE_OBSERVE) }
    }

    /// Subscribes to `observe` calls, including a tick every `period`. The minimum is 10 ms.
    pub fn tick_every(&self, period: Duration) {
        unsafe { abi::tick_every(abi::nanoseconds(period)) }
    }

    /// Subscribes to `finish` calls.
    pub fn finish(&self) {
        unsafe { abi::subscribe(SUBSCRIBE_FINISH) }
    }
}

const KIND_COUNTER: i32 = 0;
const KIND_LEVEL: i32 = 1;
const KIND_SUMMARY: i32 = 2;
const SUBSCRIBE_OBSERVE: i32 = 1;
const SUBSCRIBE_FINISH: i32 = 2;

fn define_metric(kind: i32, name: &str) -> Metric {
    Metric(unsafe { abi::define_metric(kind, name.as_ptr(), name.len()) })
}
