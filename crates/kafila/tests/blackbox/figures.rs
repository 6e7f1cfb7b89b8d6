//! Benchmarks of one machine, for docs/figures.md. They are run by `--figures`, and not as tests.

use std::{
    fs,
    thread::sleep,
    time::{Duration, Instant},
};

use crate::harness::{Agent, cpu_time, kafila_processes, tests, until};

tests![footprint, idle_gateways];

const TASKS: u32 = 200;
const WINDOW: Duration = Duration::from_secs(20);

fn footprint() {
    let agent = Agent::alone();
    let idle = at_rest("No jobs");
    let count = format!("count={TASKS}");
    let start = Instant::now();
    agent.run("named", &["-detach", "-var", &count, "-var", "memory=16"]);
    let running = || agent.nomad("/v1/job/NAME/summary")["Summary"]["idle"]["Running"] == TASKS;
    until("every task", running);
    println!("{TASKS} tasks: running after {:.2?}", start.elapsed());
    let busy = at_rest(&format!("{TASKS} tasks"));
    println!("Each task: {:.3} MiB", (busy - idle) / f64::from(TASKS));
}

fn idle_gateways() {
    let agent = Agent::alone();
    agent.run("gateways", &[]);
    at_rest("Three gateways and their services");
}

/// Prints what kafila's own processes use while nothing happens, and returns their MiB.
fn at_rest(state: &str) -> f64 {
    let used = || kafila_processes().into_iter().map(cpu_time).sum::<Duration>();
    let before = used();
    sleep(WINDOW);
    let percent = (used() - before).div_duration_f64(WINDOW) * 100.0;
    let memory = kafila_processes().into_iter().map(pss_kib).sum::<f64>() / 1024.0;
    println!("{state}: {memory:.1} MiB, {percent:.2}% of a core");
    memory
}

fn pss_kib(pid: u32) -> f64 {
    let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap();
    let pss = rollup.lines().find_map(|line| line.strip_prefix("Pss:")).unwrap();
    pss.trim().trim_end_matches(" kB").parse().unwrap()
}
