use std::time::Duration;

use kafila_model::*;
use kafila_planner::{Updates, preview, progress};

use crate::{fixtures::*, world::World};

fn running(group: Group) -> World {
    let mut world = World::with_nodes(&["a1"]);
    world.deploy(job("j", [group]));
    world
}

#[test]
fn a_deployment_succeeds_after_min_healthy_time() {
    let mut world = World::with_nodes(&["a1"]);
    world.submit(job("j", [web(2)]));
    world.run(10);
    world.assert_why("j", "has to stay healthy for 10s");
    world.run(1);
    assert_eq!((world.state("j"), world.why("j")), (DeploymentState::Successful, String::new()));
    let deployment = world.snapshot.latest_deployment(&key("j")).unwrap();
    let counts = progress(&world.snapshot, deployment)["web"].counts;
    assert_eq!(counts, RolloutCounts { placed: 2, healthy: 2, unhealthy: 0 });
}

#[test]
fn services_policies_and_counts_change_in_place_and_the_highest_indexes_go() {
    let mut world = running(web(4));
    let ids = world.ids("web");
    let renamed = web(2).with(|it| it.services[0].name = "www".into());
    world.deploy(job("j", [renamed.with(|it| it.tasks[0].restart.attempts = 9)]));
    assert_eq!(world.ids("web"), ids[..2]);
    assert_eq!((world.serving("www"), world.state("j")), (2, DeploymentState::Successful));
}

#[test]
fn whatever_changes_a_tasks_environment_replaces_its_allocation() {
    let caller = || web(1).calling("db", 5432);
    for (next, in_place) in [
        (job("j", [caller().with(|it| it.services[0].tags.clear())]), true),
        (job("j", [web(1).calling("db", 5433)]), false),
        (job("j", [web(1).calling("cache", 5432)]), false),
        (job("j", [web(1)]), false),
        (Job { name: "renamed".into(), ..job("j", [caller()]) }, false),
        (Job { region: "north".into(), ..job("j", [caller()]) }, false),
    ] {
        let mut world = running(caller());
        let ids = world.ids("web");
        world.deploy(next.clone());
        assert_eq!(
            (world.ids("web") == ids, world.versions("web")),
            (in_place, vec![1]),
            "{next:?}"
        );
    }
}

#[test]
fn a_crash_is_put_down_to_the_stranger_that_holds_the_port() {
    let mut world = running(web(1));
    let allocation = world.live("web").remove(0);
    let mut status = world.snapshot.report(allocation.id).unwrap().status.clone();
    let kind = TaskEventKind::Exited { exit: Exit::Code(1), stderr: String::new() };
    let events = vec![TaskEvent { at: world.now, kind }];
    status.tasks.insert("app".into(), TaskStatus { restarts: 2, events, ..TaskStatus::default() });
    world.snapshot.advance([Report::new(&allocation, status.clone(), None, world.now).into()]);
    world.assert_why("j", "has restarted 2 times");

    let holder = PortHolder { port: 20000, process: Some((7, "nc".into())) };
    let check = &mut status.services.get_mut("web").unwrap().checks[0];
    check.health = Health::Critical;
    check.outcome = CheckOutcome::Unreachable(DialFault::PortHeld(holder));
    world.snapshot.advance([Report::new(&allocation, status, None, world.now).into()]);
    world.assert_why("j", "port 20000 is held by pid 7 (nc)");
    assert!(!world.why("j").contains("restarted"));
}

#[test]
fn a_destructive_update_keeps_to_max_parallel_even_on_a_full_node() {
    let mut world = running(web(10));
    let update = Some(Update { max_parallel: 3, ..Update::default() });
    world.submit(job("j", [Group { update, ..web(10).running("v2") }]));
    let mut fewest = usize::MAX;
    world.watch(120, |world| fewest = fewest.min(world.serving("web")));
    assert_eq!((fewest, world.versions("web")), (7, vec![1; 10]));
}

#[test]
fn an_instance_is_not_stopped_for_a_replacement_that_does_not_fit() {
    let mut world = running(web(2));
    let ids = world.ids("web");
    world.deploy(job("j", [web(2).memory(950)]));
    assert_eq!(world.ids("web"), ids);
    world.assert_why("j", "needs 950 MiB of memory, and the most free on a node is 900");
}

