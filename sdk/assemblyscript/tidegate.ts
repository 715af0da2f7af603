// The host's functions, as docs/abi.md specifies them. The compiler names an import's module after
// its file, and passes an ArrayBuffer as the address of its first byte.

export declare function use_frame(address: usize, size: i32): void;
export declare function subscribe(callbacks: i32): void;
export declare function tick_every(periodNs: i64): void;
export declare function gauge_count(): i32;
export declare function use_gauge(name: ArrayBuffer, nameSize: i32): i32;
export declare function use_output(name: ArrayBuffer, nameSize: i32): i32;
export declare function use_cell(name: ArrayBuffer, nameSize: i32): i32;
export declare function config_require(key: ArrayBuffer, keySize: i32): void;
export declare function config_number(key: ArrayBuffer, keySize: i32, fallback: f64): f64;
export declare function config_duration(key: ArrayBuffer, keySize: i32, fallbackNs: i64): i64;
export declare function config_bool(key: ArrayBuffer, keySize: i32, fallback: bool): bool;
export declare function config_text(key: ArrayBuffer, keySize: i32, buffer: usize, capacity: i32): i32;
export declare function config_choice(key: ArrayBuffer, keySize: i32, words: ArrayBuffer, wordsSize: i32): i32;
export declare function config_child(key: ArrayBuffer, keySize: i32, index: i32, buffer: usize, capacity: i32): i32;
export declare function config_reject(key: ArrayBuffer, keySize: i32, message: ArrayBuffer, messageSize: i32): void;
export declare function want_text(name: ArrayBuffer, nameSize: i32): i32;
export declare function request_text_at(name: ArrayBuffer, nameSize: i32, index: i32, buffer: usize, capacity: i32): i32;
export declare function get_saturation(upstream: ArrayBuffer, upstreamSize: i32): f64;
export declare function set_field(name: ArrayBuffer, nameSize: i32, value: ArrayBuffer, valueSize: i32): void;
export declare function remove_field(name: ArrayBuffer, nameSize: i32): void;
export declare function add_response_field(name: ArrayBuffer, nameSize: i32, value: ArrayBuffer, valueSize: i32): void;
export declare function add_refusal_field(name: ArrayBuffer, nameSize: i32, value: ArrayBuffer, valueSize: i32): void;
export declare function set_refusal_body(
  contentType: ArrayBuffer, contentTypeSize: i32, body: ArrayBuffer, bodySize: i32,
): void;
export declare function set_priority(priority: i32): void;
export declare function set_tenant(tenant: ArrayBuffer, tenantSize: i32): void;
export declare function set_cost(cost: i32): void;
export declare function set_upstream(name: ArrayBuffer, nameSize: i32): bool;
export declare function publish(output: i32, value: f64): void;
export declare function shared_get(key: ArrayBuffer, keySize: i32, buffer: usize, capacity: i32): i32;
export declare function shared_set(key: ArrayBuffer, keySize: i32, value: ArrayBuffer, valueSize: i32, ttlNs: i64): bool;
export declare function shared_add(key: ArrayBuffer, keySize: i32, delta: i64, ttlNs: i64): i64;
export declare function shared_delete(key: ArrayBuffer, keySize: i32): void;
export declare function charge_quota(
  key: ArrayBuffer, keySize: i32, limit: i64, periodNs: i64, burst: i64, cost: i64, result: usize,
): bool;
export declare function get_wall_time(): i64;
export declare function define_metric(kind: i32, name: ArrayBuffer, nameSize: i32): i32;
export declare function record(metric: i32, value: f64): void;
export declare function log(level: i32, message: ArrayBuffer, messageSize: i32): void;
