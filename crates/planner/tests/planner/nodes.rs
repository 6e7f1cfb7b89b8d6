//! Nodes that join, drain, go silent and come back.

use std::time::Duration;

use kafila_model::*;

use crate::{fixtures::*, world::World};

/// One instance on `a1`, and `b1` to spare.
fn one_instance(disconnect: Disconnect) -> World {
    let mut world = World::with_nodes(&["a1"]);
    world.deploy(job("j", [Group { disconnect, ..web(1) }]));
    world.join(node("b1"));
    world
}

#[test]
fn what_a_silent_node_ran_is_replaced_and_then_stopped_there() {
    let mut world = one_instance(Disconnect::default());
    world.silence("a1");
    world.run(7);
    assert_eq!((world.layout("web").as_str(), world.serving("web")), ("b1:1", 1));
    world.revive("a1");
    world.run(5);
    assert_eq!(world.agents.processes.len(), 1);
}

#[test]
fn with_no_room_elsewhere_a_silent_node_keeps_its_tasks_and_its_traffic() {
    let mut world = World::with_nodes(&["a1"]);
    world.deploy(job("j", [web(2).memory(400)]));
    world.deploy(system_job("s", app("logs", 1)));
    let ids = [world.ids("web"), world.ids("logs")];
    world.silence("a1");
    world.run(3600);
    world.assert_why("j", "a1 has stopped answering");
    assert_eq!(world.serving("web"), 2);
    world.revive("a1");
    world.run(5);
    assert_eq!([world.ids("web"), world.ids("logs")], ids);

    world.silence("a1");
    world.run(60);
    let capacity = Resources { memory_mb: 500, ..node("b1").capacity };
    world.join(NodeInfo { capacity, ..node("b1") });
    world.run(5);
    assert_eq!(world.layout("web"), "a1:1 b1:1");
    world.stop("j", false);
    world.run(5);
    assert!(ids[0].iter().all(|id| world.snapshot.has_ended(*id)));
}

#[test]
fn a_system_job_is_given_up_on_a_node_that_is_silent_for_a_day() {
    let mut world = World::with_nodes(&["a1", "b1"]);
    world.deploy(system_job("s", app("logs", 1)));
    world.silence("a1");
    world.run(86399);
    assert_eq!(world.layout("logs"), "a1:1 b1:1");
    world.run(1);
    assert_eq!(world.layout("logs"), "b1:1");
}

#[test]
fn a_disconnected_allocation_is_reconciled_with_its_replacement() {
    for (reconcile, away, kept) in [
        (Reconcile::KeepOriginal, 60, "a1:1"),
        (Reconcile::KeepReplacement, 60, "b1:1"),
        (Reconcile::BestScore, 60, "a1:1"),
        (Reconcile::LongestRunning, 60, "a1:1"),
        (Reconcile::KeepOriginal, 601, "b1:1"),
    ] {
        let lost_after = Duration::from_mins(10);
        let mut world = one_instance(Disconnect { lost_after, replace: true, reconcile });
        world.silence("a1");
        world.run(away);
        assert_eq!(world.layout("web"), if away < 600 { "a1:1 b1:1" } else { "b1:1" });
        world.revive("a1");
        world.run(5);
        assert_eq!(world.layout("web"), kept, "{reconcile:?} after {away} s");
    }
}

#[test]
fn without_replace_no_second_copy_starts_until_the_node_is_drained() {
    let mut world = one_instance(Disconnect { replace: false, ..Disconnect::default() });
    world.silence("a1");
    world.run(86400);
    assert_eq!(world.layout("web"), "a1:1");
    world.assert_why("j", "disconnect.replace is false");
    world.drain("a1", Some(0));
    world.run(5);
    assert_eq!(world.layout("web"), "b1:1");
}

