//! The first thing that a new user tries, and leaving no trace afterwards.

use std::{
    fs,
    os::unix::{fs::chown, process::CommandExt},
    process::Command,
};

use serde_json::Value;

use crate::{
    app::Identity,
    harness::{
        Agent, Host, Process, assert_mentions, cgroups_of, http::get, kafila_processes, scratch,
        tests, until,
    },
};

tests![
    the_example_runs_as_root,
    the_example_runs_without_root,
    a_teardown_removes_what_a_dead_agent_left,
];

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

fn a_teardown_removes_what_a_dead_agent_left() {
    let before = traces();
    let mut agent = Agent::alone();
    agent.run("chain", &[]);
    let node = agent.nomad("/v1/nodes")[0]["ID"].as_str().unwrap().to_owned();
    let task = get(8080, "/").unwrap().json::<Identity>().unwrap().pid;
    let file = scratch("local.hcl").display().to_string();
    let teardown = ["agent", "-config", &file, "-teardown"];
    assert_mentions(&agent.cli(&teardown).expect_code(1), &["another agent"]);
    assert_eq!(get(8080, "/").unwrap().status, 200);

    agent.process.kill();
    agent.cli(&teardown).expect_code(0);
    until("its processes to end", || kafila_processes().is_empty());
    assert!(fs::metadata(format!("/proc/{task}")).is_err());
    assert_eq!(traces(), before);
    assert!(cgroups_of(&node).is_empty());

    agent.restart();
    until("the job to run again", || get(8080, "/call").is_ok_and(|reply| reply.status == 200));
}
