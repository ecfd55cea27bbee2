//! Lets a test kill a debug build after each durable step in turn. A release build has none of it.

/// Called after every commit, and every change to an object.
pub(crate) fn point() {
    #[cfg(debug_assertions)]
    {
        use std::sync::LazyLock;
        use std::sync::atomic::{AtomicI64, Ordering};

        static STEPS_LEFT: LazyLock<Option<AtomicI64>> =
            LazyLock::new(|| Some(AtomicI64::new(std::env::var("CHECKPOST_CRASH_AT_STEP").ok()?.parse().ok()?)));
        if STEPS_LEFT.as_ref().is_some_and(|left| left.fetch_sub(1, Ordering::SeqCst) <= 1) {
            std::process::abort();
        }
    }
}
