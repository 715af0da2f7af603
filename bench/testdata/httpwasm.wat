;; A trivial http-wasm guest, which Tidegate and Traefik both load as it is. It
;; refuses requests whose URI starts with "/blocked", and lets the others pass.
(module
  (import "http_handler" "get_uri" (func $get_uri (param i32 i32) (result i32)))
  (import "http_handler" "set_status_code" (func $set_status_code (param i32)))

  (memory (export "memory") 1)
  (data (i32.const 0) "/blocked")

  (func (export "handle_request") (result i64)
    (i64.store (i32.const 8) (i64.const 0))
    (drop (call $get_uri (i32.const 8) (i32.const 65528)))
    (if (i64.eq (i64.load (i32.const 0)) (i64.load (i32.const 8)))
      (then
        (call $set_status_code (i32.const 503))
        (return (i64.const 0))))
    (i64.const 1))

  (func (export "handle_response") (param $context i32) (param $failed i32)))
