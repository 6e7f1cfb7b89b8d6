//! Whom the kernel kills when the machine runs out of memory: tasks, before the keeper or the proxy.

use std::fs;

const ADJUSTMENT: &str = "/proc/self/oom_score_adj";
/// Short of -1000, which would spare even a daemon that has leaked all the memory itself.
const PROTECTED: i32 = -900;

/// Does nothing without `CAP_SYS_RESOURCE`.
pub fn protect() {
    if adjustment() > PROTECTED {
        fs::write(ADJUSTMENT, PROTECTED.to_string()).ok();
    }
}

/// By [`protect`], or by whoever started the agent.
pub fn is_protected() -> bool {
    adjustment() < 0
}

fn adjustment() -> i32 {
    fs::read_to_string(ADJUSTMENT).ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0)
}
