//! What a task is given, and what it is held to.

use std::{fs, net::IpAddr, path::Path};

use anyhow::Result;
use axum::body::Body;
use http::Request;

use crate::{
    app::{CHATTER_LINES, Identity, identify},
    harness::{
        Agent, AgentFile, Host, Lan, assert_mentions, eventually,
        http::{Connection, dial},
        job_file, scratch, tests, until,
    },
};

tests![
    ports_are_static_dynamic_or_mapped,
    a_task_has_nomads_environment_and_directories,
    a_task_over_its_memory_limit_is_killed_and_told_why,
    logs_are_rotated,
    a_task_with_a_user_has_that_users_name_and_home,
];

/// `job run` of a job that is written out in its test.
#[track_caller]
pub fn run_text(agent: &Agent, job: &str) {
    let file = scratch("job.nomad.hcl");
    fs::write(&file, job).unwrap();
    agent.cli(&["job", "run", file.to_str().unwrap()]).expect_code(0);
}

fn name_at(ip: impl Into<IpAddr>, port: u16) -> Result<String> {
    let request = Request::get("/").body(Body::empty())?;
    Ok(Connection::open((ip.into(), port).into())?.send(request)?.json::<Identity>()?.name)
}

fn ports_are_static_dynamic_or_mapped() {
    let host = Lan::create().add_host("a");
    let file = AgentFile::new(&host)
        .set("client.min_dynamic_port", 25000)
        .set("client.max_dynamic_port", 25099);
    let agent = Agent::start(file);
    agent.run("ports", &[]);

    let port_of = |service: &str| {
        let instance = &agent.consul(&format!("/v1/health/service/{service}"))[0]["Service"];
        assert_eq!(instance["Address"], host.address.to_string());
        instance["Port"].as_u64().unwrap() as u16
    };
    let ports = ["host-dynamic", "bridge-static", "bridge-dynamic"].map(|it| (it, port_of(it)));
    assert!(matches!(ports.map(|(_, port)| port), [25000..25100, 9200, 25000..25100]), "{ports:?}");
    for (name, port) in ports {
        assert_eq!(name_at(host.address, port).unwrap(), name, "from the network");
        for ip in [host.address, [127, 0, 0, 1].into()] {
            assert_eq!(host.enter(|| name_at(ip, port)).unwrap(), name, "from the host, at {ip}");
        }
    }
    let network = &agent.running("ports", "bridge")[0]["NetworkStatus"];
    let inner: IpAddr = network["Address"].as_str().unwrap().parse().unwrap();
    assert_eq!(host.enter(|| name_at(inner, 80)).unwrap(), "bridge-static");

    agent.cli(&["job", "stop", "ports"]).expect_code(0);
    for (_, port) in ports {
        until("the port to close", || dial((host.address, port).into()).is_err());
    }
}

fn a_task_has_nomads_environment_and_directories() {
    let agent = Agent::start(AgentFile::new(&Host::local()).set("client.meta.rack", "r7"));
    agent.run("plain", &[]);
    let id = agent.running("plain", "plain")[0]["ID"].as_str().unwrap().to_owned();
    let Identity { environment, directory, .. } = identify(9100).unwrap();
    let expected = [
        ("NOMAD_ALLOC_ID", id.as_str()),
        ("NOMAD_ALLOC_NAME", "plain.plain[0]"),
        ("NOMAD_TASK_NAME", "app"),
        ("NOMAD_ADDR_http", "127.0.0.1:9100"),
        ("NOMAD_MEMORY_LIMIT", "64"),
        ("NOMAD_META_owner", "ops"),
        ("PLACE", "app on rack r7 of local"),
    ];
    for (name, value) in expected {
        assert_eq!(environment.get(name).map(String::as_str), Some(value), "{name}");
    }
    assert!(!environment.keys().any(|name| name.starts_with("KAFILA_")), "{environment:?}");

    let root = scratch("local/alloc").join(id);
    assert_eq!(directory, root.join("app"));
    for (name, path) in [("ALLOC", "alloc"), ("TASK", "app/local"), ("SECRETS", "app/secrets")] {
        assert_eq!(Path::new(&environment[&format!("NOMAD_{name}_DIR")]), root.join(path));
    }
    for path in ["alloc/data", "alloc/logs", "alloc/tmp", "app/local", "app/secrets", "app/tmp"] {
        assert!(root.join(path).is_dir(), "{path}");
    }
}

fn a_task_over_its_memory_limit_is_killed_and_told_why() {
    let agent = Agent::alone();
    let run = agent.cli(&["job", "run", "-var", "mode=hog", &job_file("doomed")]);
    assert_mentions(&run.expect_code(1), &["out of memory, limit 32 MiB"]);
}

fn logs_are_rotated() {
    let agent = Agent::alone();
    agent.run("chatter", &[]);
    let id = agent.running("chatter", "chatter")[0]["ID"].as_str().unwrap().to_owned();
    let directory = scratch("local/alloc").join(&id).join("alloc/logs");
    let last = format!("{:099}\n", CHATTER_LINES - 1);
    // It writes 4.3 MiB, and may keep two files of 1 MiB.
    let kept = eventually("the last line", || {
        let read = |number| fs::read_to_string(directory.join(format!("app.stdout.{number}"))).ok();
        let files: Vec<_> = (0..9).map(read).collect();
        let done = files.iter().flatten().any(|text| text.ends_with(&last));
        if done { Ok(files) } else { Err(files.iter().flatten().count()) }
    });
    assert!(matches!(kept[..], [None, None, None, Some(_), Some(_), None, ..]));
    assert!(kept.iter().flatten().all(|text| text.len() <= 1 << 20));

    let text: String = kept.into_iter().flatten().collect();
    let numbers = text.lines().skip(1).map(|line| line.parse::<usize>().unwrap());
    assert!(
        numbers.clone().eq(CHATTER_LINES - numbers.count()..CHATTER_LINES),
        "lines are missing"
    );
    assert!(agent.cli(&["alloc", "logs", &id]).stdout == text, "the CLI shows something else");
    assert_eq!(agent.cli(&["alloc", "logs", "-stderr", &id]).stdout, "said it all\n");
}

fn a_task_with_a_user_has_that_users_name_and_home() {
    let agent = Agent::alone();
    let plain = fs::read_to_string(job_file("plain")).unwrap();
    run_text(&agent, &plain.replace("driver =", "user = \"nobody\"\ndriver ="));
    let environment = identify(9100).unwrap().environment;
    let home = Host::local().run("echo ~nobody");
    let found = ["HOME", "USER", "LOGNAME"].map(|name| environment[name].as_str());
    assert_eq!(found, [home.trim(), "nobody", "nobody"]);
}
