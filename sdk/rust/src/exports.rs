//! What `register!` expands to.

use std::time::Duration;

use crate::{abi, log, Change, Config, Level, Outcome, Policy, Request};

/// Makes the module a plugin that runs this [`Policy`](crate::Policy).
#[macro_export]
macro_rules! register {
    ($policy:ty) => {
        const _: () = {
            use $crate::exports;

            thread_local!(static POLICY: $policy = exports::configure());

            #[no_mangle]
            extern "C" fn tidegate_abi_1() {}

            #[no_mangle]
            extern "C" fn tidegate_configure() {
                POLICY.with(|_| ())
            }

            #[no_mangle]
            extern "C" fn tidegate_decide(_frame: u32) -> i32 {
                POLICY.with(exports::decide)
            }

            #[no_mangle]
            extern "C" fn tidegate_observe(_frame: u32) -> i32 {
                POLICY.with(exports::observe)
            }

            #[no_mangle]
            extern "C" fn tidegate_finish(_frame: u32) {
                POLICY.with(exports::finish)
            }
        };
    };
}

pub fn configure<P: Policy>() -> P {
    std::panic::set_hook(Box::new(|panic| log(Level::Error, &panic.to_string())));
    unsafe { abi::use_frame(abi::frame().cast(), abi::FRAME_SIZE) };
    P::configure(&Config(()))
}

pub fn decide<P: Policy>(policy: &P) -> i32 {
    policy.decide(&Request(())).send()
}

pub fn observe<P: Policy>(policy: &P) -> i32 {
    policy.observe(&Change(())).send()
}

pub fn finish<P: Policy>(policy: &P) {
    let header = abi::header();
    let outcome = Outcome {
        status: header.event as u16,
        latency: Duration::from_nanos(header.latency),
        reached: header.flags & abi::REACHED != 0,
        failed: header.flags & abi::FAILED != 0,
        note: header.note,
    };
    policy.finish(&Request(()), &outcome)
}
