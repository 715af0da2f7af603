//! The frame and the host's functions, as docs/abi.md specifies them.

use std::ptr::addr_of_mut;
use std::time::Duration;

#[link(wasm_import_module = "tidegate")]
extern "C" {
    pub fn use_frame(frame: *mut u8, size: usize);
    pub fn subscribe(callbacks: i32);
    pub fn tick_every(period: i64);
    pub fn gauge_count() -> i32;
    pub fn use_gauge(name: *const u8, name_len: usize) -> i32;
    pub fn use_output(name: *const u8, name_len: usize) -> i32;
    pub fn use_cell(name: *const u8, name_len: usize) -> i32;
    pub fn config_require(key: *const u8, key_len: usize);
    pub fn config_number(key: *const u8, key_len: usize, fallback: f64) -> f64;
    pub fn config_duration(key: *const u8, key_len: usize, fallback: i64) -> i64;
    pub fn config_bool(key: *const u8, key_len: usize, fallback: i32) -> i32;
    pub fn config_text(key: *const u8, key_len: usize, buffer: *mut u8, capacity: usize) -> i32;
    pub fn config_choice(key: *const u8, key_len: usize, words: *const u8, words_len: usize) -> i32;
    pub fn config_child(key: *const u8, key_len: usize, index: i32, buffer: *mut u8, capacity: usize) -> i32;
    pub fn config_reject(key: *const u8, key_len: usize, message: *const u8, message_len: usize);
    pub fn want_text(name: *const u8, name_len: usize) -> i32;
    pub fn request_text(name: *const u8, name_len: usize, buffer: *mut u8, capacity: usize) -> i32;
    pub fn request_text_at(name: *const u8, name_len: usize, index: i32, buffer: *mut u8, capacity: usize) -> i32;
    pub fn get_saturation(upstream: *const u8, upstream_len: usize) -> f64;
    pub fn charge_quota(key: *const u8, key_len: usize, limit: u64, period: i64, burst: u64, cost: u64, result: *mut [u64; 3]) -> i32;
    pub fn set_field(name: *const u8, name_len: usize, value: *const u8, value_len: usize);
    pub fn remove_field(name: *const u8, name_len: usize);
    pub fn add_refusal_field(name: *const u8, name_len: usize, value: *const u8, value_len: usize);
    pub fn add_response_field(name: *const u8, name_len: usize, value: *const u8, value_len: usize);
    pub fn set_refusal_body(content_type: *const u8, content_type_len: usize, body: *const u8, body_len: usize);
    pub fn set_cost(cost: i32);
    pub fn set_upstream(name: *const u8, name_len: usize) -> i32;
    pub fn set_priority(priority: i32);
    pub fn set_tenant(tenant: *const u8, tenant_len: usize);
    pub fn publish(output: i32, value: f64);
    pub fn shared_get(key: *const u8, key_len: usize, buffer: *mut u8, capacity: usize) -> i32;
    pub fn shared_set(key: *const u8, key_len: usize, value: *const u8, value_len: usize, ttl: i64) -> i32;
    pub fn shared_add(key: *const u8, key_len: usize, delta: i64, ttl: i64) -> i64;
    pub fn shared_delete(key: *const u8, key_len: usize);
    pub fn define_metric(kind: i32, name: *const u8, name_len: usize) -> i32;
    pub fn record(metric: i32, value: f64);
    pub fn get_wall_time() -> u64;
    #[link_name = "log"]
    pub fn write_log(level: i32, message: *const u8, message_len: usize);
}

pub const TICK: i32 = -2;
pub const ABSENT: i32 = -1;
pub const FRAME_SIZE: usize = 8 << 10;

pub const DRY_RUN: u8 = 1;
pub const SHADOW: u8 = 2;
pub const REACHED: u8 = 4;
pub const FAILED: u8 = 8;

/// Locates an array of eight-byte entries in the frame.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Table {
    offset: u16,
    count: u16,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Header {
    size: u32,
    header_size: u16,
    pub flags: u8,
    pub priority: i8,
    pub now: u64,
    pub random: u64,
    pub gauges: Table,
    pub cells: Table,
    pub texts: Table,
    pub event: i32,
    pub latency: u64,
    pub note: u64,
    pub status: u16,
    pub cause: u16,
    pub retry_after: u32,
    pub reason: *const u8,
    pub reason_len: usize,
    pub threshold: f64,
}

// An instance has one thread, and the host writes the frame only between calls.
static mut FRAME: [u64; FRAME_SIZE / 8] = [0; FRAME_SIZE / 8];

#[allow(unused_unsafe)] // Taking the address is safe from Rust 1.82 on.
pub fn frame() -> *mut Header {
    unsafe { addr_of_mut!(FRAME).cast() }
}

pub fn header() -> Header {
    unsafe { frame().read() }
}

pub fn locate(table: Table, index: i32) -> Option<*mut u8> {
    let offset = table.offset as usize + 8 * u16::try_from(index).ok().filter(|i| *i < table.count)? as usize;
    Some(unsafe { frame().cast::<u8>().add(offset) })
}

pub fn entry<T: Copy>(table: Table, index: i32) -> Option<T> {
    locate(table, index).map(|address| unsafe { address.cast::<T>().read() })
}

/// Reads a value through `get`, a host function that copies up to a capacity and returns the full
/// length. It loops because a shared value can grow between calls.
pub fn fetch(get: impl Fn(*mut u8, usize) -> i32) -> Option<Vec<u8>> {
    let mut buffer = vec![0; 32];
    loop {
        let length = usize::try_from(get(buffer.as_mut_ptr(), buffer.len())).ok()?;
        let fits = length <= buffer.len();
        buffer.resize(length, 0);
        if fits {
            return Some(buffer);
        }
    }
}

pub fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).into_owned()
}

pub fn nanoseconds(duration: Duration) -> i64 {
    duration.as_nanos().try_into().unwrap_or(i64::MAX)
}