#[test]
fn nothing_else_starts_a_second_copy_of_a_pinned_allocation() {
    let attempts: [fn(&mut World); 7] = [
        |world| world.run(601),
        |world| world.drain("a1", None),
        |world| world.deploy(job("gate", [edge("web", "b")])),
        |world| {
            world.cut("b1", "a1");
            world.deploy(job("gate", [edge("web", "").in_zone("b")]));
        },
        |world| world.deploy(job("j", [web(1).running("v3")])),
        |world| [0, 1].into_iter().for_each(|count| world.deploy(job("j", [web(count).pinned()]))),
        |world| {
            world.drain("b1", Some(0));
            world.run(60);
            world.join(node("c1"));
        },
    ];
    let lost_after = Duration::from_mins(10);
    for (number, attempt) in attempts.into_iter().enumerate() {
        for has_successor in [false, true] {
            let mut world =
                one_instance(Disconnect { lost_after, replace: false, ..Disconnect::default() });
            let original = world.ids("web");
            if has_successor {
                world.submit(job("j", [web(1).pinned().running("v2").in_zone("b|c")]));
                world.run(0);
            }
            world.silence("a1");
            attempt(&mut world);
            world.run(7200);
            let processes = world.agents.processes.values().map(|it| &it.allocation);
            let copies = processes.filter(|it| &*it.group == "web").map(|it| it.id);
            assert_eq!(Vec::from_iter(copies), original, "attempt {number}, {has_successor}");
        }
    }
}

#[test]
fn when_most_nodes_go_silent_the_planner_waits_also_for_the_last_to_return() {
    let mut world = World::with_nodes(&["a1", "b1", "c1"]);
    world.deploy(job("j", [web(3).spread()]));
    let ids = world.ids("web");
    world.silence("b1");
    world.run(5);
    world.silence("c1");
    world.run(60);
    world.assert_why("j", "so did many others");
    world.revive("b1");
    world.run(200);
    assert_eq!(world.ids("web"), ids);
    world.run(60);
    assert_eq!((world.layout("web").contains("c1"), world.serving("web")), (false, 3));
}

#[test]
fn a_drain_moves_one_at_a_time_and_system_jobs_last() {
    let mut world = World::with_nodes(&["a1"]);
    world.deploy(job("j", [web(3)]));
    world.deploy(system_job("s", app("logs", 1)));
    world.join(node("b1"));
    world.drain("a1", None);
    world.watch(20, |world| {
        assert!(world.serving("web") >= 2);
        assert_eq!(world.layout("logs"), "a1:1 b1:1");
    });
    world.run(20);
    assert_eq!([world.layout("web"), world.layout("logs")], ["b1:3", "b1:1"]);
}

#[test]
fn a_drain_with_nowhere_to_go_stops_nothing_before_its_deadline() {
    let mut world = World::with_nodes(&["a1"]);
    world.deploy(job("j", [web(2)]));
    world.drain("a1", Some(100));
    world.run(99);
    assert_eq!(world.serving("web"), 2);
    world.assert_why("j", "node is draining");
    world.run(1);
    assert_eq!(world.serving("web"), 0);
}

#[test]
fn an_ineligible_node_keeps_what_it_has_and_gets_no_more() {
    let mut world = one_instance(Disconnect::default());
    world.change_node("a1", |node| node.eligible = false);
    world.deploy(job("j", [web(3)]));
    assert_eq!(world.layout("web"), "a1:1 b1:2");
}

#[test]
fn a_system_job_follows_the_nodes_that_suit_it_and_rolls_over_them() {
    let mut world = World::with_nodes(&["a1", "a2", "b1"]);
    world.deploy(system_job("s", app("logs", 1).in_zone("c")));
    world.assert_why("s", "does not hold: found a, b");
    world.deploy(system_job("s", app("logs", 1).in_zone("a")));
    world.join(node("a3"));
    world.run(5);
    assert_eq!(world.layout("logs"), "a1:1 a2:1 a3:1");

    world.submit(system_job("s", app("logs", 1).in_zone("a").running("v2")));
    world.watch(60, |world| assert!(world.serving("logs") >= 2));
    assert_eq!(
        (world.versions("logs"), world.state("s")),
        (vec![2; 3], DeploymentState::Successful)
    );

    world.change_node("a1", |node| node.info.meta.clear());
    world.run(1);
    assert_eq!(world.layout("logs"), "a2:1 a3:1");
}

#[test]
fn a_failed_system_allocation_is_tried_again_when_its_job_is_run_again() {
    let mut world = World::with_nodes(&["a1"]);
    world.deploy(system_job("s", app("logs", 1)));
    world.agents.crashed.extend(world.ids("logs"));
    world.run(3600);
    assert_eq!(world.serving("logs"), 0);
    world.deploy(system_job("s", app("logs", 1)));
    assert_eq!(world.serving("logs"), 1);
}
