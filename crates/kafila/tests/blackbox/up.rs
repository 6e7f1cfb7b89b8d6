//! The first thing that a new user tries.

use std::{
    fs,
    os::unix::{fs::chown, process::CommandExt},
    process::Command,
};

use serde_json::Value;

use crate::harness::{
    Host, Process, assert_mentions, cgroups_of, http::get, kafila_processes, scratch, tests, until,
};

tests![the_example_runs_as_root, the_example_runs_without_root];

const NOBODY: u32 = 65534;

fn the_example_runs_as_root() {
    run_the_example_as(0);
}

fn the_example_runs_without_root() {
    run_the_example_as(NOBODY);
}

fn traces() -> String {
    Host::local().run("ip -brief address; ip route; nft list ruleset; cat /proc/self/mounts")
}

fn run_the_example_as(user: u32) {
    let home = scratch("home");
    fs::create_dir(&home).unwrap();
    chown(&home, Some(user), Some(user)).unwrap();
    let kafila = |args: &[&str]| {
        let mut command = Command::new(scratch("kafila"));
        command.args(args).uid(user).gid(user).current_dir(&home);
        Process::spawn(args[0], command.env("HOME", &home).env("TMPDIR", &home))
    };
    let before = traces();
    kafila(&["job", "init"]).wait().expect_code(0);
    assert_mentions(&kafila(&["job", "init"]).wait().expect_code(1), &["exists"]);

    let up = kafila(&["up", "example.nomad.hcl"]);
    up.wait_to_say(":8080");
    let page = get(8080, "/").unwrap();
    assert_mentions(&String::from_utf8_lossy(&page.body), &["Hello", "over gRPC"]);
    up.wait_to_say("greeting ");
    let nodes: Value = get(4646, "/v1/nodes").unwrap().json().unwrap();

    up.press_ctrl_c();
    up.wait().expect_code(0);
    until("its processes to end", || kafila_processes().is_empty());
    assert_eq!(traces(), before);
    let cgroups = cgroups_of(nodes[0]["ID"].as_str().unwrap());
    assert!(cgroups.is_empty(), "{cgroups:?}");
    let left: Vec<_> = home.read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(left, ["example.nomad.hcl"]);
}