#[test]
fn a_failed_deployment_halts_and_says_why() {
    let mut world = running(web(3));
    world.submit(job("j", [web(3).running("sick")]));
    world.run(599);
    assert_eq!(world.state("j"), DeploymentState::Running);
    world.run(1);
    world.assert_why("j", "the deployment of version 1 failed: j.web[0]");
    world.assert_why("j", "is critical: HTTP 500");

    world.agents.crashed.insert(world.ids("web")[2]);
    world.run(3600);
    assert_eq!((world.versions("web"), world.serving("web")), (vec![1, 0, 0], 2));

    world.submit(job("j", [web(3).running("v3")]));
    world.watch(60, |world| assert!(world.serving("web") >= 2));
    assert_eq!(world.state("j"), DeploymentState::Successful);
}

#[test]
fn a_failed_allocation_is_replaced_elsewhere_ever_later_until_its_attempts_are_used() {
    let mut world = World::with_nodes(&["a1", "a2"]);
    let limit = Some(RescheduleLimit { attempts: 3, interval: Duration::from_hours(1) });
    world.submit(job("j", [web(1).running("crashing").with(|it| it.reschedule.limit = limit)]));
    world.run(7200);
    let mut all = Vec::from_iter(world.snapshot.allocations());
    all.sort_by_key(|allocation| allocation.created_at);
    let gaps = all.windows(2).map(|pair| {
        assert_ne!(pair[0].node, pair[1].node);
        let failed_at = world.snapshot.report(pair[0].id).unwrap().received_at;
        pair[1].created_at.duration_since(failed_at).as_secs()
    });
    assert_eq!(Vec::from_iter(gaps), [30, 60, 120]);
    world.assert_why("j", "allows no further attempt");
}

#[test]
fn a_preview_counts_the_whole_rollout() {
    let mut world = World::with_nodes(&["a1"]);
    world.deploy(job("j", [web(3), app("same", 2), app("gone", 1)]));
    world.submit(job("j", [web(4).running("v2"), app("same", 1)]));
    let groups = preview(&world.snapshot, &key("j"), world.now).groups;
    assert_eq!(groups["web"], Updates { place: 1, destructive: 3, ..Updates::default() });
    assert_eq!(groups["same"], Updates { in_place: 1, stop: 1, ..Updates::default() });
    assert_eq!(groups["gone"], Updates { stop: 1, ..Updates::default() });
}

#[test]
fn history_is_bounded_and_a_purge_leaves_nothing() {
    let mut world = running(web(3));
    (0..12).for_each(|round| world.deploy(job("j", [web(3).running(&round.to_string())])));
    let (snapshot, job) = (&world.snapshot, &key("j"));
    assert_eq!(snapshot.allocations().count(), 3 + 25);
    assert_eq!((snapshot.deployments().count(), snapshot.evaluations_of(job).count()), (6, 6));
    assert!(snapshot.versions(job).count() < 13);
    assert!(snapshot.allocations().all(|it| snapshot.version_of(it).is_some()));

    world.stop("j", true);
    world.run(61);
    assert_eq!(
        world.snapshot.changed_since(&Snapshot::default()),
        [RecordKey::Node(node_id("a1"))]
    );
}

#[test]
fn a_job_submitted_again_right_after_its_purge_waits_for_the_old_copy() {
    let mut world = running(web(1));
    let old = world.ids("web");
    world.stop("j", true);
    world.deploy(job("j", [web(1)]));
    assert_eq!((&world.live("web")[0].after, world.serving("web")), (&old, 1));
}

#[test]
fn what_ends_with_no_task_failed_is_replaced_at_once_whatever_the_reschedule_policy() {
    for wanted in [job("j", [web(1)]), system_job("j", web(1))] {
        let mut world = World::with_nodes(&["a1"]);
        world.deploy(wanted);
        let old = world.live("web").remove(0);
        let status = AllocStatus { phase: Phase::Complete, ..AllocStatus::default() };
        world.agents.processes.remove(&old.id);
        world.snapshot.advance([Report::new(&old, status, None, world.now).into()]);
        world.run(0);
        let new = world.live("web").remove(0);
        assert_eq!((new.previous, new.reschedules.len()), (Some(old.id), 0));
    }
}

#[test]
fn what_keeps_ending_with_no_task_failed_is_no_hot_loop() {
    let mut world = World::with_nodes(&["a1"]);
    world.submit(job("j", [web(1).running("quitting").with(|it| it.update = None)]));
    world.run(55);
    assert_eq!(world.snapshot.allocations().count(), 6);
}
